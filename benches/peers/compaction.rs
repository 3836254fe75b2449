//! Compaction.

use crate::streams::write_log;
use crate::support::*;
use crate::{race, row};

pub fn compaction() {
    let scratch = Scratch::new();
    write_log(&scratch);
    let [took] = race(
        3,
        [scratch.sh("taskset -c 0 ./tailbound bound --compact big.log")],
    );
    row(
        "Compacting 1 GB on one core",
        format!("{:.0} MB/s", 1e6 / took),
        String::new(),
    );
}
