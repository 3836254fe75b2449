//! With `ARCHIVE_DIR`, what is dropped from a file can be read back.

mod streams;

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::process::Stdio;

use crate::support::*;

const LIMIT: usize = 16 << 10;

fn cat(scratch: &Scratch, path: &str) -> String {
    scratch
        .tailbound(&format!("cat --archive-dir archive {path}"))
        .ok()
}

/// The directories of the logs, oldest first for each source.
fn logs(scratch: &Scratch) -> Vec<String> {
    let names = scratch.list("archive").into_iter();
    names
        .filter(|name| !name.starts_with('.'))
        .map(|name| format!("archive/{name}"))
        .collect()
}

fn segments(scratch: &Scratch, log: &str) -> Vec<String> {
    let names = scratch.list(log).into_iter();
    names
        .filter(|name| name.ends_with(".zst"))
        .map(|name| format!("{log}/{name}"))
        .collect()
}

/// What any zstd decoder makes of a log's segments.
fn decoded(scratch: &Scratch, log: &str) -> String {
    let decode = |path| zstd::decode_all(File::open(scratch.path(path)).unwrap()).unwrap();
    let texts: Vec<_> = segments(scratch, log).into_iter().map(decode).collect();
    text(&texts.concat())
}

/// Lines that compress to about half.
fn noisy_lines(count: usize) -> String {
    let mut random = Random(2);
    (0..count)
        .map(|number| format!("line {number} {:016x}\n", random.below(usize::MAX)))
        .collect()
}

fn appender(scratch: &Scratch, path: &str) -> File {
    scratch.mkdir("out");
    let mut options = OpenOptions::new();
    options.create(true).append(true);
    options.open(scratch.path(path)).unwrap()
}

#[test]
fn cat_says_so_when_the_text_moves_under_it() {
    let scratch = Scratch::new();
    scratch.write("out/a.log", lines(0..500_000));
    let mut cat = scratch.tailbound("cat out/a.log");
    let mut cat = cat.stdout(Stdio::piped()).start();
    let mut stdout = cat.0.stdout.take().unwrap();
    stdout.read_exact(&mut [0; 16]).unwrap();
    let pass = scratch.once("--output-dirs out --max-bytes 6Mi");
    assert_eq!(pass.actions(), ["truncate"]);
    let seen = std::io::read_to_string(stdout).unwrap();
    let (before, mark) = seen.split_once("[output truncated: ").unwrap();
    assert!(lines(1..500_000).starts_with(before) && mark.lines().count() == 1);
}

#[test]
fn cat_needs_no_archive_and_refuses_what_is_no_log() {
    let scratch = Scratch::new();
    let mut file = appender(&scratch, "out/a.log");
    file.write_all(lines(0..9000).as_bytes()).unwrap();
    scratch.once("--output-dirs out --max-bytes 16Ki").clean();
    let seen = scratch.tailbound("cat out/a.log").ok();
    let (mark, tail) = seen.split_once('\n').unwrap();
    let missing = 9000 * 16 - tail.len();
    assert!(mark.contains(&format!(" {missing} bytes")) && lines(0..9000).ends_with(tail));
    scratch.sh("mkfifo fifo").ok();
    for path in ["out", "absent", "fifo"] {
        let output = scratch.tailbound(&format!("cat {path}")).feed("");
        assert!(output.status.code() == Some(1) && text(&output.stderr).contains(path));
    }
}
