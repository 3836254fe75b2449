//! What belongs to another user or group.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::MetadataExt;

use super::{as_root, assert_logged_once, on_each_filesystem};
use crate::support::*;

const OTHER: &str = "1234:1234";

#[test]
fn a_repository_of_another_owner_is_a_finding_that_fs_group_does_not_cure() {
    let scratch = Scratch::new();
    let origin = "git -C cache/theirs remote add origin https://example.com/a.git";
    let script = format!("git init -q cache/ours; git init -q cache/theirs; {origin}");
    scratch.sh(&script).ok();
    as_root(
        &scratch,
        "chown -R 1000 cache/theirs; chmod -R g+w cache/theirs",
    );
    let refusal = scratch.sh("git -C cache/theirs status").feed("").stderr;
    assert!(text(&refusal).contains("dubious ownership"));
    let doctor = scratch
        .tailbound("doctor --json --cache-dirs cache")
        .feed("");
    assert_eq!(doctor.status.code(), Some(1));
    let doctor: serde_json::Value = serde_json::from_slice(&doctor.stdout).unwrap();
    for status in [doctor, scratch.daemon("--cache-dirs cache").status()] {
        let findings = with_reason(&status["findings"], "Forbidden");
        assert_eq!(findings.len(), 1, "{findings:?}");
        assert_eq!(findings[0]["repository"], "https://example.com/a.git");
        assert!(findings[0]["cure"].as_str().unwrap().contains("chown"));
    }
}

#[test]
fn what_another_user_owns_is_a_finding_that_names_the_owner() {
    let scratch = Scratch::new();
    scratch.write("out/a.log", lines(0..10_000));
    ["work/tree/ours", "work/tree/theirs/file"]
        .iter()
        .for_each(|path| _ = scratch.write(path, "x"));
    scratch
        .sh("mkdir -m 0 out/closed; chmod 644 out/a.log; chmod 755 work/tree/theirs")
        .ok();
    as_root(
        &scratch,
        &format!("chown {OTHER} out/a.log out/closed work/tree/theirs"),
    );
    scratch.age(30);
    let before = scratch.snapshot("out work");
    let mut daemon =
        scratch.daemon("--output-dirs out --work-dirs work --max-bytes 1Ki --stale-after 10ms");
    assert!(
        daemon
            .findings("Forbidden")
            .iter()
            .all(|finding| finding["message"].as_str().unwrap().contains(OTHER))
    );
    assert_logged_once(&mut daemon, "Forbidden", &["a.log", "closed", "tree"]);
    assert_eq!(scratch.snapshot("out work"), before);
}

/// Without a lease nothing shows it closed, so it is never rewritten.
#[test]
fn a_writable_file_of_another_user_has_its_head_freed() {
    on_each_filesystem(|scratch, _| {
        let mut file = OpenOptions::new()
            .write(true)
            .open(scratch.write("volume/a.log", ""))
            .unwrap();
        as_root(
            scratch,
            &format!("chown {OTHER} volume/a.log; chmod 666 volume/a.log"),
        );
        let mut daemon = scratch.daemon("--output-dirs volume --max-bytes 64Ki --open-slack 0");
        let mut count = 0;
        until("its head is freed", || {
            file.write_all(lines(count..count + 20_000).as_bytes())
                .unwrap();
            count += 20_000;
            daemon.settle();
            allocated(&file) <= most_after_hole(64 << 10)
        });
        drop(file);
        assert_logged_once(&mut daemon, "Forbidden", &["a.log"]);
        assert_eq!(
            (
                scratch.stat("volume/a.log").len(),
                scratch.stat("volume/a.log").uid()
            ),
            (16 * count as u64, 1234)
        );
        assert!(
            scratch
                .tailbound("bound --max-bytes 64Ki volume/a.log")
                .ok()
                == bounded_lines(count, 64 << 10)
        );
    });
}

#[test]
fn a_time_in_the_future_does_not_make_a_finished_file_look_open() {
    let scratch = Scratch::new();
    scratch.write("out/a.log", lines(0..10_000));
    as_root(
        &scratch,
        &format!("chown {OTHER} out/a.log; chmod 666 out/a.log; touch -d '+1 year' out/a.log"),
    );
    scratch.age(2100);
    assert_eq!(
        scratch
            .once("--output-dirs out --max-bytes 1Ki")
            .findings("Forbidden")
            .len(),
        1
    );
    assert!(scratch.read("out/a.log") == lines(0..10_000));
}

/// The kernel drops the bit at any `chmod` by someone outside the group.
#[test]
fn a_setgid_bit_of_a_foreign_group_is_never_lost() {
    let scratch = Scratch::new();
    scratch
        .sh("mkdir -p cache/foreign cache/own tmp/_argocd-repo; chmod 2000 cache/own")
        .ok();
    as_root(
        &scratch,
        "chgrp 1234 cache/foreign tmp/_argocd-repo
         chmod 2500 cache/foreign; chmod 2300 tmp/_argocd-repo",
    );
    assert_logged_once(
        &mut scratch.daemon("--cache-dirs cache"),
        "Forbidden",
        &["foreign"],
    );
    assert_eq!(
        (scratch.mode("cache/foreign"), scratch.mode("cache/own")),
        (0o2500, 0o2700)
    );

    let pass = scratch.once("--preset argocd --root tmp --helm-root helm");
    assert_eq!(scratch.mode("tmp/_argocd-repo"), 0o2300);
    assert!(
        pass.findings("Forbidden")[0]["message"]
            .as_str()
            .unwrap()
            .contains("setgid")
    );
}
