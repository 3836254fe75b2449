//! With `ARCHIVE_DIR`, what is dropped from a file can be read back.

mod format;
mod identity;
mod limits;
mod streams;

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;

use crate::support::*;

const LIMIT: usize = 16 << 10;
const OUT: &str = "--output-dirs out --max-bytes 16Ki --archive-dir archive --open-slack 0";

/// What `cat` prints. Its exit code must say whether that has a gap.
#[track_caller]
fn cat(scratch: &Scratch, path: &str) -> String {
    printed_log(&mut scratch.tailbound(&format!("cat --archive-dir archive {path}")))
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
fn the_segments_and_the_tail_are_the_whole_of_a_closed_file() {
    let (scratch, mut count) = (Scratch::new(), 0);
    for more in [200_000, 1, 3, 900, 5000] {
        let added = lines(count..count + more);
        appender(&scratch, "out/a.log")
            .write_all(added.as_bytes())
            .unwrap();
        count += more;
        scratch.once(OUT).clean();
        let tail = scratch.read("out/a.log");
        assert!(tail == bounded_lines(count, LIMIT));
        let [log] = &logs(&scratch)[..] else {
            panic!("{:?}", logs(&scratch))
        };
        assert!(decoded(&scratch, log) + &tail[NOTICE.len()..] == lines(0..count));
        assert!(cat(&scratch, "out/a.log") == lines(0..count));
    }
}

#[test]
fn any_bytes_under_any_name_come_back() {
    let mut random = Random(4);
    let noise: Vec<u8> = (0..300).map(|_| 128 + random.below(128) as u8).collect();
    let body = lines(0..5000);
    let contents = [
        format!("\u{feff}{}", body.replace('\n', "\r\n")).into_bytes(),
        [body.as_bytes(), &noise, b"\0\0", body.as_bytes()].concat(),
        format!("{NOTICE}{body}no newline").into_bytes(),
        body.replace('\n', "<").into_bytes(),
    ];
    let long = "é".repeat(120) + ".log";
    let names: [&[u8]; 4] = [b"-a b\n@.log", b"\xff.log", long.as_bytes(), b".a.log"];
    for settings in ["", "--compact", "--measure json"] {
        let scratch = Scratch::new();
        let paths = names.map(|name| scratch.path("out").join(std::ffi::OsStr::from_bytes(name)));
        for (path, content) in paths.iter().zip(&contents) {
            scratch.write(path, content);
        }
        scratch.once(&format!("{OUT} {settings}")).clean();
        for (path, content) in paths.iter().zip(&contents) {
            assert!(scratch.stat(path).len() <= LIMIT as u64, "{path:?}");
            let mut cat = scratch.tailbound("cat --archive-dir archive");
            assert!(cat.arg(path).feed("").stdout == *content, "{path:?}");
        }
    }
}

#[test]
fn a_document_comes_back_as_it_was_before_its_fields_were_shortened() {
    let scratch = Scratch::new();
    for first in [0, 7] {
        let document = json!({"exitCode": 1, "stdout": lines(first..5000)}).to_string();
        scratch.write("out/status.json", &document);
        assert_eq!(scratch.once(OUT).clean().actions(), ["truncate"]);
        assert!(cat(&scratch, "out/status.json") == document);
    }
    assert_eq!(logs(&scratch).len(), 2);
}

#[test]
fn an_open_file_reads_whole_at_any_moment() {
    const COUNT: usize = 300_000;
    let all = lines(0..COUNT);
    for settings in ["", "--append-writers", "--compact"] {
        let scratch = Scratch::new();
        let file = appender(&scratch, "out/a.log");
        let daemon = scratch.daemon(&format!("{OUT} {settings}"));
        for part in all.as_bytes().chunks(all.len() / 4) {
            let written = file.metadata().unwrap().len() as usize;
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    part.chunks(16)
                        .for_each(|it| (&file).write_all(it).unwrap())
                });
                for _ in 0..3 {
                    let seen = cat(&scratch, "out/a.log");
                    assert!(seen.len() >= written && all.starts_with(&seen));
                }
            });
            until("its head is freed", || {
                allocated(&file) <= most_after_hole(LIMIT)
            });
        }
        drop(file);
        daemon.settle();
        assert!(scratch.stat("out/a.log").len() <= LIMIT as u64);
        assert!(cat(&scratch, "out/a.log") == all);
        let stored = decoded(&scratch, &logs(&scratch)[0]).len();
        assert_eq!(daemon.metric("archived_bytes_total"), stored as f64);
        assert_eq!(daemon.metric("archive_gap_bytes_total"), 0.0);
        assert!(daemon.metric("archive_bytes") > 0.0);
    }
}

#[test]
fn a_file_is_followed_when_it_is_renamed_truncated_or_made_anew() {
    let scratch = Scratch::new();
    let write = |file: &mut File, numbers| {
        file.write_all(lines(numbers).as_bytes()).unwrap();
        scratch.once(OUT).clean();
    };
    let mut first = appender(&scratch, "out/a.log");
    write(&mut first, 0..9000);
    fs::rename(scratch.path("out/a.log"), scratch.path("out/a.1.log")).unwrap();
    assert!(cat(&scratch, "out/a.1.log") == lines(0..9000));
    write(&mut first, 9000..20_000);

    let mut second = appender(&scratch, "out/a.log");
    write(&mut second, 50_000..60_000);
    assert!(cat(&scratch, "out/a.1.log") == lines(0..20_000));
    assert!(cat(&scratch, "out/a.log") == lines(50_000..60_000));

    // It starts again with the same text, and comes further.
    second.set_len(0).unwrap();
    write(&mut second, 50_000..70_000);
    assert!(cat(&scratch, "out/a.log") == lines(50_000..70_000));
    second.set_len(0).unwrap();
    write(&mut second, 0..3);
    assert_eq!(cat(&scratch, "out/a.log"), lines(0..3));

    // What its own writer truncated away was never dropped by us, and is marked as missing.
    let earlier = cat(&scratch, &logs(&scratch)[1]);
    let (stored, mark) = earlier.split_once("[output truncated: ").unwrap();
    assert!(lines(50_000..60_000).starts_with(stored) && stored.len() > 100_000);
    assert!(mark.contains(&format!(" {} bytes", 160_000 - stored.len())));
}

#[test]
fn a_log_that_a_budget_removes_is_archived_first() {
    let scratch = Scratch::new();
    scratch.write("out/cut.log", lines(0..9000));
    scratch.write("out/small.log", lines(0..10));
    scratch.once(OUT).clean();
    until("they are removed", || {
        scratch.once(&format!("{OUT} --output-max-age 10ms"));
        scratch.list("out").is_empty()
    });
    assert!(cat(&scratch, "out/cut.log") == lines(0..9000));
    assert_eq!(cat(&scratch, "out/small.log"), lines(0..10));
}

#[test]
fn a_dry_run_stores_nothing() {
    let scratch = Scratch::new();
    scratch.write("out/closed.log", lines(0..9000));
    let mut open = appender(&scratch, "out/open.log");
    open.write_all(lines(0..9000).as_bytes()).unwrap();
    let pass = scratch.once(&format!("{OUT} --dry-run"));
    assert_eq!(pass.0["planned"].as_array().unwrap().len(), 2);
    assert!(!scratch.exists("archive"));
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
    assert_eq!(cat.ended().code(), Some(1));
}

#[test]
fn cat_needs_no_archive_and_refuses_what_is_no_log() {
    let scratch = Scratch::new();
    let mut file = appender(&scratch, "out/a.log");
    file.write_all(lines(0..9000).as_bytes()).unwrap();
    scratch
        .once("--output-dirs out --max-bytes 16Ki --open-slack 0")
        .clean();
    let seen = printed_log(&mut scratch.tailbound("cat out/a.log"));
    let (mark, tail) = seen.split_once('\n').unwrap();
    let missing = 9000 * 16 - tail.len();
    assert!(mark.contains(&format!(" {missing} bytes")) && lines(0..9000).ends_with(tail));
    scratch.sh("mkfifo fifo").ok();
    for path in ["out", "absent", "fifo"] {
        let output = scratch.tailbound(&format!("cat {path}")).feed("");
        assert!(output.status.code() == Some(1) && text(&output.stderr).contains(path));
    }
}

/// `tests/e2e/faults` kills a pass at each step. Here a writer is at work meanwhile.
#[test]
fn no_byte_is_lost_or_doubled_across_random_kills() {
    let (scratch, mut random, mut count) = (Scratch::new(), Random(15), 0);
    let mut held = appender(&scratch, "out/held.log");
    for kill in 0..rounds(30, 1000) {
        let settings = format!("{OUT} --log off {}", ["", "--compact"][kill % 2]);
        let daemon = scratch.tailbound(&settings).stderr(Stdio::null()).start();
        let mut write = |more| {
            let added = lines(count..count + more);
            held.write_all(added.as_bytes()).unwrap();
            let mut reopened = appender(&scratch, "out/reopened.log");
            reopened.write_all(added.as_bytes()).unwrap();
            count += more;
        };
        write(5000);
        until("it is at work", || {
            scratch.stat("out/reopened.log").len() <= LIMIT as u64
        });
        for _ in 0..=random.below(20) {
            write(1 + random.below(2000));
            std::thread::sleep(Duration::from_micros(random.below(2000) as u64));
        }
        drop(daemon);
    }
    drop(held);
    for _ in 0..2 {
        assert!(cat(&scratch, "out/held.log") == lines(0..count));
        assert!(cat(&scratch, "out/reopened.log") == lines(0..count));
        scratch.once(OUT).clean();
    }
}
