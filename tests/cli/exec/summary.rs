//! `exec --summary`: both streams pass whole, and a file has their compacted end.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use nix::sys::signal::Signal;

use super::{exec, first_line};
use crate::support::*;

const SECRET: &str = "---\napiVersion: v1\ndata:\n  password: aHVudGVyMg==\nkind: Secret\n";

fn build_log(numbers: std::ops::Range<usize>) -> String {
    let line = |number| format!("12:00:00 INFO compiled module {number}\n");
    numbers.map(line).collect()
}

/// The summary of `script`, which has `input` on stdin.
fn summary_of(flags: &str, script: &str, input: &str) -> String {
    let scratch = Scratch::new();
    exec(&scratch, &format!("--summary summary {flags}"), script).feed(input);
    scratch.read("summary")
}

#[test]
fn the_streams_pass_whole_and_the_file_keeps_the_cause_in_place() {
    let scratch = Scratch::new();
    scratch.write("summary", "of an earlier run\n".repeat(1000));
    let inode = scratch.stat("summary").ino();
    let cause = "ERROR: cannot find the symbol parse_widget\n";
    let log = build_log(0..5000) + cause + &build_log(5000..10_000);
    let flags = "--summary summary --max-bytes 1Ki";
    let output = exec(&scratch, flags, "cat; echo giving up >&2; exit 3").feed(&log);
    assert!(text(&output.stdout) == log && output.stderr == b"giving up\n");
    assert_eq!(output.status.code(), Some(3));
    let summary = scratch.read("summary");
    assert!(
        summary.len() <= 4096 && summary.starts_with(NOTICE),
        "{summary}"
    );
    assert!(
        summary.contains(cause) && summary.contains("giving up\n"),
        "{summary}"
    );
    assert!(!summary.contains("earlier") && scratch.stat("summary").ino() == inode);
    assert!(summary_of("--summary-bytes 1Ki", "cat", &log).len() <= 1024);
}

#[test]
fn the_output_is_live_and_the_file_current_while_the_command_runs() {
    let scratch = Scratch::new();
    let script = "echo INFO starting; printf 'allocating 9 GiB' >&2; exec sleep 100";
    let mut command = exec(&scratch, "--summary summary", script);
    let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).start();
    assert_eq!(first_line(&mut process), "INFO starting\n");
    until("the file has both", || {
        scratch.read("summary") == "INFO starting\nallocating 9 GiB"
    });
    process.signal(Signal::SIGTERM);
}

#[test]
fn stdout_that_is_data_never_enters_it() {
    let error = "Error: the cause\n";
    let script = "cat; echo 'Error: the cause' >&2";
    let table = "id,name,price\n".to_owned() + &"1,apple,0.5\n".repeat(10_000);
    for data in [SECRET, &SECRET.repeat(5000), r#"{"token": "t"}"#, &table] {
        assert_eq!(summary_of("", script, data), error);
    }
    assert_eq!(
        summary_of("--treat-as data", script, &build_log(0..9)),
        error
    );
    assert!(summary_of("--treat-as log", script, SECRET).contains(SECRET));

    let after_a_log = build_log(0..5000) + &SECRET.repeat(3) + "FATAL cannot apply it\n";
    let summary = summary_of("", "cat", &after_a_log);
    assert!(
        summary.contains("module 4999") && summary.contains("FATAL cannot"),
        "{summary}"
    );
    assert!(!summary.contains("password"), "{summary}");
}

#[test]
fn a_bare_token_stays_out_alone_and_among_log_lines() {
    let log = "Logging in as admin\nINFO creating a token\norg.example.S3Exception\n";
    for token in [
        "q83vEjRWeJq8/vASNFZ4mrze8BI+VniavN7wEjRWeJo=",
        "f058cfb4df4df870cb4cc8c781b615b7",
        "qKzXwPbNrTvLmHsD",
        "K10f058cfb4df4df870cb4cc8c781b615b7::server:5f4dcc3b",
        "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJhIn0.c2lnbmF0dXJl-_",
    ] {
        for end in ["", "\n", "\r\n"] {
            let line = format!("{token}{end}");
            assert_eq!(summary_of("", "cat", &line), "");
            assert_eq!(summary_of("", "cat", &format!("{log}{line}")), log);
        }
        let around = format!("{log}{token}\n{token}\nAAo=\n{log}");
        assert_eq!(summary_of("", "cat", &around), log.repeat(2));
        assert_eq!(summary_of("--treat-as log", "cat", &around), around);
    }
    let wrapped = format!("{log}{}\nc2-_x\n{log}", "aB3_".repeat(19));
    assert_eq!(summary_of("", "cat", &wrapped), log.repeat(2));
    let verdict = format!("{log}tests/e2e/login_test.go\nFAIL\n");
    assert!(summary_of("", "cat", &verdict).ends_with("FAIL\n"));
}

#[test]
fn a_manifest_behind_a_log_stays_out_with_a_long_line_or_without_a_last_line_end() {
    let value = "aHVudGVy".repeat(50_000);
    for manifest in [
        format!("apiVersion: v1\nkind: Secret\ndata:\n  password: {value}\n"),
        r#"{"apiVersion":"v1","kind":"Secret","data":{"password":"aHVudGVy"}}"#.into(),
        SECRET.trim_end().into(),
        SECRET.replace("kind: Secret\n", ""),
    ] {
        let summary = summary_of("", "cat", &(build_log(0..5000) + &manifest));
        assert!(
            summary.ends_with("module 4999\n") && !summary.contains("aHVudGVy"),
            "{summary}"
        );
    }
}

#[test]
fn one_file_for_both_streams_keeps_their_order_if_stdout_is_a_log() {
    let scratch = Scratch::new();
    scratch.write(
        "job",
        "for n in $(seq 200); do echo INFO built module $n; echo WARN module $n is old >&2; done",
    );
    scratch.sh("sh job > bare 2>&1").ok();
    scratch
        .sh("./tailbound exec --summary summary --treat-as log -- sh job > log 2>&1")
        .ok();
    assert_eq!(scratch.read("log"), scratch.read("bare"));
    assert!(
        scratch
            .read("summary")
            .ends_with("module 200\nWARN module 200 is old\n")
    );
}

#[test]
fn data_stays_out_when_both_streams_go_to_one_file() {
    let scratch = Scratch::new();
    let errors = build_log(0..3) + "no\n";
    scratch.write("errors", &errors);
    for data in [SECRET, "{\n  \"token\": \"t\"\n}\n"] {
        scratch.write("data", data);
        let job = "sh -c 'cat errors >&2; cat data'";
        let script = format!("./tailbound exec --summary summary -- {job} > log 2>&1");
        scratch.sh(&script).ok();
        assert_eq!(scratch.read("summary"), errors);
        let log = scratch.read("log");
        assert!(
            log == errors.clone() + data || log == data.to_owned() + &errors,
            "{log}"
        );
    }
}

#[test]
fn a_command_that_cannot_be_started_is_the_summary() {
    let scratch = Scratch::new();
    for (command, code) in [("missing", 127), ("./summary", 126)] {
        scratch.write("summary", "of an earlier run\n");
        let arguments = format!("exec --summary summary -- {command}");
        let output = scratch.tailbound(&arguments).feed("");
        assert_eq!(output.status.code(), Some(code));
        assert!(scratch.read("summary").contains("cannot run"));
        assert_eq!(scratch.read("summary"), text(&output.stderr));
    }
}

#[test]
fn a_file_that_cannot_be_the_summary_is_a_warning_and_the_command_still_runs() {
    let scratch = Scratch::new();
    scratch.sh("mkfifo fifo; echo earlier > log").ok();
    for file in ["missing/summary", "fifo", ".", "log"] {
        let script = format!("./tailbound exec --summary {file} -- echo ran >> log");
        let output = scratch.sh(&script).feed("");
        assert!(output.status.success());
        assert!(
            text(&output.stderr).contains("cannot write the summary"),
            "{file}"
        );
    }
    assert_eq!(scratch.read("log"), "earlier\nran\nran\nran\nran\n");
}
