//! Work on files: one that closes, many that stand still, and one that is being written.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::support::*;
use crate::{percentile, race, row, take_turns, time};

const LOGROTATE: &str = "/usr/sbin/logrotate --force --state state logrotate.conf";

pub fn reaction() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon("--output-dirs ours");
    scratch.mkdir("peer");
    let script = r#"inotifywait -m -e close_write --format %f peer 2>watching | while read -r name; do
        { echo '[output truncated]'; tail -c 1048557 "peer/$name"; } > new && mv new "peer/$name"; done"#;
    let peer = scratch.sh(script).process_group(0).start();
    until("the peer watches", || {
        scratch.exists("watching") && scratch.read("watching").contains("established")
    });

    let content = lines(0..500_000);
    let samples = take_turns::<3>(300, |contender| {
        let path = scratch.path(["ours/a.log", "ours/a.log", "peer/a.log"][contender]);
        let mut wait = scratch.tailbound(&format!("wait --listen {}", daemon.address));
        let mut file = File::create(&path).unwrap();
        content
            .as_bytes()
            .chunks(64 << 10)
            .for_each(|chunk| file.write_all(chunk).unwrap());
        let took = time(|| {
            drop(file);
            match contender {
                0 => daemon.settle(),
                1 => assert!(wait.status().unwrap().success()),
                _ => {}
            }
            while fs::metadata(&path).unwrap().len() > 1 << 20 {
                std::thread::sleep(Duration::from_micros(50));
            }
            let mut start = [0; NOTICE.len()];
            File::open(&path).unwrap().read_exact(&mut start).unwrap();
            assert_eq!(start, NOTICE.as_bytes());
        });
        fs::remove_file(path).unwrap();
        // The next round should find both at rest.
        std::thread::sleep(Duration::from_millis(30));
        took
    });
    killpg(Pid::from_raw(peer.0.id() as i32), Signal::SIGKILL).unwrap();
    let [settle, wait, peer] = samples.map(|times| {
        format!(
            "median {:.1} ms, p99 {:.1} ms",
            percentile(&times, 50),
            percentile(&times, 99)
        )
    });
    row(
        "Close of an 8 MB log and the barrier, until it is bounded to 1 MiB",
        format!("`/settle`: {settle}; `tailbound wait`: {wait}"),
        format!("`inotifywait`, `tail`, `mv`: {peer}"),
    );
}

fn configure_logrotate(scratch: &Scratch, path: &str) {
    let rules = format!(
        "{} {{\n copytruncate\n rotate 1000\n}}\n",
        scratch.path(path).display()
    );
    scratch.write("logrotate.conf", rules);
}

pub fn bytes_moved() {
    for (size, label) in [(8_000_000, "8 MB"), (1_000_000_000, "1 GB")] {
        let scratch = Scratch::new();
        configure_logrotate(&scratch, "out/a.log");
        let [ours, peer] = ["./tailbound once --output-dirs out", LOGROTATE].map(|command| {
            scratch
                .sh(&format!(
                    "mkdir -p out; yes 'a line of a log' | head -c {size} > out/a.log"
                ))
                .ok();
            // A shell's counters include those of the children that it has waited for.
            let counters = scratch.sh(&format!("{command}; cat /proc/$$/io")).ok();
            assert!(scratch.stat("out/a.log").len() <= 1 << 20);
            let megabytes = |name| {
                counters
                    .lines()
                    .find_map(|line| line.strip_prefix(name))
                    .unwrap()
                    .parse::<f64>()
                    .unwrap()
                    / 1e6
            };
            format!(
                "{:.2} MB read, {:.2} MB written",
                megabytes("rchar: "),
                megabytes("wchar: ")
            )
        });
        row(
            &format!("Bytes moved to bound {label}"),
            ours,
            format!("logrotate: {peer}"),
        );
    }
}

pub fn pass() {
    let scratch = Scratch::new();
    scratch.write(
        "tmpfiles.conf",
        format!("e {} - - - 1h\n", scratch.path("tree").display()),
    );
    let mut made = 0;
    for (dirs, label) in [(1000, "100,000"), (10_000, "1,000,000")] {
        for dir in made..dirs {
            let dir = scratch.mkdir(format!("tree/{dir}"));
            (0..100).for_each(|file| _ = File::create(dir.join(format!("{file}.log"))).unwrap());
        }
        made = dirs;
        privileged(nix::unistd::sync);
        let commands = [
            "./tailbound once --output-dirs tree",
            "./tailbound once --work-dirs tree",
            "find tree -mmin +60",
            "systemd-tmpfiles --clean $PWD/tmpfiles.conf",
        ];
        let [output, work, find, tmpfiles] = race(7, commands.map(|command| scratch.sh(command)));
        row(
            &format!("A pass over {label} files"),
            format!("{output:.0} ms as output, {work:.0} ms as work"),
            format!("`find`: {find:.0} ms; `systemd-tmpfiles --clean`: {tmpfiles:.0} ms"),
        );
    }

    for dir in 0..500 {
        let dir = scratch.mkdir(format!("cache/{dir}"));
        (0..100).for_each(|file| _ = File::create(dir.join(format!("{file}.tgz"))).unwrap());
    }
    privileged(nix::unistd::sync);
    let commands = [
        "./tailbound once --cache-dirs cache",
        "find cache -mmin +60",
    ];
    let [ours, find] = race(21, commands.map(|command| scratch.sh(command)));
    row(
        "A pass over 50,000 files in a cache",
        format!("{ours:.0} ms, {:.2} times the peer's", ours / find),
        format!("`find`: {find:.0} ms"),
    );
}

/// Appends 2,000,000 lines, one write each, while `meanwhile` runs over and over.
fn write_lines(scratch: &Scratch, mut meanwhile: impl FnMut()) {
    let mut file = OpenOptions::new()
        .append(true)
        .open(scratch.write("out/a.log", ""))
        .unwrap();
    let content = lines(0..2_000_000);
    let writer = std::thread::spawn(move || {
        content
            .as_bytes()
            .chunks(16)
            .for_each(|line| file.write_all(line).unwrap())
    });
    while !writer.is_finished() {
        std::thread::sleep(Duration::from_millis(50));
        meanwhile();
    }
}

pub fn lost_lines() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon("--output-dirs out --append-writers --open-slack 0");
    let (mut missing, mut looks) = (0, 0);
    let mut look = |tail: String| {
        let numbers: Vec<usize> = tail
            .lines()
            .filter_map(|line| line.strip_prefix("line ")?.parse().ok())
            .collect();
        missing += numbers
            .windows(2)
            .map(|pair| pair[1].abs_diff(pair[0] + 1))
            .sum::<usize>();
        looks += 1;
    };
    write_lines(&scratch, || look(scratch.tailbound("bound out/a.log").ok()));
    daemon.settle();
    assert_eq!(scratch.read("out/a.log"), bounded_lines(2_000_000, 1 << 20));
    drop(daemon);

    configure_logrotate(&scratch, "out/a.log");
    write_lines(&scratch, || _ = scratch.sh(LOGROTATE).ok());
    let kept: usize = scratch
        .sh("cat out/a.log* | wc -l")
        .ok()
        .trim()
        .parse()
        .unwrap();
    row(
        "Lines lost under a writer of 2,000,000",
        format!("{missing} from the tail, in {looks} looks and at the end"),
        format!("copytruncate: {} of all", 2_000_000 - kept),
    );
}
