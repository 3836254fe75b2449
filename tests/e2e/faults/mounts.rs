//! Mounts below a root, and a root that turns read-only.

use serde_json::json;

use super::{Mount, as_root, assert_logged_once};
use crate::support::*;

#[test]
fn nothing_behind_a_mount_is_changed() {
    let scratch = Scratch::new();
    scratch.write("canary/big.log", lines(0..1000));
    scratch
        .sh("mkdir -m 0 canary/closed; mkdir -p out/dir work/dir work/a/dir work/b work/c/tmpfs")
        .ok();
    scratch.sh("touch out/file.log work/file work/b/file").ok();
    let _dirs = ["out/dir", "work/dir", "work/a/dir"].map(|at| Mount::bind(&scratch, "canary", at));
    let _files = ["out/file.log", "work/file", "work/b/file"]
        .map(|at| Mount::bind(&scratch, "canary/big.log", at));
    let _other = Mount::new(&scratch, "tmpfs", "work/c/tmpfs");
    scratch.write("work/c/tmpfs/file", "x");
    scratch.age(30);
    let before = scratch.snapshot("canary work");

    let daemon =
        scratch.daemon("--output-dirs out --work-dirs work --max-bytes 1Ki --stale-after 10ms");
    daemon.settle();
    let status = daemon.status();
    assert_eq!(
        (&status["actions"], &status["findings"]),
        (&json!([]), &json!([]))
    );
    assert_eq!(with_reason(&status["notes"], "Pinned").len(), 3);
    assert_eq!(scratch.snapshot("canary work"), before);
}

#[test]
fn a_mount_over_a_watched_directory_is_not_entered() {
    let scratch = Scratch::new();
    scratch.write("canary/a.log", lines(0..1000));
    let mut covered = std::fs::File::create(scratch.write("out/dir/a.log", "")).unwrap();
    let daemon = scratch.daemon("--output-dirs out --max-bytes 1Ki");
    let _mount = Mount::bind(&scratch, "canary", "out/dir");
    // The event names a path that now leads to the canary.
    std::io::Write::write_all(&mut covered, b"x").unwrap();
    drop(covered);
    scratch.write("out/later.log", lines(0..1000));
    until("the next event is handled", || {
        scratch.stat("out/later.log").len() <= 1024
    });
    daemon.settle();
    assert_eq!(scratch.read("canary/a.log"), lines(0..1000));
}

#[test]
fn a_read_only_remount_is_a_finding_for_each_path_and_is_logged_once() {
    let scratch = Scratch::new();
    let _volume = Mount::new(&scratch, "tmpfs", "volume");
    scratch.write("volume/out/a.log", lines(0..1000));
    // This one is read on another thread, which ends after the sweep.
    scratch.write(
        "volume/out/long.json",
        json!({"stdout": "x".repeat(17 << 20)}).to_string(),
    );
    scratch.write("volume/work/tree/file", "x");
    scratch.sh("mkdir -m 0 volume/out/closed").ok();
    scratch.age(30);
    as_root(&scratch, "mount -o remount,ro volume");
    let settings =
        "--output-dirs volume/out --work-dirs volume/work --max-bytes 1Ki --stale-after 10ms";
    let paths = ["out", "work", "a.log", "long.json", "closed", "tree"];
    assert_logged_once(&mut scratch.daemon(settings), "ReadOnlyFilesystem", &paths);

    let daemon = scratch.daemon(settings);
    as_root(&scratch, "mount -o remount,rw volume");
    until("the findings are closed", || {
        daemon.settle();
        daemon.status()["findings"] == json!([])
    });
    assert_eq!(scratch.read("volume/out/a.log"), bounded_lines(1000, 1024));
    assert!(
        scratch.list("volume/work").is_empty() && scratch.stat("volume/out/long.json").len() < 2048
    );
}
