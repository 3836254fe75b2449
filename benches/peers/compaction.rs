//! Compaction: its speed on one core and its memory, for the usual log and the worst.

use crate::streams::write_log;
use crate::support::*;
use crate::{race, row};

pub fn compaction() {
    let scratch = Scratch::new();
    write_log(&scratch);
    measure(&scratch, "Compacting 1 GB on one core");
    let errors = distinct_errors(100_000_000);
    scratch.write(
        "big.log",
        errors.replace("ERROR", "INFO").replace("could not", "will"),
    );
    measure(&scratch, "Compacting 100 MB in which no line recurs");
    scratch.write("big.log", errors);
    measure(&scratch, "Compacting 100 MB of errors that all differ");
}

fn measure(scratch: &Scratch, work: &str) {
    let compact = "./tailbound bound --compact big.log";
    let [took] = race(3, [scratch.sh(&format!("taskset -c 0 {compact}"))]);
    let speed = scratch.stat("big.log").len() as f64 / 1000.0 / took;
    let mut timed = scratch.sh(&format!("/usr/bin/time -f %M {compact} 2>&1 >/dev/null"));
    let peak: f64 = timed.ok().trim().parse().unwrap();
    let figures = format!("{speed:.0} MB/s, {:.1} MiB", peak / 1024.0);
    row(work, figures, String::new());
}
