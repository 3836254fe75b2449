//! What the daemon costs its pod: at rest, and under a generator at full speed.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use crate::support::*;
use crate::{percentile, row, take_turns, time, time_command};

/// `VmRSS` or `VmHWM`, in MiB.
pub fn memory(daemon: &Daemon, field: &str) -> f64 {
    daemon.process.figure("status", field) as f64 / 1024.0
}

pub fn processor_seconds(daemon: &Daemon) -> f64 {
    let tasks = fs::read_dir(format!("/proc/{}/task", daemon.process.0.id())).unwrap();
    let stats =
        tasks.map(|task| fs::read_to_string(task.unwrap().path().join("schedstat")).unwrap());
    stats
        .map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9)
        .sum()
}

pub fn idle() {
    let scratch = Scratch::new();
    (0..1000).for_each(|dir| _ = scratch.write(format!("out/{dir}/a.log"), "a line\n"));
    let daemon = Daemon::start(&mut scratch.tailbound("--output-dirs out")).ready();
    std::thread::sleep(Duration::from_secs(5));
    let before = processor_seconds(&daemon);
    for _ in 0..3 {
        daemon.get("/metrics");
        std::thread::sleep(Duration::from_secs(30));
    }
    let share = (processor_seconds(&daemon) - before) / 90.0 * 100.0;
    row(
        "Idle with 1,000 directories",
        format!(
            "{:.1} MiB resident, {share:.3}% of a core",
            memory(&daemon, "VmRSS")
        ),
        String::new(),
    );
}

/// Runs a generator under a daemon, alone, and under the cheapest watch that there is: one for
/// closes, which no one reads. The generator returns its own time.
fn under_load(work: &str, settings: &str, rounds: usize, generator: impl Fn(&Scratch) -> f64) {
    let (mut peak, mut slowest_probe) = (0f64, 0f64);
    let samples = take_turns::<3>(rounds, |contender| {
        let scratch = Scratch::new();
        scratch.mkdir("out");
        privileged(nix::unistd::sync);
        if contender > 0 {
            let inotify = Inotify::init(InitFlags::IN_CLOEXEC).unwrap();
            if contender == 2 {
                inotify
                    .add_watch(&scratch.path("out"), AddWatchFlags::IN_CLOSE_WRITE)
                    .unwrap();
            }
            return generator(&scratch);
        }
        let daemon =
            Daemon::start(&mut scratch.tailbound(&format!("--output-dirs out {settings}"))).ready();
        let ended = AtomicBool::new(false);
        let took = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !ended.load(Relaxed) {
                    slowest_probe =
                        slowest_probe.max(time(|| assert_eq!(daemon.get("/healthz").0, 200)));
                    std::thread::sleep(Duration::from_millis(200));
                }
            });
            let took = generator(&scratch);
            ended.store(true, Relaxed);
            took
        });
        daemon.settle();
        peak = peak.max(memory(&daemon, "VmHWM"));
        took
    });
    // A machine's speed drifts, so each time is compared with the one alone in its own round.
    let [with, alone, watched] = samples;
    let [with, watched] = [with, watched].map(|times| {
        percentile(
            &Vec::from_iter(
                times
                    .iter()
                    .zip(&alone)
                    .map(|(took, alone)| (took / alone - 1.0) * 100.0),
            ),
            50,
        )
    });
    let alone = percentile(&alone, 50);
    let ours =
        format!("{with:+.0}%; {peak:.1} MiB at most; `/healthz` within {slowest_probe:.0} ms");
    row(
        work,
        ours,
        format!("alone: {alone:.0} ms; a bare watch: {watched:+.0}%"),
    );
}

pub fn file_storm() {
    under_load("Writing 100,000 files", "", 15, |scratch| {
        time(|| {
            for dir in 0..100 {
                let dir = scratch.mkdir(format!("out/{dir}"));
                (0..1000).for_each(|file| {
                    fs::write(dir.join(format!("{file}.log")), "a line\n").unwrap()
                });
            }
        })
    });
}

pub fn fast_writer() {
    under_load("A shell that echoes 500,000 lines", "", 15, |scratch| {
        let script = r#"i=0; while [ $i -lt 500000 ]; do echo "$i: a line of a log"; i=$((i + 1)); done >> out/a.log"#;
        time_command(&mut scratch.sh(script))
    });
    for (label, lines_a_write, writes) in [
        ("1,000,000 writes of 80 bytes", 5, 1_000_000),
        ("2 GB in writes of 64 KiB", 4096, 30_500),
    ] {
        let chunk = lines(0..lines_a_write);
        for (how, settings) in [
            ("hole", "--append-writers=false"),
            ("collapse", "--append-writers"),
        ] {
            under_load(
                &format!("Appending {label} ({how})"),
                settings,
                15,
                |scratch| {
                    let mut file = OpenOptions::new()
                        .create(true)
                        .append(true)
                        .open(scratch.path("out/a.log"))
                        .unwrap();
                    time(|| (0..writes).for_each(|_| file.write_all(chunk.as_bytes()).unwrap()))
                },
            );
        }
    }
}
