use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::process::Command;

use nix::sys::statfs::{XFS_SUPER_MAGIC, fstatfs};
use nix::unistd::{Whence, lseek};

use super::{Daemon, NOTICE, Random, Run, Scratch, bounded_lines, lines, rounds, text, until};

/// The space that an open file takes, without what xfs reserves past its end for the next writes.
pub fn allocated(file: &File) -> u64 {
    if fstatfs(file).unwrap().filesystem_type() != XFS_SUPER_MAGIC {
        return file.metadata().unwrap().blocks() * 512;
    }
    // Seeking needs an offset of its own.
    let file = File::open(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap();
    let (mut at, mut stored) = (0, 0);
    while let Ok(data) = lseek(&file, at, Whence::SeekData) {
        at = lseek(&file, data, Whence::SeekHole).unwrap_or(data);
        stored += at - data;
    }
    stored as u64
}

/// Runs `tailbound cat`, and requires exit code 1 if it printed a gap, and 0 if not.
#[track_caller]
pub fn printed_log(cat: &mut Command) -> String {
    let output = cat.feed("");
    let printed = text(&output.stdout);
    let has_gap = printed.contains("[output truncated: ");
    assert_eq!(
        output.status.code(),
        Some(i32::from(has_gap)),
        "{}",
        text(&output.stderr)
    );
    printed
}

/// The most space that an open log takes once its head is freed: its start, its tail, the quarter
/// of a limit that is too little to free, and a few blocks.
pub fn most_after_hole(limit: usize) -> u64 {
    (2 * limit.max(4096) + limit / 4 + 4 * 4096) as u64
}

/// Writes to `path` without closing it, under a daemon with a limit of 64 KiB and no slack, and
/// checks space and tail on the way. Returns what a direct reader saw just before the close.
pub fn open_file_case(scratch: &Scratch, daemon: &Daemon, path: &str, append: bool) -> String {
    const LIMIT: usize = 64 << 10;
    let mut file = OpenOptions::new()
        .create(true)
        .write(true)
        .append(append)
        .open(scratch.path(path))
        .unwrap();
    let mut count = 0;
    for _ in 0..5 {
        for _ in 0..500 {
            file.write_all(lines(count..count + 100).as_bytes())
                .unwrap();
            count += 100;
        }
        assert_eq!(
            scratch
                .tailbound(&format!("bound --max-bytes {LIMIT} {path}"))
                .ok(),
            bounded_lines(count, LIMIT)
        );
        until("its head is freed", || {
            allocated(&file) <= most_after_hole(LIMIT)
        });
    }
    daemon.settle();
    let seen = scratch.read(path);
    assert!(seen.starts_with(NOTICE) && seen.ends_with(&lines(count - LIMIT / 16..count)));
    drop(file);
    until("it is bounded", || scratch.stat(path).len() <= LIMIT as u64);
    assert_eq!(scratch.read(path), bounded_lines(count, LIMIT));
    seen
}

/// The worst writer that truncates and refills: it does so at the moment that it sees the daemon at
/// work. The daemon has a limit of 64 KiB and no slack.
pub fn refill_case(scratch: &Scratch, daemon: &Daemon, dir: &str, append: bool) {
    let (long, short, mut random) = (lines(0..20_000), lines(20_000..24_000), Random(3));
    for number in 0..rounds(20, 200) {
        let path = format!("{dir}/{number}.log");
        let file = OpenOptions::new()
            .create(true)
            .read(true)
            .write(true)
            .append(append)
            .open(scratch.path(&path))
            .unwrap();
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
            assert!(scratch.read(&path) == short, "{path}, round {round}");
        }
        std::fs::remove_file(scratch.path(path)).unwrap();
    }
    assert!(daemon.metric("truncations_total") > 0.0);
    assert_eq!(daemon.metric("errors_total{reason=\"DataLoss\"}"), 0.0);
}
