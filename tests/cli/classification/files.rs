//! The table of what is cut, row by row, for each command that judges a file.

use super::{EVENT, MANIFEST, ONCE, numbered};
use crate::support::*;

const STAMPED_RECORD: &str = r#"{"time":"2026-01-01T00:00:00Z","level":"info","msg":"app-§"}"#;

/// Each file's name and content, and whether it is a log.
fn files() -> Vec<(&'static str, String, bool)> {
    let (events, counter) = (numbered(EVENT, 300), numbered("§", 3000));
    let progress = numbered("Downloading chart-§ from a repository", 300);
    let manifests = format!("---\n{MANIFEST}").repeat(3);
    let rendered = numbered(EVENT, 5000) + &manifests;
    let pod = r#"{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"}}"#;
    let list = "apiVersion: v1\nitems:\n".to_owned()
        + &numbered(
            "- apiVersion: v1\n  kind: Pod\n  metadata:\n    name: a§",
            2000,
        )
        + "kind: List\n";
    let order = r#"{"order":§,"time":"2026-01-01T00:00:00Z","status":"shipped"}"#;
    let finding = r#"{"time":"2026-01-01T00:00:00Z","severity":"high","message":"pod § is root"}"#;
    vec![
        ("events.csv", events.clone(), false),
        ("counter.log", counter.clone(), true),
        ("counter.log.2026-01-01", counter.clone(), true),
        ("rendered.stdout", rendered.clone(), false),
        ("rendered.txt", rendered.clone(), false),
        ("rendered-list", events.clone() + &list, false),
        ("rendered-json", format!("{events}{pod}\n"), false),
        ("cut-and-rendered", format!("{NOTICE}{rendered}"), false),
        ("quoted", format!("{rendered}{events}"), true),
        ("cut-before", format!("{NOTICE}{counter}"), true),
        ("stdout", progress.clone(), true),
        ("stderr", progress.clone(), true),
        ("job.stdout", progress.clone(), true),
        ("job.stderr", progress.clone(), true),
        ("job.err", progress.clone(), true),
        ("nohup.out", progress.clone(), true),
        ("table.stdout", numbered("§,app,3", 900), false),
        ("job.out", progress.clone(), false),
        ("log", progress.clone(), false),
        ("build-log.txt", progress.clone(), false),
        ("err-list", progress.clone(), false),
        ("a.log4j", progress.clone(), false),
        ("ids.txt", counter, false),
        ("timed", events.clone(), true),
        (
            "levelled",
            numbered("WARN no answer from node §", 300),
            true,
        ),
        (
            "syslog",
            numbered("Jun  4 15:16:01 a sshd[§]: session opened", 300),
            true,
        ),
        (
            "windows",
            numbered("2026-01-01 04:30:30, Info   CBS  Loaded package §", 300),
            true,
        ),
        (
            "logfmt",
            numbered("time=2026-01-01T00:00:00Z msg=applied app=§", 300),
            true,
        ),
        // Only the first 64 KiB are mostly events.
        (
            "events-then-ids",
            numbered(EVENT, 4000) + &numbered("§", 60_000),
            false,
        ),
        (
            "readings",
            numbered("2026-01-01 12:00:00 London §.5 cloudy", 300),
            false,
        ),
        (
            "cells",
            numbered("2026-01-01 12:00:00\tINFO\tuser § logged in", 300),
            false,
        ),
        (
            "padded",
            numbered("2026-01-01 12:00:00  Ann Lee   order § shipped", 300),
            false,
        ),
        ("records.jsonl", numbered(STAMPED_RECORD, 300), true),
        (
            "events.jsonl",
            numbered(r#"{"level":"info","msg":"app-§"}"#, 300),
            false,
        ),
        ("orders.jsonl", numbered(order, 300), false),
        ("audit.jsonl", numbered(finding, 300), false),
    ]
}

fn scratch_with_files() -> Scratch {
    let scratch = Scratch::new();
    for (name, content, _) in files() {
        scratch.write(format!("out/{name}"), content);
    }
    scratch
}

#[track_caller]
fn assert_only_logs_are_cut(scratch: &Scratch) {
    for (name, content, is_log) in files() {
        let now = scratch.read(format!("out/{name}"));
        assert!(
            if is_log {
                now.len() <= 2048
            } else {
                now == content
            },
            "{name}"
        );
    }
}

#[test]
fn doctor_bound_and_once_follow_the_table() {
    let scratch = scratch_with_files();
    for (name, content, is_log) in files() {
        let doctor = scratch
            .tailbound(&format!("doctor out/{name} {ONCE}"))
            .feed("");
        assert_eq!(
            text(&doctor.stdout).contains("which is cut"),
            is_log,
            "{name}"
        );
        let copy = scratch
            .tailbound(&format!("bound out/{name} --max-bytes 2Ki"))
            .ok();
        assert!(
            if is_log {
                copy.len() <= 2048
            } else {
                copy == content
            },
            "{name}"
        );
    }
    let pass = scratch.once(ONCE).clean();
    assert_only_logs_are_cut(&scratch);
    let whole = files().iter().filter(|(.., is_log)| !is_log).count();
    assert_eq!(pass.notes("Oversized").len(), whole);
}

#[test]
fn bound_prints_no_hole_of_a_log_that_ends_in_manifests() {
    let scratch = Scratch::new();
    let hole = "\0".repeat(100_000);
    let end = numbered(EVENT, 300) + MANIFEST;
    scratch.write("stdout", format!("{NOTICE}{hole}{end}"));
    let copy = scratch.tailbound("bound stdout --max-bytes 2Ki").ok();
    assert!(copy.ends_with(MANIFEST) && !copy.contains('\0'));
}

#[test]
fn the_daemon_follows_the_table() {
    let scratch = scratch_with_files();
    scratch.daemon(ONCE).settle();
    assert_only_logs_are_cut(&scratch);
}

#[test]
fn a_budget_removes_only_what_the_table_calls_a_log() {
    let scratch = scratch_with_files();
    scratch.write("out/render.log", format!("---\n{MANIFEST}").repeat(9));
    scratch.age(50);
    scratch.once("--output-dirs out --output-max-bytes 1Ki");
    for (name, _, is_log) in files() {
        assert_eq!(scratch.exists(format!("out/{name}")), !is_log, "{name}");
    }
    assert!(scratch.exists("out/render.log"));
}

#[test]
fn include_has_a_file_judged_as_a_stream() {
    let scratch = Scratch::new();
    let table = numbered("§,app,3", 900);
    scratch.write("out/job.txt", lines(0..300));
    scratch.write("out/table.txt", &table);
    let settings = format!("{ONCE} --include *.txt");
    scratch.once(&settings).clean();
    assert_eq!(scratch.read("out/job.txt"), bounded_lines(300, 2048));
    assert_eq!(scratch.read("out/table.txt"), table);
}

#[test]
fn the_rule_in_a_note_cuts_that_file_and_no_other() {
    use std::os::unix::ffi::OsStrExt;

    let scratch = Scratch::new();
    let names: [&[u8]; 14] = [
        b"a",
        b"sub/a",
        b"1.10",
        b"*",
        b"a ",
        b"my file",
        b"run#1 (10:00) 5%~^&;",
        b"a:",
        b"!{a,b}[c]?",
        b"it's \"$(x)\": #1",
        b"back\\slash",
        b"new\nline",
        b"\xff\xfe",
        "журнал".as_bytes(),
    ];
    let paths = names.map(|name| scratch.path("out").join(std::ffi::OsStr::from_bytes(name)));
    let content = lines(0..300);
    for path in &paths {
        scratch.write(path, &content);
    }
    let notes = scratch.once(ONCE).notes("Oversized");
    assert_eq!(notes.len(), paths.len());
    for (done, note) in notes.iter().enumerate() {
        let cure = note["cure"].as_str().unwrap();
        let (_, rules) = cure.split_once("TAILBOUND_RULES: ").unwrap();
        scratch
            .sh(&format!(
                "TAILBOUND_RULES='{rules}' ./tailbound once {ONCE}"
            ))
            .ok();
        let cut = paths.iter().filter(|path| scratch.read(path) != content);
        assert_eq!(cut.count(), done + 1, "{rules}");
    }
}

#[test]
fn many_files_that_stay_whole_make_few_warnings() {
    let scratch = Scratch::new();
    for number in 0..100 {
        scratch.write(format!("out/ids-{number}"), lines(0..300));
    }
    let output = scratch.tailbound(&format!("once {ONCE}")).feed("");
    let log = text(&output.stderr);
    let is_warning = |line: &&str| line.contains("WARN") && line.contains("treatAs: log}]");
    assert_eq!(log.lines().filter(is_warning).count(), 5, "{log}");
    assert!(log.lines().count() < 12, "{log}");
}

#[test]
fn a_file_that_is_never_closed_gets_its_rule_too() {
    let scratch = Scratch::new();
    scratch.write("out/progress", lines(0..300));
    let _writer = scratch.holding("exec 3>>out/progress");
    let daemon = scratch.daemon(ONCE);
    until("the note is there", || {
        daemon.settle();
        !with_reason(&daemon.status()["notes"], "Oversized").is_empty()
    });
    let notes = with_reason(&daemon.status()["notes"], "Oversized");
    assert!(
        notes[0]["cure"]
            .as_str()
            .unwrap()
            .contains("match: /progress,")
    );
}
