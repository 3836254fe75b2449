//! What `exec` and the shims drop.

use std::process::{Command, Stdio};

use super::{LIMIT, cat, decoded, logs};
use crate::support::*;

fn exec(scratch: &Scratch, more: &str, script: &str) -> Command {
    let settings = format!("--max-bytes 16Ki --archive-dir archive {more}");
    let mut exec = scratch.tailbound(&format!("exec {settings} -- sh -c"));
    exec.arg(script);
    exec
}

#[test]
fn a_cut_stream_is_found_by_program_and_time() {
    let scratch = Scratch::new();
    scratch.write("text", lines(0..200_000));
    assert_eq!(exec(&scratch, "", "head -n 2 text").ok(), lines(0..2));
    exec(&scratch, "--dry-run", "cat text").ok();
    assert!(!scratch.exists("archive"));
    assert!(exec(&scratch, "", "cat text").ok() == bounded_lines(200_000, LIMIT));
    for more in ["--compact", "--exec-live-bytes 4Ki"] {
        exec(&scratch, more, "cat text").ok();
    }
    assert_eq!(logs(&scratch).len(), 3);
    for log in &logs(&scratch) {
        assert!(log.starts_with("archive/sh@20") && log.ends_with(".stdout"));
        assert!(decoded(&scratch, log) == lines(0..200_000));
        assert!(cat(&scratch, log) == lines(0..200_000));
    }
}

#[test]
fn a_shim_stores_each_stream_under_its_own_name() {
    let scratch = Scratch::new();
    scratch.write("text", lines(0..9000));
    scratch.tailbound("install bin --shim dd").ok();
    let settings = "TAILBOUND_MAX_BYTES=16Ki TAILBOUND_ARCHIVE_DIR=archive PATH=$PWD/bin:$PATH";
    let script = format!("{settings} dd status=none if=text of=/dev/stderr");
    let output = scratch.sh(&format!("({script}) 2>&1 | cat")).ok();
    assert!(output == bounded_lines(9000, LIMIT));
    let [log] = &logs(&scratch)[..] else {
        panic!("{:?}", logs(&scratch))
    };
    assert!(log.starts_with("archive/dd@20") && cat(&scratch, log) == lines(0..9000));
}

#[test]
fn what_a_killed_command_wrote_is_there() {
    let scratch = Scratch::new();
    scratch.write("text", lines(0..9000));
    let mut command = exec(&scratch, "", "cat text; read -r line");
    let process = command.stdin(Stdio::piped()).stdout(Stdio::null()).start();
    let is_stored = || {
        let mut logs = logs(&scratch).into_iter();
        logs.any(|log| decoded(&scratch, &log) == lines(0..9000))
    };
    until("it is stored", || scratch.exists("archive") && is_stored());
    drop(process);
    assert!(cat(&scratch, &logs(&scratch)[0]) == lines(0..9000));
}

#[test]
fn an_archive_that_cannot_be_written_changes_nothing_for_the_caller() {
    let scratch = Scratch::new();
    scratch.write("text", lines(0..200_000));
    scratch.write("archive", "a file is in its place");
    let output = exec(&scratch, "", "cat text; exit 3").feed("");
    assert_eq!(output.status.code(), Some(3));
    assert!(text(&output.stdout) == bounded_lines(200_000, LIMIT));
}

#[test]
fn with_no_daemon_it_keeps_to_its_size() {
    let scratch = Scratch::new();
    scratch.write("text", super::noisy_lines(20_000));
    for _ in 0..6 {
        exec(&scratch, "--archive-max-bytes 512Ki", "cat text").ok();
        let used = scratch.sh("du -sk archive | cut -f1").ok();
        assert!(used.trim().parse::<u32>().unwrap() <= 512, "{used}");
    }
    assert!(cat(&scratch, logs(&scratch).last().unwrap()) == scratch.read("text"));
}
