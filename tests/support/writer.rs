use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::MetadataExt;

use super::{Daemon, NOTICE, Run, Scratch, bounded_lines, lines, until};

/// Writes to `path` without closing it, under a daemon with a limit of 64 KiB, and checks space and
/// tail on the way. Returns what a direct reader saw just before the close.
pub fn open_file_case(scratch: &Scratch, daemon: &Daemon, path: &str, append: bool) -> String {
    const LIMIT: usize = 64 << 10;
    let mut file = OpenOptions::new().create(true).write(true).append(append).open(scratch.path(path)).unwrap();
    let mut count = 0;
    for _ in 0..5 {
        for _ in 0..500 {
            file.write_all(lines(count..count + 100).as_bytes()).unwrap();
            count += 100;
        }
        assert_eq!(scratch.tailbound(&format!("bound --max-bytes {LIMIT} {path}")).ok(), bounded_lines(count, LIMIT));
        until("its head is freed", || scratch.stat(path).blocks() * 512 <= 2 * LIMIT as u64);
    }
    daemon.settle();
    let seen = scratch.read(path);
    assert!(seen.starts_with(NOTICE) && seen.ends_with(&lines(count - LIMIT / 16..count)));
    drop(file);
    until("it is bounded", || scratch.stat(path).len() <= LIMIT as u64);
    assert_eq!(scratch.read(path), bounded_lines(count, LIMIT));
    seen
}
