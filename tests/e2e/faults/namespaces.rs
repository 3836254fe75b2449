//! A daemon with limits, a PID, a clock or an address that differ from the machine's.

use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{as_root, assert_logged_once};
use crate::support::*;

/// tailbound as the unprivileged user, where the user namespace above has this inotify limit.
fn with_inotify_limit(scratch: &Scratch, limit: &str, value: usize, arguments: &str) -> Command {
    let inner = format!("unshare --map-user {USER} --map-group {USER} ./tailbound {arguments}");
    let mut unshare = scratch.command("unshare");
    unshare.args([
        "--map-root-user",
        "sh",
        "-ec",
        &format!("echo {value} > /proc/sys/user/{limit}; exec {inner}"),
    ]);
    unshare
}

#[test]
fn without_enough_watches_the_sweeps_do_the_work() {
    for (limit, value) in [
        ("max_inotify_watches", 5),
        ("max_inotify_watches", 0),
        ("max_inotify_instances", 0),
    ] {
        let scratch = Scratch::new();
        (0..20).for_each(|n| _ = scratch.mkdir(format!("out/{n}")));
        let settings = "--output-dirs out --max-bytes 1Ki --sweep-interval 100ms";
        let mut daemon =
            Daemon::start(&mut with_inotify_limit(&scratch, limit, value, settings)).ready();
        let paths: Vec<_> = (0..25)
            .map(|n| scratch.write(format!("out/{n}/a.log"), lines(0..1000)))
            .collect();
        until("all are bounded", || {
            paths
                .iter()
                .all(|path| scratch.read(path) == bounded_lines(1000, 1024))
        });
        assert_logged_once(&mut daemon, "WatchLimit", &["out"]);
    }
}

#[test]
fn watches_come_back_when_there_is_room() {
    let scratch = Scratch::new();
    (0..20).for_each(|n| _ = scratch.mkdir(format!("out/{n}")));
    let settings = "--output-dirs out --max-bytes 1Ki --sweep-interval 1h";
    let daemon = Daemon::start(&mut with_inotify_limit(
        &scratch,
        "max_inotify_watches",
        10,
        settings,
    ))
    .ready();
    assert_eq!(daemon.findings("WatchLimit").len(), 1);
    (3..20).for_each(|n| std::fs::remove_dir(scratch.path(format!("out/{n}"))).unwrap());
    until("the finding is closed", || {
        daemon.settle();
        daemon.findings("WatchLimit").is_empty()
    });
    let paths = [0, 1, 2].map(|n| scratch.write(format!("out/{n}/a.log"), lines(0..1000)));
    until("events bound them", || {
        paths.iter().all(|path| scratch.stat(path).len() <= 1024)
    });
}

#[test]
fn as_pid_1_it_says_that_the_cwd_repair_is_off_and_ends_on_sigterm() {
    let scratch = Scratch::new();
    let alone = |command: &str| {
        let mut unshare = scratch.command("unshare");
        unshare.args([
            "--map-current-user",
            "--pid",
            "--mount-proc",
            "--kill-child",
            "./tailbound",
            command,
        ]);
        unshare.args(["--preset", "argocd", "--root", "tmp", "--helm-root", "helm"]);
        unshare
    };
    let mut daemon = Daemon::start(&mut alone("run")).ready();
    (0..3).for_each(|_| daemon.settle());
    let doctor = text(&alone("doctor").feed("").stdout);
    assert!(
        doctor.contains("cannot reopen a sealed clone") && doctor.contains("shareProcessNamespace"),
        "{doctor}"
    );

    let restart = ["--open-clones", "--restart-processes", "argocd-repo-server"];
    let doctor = text(&alone("doctor").args(restart).feed("").stdout);
    assert!(doctor.contains("RESTART_PROCESSES is off"), "{doctor}");

    let is_first = |pid: &i32| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        status.contains(&format!("PPid:\t{}\n", daemon.process.0.id()))
            && status.contains(&format!("\t{pid}\t1\n"))
    };
    let mut pids = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    kill(
        Pid::from_raw(pids.find(is_first).expect("it is PID 1")),
        Signal::SIGTERM,
    )
    .unwrap();
    assert_eq!(daemon.process.ended().code(), Some(0));
    until("the log is complete", || {
        daemon
            .log()
            .iter()
            .any(|line| line["message"] == "stopping")
    });
    let notes = with_reason(&daemon.log().into(), "ProcessesHidden");
    assert!(
        notes.len() == 1
            && notes[0]["cure"]
                .as_str()
                .unwrap()
                .contains("shareProcessNamespace"),
        "{notes:?}"
    );
}

#[test]
fn a_clock_step_makes_nothing_stale_and_stops_nothing() {
    let scratch = Scratch::new();
    let step = |offset: &str| {
        std::fs::rename(scratch.write("next", offset), scratch.path("clock")).unwrap()
    };
    let faked = |arguments: &str| {
        let mut command = scratch.tailbound(&format!(
            "{arguments} --work-dirs work --output-dirs out --max-bytes 1Ki"
        ));
        command.env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1");
        command.env("FAKETIME_TIMESTAMP_FILE", scratch.path("clock"));
        command.envs(
            [
                "FAKETIME_NO_CACHE",
                "FAKETIME_DONT_FAKE_MONOTONIC",
                "NO_FAKE_STAT",
            ]
            .map(|name| (name, "1")),
        );
        command
    };
    scratch.write("work/tree/file", "x");
    step("+0");
    let daemon = Daemon::start(&mut faked("run")).ready();
    let start = daemon.metric("last_sweep_timestamp_seconds");
    for (offset, days) in [("+2d", 2.0), ("-2d", -2.0), ("+0", 0.0)] {
        step(offset);
        scratch.write("out/a.log", lines(0..1000));
        until("an event bounds it", || {
            scratch.stat("out/a.log").len() <= 1024
        });
        daemon.settle();
        assert_eq!(
            ((daemon.metric("last_sweep_timestamp_seconds") - start) / 86_400.0).round(),
            days
        );
        assert!(scratch.exists("work/tree/file"), "{offset}");
        assert_eq!(daemon.findings("ClockSkew").len(), usize::from(days < 0.0));
    }
    // A process that did not see the step has only the clock to go by.
    step("+2d");
    faked("once").ok();
    assert!(!scratch.exists("work/tree"));
}

#[test]
fn settle_and_status_are_refused_beyond_loopback() {
    let scratch = Scratch::new();
    as_root(&scratch, "ip address replace 192.0.2.1/32 dev lo");
    let replies = ["0.0.0.0:0", "[::]:0"].map(|listen| {
        let daemon =
            Daemon::start(&mut scratch.tailbound(&format!("--output-dirs out --listen {listen}")));
        let port = daemon.address.rsplit_once(':').unwrap().1;
        let get = |host: &str, path: &str| http_get(&format!("{host}:{port}"), path).unwrap();
        assert_eq!(
            (get("127.0.0.1", "/settle").0, get("127.0.0.1", "/status").0),
            (200, 200)
        );
        ["/metrics", "/healthz", "/readyz", "/settle", "/status"].map(|path| get("192.0.2.1", path))
    });
    as_root(&scratch, "ip address delete 192.0.2.1/32 dev lo");
    for replies in replies {
        assert_eq!(
            replies.each_ref().map(|(code, _)| *code),
            [200, 200, 200, 403, 403]
        );
        assert!(replies[4].1.contains("\"reason\":\"Forbidden\""));
    }
}
