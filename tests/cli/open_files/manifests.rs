//! A log that gets a hole, and then turns into data.

use std::fs::{self, File, OpenOptions};
use std::io::Write;

use crate::support::*;

const OUT: &str = "--output-dirs out --max-bytes 16Ki --open-slack 0";

fn log() -> String {
    let line = |number| format!("2026-01-01T00:00:00Z INFO step {number} is done\n");
    (0..5000).map(line).collect()
}

fn manifests() -> String {
    let object = |n| format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c{n}\n");
    (0..1000).map(object).collect()
}

fn open_log(scratch: &Scratch, path: &str) -> File {
    let path = scratch.write(path, log());
    OpenOptions::new().append(true).open(path).unwrap()
}

/// Requires the notice, at least a limit's worth of the log's last lines, and all of `data`.
#[track_caller]
fn assert_closed_up(seen: &str, data: &str) {
    let lines = seen
        .strip_prefix(NOTICE)
        .unwrap()
        .strip_suffix(data)
        .unwrap();
    assert!(lines.len() >= 16 << 10 && log().ends_with(&format!("\n{lines}")));
}

#[test]
fn the_hole_goes_and_the_manifests_stay_wherever_the_file_is() {
    for to in ["out/stdout", "out/render.yaml", "kept"] {
        let scratch = Scratch::new();
        let mut file = open_log(&scratch, "out/stdout");
        let daemon = scratch.daemon(OUT);
        assert!(scratch.read("out/stdout").contains('\0'));
        file.write_all(manifests().as_bytes()).unwrap();
        daemon.settle();
        fs::rename(scratch.path("out/stdout"), scratch.path(to)).unwrap();
        drop(file);
        until("the hole is gone", || scratch.stat(to).len() < 100_000);
        daemon.settle();
        assert_closed_up(&scratch.read(to), &manifests());
    }
}

#[test]
fn the_archive_has_what_was_before_the_hole() {
    let (scratch, settings) = (Scratch::new(), format!("{OUT} --archive-dir archive"));
    let mut file = open_log(&scratch, "out/render");
    assert_eq!(scratch.once(&settings).actions(), ["free"]);
    file.write_all(manifests().as_bytes()).unwrap();
    drop(file);
    assert_eq!(scratch.once(&settings).actions(), ["truncate"]);
    assert_closed_up(&scratch.read("out/render"), &manifests());
    assert!(scratch.once(&settings).actions().is_empty());
    let mut cat = scratch.tailbound("cat --archive-dir archive out/render");
    assert!(cat.ok() == log() + &manifests());
}

#[test]
fn data_that_is_too_large_to_move_stays_and_is_a_finding() {
    let scratch = Scratch::new();
    let mut file = open_log(&scratch, "out/stdout");
    assert_eq!(scratch.once(OUT).actions(), ["free"]);
    file.write_all("1,2\n".repeat(6 << 20).as_bytes()).unwrap();
    drop(file);
    fs::rename(scratch.path("out/stdout"), scratch.path("out/rows.csv")).unwrap();
    let pass = scratch.once(OUT);
    assert!(pass.actions().is_empty());
    assert_eq!(pass.findings("Sparse").len(), 1);
}
