//! Trees that are made to mislead a walk. A canary outside the roots must never change.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::path::Path;
use std::process::Command;

use nix::fcntl::{OFlag, RenameFlags, openat, renameat2};
use nix::sys::stat::{Mode, fchmod, mkdirat};
use serde_json::json;

use crate::support::*;

const ROOTS: &str = "--output-dirs out --work-dirs work --max-bytes 1Ki --stale-after 10ms";

/// All that a walk would cut, repair or remove if it got there. Returns its snapshot.
fn canary(scratch: &Scratch) -> String {
    scratch.write("canary/a.log", lines(0..1000));
    scratch
        .sh("cd canary; mkdir -m 500 closed; touch secret; chmod 0 secret")
        .ok();
    scratch.snapshot("canary")
}

fn with_descriptors(scratch: &Scratch, limit: usize, arguments: &str) -> Command {
    let mut prlimit = scratch.command("prlimit");
    prlimit
        .args([&format!("--nofile={limit}"), "./tailbound"])
        .args(arguments.split(' '));
    prlimit
}

#[test]
fn paths_that_are_swapped_for_symlinks_lead_nowhere() {
    const NAMES: [&str; 3] = ["a.log", "secret", "closed"];
    let (scratch, mut random) = (Scratch::new(), Random(7));
    let before = canary(&scratch);
    // The log may end up under the name of its twin.
    let daemon = scratch.daemon(&format!("{ROOTS} --include *"));
    for round in 0..rounds(40, 2000) {
        // Each entry has a twin that points at its namesake in the canary.
        scratch.write("new/dir/a.log", lines(0..1000));
        scratch.chmod(scratch.write("new/dir/secret", ""), 0);
        scratch.chmod(scratch.mkdir("new/dir/closed"), 0o500);
        symlink(scratch.path("canary"), scratch.path("new/dir-twin")).unwrap();
        for name in NAMES {
            symlink(
                scratch.path("canary").join(name),
                scratch.path(format!("new/dir/{name}-twin")),
            )
            .unwrap();
        }
        let [top, dir] = ["new", "new/dir"].map(|path| File::open(scratch.path(path)).unwrap());
        let path = format!("{}/{round}", ["out", "work"][round % 2]);
        fs::rename(scratch.path("new"), scratch.path(&path)).unwrap();
        std::thread::scope(|scope| {
            let walks = scope.spawn(|| (0..3).for_each(|_| daemon.settle()));
            while !walks.is_finished() {
                let (dir, name) = NAMES
                    .get(random.below(4))
                    .map_or((&top, "dir"), |name| (&dir, name));
                let _ = renameat2(
                    dir,
                    name,
                    dir,
                    &*format!("{name}-twin"),
                    RenameFlags::RENAME_EXCHANGE,
                );
            }
        });
        // Or each round would take longer than the last.
        if round % 20 == 19 {
            daemon.settle();
            scratch.sh("chmod -R u+rwX out; rm -r out/*").ok();
        }
    }
    until("the stale trees are gone", || {
        daemon.settle();
        scratch.list("work").is_empty()
    });
    assert_eq!(daemon.metric("truncations_total"), rounds(20, 1000) as f64);
    assert_eq!(daemon.metric("errors_total{reason=\"InternalError\"}"), 0.0);
    assert_eq!(scratch.snapshot("canary"), before);
}

#[test]
fn a_link_that_comes_with_an_event_is_not_cut_and_a_fifo_is_not_opened() {
    let scratch = Scratch::new();
    canary(&scratch);
    let daemon = scratch.daemon(ROOTS);
    scratch.sh("mkdir work/tree; for d in out work/tree; do ln canary/a.log $d; mkfifo -m 0 $d/fifo.log; done").ok();
    until("the stale tree is gone", || {
        daemon.settle();
        scratch.list("work").is_empty()
    });
    assert_eq!(daemon.findings("HardLinked").len(), 1);
    assert_eq!(
        (scratch.read("canary/a.log"), scratch.mode("out/fifo.log")),
        (lines(0..1000), 0)
    );
}

#[test]
fn any_name_is_served_and_stays_one_line_of_the_log() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon(&format!("{ROOTS} --include *"));
    let names: [&[u8]; 6] = [
        b"a\nb",
        b"\xff\xfe",
        b"\x1b[2J\r",
        b"\"\\",
        b" -rf *",
        &[0xc3; 255],
    ];
    let paths = names.map(|name| Path::new(OsStr::from_bytes(name)).join(OsStr::from_bytes(name)));
    for path in &paths {
        scratch.write(Path::new("new").join(path), "x");
        let top = path.parent().unwrap();
        fs::rename(
            scratch.path("new").join(top),
            scratch.path("work").join(top),
        )
        .unwrap();
        let path = scratch.write(Path::new("out").join(path), lines(0..1000));
        until("an event bounds it", || {
            scratch.read(&path) == bounded_lines(1000, 1024)
        });
    }
    until("each action is logged", || {
        daemon.settle();
        daemon
            .log()
            .iter()
            .filter(|line| line["action"] == "truncate" || line["action"] == "stale")
            .count()
            == 12
    });
    assert!(scratch.list("work").is_empty() && daemon.log().iter().all(|line| line.is_object()));
    assert_eq!(daemon.status()["findings"], json!([]));
}

/// 300 levels of this name are 30,000 bytes of path.
const DEPTH: usize = 300;

fn descend(scratch: &Scratch, top: &str, mut visit: impl FnMut(&OwnedFd, &str)) -> OwnedFd {
    let name = "d".repeat(100);
    (0..DEPTH).fold(File::open(scratch.mkdir(top)).unwrap().into(), |dir, _| {
        visit(&dir, &name);
        openat(
            &dir,
            &*name,
            OFlag::O_DIRECTORY | OFlag::O_CLOEXEC,
            Mode::empty(),
        )
        .unwrap()
    })
}

fn deep_log(bottom: &OwnedFd) -> File {
    openat(
        bottom,
        "a.log",
        OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_CLOEXEC,
        Mode::S_IRWXU,
    )
    .unwrap()
    .into()
}

#[test]
fn a_tree_deeper_than_any_path_is_repaired_bounded_and_removed_with_few_descriptors() {
    let scratch = Scratch::new();
    for (top, mode) in [
        ("out/tree", Mode::empty()),
        ("work/tree", Mode::S_IRUSR | Mode::S_IXUSR),
    ] {
        let bottom = descend(&scratch, top, |dir, name| {
            mkdirat(dir, name, Mode::S_IRWXU).unwrap()
        });
        deep_log(&bottom)
            .write_all(lines(0..1000).as_bytes())
            .unwrap();
        (0..DEPTH).fold(bottom, |dir, _| {
            let above = openat(
                &dir,
                "..",
                OFlag::O_DIRECTORY | OFlag::O_CLOEXEC,
                Mode::empty(),
            )
            .unwrap();
            fchmod(&dir, mode).unwrap();
            above
        });
    }
    let daemon = Daemon::start(&mut with_descriptors(&scratch, 48, ROOTS)).ready();
    let bottom = descend(&scratch, "out/tree", |_, _| {});
    for count in [1000, 2000] {
        until("the stale tree is gone", || {
            daemon.settle();
            scratch.list("work").is_empty()
        });
        let (mut file, mut seen) = (deep_log(&bottom), String::new());
        file.read_to_string(&mut seen).unwrap();
        assert_eq!(seen, bounded_lines(count, 1024));
        // No watch reaches so deep, so this is for the barrier to find.
        file.write_all(lines(count..count + 1000).as_bytes())
            .unwrap();
    }
    assert_eq!(daemon.status()["findings"], json!([]));
}

#[test]
fn too_few_descriptors_are_a_finding_and_never_a_reason_to_remove() {
    let scratch = Scratch::new();
    let files = ["work/held/a/file", "work/locked/a/b/file"].map(|path| scratch.write(path, "x"));
    let _holder = scratch.holding("exec 3<work/held/a/file");
    let lock = File::open(&files[1]).unwrap();
    lock.lock_shared().unwrap();
    let mut starved = 0;
    for limit in 5..=20 {
        scratch.write("out/a/a.log", lines(0..1000));
        scratch.sh("mkdir -p work/idle/a/b").ok();
        scratch.age(30);
        let status = with_descriptors(&scratch, limit, &format!("once --json {ROOTS}")).ok();
        let pass = Pass(serde_json::from_str(&status).unwrap());
        assert!(files.iter().all(|file| file.exists()), "with {limit}");
        let (seen, findings) = (
            scratch.read("out/a/a.log"),
            pass.findings("TooManyOpenFiles"),
        );
        assert_eq!(pass.0["findings"], json!(findings), "with {limit}");
        if findings.is_empty() {
            assert_eq!(seen, bounded_lines(1000, 1024));
            assert_eq!(scratch.list("work"), ["held", "locked"], "with {limit}");
        } else {
            assert!(seen == lines(0..1000) || seen == bounded_lines(1000, 1024));
            starved += 1;
        }
    }
    assert!((1..16).contains(&starved), "{starved}");
}

#[test]
fn a_sparse_terabyte_is_not_read() {
    const TERABYTE: u64 = 1 << 40;
    let scratch = Scratch::new();
    let sparse = |path: &str, head: &str| {
        let file = File::options()
            .write(true)
            .open(scratch.write(path, head))
            .unwrap();
        file.write_all_at(lines(0..1000).as_bytes(), TERABYTE)
            .unwrap();
    };
    for compact in ["false", "true"] {
        sparse("out/a.log", "");
        sparse("out/binary", "");
        sparse("out/a.yaml", "kind: List\n");
        sparse("out/a.json", "{\"stdout\":\"");
        sparse("work/file", "");
        scratch.age(30);
        let daemon =
            Daemon::start(scratch.tailbound(ROOTS).env("TAILBOUND_COMPACT", compact)).ready();
        let seen = scratch.read("out/a.log");
        assert!(
            seen.len() <= 1024 && seen.starts_with(NOTICE) && seen.ends_with(&lines(990..1000))
        );
        assert!(
            ["binary", "a.yaml", "a.json"]
                .iter()
                .all(|name| scratch.stat(format!("out/{name}")).len() > TERABYTE)
        );
        assert!(scratch.list("work").is_empty() && daemon.metric("reclaimed_bytes_total") < 1e6);
        assert!(daemon.process.figure("io", "rchar") < 64 << 20);
    }
}

#[test]
fn an_interrupted_removal_waits_for_whoever_got_into_the_tree() {
    let scratch = Scratch::new();
    scratch.write("work/tree/a/file", "x");
    let holder = scratch.holding("cd work/tree/a");
    let trash = format!("work/.tailbound-trash-{}", scratch.stat("work/tree").ino());
    fs::rename(scratch.path("work/tree"), scratch.path(&trash)).unwrap();
    assert_eq!(
        scratch.once("--work-dirs work").clean().notes("Busy").len(),
        1
    );
    assert!(scratch.exists(format!("{trash}/a/file")));
    drop(holder);
    assert_eq!(
        scratch.once("--work-dirs work").clean().actions(),
        ["recovery"]
    );
    assert!(scratch.list("work").is_empty());
}
