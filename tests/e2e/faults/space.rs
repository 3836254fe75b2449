//! Volumes that fill, that keep no access times, or that belong to someone else.

use super::{Mount, as_root, on_each_filesystem};
use crate::support::*;

const MIB: usize = 1 << 20;

fn gauge(daemon: &Daemon, scratch: &Scratch, name: &str, dir: &str) -> usize {
    let dir = scratch.path(dir);
    daemon.metric(&format!("volume_{name}_bytes{{dir=\"{}\"}}", dir.display())) as usize
}

#[test]
fn a_volume_without_blocks_or_inodes_is_a_finding_until_it_has_room() {
    on_each_filesystem(|scratch, _| {
        let daemon = scratch.daemon("--cache-dirs volume/cache");
        let size = gauge(&daemon, scratch, "size", "volume/cache");
        let df = scratch.sh("df -B1 --output=size volume | tail -n 1").ok();
        assert_eq!(size, df.trim().parse::<usize>().unwrap());
        for (fill, words) in [
            (
                "cat /dev/zero >volume/filler/a || sync; cat /dev/zero >>volume/filler/a",
                "full",
            ),
            (
                "n=0; while true >volume/filler/$n; do n=$((n + 1)); done",
                "inodes",
            ),
        ] {
            scratch.mkdir("volume/filler");
            scratch.sh(fill).feed("");
            let findings = || daemon.findings("InsufficientStorage");
            until("it is a finding", || !findings().is_empty());
            assert!(findings()[0]["message"].as_str().unwrap().contains(words));
            if words == "full" {
                assert!(gauge(&daemon, scratch, "free", "volume/cache") < MIB);
            }
            scratch.sh("rm -r volume/filler; sync -f volume").ok();
            until("it is over", || findings().is_empty());
        }
    });
}

#[test]
fn below_min_free_caches_go_before_logs_and_a_young_request_never() {
    let scratch = Scratch::new();
    let _volume = Mount::new(&scratch, "tmpfs", "volume");
    scratch.write("volume/work/request/file", vec![1; 8 * MIB]);
    for name in ["a", "b"] {
        scratch.write(format!("volume/out/{name}.log"), lines(0..MIB / 4));
        scratch.age(15);
        scratch.write(format!("volume/cache/{name}"), vec![1; 8 * MIB]);
    }
    let daemon = scratch.daemon(
        "--output-dirs volume/out --cache-dirs volume/cache --work-dirs volume/work \
         --min-free 25% --max-bytes 8Mi --output-max-age 1d --cache-idle-after 20ms",
    );
    let left = || {
        scratch
            .sh("cd volume; find cache out work -type f | sort | xargs")
            .ok()
    };
    // 32 MiB of 64 are free, and 16 must be.
    let mut filler = std::fs::File::create(scratch.path("volume/filler")).unwrap();
    for (mebibytes, expected) in [
        (18, "cache/b out/a.log out/b.log work/request/file\n"),
        (8, "out/a.log out/b.log work/request/file\n"),
        (8, "out/b.log work/request/file\n"),
        (12, "out/b.log work/request/file\n"),
    ] {
        std::io::Write::write_all(&mut filler, &vec![1; mebibytes * MIB]).unwrap();
        until(expected, || left() == expected);
        daemon.settle();
        assert_eq!(left(), expected);
    }
    assert_eq!(daemon.findings("InsufficientStorage").len(), 1);
}

#[test]
fn reads_are_known_on_a_volume_that_keeps_no_access_times() {
    let scratch = Scratch::new();
    let _volume = Mount::new(&scratch, "tmpfs", "volume");
    as_root(&scratch, "mount -o remount,noatime volume");
    for name in ["read", "unread"] {
        scratch.write(format!("volume/{name}/deep/file"), vec![1; MIB]);
        scratch.age(1000);
    }
    let daemon =
        scratch.daemon("--cache-dirs volume --cache-max-bytes 2500Ki --cache-idle-after 20ms");
    let last_use = || {
        daemon.settle();
        let entries = daemon.status()["directories"][0]["entries"].clone();
        let mut entries = entries.as_array().unwrap().iter();
        entries.find(|it| it["name"] == "read").unwrap()["lastUsed"].clone()
    };
    let before = last_use();
    scratch.read("volume/read/deep/file");
    until("the read is heard", || last_use() != before);
    scratch.write("volume/new", vec![1; MIB]);
    until("one has gone", || scratch.list("volume").len() == 2);
    daemon.settle();
    assert_eq!(scratch.list("volume"), ["new", "read"]);
}

#[test]
fn a_volume_of_roots_is_a_finding_that_fs_group_cures() {
    let scratch = Scratch::new();
    scratch.mkdir("volume");
    as_root(&scratch, "chown 0:0 volume");
    for settings in [
        "--output-dirs volume",
        "--cache-dirs volume/new",
        "--preset argocd --root volume",
    ] {
        let doctor = scratch.tailbound(&format!("doctor {settings}")).feed("");
        assert!(!doctor.status.success() && text(&doctor.stdout).contains("fsGroup"));
        let findings = scratch.daemon(settings).findings("Forbidden");
        assert!(findings[0]["cure"].as_str().unwrap().contains("fsGroup"));
    }
    // As the kubelet leaves it then.
    as_root(&scratch, &format!("chgrp {USER} volume; chmod 2775 volume"));
    scratch.once("--output-dirs volume").clean();
    scratch.once("--preset argocd --root volume").clean();
}

#[test]
fn a_tree_stays_while_a_process_that_cannot_be_inspected_may_stand_in_it() {
    let scratch = Scratch::new();
    // To /proc, another group is as a process that is not dumpable.
    let hide = || {
        use std::os::unix::process::CommandExt;
        let mut sleep = scratch.command("sleep");
        sleep
            .arg("1000")
            .gid(USER + 1)
            .current_dir(scratch.path("work/job"));
        sleep.start()
    };
    scratch.mkdir("work/job");
    let hidden = hide();
    scratch.age(1500);
    scratch.mkdir("work/later");
    scratch.age(40);
    let pass = scratch.once("--work-dirs work --stale-after 20ms");
    assert_eq!(scratch.list("work"), ["job"]);
    assert_eq!(pass.notes("ProcessesHidden").len(), 2);
    drop(hidden);
    scratch.once("--work-dirs work --stale-after 20ms");
    assert!(scratch.list("work").is_empty());
}
