//! Steady churn under ever new names must leave nothing in the daemon.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::*;

/// Rounds after which the lists of recent actions are full, and each path has run.
const WARM_UP: usize = 40;

#[derive(Debug)]
struct Holdings {
    heap_kib: u64,
    descriptors: usize,
    watches: usize,
    threads: u64,
}

fn holdings(daemon: &Daemon) -> Holdings {
    let entries = fs::read_dir(format!("/proc/{}/fdinfo", daemon.process.0.id())).unwrap();
    let infos: Vec<String> = entries
        .filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok())
        .collect();
    Holdings {
        heap_kib: daemon.process.figure("status", "RssAnon"),
        descriptors: infos.len(),
        watches: infos
            .iter()
            .map(|info| info.matches("inotify wd:").count())
            .sum(),
        threads: daemon.process.figure("status", "Threads"),
    }
}

/// With empty roots: the least of several looks, as a connection or a sweep may be under way.
fn at_rest(scratch: &Scratch, daemon: &Daemon) -> Holdings {
    until("the roots are empty", || {
        daemon.settle();
        scratch.list("work").is_empty() && daemon.status()["findings"] == json!([])
    });
    let looks = (0..10).map(|_| {
        scratch.age(30);
        holdings(daemon)
    });
    looks
        .min_by_key(|look| (look.descriptors, look.watches, look.heap_kib))
        .unwrap()
}

fn churn(scratch: &Scratch, daemon: &Daemon, round: usize) {
    let (dir, text) = (format!("out/{round}"), lines(0..4000));
    scratch.write(format!("{dir}/a/b/closed.log"), &text);
    scratch.write(
        format!("{dir}/status.json"),
        json!({"stdout": text}).to_string(),
    );
    scratch.write(format!("{dir}/binary"), vec![0; 20_000]);
    let mut open = OpenOptions::new()
        .append(true)
        .open(scratch.write(format!("{dir}/open.log"), ""))
        .unwrap();
    open.write_all(text.as_bytes()).unwrap();
    scratch.chmod(scratch.mkdir(format!("cache/{round}/closed")), 0);
    scratch.write("new/a/file", "x");
    fs::rename(scratch.path("new"), scratch.path(format!("work/{round}"))).unwrap();
    daemon.settle();
    assert!(scratch.read(format!("{dir}/a/b/closed.log")) == bounded_lines(4000, 16 << 10));
    assert!(!daemon.findings("Oversized").is_empty() && daemon.get("/metrics").0 == 200);

    // Watched directories leave in both ways: moved out of the root, and deleted.
    fs::rename(scratch.path(&dir), scratch.path("old")).unwrap();
    ["old".into(), format!("cache/{round}")]
        .iter()
        .for_each(|path| fs::remove_dir_all(scratch.path(path)).unwrap());
}

#[test]
fn memory_descriptors_and_watches_stay_flat() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon(
        "--output-dirs out --cache-dirs cache --work-dirs work --max-bytes 16Ki --stale-after 50ms --sweep-interval 1s",
    );
    (0..WARM_UP).for_each(|round| churn(&scratch, &daemon, round));
    let before = at_rest(&scratch, &daemon);

    let (end, mut round) = (
        Instant::now() + Duration::from_secs(rounds(3, 600) as u64),
        WARM_UP,
    );
    while Instant::now() < end || round < 2 * WARM_UP {
        churn(&scratch, &daemon, round);
        round += 1;
        scratch.age(rounds(0, 50) as u64);
    }
    let after = at_rest(&scratch, &daemon);
    println!("{} rounds: from {before:?} to {after:?}", round - WARM_UP);
    // One watch for each root, and a second on the output root.
    assert_eq!(
        (after.descriptors, after.watches, after.threads),
        (before.descriptors, 4, before.threads)
    );
    assert!(
        after.heap_kib <= before.heap_kib + 1024,
        "from {before:?} to {after:?}"
    );
}

/// Each entry is a directory whose files all hold its name, so a reader sees any that is half gone.
#[test]
fn eviction_beside_live_readers_costs_them_nothing_and_leaves_nothing() {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    let scratch = Scratch::new();
    let add = |name: &str| {
        for file in ["config", "HEAD", "deep/data"] {
            scratch.write(format!("new/{file}"), name.repeat(1000));
        }
        fs::rename(scratch.path("new"), scratch.path(format!("cache/{name}"))).unwrap();
    };
    scratch.mkdir("cache");
    ["config", "HEAD", "held"].into_iter().for_each(add);
    let _held = fs::File::open(scratch.path("cache/held/deep/data")).unwrap();
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        // Each reads one file, in the entry of the same name.
        let readers = ["config", "HEAD"].map(|name| {
            let (path, is_over) = (scratch.path(format!("cache/{name}/{name}")), &is_over);
            scope.spawn(move || {
                let end = Instant::now() + Duration::from_secs(rounds(200, 900) as u64);
                while !is_over.load(Relaxed) && Instant::now() < end {
                    assert_eq!(fs::read_to_string(&path).unwrap(), name.repeat(1000));
                    std::thread::sleep(Duration::from_millis(10));
                }
            })
        });
        let daemon = scratch.daemon(
            "--cache-dirs cache --cache-max-bytes 200Ki --cache-idle-after 2s --sweep-interval 300ms",
        );
        let end = Instant::now() + Duration::from_secs(rounds(3, 600) as u64);
        let (mut round, mut warm) = (0, None);
        while Instant::now() < end || round < 2 * WARM_UP {
            add(&format!("cold-{round}"));
            scratch.age(20);
            round += 1;
            if round == rounds(WARM_UP, 20 * WARM_UP) {
                warm = Some(holdings(&daemon));
            }
        }
        until("the budget is met", || {
            daemon.settle();
            daemon.status()["findings"] == json!([])
        });
        is_over.store(true, Relaxed);
        readers
            .into_iter()
            .for_each(|reader| reader.join().unwrap());
        let (warm, after) = (warm.unwrap(), holdings(&daemon));
        println!("{round} entries: from {warm:?} to {after:?}");
        assert!(scratch.exists("cache/held/deep/data") && scratch.list("cache").len() < 12);
        assert!(after.heap_kib <= warm.heap_kib + 1024 && after.watches <= warm.watches);
    });
}
