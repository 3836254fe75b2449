//! Removal of stale working directories.

use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;

use crate::support::*;

const WORK: &str = "--work-dirs work --stale-after 20ms";

#[test]
fn a_stale_child_goes_whole_even_if_it_is_read_only() {
    let scratch = Scratch::new();
    scratch.write("outside/file", "stays");
    scratch.write("work/tree/a/b/file", "x".repeat(10_000));
    scratch.sh("touch work/file; ln -s ../outside work/link; ln -s ../../outside work/tree/link; mkfifo work/tree/fifo; chmod -R a-w work/tree").ok();
    scratch.age(40);
    let daemon = scratch.daemon(WORK);
    assert!(scratch.list("work").is_empty());
    assert_eq!(scratch.read("outside/file"), "stays");
    assert_eq!(daemon.metric("repairs_total{kind=\"stale\"}"), 3.0);
    assert!(daemon.metric("reclaimed_bytes_total") >= 10_000.0);
}

#[test]
fn one_change_anywhere_keeps_the_whole_tree() {
    let scratch = Scratch::new();
    ["work/live/old", "work/live/a/b/file", "work/idle/a/b/file"]
        .iter()
        .for_each(|path| _ = scratch.write(path, "x"));
    scratch.age(3000);
    // An archive that was just unpacked has old modification times.
    scratch
        .sh("echo y > work/live/a/b/file; touch -d 2001-01-01 work/live/a/b/file")
        .ok();
    scratch
        .once("--work-dirs work --stale-after 2900ms")
        .clean();
    assert_eq!(
        (scratch.list("work"), scratch.list("work/live")),
        (vec!["live".into()], vec!["a".into(), "old".into()])
    );
}

#[test]
fn a_tree_that_a_process_holds_stays_until_it_lets_go() {
    let scratch = Scratch::new();
    scratch
        .sh("mkdir -p work/cwd/sub work/open/sub; touch work/open/sub/file")
        .ok();
    let holders = [
        scratch.holding("cd work/cwd/sub"),
        scratch.holding("exec 3<work/open/sub/file"),
    ];
    scratch.age(40);
    assert_eq!(scratch.once(WORK).clean().notes("Busy").len(), 2);
    assert_eq!(scratch.list("work"), ["cwd", "open"]);
    drop(holders);
    assert_eq!(scratch.once(WORK).actions(), ["stale"; 2]);
}

/// When the tests start as root, the daemon cannot see this process, so only the lock tells.
#[test]
fn a_flock_anywhere_in_a_tree_keeps_it() {
    let scratch = Scratch::new();
    let locks = [
        scratch.mkdir("work/top"),
        scratch.write("work/deep/a/lock", ""),
    ]
    .map(|path| std::fs::File::open(path).unwrap());
    locks.iter().for_each(|file| file.lock_shared().unwrap());
    scratch.age(40);
    scratch.once(WORK).clean();
    assert_eq!(scratch.list("work"), ["deep", "top"]);
}

#[test]
fn sockets_roots_and_excluded_paths_keep_their_tree() {
    let scratch = Scratch::new();
    ["work/a/file", "work/b/x.keep", "work/c/out/a.log"]
        .iter()
        .for_each(|path| _ = scratch.write(path, "x"));
    ["work/socket", "work/a/socket"]
        .iter()
        .for_each(|path| _ = UnixListener::bind(scratch.path(path)).unwrap());
    scratch.age(40);
    let before = scratch.snapshot("work");
    assert_eq!(
        scratch
            .once(&format!("{WORK} --exclude *.keep --output-dirs work/c/out"))
            .clean()
            .notes("Pinned")
            .len(),
        3
    );
    assert_eq!(scratch.snapshot("work"), before);
}

#[test]
fn a_tree_that_cannot_be_read_is_not_idle() {
    let scratch = Scratch::new();
    scratch.write("work/tree/closed/file", "x");
    scratch.chmod("work/tree/closed", 0);
    scratch.age(40);
    assert_eq!(
        scratch
            .once(&format!("{WORK} --dir-mode 0"))
            .findings("Forbidden")
            .len(),
        1
    );
    assert_eq!(scratch.once(WORK).actions(), ["permissions"]);
    assert!(scratch.exists("work/tree/closed/file"));
}

#[test]
fn a_time_in_the_future_is_a_finding_and_keeps_the_tree() {
    let scratch = Scratch::new();
    scratch
        .sh("mkdir -p work/tree; touch -d '+1 year' work/tree/file")
        .ok();
    scratch.age(40);
    assert_eq!(scratch.once(WORK).findings("ClockSkew").len(), 1);
    assert!(scratch.exists("work/tree/file"));
}

#[test]
fn an_interrupted_removal_is_finished_and_a_lookalike_is_not() {
    let scratch = Scratch::new();
    scratch.write("work/tree/a/file", "x");
    scratch.write("work/.tailbound-trash-1/file", "x");
    let trash = format!("work/.tailbound-trash-{}", scratch.stat("work/tree").ino());
    std::fs::rename(scratch.path("work/tree"), scratch.path(trash)).unwrap();
    assert_eq!(scratch.once("--work-dirs work").actions(), ["recovery"]);
    assert_eq!(scratch.list("work"), [".tailbound-trash-1"]);
}
