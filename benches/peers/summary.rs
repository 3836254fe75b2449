//! What `exec --summary` costs a program that writes its log at 50 MB/s.

use crate::streams::write_log;
use crate::support::*;
use crate::{race, row};

/// Writes 200 MB in pieces of 64 KiB, and computes for the time that a piece takes at 50 MB/s. It
/// never catches up, so every wait for the pipe makes it take longer.
const WRITER: &str = "
import os, time
log = open('big.log', 'rb', 0)
for _ in range(200_000_000 // 65536):
    done = time.perf_counter() + 65536 / 50e6
    piece = log.read(65536)
    while time.perf_counter() < done: pass
    os.write(1, piece)
";

/// `cat` stands in for the container runtime, which reads the log.
pub fn writer() {
    let scratch = Scratch::new();
    write_log(&scratch);
    scratch.write("writer.py", WRITER);
    let commands = [
        "./tailbound exec --summary summary -- python3 writer.py | cat",
        "python3 writer.py | cat",
    ];
    let [summary, bare] = race(5, commands.map(|command| scratch.sh(command)));
    assert!(scratch.read("summary").contains("connection refused"));
    let cost = (summary / bare - 1.0) * 100.0;
    row(
        "Writing 200 MB at 50 MB/s",
        format!("through `exec --summary`: {summary:.0} ms, {cost:+.1}%"),
        format!("bare: {bare:.0} ms"),
    );
}
