//! Logs that are deleted or moved while they are written.
//!
//! The daemon cannot look into this process, so it must have pinned the logs that are written here.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::support::*;

const LIMIT: usize = 16 << 10;
const OUT: &str = "--output-dirs out --max-bytes 16Ki";

fn writer(scratch: &Scratch, path: &str) -> File {
    let path = scratch.write(path, "");
    OpenOptions::new()
        .read(true)
        .append(true)
        .open(path)
        .unwrap()
}

/// How many descriptors the daemon has on files with this in their path.
fn pins(daemon: &Daemon, name: &str) -> usize {
    privileged(|| {
        let fds = fs::read_dir(format!("/proc/{}/fd", daemon.process.0.id())).unwrap();
        let links = fds.filter_map(|fd| fs::read_link(fd.unwrap().path()).ok());
        links
            .filter(|link| link.to_string_lossy().contains(name))
            .count()
    })
}

#[test]
fn a_deleted_log_stays_bounded_and_its_space_is_not_held_after_the_close() {
    for (count, deletion) in [
        (9000, "rm out/dir/a.log"),
        (10, "rm out/dir/a.log"),
        (1000, "rm out/dir/a.log"),
        (10, "rm -r out/dir"),
        (10, "echo new >out/dir/new; mv out/dir/new out/dir/a.log"),
    ] {
        let scratch = Scratch::new();
        scratch.mkdir("out/dir");
        let daemon = scratch.daemon(OUT);
        let mut file = writer(&scratch, "out/dir/a.log");
        file.write_all(lines(0..count).as_bytes()).unwrap();
        until("it is pinned", || pins(&daemon, "a.log") == 1);
        daemon.settle();
        scratch.sh(deletion).ok();
        for round in 0..3 {
            let from = count + round * 20_000;
            file.write_all(lines(from..from + 20_000).as_bytes())
                .unwrap();
            until("its head is freed", || {
                allocated(&file) <= most_after_hole(LIMIT)
            });
        }
        let (mut tail, end) = (vec![0; LIMIT], count + 60_000);
        file.read_exact_at(&mut tail, (16 * end - LIMIT) as u64)
            .unwrap();
        assert!(text(&tail) == lines(end - LIMIT / 16..end));
        drop(file);
        until("it is let go", || pins(&daemon, "(deleted)") == 0);
    }
}

#[test]
fn a_log_that_was_open_before_the_start_or_is_deleted_at_once_stays_bounded() {
    let scratch = Scratch::new();
    let early = writer(&scratch, "out/early.log");
    let daemon = scratch.daemon(OUT);
    fs::remove_file(scratch.path("out/early.log")).unwrap();
    // The first look at a new file comes after 25 ms. A busy machine may need several tries.
    let mut new = None;
    until("a new log is pinned before its first look", || {
        let path = scratch.path("out/new.log");
        new = Some(File::create(&path).unwrap());
        std::thread::sleep(Duration::from_millis(5));
        fs::remove_file(path).unwrap();
        daemon.settle();
        pins(&daemon, "new.log") == 1
    });
    for mut file in [early, new.unwrap()] {
        file.write_all(lines(0..20_000).as_bytes()).unwrap();
        until("its head is freed", || {
            allocated(&file) <= most_after_hole(LIMIT)
        });
    }
}

#[test]
fn a_deleted_log_that_is_out_of_reach_is_a_finding_while_it_is_written() {
    let scratch = Scratch::new();
    scratch.mkdir("out");
    let daemon = scratch.daemon(OUT);
    daemon.process.freeze();
    let mut file = writer(&scratch, "out/a.log");
    fs::remove_file(scratch.path("out/a.log")).unwrap();
    daemon.process.signal(Signal::SIGCONT);
    daemon.settle();
    assert!(daemon.findings("Oversized").is_empty());
    until("it is a finding", || {
        file.write_all(lines(0..1000).as_bytes()).unwrap();
        let findings = daemon.findings("Oversized");
        findings
            .iter()
            .any(|it| it.to_string().contains("a.log was deleted"))
    });
    drop(file);
    until("the finding is closed", || {
        daemon.settle();
        daemon.findings("Oversized").is_empty()
    });
}

#[test]
fn a_visible_writer_leads_to_a_log_that_was_deleted_at_once_but_data_stays() {
    let scratch = Scratch::new();
    scratch.write(
        "lines",
        "2026-01-01T00:00:00Z INFO a step is done\n".repeat(9000),
    );
    let shell = scratch.holding(
        "mkdir out; exec 3>>out/a.log 4>>out/scratch 5>>out/kept.log 6>>outside.log
         rm out/* outside.log; for fd in 3 4 5 6; do cat lines >&$fd; done",
    );
    assert_eq!(
        scratch
            .once(&format!("{OUT} --exclude kept.log"))
            .clean()
            .actions(),
        ["free"]
    );
    let is_freed = [3, 4, 5, 6].map(|fd| {
        let stat = privileged(|| fs::metadata(format!("/proc/{}/fd/{fd}", shell.0.id()))).unwrap();
        stat.blocks() * 512 < stat.len()
    });
    assert_eq!(is_freed, [true, false, false, false]);
}

#[test]
fn a_log_with_a_hole_is_made_exact_wherever_it_was_moved() {
    for (to, is_moved_while_open) in [
        ("kept.log", false),
        ("kept.log", true),
        ("out/b/c.log", false),
    ] {
        let scratch = Scratch::new();
        scratch.mkdir("out/b");
        let daemon = scratch.daemon(&format!("{OUT} --open-slack 0"));
        let mut file = writer(&scratch, "out/a.log");
        file.write_all(lines(0..20_000).as_bytes()).unwrap();
        daemon.settle();
        assert!(scratch.read("out/a.log").contains('\0'));
        daemon.process.freeze();
        fs::rename(scratch.path("out/a.log"), scratch.path(to)).unwrap();
        if is_moved_while_open {
            daemon.process.signal(Signal::SIGCONT);
            daemon.settle();
        }
        file.write_all(lines(20_000..30_000).as_bytes()).unwrap();
        drop(file);
        daemon.process.signal(Signal::SIGCONT);
        until("it is exact", || scratch.stat(to).len() <= LIMIT as u64);
        assert!(scratch.read(to) == bounded_lines(30_000, LIMIT));
    }
}

#[test]
fn a_whole_log_that_is_moved_out_of_its_root_is_left_alone() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon(OUT);
    let mut file = writer(&scratch, "out/a.log");
    file.write_all(lines(0..20_000).as_bytes()).unwrap();
    daemon.settle();
    fs::rename(scratch.path("out/a.log"), scratch.path("kept.log")).unwrap();
    drop(file);
    daemon.settle();
    assert!(scratch.read("kept.log") == lines(0..20_000));
    assert_eq!(pins(&daemon, "kept.log"), 0);
}

/// The archive makes a cut slow, and its first file shows that the cut has begun.
#[test]
fn a_log_that_is_moved_while_its_hole_is_prepared_is_made_exact() {
    let scratch = Scratch::new();
    scratch.mkdir("out");
    let daemon = scratch.daemon(&format!("{OUT} --open-slack 0 --archive-dir archive"));
    let mut file = writer(&scratch, "out/a.log");
    file.write_all(lines(0..400_000).as_bytes()).unwrap();
    until("the cut has begun", || scratch.exists("archive"));
    fs::rename(scratch.path("out/a.log"), scratch.path("kept.log")).unwrap();
    drop(file);
    daemon.settle();
    assert!(scratch.read("kept.log") == bounded_lines(400_000, LIMIT));
}

#[test]
fn a_closed_log_that_leaves_its_root_while_it_is_archived_stays_whole() {
    let content = lines(0..400_000);
    until("a log is moved before its lease", || {
        let scratch = Scratch::new();
        scratch.mkdir("out");
        let daemon = scratch.daemon(&format!("{OUT} --archive-dir archive"));
        let path = scratch.write("out/a.log", &content);
        until("the cut has begun", || scratch.exists("archive"));
        daemon.process.freeze();
        let mut options = OpenOptions::new();
        let opened = options
            .read(true)
            .custom_flags(nix::libc::O_NONBLOCK)
            .open(&path);
        if !opened.is_ok_and(|file| file.metadata().unwrap().len() == content.len() as u64) {
            return false;
        }
        fs::rename(path, scratch.path("kept.log")).unwrap();
        daemon.process.signal(Signal::SIGCONT);
        daemon.settle();
        assert!(scratch.read("kept.log") == content);
        true
    });
}
