//! Files that stay open, on each filesystem that an emptyDir is likely to have.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use super::on_each_filesystem;
use crate::support::*;

const LIMIT: usize = 64 << 10;
const OUT: &str = "--output-dirs volume --max-bytes 64Ki";

fn create(scratch: &Scratch, path: &str, append: bool) -> File {
    OpenOptions::new()
        .create(true)
        .read(true)
        .write(true)
        .append(append)
        .open(scratch.path(path))
        .unwrap()
}

/// A direct reader sees the size that was written: the notice, NULs, and the tail.
#[track_caller]
fn assert_holed(seen: &str, written: usize) {
    assert_eq!(seen.len(), written);
    assert!(seen.starts_with(NOTICE) && seen.matches('\0').count() >= written - 2 * LIMIT);
    assert!(!seen[written - LIMIT..].contains('\0'));
}

/// A direct reader sees a short file: the notice, and the tail with some slack before it.
#[track_caller]
fn assert_shrunk(seen: &str) {
    assert!(
        seen.starts_with(NOTICE) && seen.len() <= 2 * LIMIT,
        "{} bytes",
        seen.len()
    );
    assert!(!seen[seen.len() - LIMIT..].contains('\0'));
}

#[test]
fn a_plain_or_unseen_writer_gets_a_hole() {
    on_each_filesystem(|scratch, _| {
        let daemon = scratch.daemon(OUT);
        assert_holed(
            &open_file_case(scratch, &daemon, "volume/plain", false),
            4_000_000,
        );
        assert_holed(
            &open_file_case(scratch, &daemon, "volume/unseen", true),
            4_000_000,
        );
    });
}

#[test]
fn a_promised_appender_shrinks_the_file_except_on_tmpfs() {
    on_each_filesystem(|scratch, filesystem| {
        let daemon = scratch.daemon(&format!("{OUT} --append-writers"));
        let seen = open_file_case(scratch, &daemon, "volume/build", true);
        if filesystem == "tmpfs" {
            assert_holed(&seen, 4_000_000)
        } else {
            assert_shrunk(&seen)
        }
    });
}

#[test]
fn a_visible_writer_is_judged_by_its_flags_whatever_was_promised() {
    on_each_filesystem(|scratch, filesystem| {
        for (redirect, promise) in [(">>", ""), (">", "--append-writers")] {
            let daemon = scratch.daemon(&format!("{OUT} {promise}"));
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
                assert!(allocated(&file) <= 2 * LIMIT as u64);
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

/// The worst such writer: it starts again at the moment that it sees the daemon at work. The kernel
/// leaves a window at a file's first restart. It is narrow, and a hit must be reported.
#[test]
fn a_writer_that_truncates_and_refills_is_exposed_only_at_its_first_restart() {
    let (long, short, mut random) = (lines(0..20_000), lines(20_000..24_000), Random(3));
    let (mut all_files, mut all_damaged) = (0, 0);
    on_each_filesystem(|scratch, _| {
        for (append, promise) in [(false, ""), (true, "--append-writers")] {
            let daemon = scratch.daemon(&format!("{OUT} {promise}"));
            let (files, mut damaged) = (rounds(20, 200), 0);
            for number in 0..files {
                let path = format!("volume/{number}.log");
                let file = create(scratch, &path, append);
                let refill = |content: &str| {
                    file.set_len(0).unwrap();
                    file.write_all_at(content.as_bytes(), 0).unwrap();
                };
                for round in 0..5 {
                    refill("");
                    daemon.settle();
                    refill(&long);
                    std::thread::scope(|scope| {
                        let (barrier, mut first) = (scope.spawn(|| daemon.settle()), [0]);
                        while first != *b"[" && !barrier.is_finished() {
                            file.read_exact_at(&mut first, 0).unwrap();
                        }
                        let (start, delay) = (std::time::Instant::now(), random.below(200) as u128);
                        while start.elapsed().as_micros() < delay * delay / 200 {}
                        refill(&short);
                    });
                    daemon.settle();
                    if scratch.read(&path) != short {
                        assert_eq!(round, 0, "{path}");
                        damaged += 1;
                    }
                }
                std::fs::remove_file(scratch.path(path)).unwrap();
            }
            println!("append {append}: {damaged} of {files} first restarts damaged");
            assert_eq!(
                daemon.metric("errors_total{reason=\"DataLoss\"}"),
                f64::from(damaged)
            );
            all_files += files;
            all_damaged += damaged as usize;
        }
    });
    // About 1% is usual, and 4% on a busy machine.
    assert!(
        all_damaged * 20 <= all_files,
        "{all_damaged} of {all_files}"
    );
}
