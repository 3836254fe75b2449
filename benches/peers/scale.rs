//! Loads that are large in number. Each runs at its full size and at a tenth of it.

use std::fs::{self, File, OpenOptions};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::footprint::{memory, processor_seconds};
use crate::support::*;
use crate::{percentile, row, take_turns, time, time_command};

const SMALL: &str = "--output-dirs out --max-bytes 16Ki";

pub fn scale() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    type Measure = fn(usize) -> String;
    let loads: [(&str, usize, Measure); 6] = [
        ("open oversized logs", 5000, open_logs),
        (
            "oversized logs that readers hold at the start",
            200,
            held_logs,
        ),
        (
            "stale directories, beside a tenth as many processes",
            3000,
            stale,
        ),
        (
            "cuts, a compaction and documents ahead of a repair",
            2000,
            repair,
        ),
        ("MiB each in 3 logs to compact and 6 documents", 60, heavy),
        ("entries for `once` to evict", 22_000, evictions),
    ];
    for (load, count, measure) in loads {
        let [full, tenth] = [count, count / 10].map(|count| {
            privileged(nix::unistd::sync);
            measure(count)
        });
        row(
            &format!("{count} {load}"),
            full,
            format!("a tenth: {tenth}"),
        );
    }
}

fn logs(scratch: &Scratch, dir: &str, count: usize, options: &OpenOptions) -> Vec<File> {
    let content = lines(0..4096);
    let log = |n| options.open(scratch.write(format!("{dir}/{n}.log"), &content));
    (0..count).map(|n| log(n).unwrap()).collect()
}

fn median(mut measure: impl FnMut() -> f64) -> f64 {
    percentile(&take_turns::<1>(7, |_| measure())[0], 50)
}

fn open_logs(count: usize) -> String {
    let scratch = Scratch::new();
    let files = logs(&scratch, "out", count, OpenOptions::new().append(true));
    let daemon = scratch.daemon(&format!("{SMALL} --open-slack 0"));
    assert!(
        files
            .iter()
            .all(|file| allocated(file) <= most_after_hole(16 << 10))
    );
    let processor = processor_seconds(&daemon);
    let wait = || {
        // A barrier rests after the one before.
        std::thread::sleep(Duration::from_millis(500));
        time_command(&mut scratch.tailbound(&format!("wait --listen {}", daemon.address)))
    };
    let open = median(wait);
    drop(files);
    daemon.settle();
    let closed = median(wait);
    format!("{processor:.2} s of processor; `wait` {open:.0} ms, and {closed:.0} ms once closed")
}

fn held_logs(count: usize) -> String {
    let scratch = Scratch::new();
    let _files = logs(&scratch, "out", count, OpenOptions::new().read(true));
    let ready = time(|| assert_eq!(scratch.daemon(SMALL).findings("Busy").len(), count));
    format!("ready in {ready:.0} ms")
}

fn stale(count: usize) -> String {
    let scratch = Scratch::new();
    let [alone, beside] = take_turns::<2>(5, |contender| {
        (0..count).for_each(|n| _ = scratch.write(format!("work/{n}/file"), "a"));
        let sleep = |_| scratch.command("sleep").arg("1000").start();
        let _processes = Vec::from_iter((0..contender * count / 10).map(sleep));
        privileged(nix::unistd::sync);
        scratch.age(100);
        let once = "once --log warn --work-dirs work --stale-after 50ms";
        let took = time_command(&mut scratch.tailbound(once));
        assert!(scratch.list("work").is_empty());
        took
    })
    .map(|times| percentile(&times, 50));
    format!("{beside:.0} ms, and {alone:.0} ms without them")
}

fn repair(count: usize) -> String {
    let scratch = Scratch::new();
    let probe = scratch.mkdir("out/probe");
    let rules = "--rules [{\"match\":\"heavy\",\"compact\":true,\"maxBytes\":\"1Mi\"}]";
    let daemon = scratch.daemon(&format!("{SMALL} {rules}"));
    scratch.mkdir("out/heavy");
    daemon.settle();
    heavy_files(&scratch, "new/heavy", 1, count * 20_000);
    drop(logs(&scratch, "new", count, OpenOptions::new().read(true)));
    scratch
        .sh("mv new/heavy/* out/heavy; mv new/*.log out")
        .ok();
    let mut times = Vec::new();
    std::thread::scope(|scope| {
        let settled = scope.spawn(|| daemon.settle());
        while times.is_empty() || !settled.is_finished() {
            scratch.chmod(&probe, 0);
            times.push(time(|| {
                while scratch.mode(&probe) == 0 {
                    std::thread::sleep(Duration::from_micros(200));
                }
            }));
            std::thread::sleep(Duration::from_millis(10));
        }
    });
    let (slowest, repairs) = (percentile(&times, 100), times.len());
    format!("the slowest of {repairs} repairs {slowest:.0} ms")
}

fn heavy(mebibytes: usize) -> String {
    let scratch = Scratch::new();
    let limit = MemoryLimit::new(40 << 20);
    let settings = "--output-dirs out --compact --sweep-interval 50ms";
    let daemon = Daemon::start(&mut limit.tailbound(&scratch, settings)).ready();
    heavy_files(&scratch, "new", 3, mebibytes << 20);
    scratch.sh("mv new/* out").ok();
    daemon.settle();
    assert_eq!(daemon.metric("truncations_total"), 9.0);
    format!(
        "{:.1} MiB at most, in a cgroup of 40",
        memory(&daemon, "VmHWM")
    )
}

fn evictions(count: usize) -> String {
    let scratch = Scratch::new();
    (0..count + 100).for_each(|n| _ = scratch.write(format!("cache/{n}"), "a"));
    scratch.age(100);
    let once = "once --strict --log warn --cache-dirs cache --cache-idle-after 50ms \
                --cache-max-bytes 400Ki";
    let took = time_command(&mut scratch.tailbound(once));
    assert_eq!(scratch.list("cache").len(), 100);
    format!("meets the budget in {took:.0} ms")
}

/// What it costs a reader of a cache that the daemon hears its reads.
pub fn readers() {
    let scratch = Scratch::new();
    let path = |n| scratch.write(format!("cache/{}/{n}", n / 100), [1; 4096]);
    let paths = Vec::from_iter((0..1000).map(path));
    let [with, without] = take_turns::<2>(15, |contender| {
        let budget = ["--cache-max-bytes 1Gi", ""][contender];
        let _daemon = scratch.daemon(&format!("--cache-dirs cache {budget}"));
        let all = paths.iter().cycle().take(50_000);
        time(|| all.for_each(|path| _ = fs::read(path).unwrap())) / 50.0
    })
    .map(|times| percentile(&times, 50));
    row(
        "Reading a file of 4 KiB from a cache",
        format!("{with:.1} µs with a budget"),
        format!("without: {without:.1} µs"),
    );
}
