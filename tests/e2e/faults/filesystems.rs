//! Files that stay open, on each filesystem that an emptyDir is likely to have.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use super::{Mount, as_root, on_each_filesystem};
use crate::support::*;

const LIMIT: usize = 64 << 10;
const OUT: &str = "--output-dirs volume --max-bytes 64Ki --open-slack 0";

fn create(scratch: &Scratch, path: &str, append: bool) -> File {
    OpenOptions::new()
        .create(true)
        .read(true)
        .write(true)
        .append(append)
        .open(scratch.path(path))
        .unwrap()
}

/// A direct reader sees the size that was written: the notice, the start, NULs, and the tail.
#[track_caller]
fn assert_holed(seen: &str, written: usize) {
    assert_eq!(seen.len(), written);
    assert!(
        seen.starts_with(NOTICE)
            && seen.matches('\0').count() >= written - most_after_hole(LIMIT) as usize
    );
    assert!(!seen[written - LIMIT..].contains('\0'));
}

/// A direct reader sees a short file: the notice, and the tail with some slack before it.
#[track_caller]
fn assert_shrunk(seen: &str) {
    assert!(
        seen.starts_with(NOTICE) && seen.len() as u64 <= most_after_hole(LIMIT),
        "{} bytes",
        seen.len()
    );
    assert!(!seen[seen.len() - LIMIT..].contains('\0'));
}

#[test]
fn without_a_promise_any_writer_gets_a_hole() {
    on_each_filesystem(|scratch, _| {
        let daemon = scratch.daemon(OUT);
        assert_holed(
            &open_file_case(scratch, &daemon, "volume/plain.log", false),
            4_000_000,
        );
        assert_holed(
            &open_file_case(scratch, &daemon, "volume/appended.log", true),
            4_000_000,
        );
    });
}

#[test]
fn a_promised_appender_shrinks_the_file_except_on_tmpfs() {
    on_each_filesystem(|scratch, filesystem| {
        let daemon = scratch.daemon(&format!("{OUT} --append-writers"));
        let seen = open_file_case(scratch, &daemon, "volume/build.log", true);
        if filesystem == "tmpfs" {
            assert_holed(&seen, 4_000_000)
        } else {
            assert_shrunk(&seen)
        }
    });
}

#[test]
fn a_visible_writer_that_does_not_append_overrules_the_promise() {
    on_each_filesystem(|scratch, filesystem| {
        for redirect in [">>", ">"] {
            let daemon = scratch.daemon(&format!("{OUT} --append-writers"));
            let mut cat = scratch
                .sh(&format!("exec cat {redirect} volume/a.log"))
                .stdin(Stdio::piped())
                .start();
            for count in [20_000, 40_000, 60_000] {
                cat.0
                    .stdin
                    .as_mut()
                    .unwrap()
                    .write_all(lines(count - 20_000..count).as_bytes())
                    .unwrap();
                let last = lines(count - 1..count);
                until("it is written", || {
                    scratch.exists("volume/a.log") && scratch.read("volume/a.log").ends_with(&last)
                });
                daemon.settle();
            }
            let seen = scratch.read("volume/a.log");
            if redirect == ">" || filesystem == "tmpfs" {
                assert_holed(&seen, 960_000)
            } else {
                assert_shrunk(&seen)
            }
            drop(cat.0.stdin.take());
            assert!(cat.ended().success());
            daemon.settle();
            assert!(scratch.read("volume/a.log") == bounded_lines(60_000, LIMIT));
            std::fs::remove_file(scratch.path("volume/a.log")).unwrap();
        }
    });
}

#[test]
fn a_writer_at_full_speed_loses_no_line_of_the_tail() {
    const COUNT: usize = 400_000;
    let content = lines(0..COUNT);
    on_each_filesystem(|scratch, _| {
        for (append, promise) in [(false, ""), (true, "--append-writers")] {
            let (daemon, mut looks) = (scratch.daemon(&format!("{OUT} {promise}")), 0);
            for _ in 0..rounds(1, 20) {
                let file = create(scratch, "volume/a.log", append);
                std::thread::scope(|scope| {
                    let writer = scope.spawn(|| {
                        content
                            .as_bytes()
                            .chunks(16)
                            .for_each(|line| (&file).write_all(line).unwrap())
                    });
                    until("it is oversized", || {
                        file.metadata().unwrap().len() > LIMIT as u64
                    });
                    loop {
                        daemon.settle();
                        let seen = scratch
                            .tailbound("bound --max-bytes 64Ki volume/a.log")
                            .ok();
                        let last: usize = seen[seen.len() - 11..].trim().parse().unwrap();
                        assert!(seen == bounded_lines(last + 1, LIMIT), "at line {last}");
                        looks += 1;
                        if writer.is_finished() {
                            break;
                        }
                    }
                });
                daemon.settle();
                assert!(allocated(&file) <= most_after_hole(LIMIT));
                drop(file);
                daemon.settle();
                assert!(scratch.read("volume/a.log") == bounded_lines(COUNT, LIMIT));
                std::fs::remove_file(scratch.path("volume/a.log")).unwrap();
            }
            let dropped =
                daemon.metric("dropped_bytes_total") / (rounds(1, 20) * content.len()) as f64;
            assert!(
                (0.5..1.5).contains(&dropped),
                "{dropped} of what was written is counted as dropped"
            );
            println!(
                "append {append}: {looks} tails whole, over {} cuts",
                daemon.metric("truncations_total")
            );
        }
    });
}

#[test]
fn a_writer_that_truncates_and_refills_never_gets_a_hole() {
    on_each_filesystem(|scratch, _| {
        for (append, promise) in [(false, ""), (true, "--append-writers")] {
            let daemon = scratch.daemon(&format!("{OUT} {promise}"));
            refill_case(scratch, &daemon, "volume", append);
        }
    });
}

/// At the defaults, 60 MB pass through one open log on a volume that is smaller than `OPEN_SLACK`.
#[test]
fn a_short_volume_overrides_the_slack_and_the_quiet_moment() {
    let scratch = Scratch::new();
    let _volume = Mount::new(&scratch, "tmpfs", "volume");
    as_root(&scratch, "mount -o remount,size=12M volume");
    let (daemon, part) = (scratch.daemon("--output-dirs volume"), lines(0..65_536));
    let mut file = create(&scratch, "volume/a.log", true);
    for _ in 0..60 {
        file.write_all(part.as_bytes()).unwrap();
        until("there is room again", || allocated(&file) <= 6 << 20);
    }
    drop(file);
    daemon.settle();

    // Each write ends a quiet moment before it is over, and all of them are within the slack.
    for _ in 0..60 {
        create(&scratch, "volume/b.log", true)
            .write_all(part.as_bytes())
            .unwrap();
        until("there is room again", || {
            create(&scratch, "volume/b.log", true)
                .write_all(b"a line\n")
                .unwrap();
            scratch.stat("volume/b.log").blocks() * 512 <= 6 << 20
        });
    }
}
