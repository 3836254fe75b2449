//! Files that a writer keeps open, on whatever filesystem holds the temporary directory.

mod compaction;
mod followers;
mod lost;
mod manifests;
mod offsets;
mod quiet;
mod slack;

use std::fs::OpenOptions;
use std::io::Write;

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn an_open_file_stays_small_and_loses_no_line() {
    for append in [true, false] {
        let scratch = Scratch::new();
        let daemon = scratch.daemon("--output-dirs out --max-bytes 64Ki --open-slack 0");
        open_file_case(&scratch, &daemon, "out/build.log", append);
    }
}

#[test]
fn nothing_is_missed_beside_a_writer_that_never_rests_or_after_it() {
    let scratch = Scratch::new();
    let open = |path| {
        OpenOptions::new()
            .append(true)
            .open(scratch.write(path, ""))
            .unwrap()
    };
    let (mut busy, mut quiet) = (open("out/dir/busy.log"), open("out/dir/quiet.log"));
    let daemon = scratch.daemon("--output-dirs out --max-bytes 16Ki --open-slack 0");
    let mut one_write_is_seen = || {
        // After this long, nothing but an event or a sweep leads back to an open file.
        scratch.age(1100);
        quiet.write_all(lines(0..20_000).as_bytes()).unwrap();
        until("its head is freed", || allocated(&quiet) <= 64 << 10);
    };
    std::thread::scope(|scope| {
        let checks = scope.spawn(|| {
            until("the flood is under way", || {
                daemon.metric("dropped_bytes_total") > 0.0
            });
            (0..2).for_each(|_| one_write_is_seen());
            for path in ["out/dir/quiet.log", "out/dir", "out"] {
                scratch.chmod(path, 0);
                until("it is repaired", || scratch.mode(path) != 0);
            }
        });
        while !checks.is_finished() {
            busy.write_all(b"a line\n").unwrap();
        }
    });
    drop(busy);
    until("it is bounded", || {
        scratch.stat("out/dir/busy.log").len() <= 16 << 10
    });
    one_write_is_seen();
}

#[test]
fn several_writers_lose_no_line() {
    let scratch = Scratch::new();
    let daemon =
        scratch.daemon("--output-dirs out --max-bytes 256Ki --open-slack 0 --append-writers");
    let path = scratch.write("out/a.log", "");
    std::thread::scope(|scope| {
        for writer in ["a", "b", "c"] {
            let mut file = OpenOptions::new().append(true).open(&path).unwrap();
            scope.spawn(move || {
                (0..100_000).for_each(|n| {
                    file.write_all(format!("{writer} {n}\n").as_bytes())
                        .unwrap()
                })
            });
        }
    });
    daemon.settle();
    let bounded = scratch.read("out/a.log");
    assert!(bounded.len() > 255 << 10 && bounded.len() <= 256 << 10);
    let mut next = std::collections::HashMap::new();
    for (writer, number) in bounded
        .strip_prefix(NOTICE)
        .unwrap()
        .lines()
        .map(|line| line.split_once(' ').unwrap())
    {
        let number: usize = number.parse().unwrap();
        assert_eq!(next.insert(writer, number + 1).unwrap_or(number), number);
    }
    assert!(next.values().all(|&end| end == 100_000));
}

#[test]
fn a_writer_that_reopens_for_each_line_loses_none() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon("--output-dirs out --max-bytes 16Ki --open-slack 0");
    let mut count = 0;
    until("many rewrites have raced the writer", || {
        for line in lines(count..count + 900).split_inclusive('\n') {
            let mut file = OpenOptions::new()
                .create(true)
                .append(true)
                .open(scratch.path("out/a.log"))
                .unwrap();
            file.write_all(line.as_bytes()).unwrap();
        }
        count += 900;
        // The tail is longer than a round, so no loss can scroll out of it unseen.
        assert!(
            scratch
                .tailbound("bound --max-bytes 16Ki out/a.log")
                .ok()
                .ends_with(&lines(count - 900..count))
        );
        daemon.metric("truncations_total") >= rounds(20, 300) as f64
    });
    daemon.settle();
    assert_eq!(scratch.read("out/a.log"), bounded_lines(count, 16 << 10));
}

#[test]
fn a_writer_that_truncates_and_starts_again_keeps_its_new_output() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon("--output-dirs out --max-bytes 16Ki --open-slack 0");
    let mut file = OpenOptions::new()
        .create(true)
        .append(true)
        .open(scratch.path("out/a.log"))
        .unwrap();
    let (long, short) = (lines(0..20_000), lines(0..500));
    for round in 0..rounds(20, 500) {
        file.write_all(long.as_bytes()).unwrap();
        if round % 2 == 0 {
            daemon.settle();
            assert!(scratch.read("out/a.log").starts_with(NOTICE));
        }
        file.set_len(0).unwrap();
        file.write_all(short.as_bytes()).unwrap();
        daemon.settle();
        assert_eq!(scratch.read("out/a.log"), short);
    }
    // The place where its next output will land is not freed.
    file.write_all(long.as_bytes()).unwrap();
    daemon.settle();
    assert!(scratch.read("out/a.log")[32..8000] == short[32..] && allocated(&file) <= 48 << 10);
}

#[test]
fn a_writer_that_truncates_and_refills_at_the_worst_moment_gets_no_hole() {
    for (append, promise) in [(false, ""), (true, "--append-writers")] {
        let scratch = Scratch::new();
        let settings = format!("--output-dirs out --max-bytes 64Ki --open-slack 0 {promise}");
        refill_case(&scratch, &scratch.daemon(&settings), "out", append);
    }
}

#[test]
fn an_open_manifest_or_document_is_not_harmed() {
    let scratch = Scratch::new();
    scratch.write("manifest", format!("kind: List\n{}", lines(0..20_000)));
    scratch.write(
        "document",
        format!("{{\"stdout\":\"{}", "x".repeat(300_000)),
    );
    scratch.write("undecided", "# comment\n".repeat(6000));
    let _writer = scratch.holding(
        "mkdir out; exec 3>out/a 4>out/b 5>out/c
         cat manifest >&3; cat document >&4; cat undecided >&5",
    );
    let before = scratch.snapshot("out");
    scratch
        .once("--output-dirs out --max-bytes 1Ki --open-slack 0")
        .clean();
    assert_eq!(scratch.snapshot("out"), before);
}

#[test]
fn a_higher_limit_does_not_bring_the_hole_into_the_tail() {
    let scratch = Scratch::new();
    scratch.write("lines", lines(0..20_000));
    let writer = scratch.holding("mkdir out; exec 3>out/a.log; cat lines >&3");
    assert_eq!(
        scratch
            .once("--output-dirs out --max-bytes 16Ki --open-slack 0")
            .actions(),
        ["free"]
    );
    drop(writer);
    // The second limit reaches back into the start that stayed, and the third beyond the file.
    for limit in ["128Ki", "310Ki", "400Ki"] {
        scratch.sh("rm -rf now; cp -a out now").ok();
        scratch
            .once(&format!("--output-dirs now --max-bytes {limit}"))
            .clean();
        let bounded = scratch.read("now/a.log");
        let tail = bounded.strip_prefix(NOTICE).unwrap();
        assert!(
            tail.len() > 16 << 10 && lines(0..20_000).ends_with(tail),
            "{limit}"
        );
    }
}

#[test]
fn a_writer_that_sets_the_size_in_advance_keeps_its_output() {
    for name in ["out/a.log", "out/a.txt"] {
        let scratch = Scratch::new();
        let mut file = OpenOptions::new()
            .write(true)
            .open(scratch.write(name, ""))
            .unwrap();
        file.set_len(8 << 20).unwrap();
        file.write_all(lines(0..6000).as_bytes()).unwrap();
        assert!(scratch.once("--output-dirs out").actions().is_empty());
        file.set_len(6000 * 16).unwrap();
        assert_eq!(scratch.read(name), lines(0..6000));
    }
}

/// As a writer that maps its log leaves it when it is killed.
#[test]
fn a_log_whose_size_was_set_in_advance_keeps_its_last_text_and_not_its_padding() {
    const SETTINGS: &str = "--max-bytes 16Ki --archive-dir archive";
    for (count, is_written_out) in [(3, false), (1000, true), (6000, false), (6000, true)] {
        let scratch = Scratch::new();
        let padding = vec![0; usize::from(is_written_out) * (1 << 20)];
        let path = scratch.write("out/a.log", [lines(0..count).as_bytes(), &padding].concat());
        let file = OpenOptions::new().write(true).open(path).unwrap();
        file.set_len(8 << 20).unwrap();
        let modified = file.metadata().unwrap().modified().unwrap();
        drop(file);
        scratch
            .once(&format!("--output-dirs out {SETTINGS}"))
            .clean();
        let expected = if count <= 1024 {
            lines(0..count)
        } else {
            bounded_lines(count, 16 << 10)
        };
        assert!(scratch.read("out/a.log") == expected, "{count}");
        assert_eq!(scratch.stat("out/a.log").modified().unwrap(), modified);
        assert!(scratch.tailbound(&format!("cat {SETTINGS} out/a.log")).ok() == lines(0..count));
    }
}

#[test]
fn a_reader_that_comes_right_after_the_writer_gets_the_whole_file() {
    let scratch = Scratch::new();
    let daemon =
        scratch.daemon("--output-dirs out --max-bytes 16Ki --open-slack 0 --append-writers");
    let mut writer = OpenOptions::new()
        .append(true)
        .open(scratch.write("out/a.log", ""))
        .unwrap();
    writer.write_all(lines(0..1100).as_bytes()).unwrap();
    daemon.settle();
    daemon.process.freeze();
    writer.write_all(lines(1100..20_000).as_bytes()).unwrap();
    drop(writer);
    let reader = std::fs::File::open(scratch.path("out/a.log")).unwrap();
    daemon.process.signal(Signal::SIGCONT);
    daemon.settle();
    assert!(std::io::read_to_string(reader).unwrap() == lines(0..20_000));
}

#[test]
fn open_json_lines_with_a_long_first_record_stay_small() {
    let scratch = Scratch::new();
    let mut file = OpenOptions::new()
        .append(true)
        .open(scratch.write("out/a.jsonl", ""))
        .unwrap();
    write!(
        file,
        "{{\"time\":\"2026-01-01T00:00:00Z\",\"level\":\"info\",\"msg\":\"{}\"}}\n{}",
        "x".repeat(70_000),
        "{\"time\":\"2026-01-01T00:00:00Z\",\"level\":\"info\",\"msg\":\"step done\"}\n"
            .repeat(9000)
    )
    .unwrap();
    assert_eq!(
        scratch
            .once("--output-dirs out --max-bytes 16Ki --open-slack 0")
            .actions(),
        ["free"]
    );
    assert!(allocated(&file) <= most_after_hole(16 << 10));
}

#[test]
fn an_oversized_document_that_stays_open_is_a_finding_until_it_closes() {
    let scratch = Scratch::new();
    let mut file = OpenOptions::new()
        .append(true)
        .open(scratch.write("out/a.json", ""))
        .unwrap();
    write!(file, "{{\"stdout\":\"{}\"}}", "x".repeat(70_000)).unwrap();
    let daemon =
        scratch.daemon("--output-dirs out --max-bytes 16Ki --open-slack 0 --sweep-interval 100ms");
    until("it is a finding", || daemon.findings("Busy").len() == 1);
    drop(file);
    daemon.settle();
    assert!(daemon.findings("Busy").is_empty() && scratch.stat("out/a.json").len() < 17 << 10);
}
