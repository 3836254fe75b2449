//! The quiet moment: a job's next command can open the log that the job has just closed.

use std::fs::OpenOptions;
use std::io::Write;

use serde_json::json;

use crate::support::*;

/// These open with `O_NONBLOCK`, which fails while tailbound holds a lease.
const TOOLS: [&str; 3] = [
    "gzip -1 -c $file >copy.gz",
    "tar cf copy.tar $file",
    "grep -rq 0000000 out",
];

#[test]
fn gzip_tar_and_grep_never_fail_as_the_next_command() {
    let scratch = Scratch::new();
    scratch.write("job.log", lines(0..70_000));
    scratch.write(
        "status.json",
        json!({"stdout": lines(0..70_000)}).to_string(),
    );
    scratch.write("rows.csv", "0000000,1,2\n".repeat(100_000));
    // Frequent sweeps must keep to the quiet moment too.
    let daemon = scratch.daemon("--output-dirs out --sweep-interval 50ms");
    for (name, tries) in [
        ("job.log", rounds(90, 10_002)),
        ("status.json", rounds(15, 999)),
        ("rows.csv", rounds(15, 999)),
    ] {
        let run = |tool| format!("rm -f out/*; cat {name} >$file; {tool} || echo failed");
        let script = format!(
            "file=out/{name}; for round in $(seq {}); do {}; done 2>&1",
            tries / TOOLS.len(),
            TOOLS.map(run).join("; ")
        );
        assert_eq!(scratch.sh(&script).ok(), "", "{name}");
    }
    // The daemon was at work all the while: it needs no barrier to bound the last one.
    scratch.write("out/last.log", lines(0..70_000));
    until("it is bounded", || {
        scratch.stat("out/last.log").len() <= 1 << 20
    });
    assert!(daemon.findings("Busy").is_empty());
}

#[test]
fn the_quiet_moment_counts_from_the_close_and_not_from_the_last_write() {
    let scratch = Scratch::new();
    let _daemon = scratch.daemon("--output-dirs out --max-bytes 16Ki");
    let mut file = std::fs::File::create(scratch.path("out/a.log")).unwrap();
    file.write_all(lines(0..9000).as_bytes()).unwrap();
    scratch.age(1200);
    let before_close = std::time::Instant::now();
    drop(file);
    until("it is bounded", || {
        scratch.stat("out/a.log").len() <= 16 << 10
    });
    // A busy machine can only make this longer.
    assert!(before_close.elapsed().as_millis() >= 250);
}

#[test]
fn a_log_that_is_never_quiet_is_rewritten_when_the_slack_is_used_up() {
    let (scratch, mut count) = (Scratch::new(), 0);
    let daemon = scratch.daemon("--output-dirs out --max-bytes 16Ki --open-slack 256Ki");
    let path = scratch.write("out/a.log", "");
    let mut last_size = 0;
    while scratch.stat(&path).len() >= last_size {
        last_size = scratch.stat(&path).len();
        assert!(
            last_size < 16 << 20,
            "it waits for a quiet moment that never comes"
        );
        let mut file = OpenOptions::new().append(true).open(&path).unwrap();
        file.write_all(lines(count..count + 100).as_bytes())
            .unwrap();
        drop(file);
        count += 100;
        scratch.age(1);
    }
    daemon.settle();
    assert!(scratch.read(&path) == bounded_lines(count, 16 << 10));
}
