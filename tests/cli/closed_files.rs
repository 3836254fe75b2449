//! Bounded text: in files that are closed, and through `bound`.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, symlink};

use crate::support::*;

const OUT: &str = "--output-dirs out --max-bytes 1Ki";

#[test]
fn an_oversized_file_becomes_the_notice_and_its_tail_in_place() {
    let scratch = Scratch::new();
    // Just over the limit, where old and new place overlap; and far over it.
    for (count, mode) in [(65, 0o640), (100, 0o444), (100_000, 0o4755)] {
        scratch.write(format!("out/deep/{count}.log"), lines(0..count));
        scratch.chmod(format!("out/deep/{count}.log"), mode);
        let before = scratch.stat(format!("out/deep/{count}.log"));
        assert_eq!(scratch.once(OUT).clean().actions(), ["truncate"]);
        assert_eq!(
            scratch.read(format!("out/deep/{count}.log")),
            bounded_lines(count, 1024)
        );
        let after = scratch.stat(format!("out/deep/{count}.log"));
        let identity = |stat: &std::fs::Metadata| {
            (
                stat.ino(),
                stat.mode(),
                stat.uid(),
                stat.gid(),
                stat.modified().unwrap(),
            )
        };
        assert_eq!(identity(&after), identity(&before));
    }
}

#[test]
fn text_within_the_limit_is_not_touched() {
    let scratch = Scratch::new();
    scratch.write("out/exact.log", lines(0..64));
    scratch.write("out/empty", "");
    let before = scratch.snapshot("out");
    assert!(scratch.once(OUT).clean().actions().is_empty());
    assert_eq!(scratch.snapshot("out"), before);
}

#[test]
fn a_long_last_line_is_cut_on_a_character() {
    let scratch = Scratch::new();
    let bounded = scratch
        .tailbound("bound --max-bytes 100")
        .feed(format!("{}\nend\n", "€".repeat(200)));
    assert_eq!(
        text(&bounded.stdout),
        format!("{NOTICE}{}\nend\n", "€".repeat(25))
    );
}

#[test]
fn the_tail_starts_on_a_line_however_lines_end() {
    let scratch = Scratch::new();
    for (end, kept) in [("\r", 95..100), ("\r\n", 96..100)] {
        let bounded = scratch
            .tailbound("bound --max-bytes 100")
            .feed(lines(0..100).replace('\n', end));
        assert_eq!(
            text(&bounded.stdout),
            NOTICE.to_owned() + &lines(kept).replace('\n', end)
        );
    }
}

#[test]
fn json_lines_get_a_notice_that_is_json() {
    let scratch = Scratch::new();
    let records = |range: std::ops::Range<usize>| {
        range
            .map(|n| format!("{{\"n\":{n}}}\n"))
            .collect::<String>()
    };
    scratch.write("out/a.jsonl", records(1000..2000));
    scratch.write(
        "out/b.NDJSON",
        format!("{{\"long\":\"{}\"}}\n", "x".repeat(100_000)) + &records(1000..2000),
    );
    scratch.write("out/c.json", records(1000..2000));
    scratch.once(&format!("{OUT} --include *")).clean();
    let expected = "{\"message\":\"[output truncated]\"}\n".to_owned() + &records(1910..2000);
    assert_eq!(
        (scratch.read("out/a.jsonl"), scratch.read("out/b.NDJSON")),
        (expected.clone(), expected)
    );
    assert_eq!(
        scratch.read("out/c.json"),
        NOTICE.to_owned() + &records(1909..2000)
    );
}

#[test]
fn the_json_measure_counts_what_the_api_server_stores() {
    let scratch = Scratch::new();
    scratch.write("out/a.log", "<<<\n".repeat(100));
    // Here the notice is longer than what it replaces.
    scratch.write("out/b.log", "<<<\n".repeat(52));
    scratch.once(&format!("{OUT} --measure json")).clean();
    assert_eq!(
        scratch.read("out/a.log"),
        NOTICE.to_owned() + &"<<<\n".repeat(50)
    );
    assert_eq!(scratch.read("out/b.log"), scratch.read("out/a.log"));
    assert_eq!(scratch.list("out"), ["a.log", "b.log"]);
}

/// Within the limit, a true suffix, still UTF-8, idempotent, and the same by every route.
#[test]
fn bounding_keeps_its_promises_for_random_text() {
    let (scratch, mut random) = (Scratch::new(), Random(1));
    for round in 0..rounds(60, 3000) {
        let (limit, measure) = (40 + random.below(600), ["raw", "json"][round % 2]);
        let length = random.below(2 * limit);
        let input = hostile_text(&mut random, length).replace('\n', ["\n", "\r\n", ""][round % 3]);
        let settings = format!("--max-bytes {limit} --measure {measure}");
        let cost = |text: &str| {
            if measure == "raw" {
                text.len()
            } else {
                go_size(&text.into()) - 2
            }
        };

        scratch.write("out/a.log", &input);
        let bounded = String::from_utf8(
            scratch
                .tailbound(&format!("bound out/a.log {settings}"))
                .feed("")
                .stdout,
        )
        .unwrap();
        assert!(cost(&bounded) <= limit, "{settings}: {bounded:?}");
        if cost(&input) <= limit {
            assert_eq!(bounded, input);
        } else {
            assert!(
                input.ends_with(bounded.strip_prefix(NOTICE).unwrap()),
                "{settings}: {bounded:?}"
            );
            assert!(cost(&bounded) >= limit / 2, "{settings}: {bounded:?}");
        }
        assert_eq!(
            text(
                &scratch
                    .tailbound(&format!("bound {settings}"))
                    .feed(&bounded)
                    .stdout
            ),
            bounded
        );
        let stream = scratch
            .tailbound(&format!("exec {settings} -- sh -c"))
            .arg("cat >&2")
            .feed(&input);
        assert_eq!(text(&stream.stderr), bounded);
        scratch
            .once(&format!("--output-dirs out {settings}"))
            .clean();
        assert_eq!(scratch.read("out/a.log"), bounded, "{settings}: {input:?}");
    }
}

#[test]
fn a_reader_that_has_a_file_open_sees_it_whole() {
    let scratch = Scratch::new();
    let mut reader = File::open(scratch.write("out/a.log", lines(0..10_000))).unwrap();
    let daemon = scratch.daemon(OUT);
    assert_eq!(daemon.findings("Busy").len(), 1);
    let mut seen = String::new();
    reader.read_to_string(&mut seen).unwrap();
    assert_eq!(seen, lines(0..10_000));
    drop(reader);
    until("it is bounded, with no event and no sweep", || {
        scratch.stat("out/a.log").len() <= 1024
    });
}

#[test]
fn no_reader_sees_a_file_half_rewritten() {
    let scratch = Scratch::new();
    let _daemon = scratch.daemon("--output-dirs out --max-bytes 1Mi");
    let (whole, bounded) = (lines(0..70_000), bounded_lines(70_000, 1 << 20));
    for _ in 0..rounds(10, 500) {
        std::fs::rename(scratch.write("new", &whole), scratch.path("out/a.log")).unwrap();
        until("it is bounded", || {
            let seen = scratch.read("out/a.log");
            assert!(seen == whole || seen == bounded);
            seen == bounded
        });
    }
}

#[test]
fn nothing_outside_the_root_is_changed() {
    let scratch = Scratch::new();
    let outside = scratch.write("outside/big.log", lines(0..1000));
    scratch.write("outside/closed", "x");
    scratch.mkdir("out");
    symlink(&outside, scratch.path("out/link.log")).unwrap();
    symlink(scratch.path("outside"), scratch.path("out/dir")).unwrap();
    scratch
        .sh(
            "ln outside/big.log out/hard.log; ln outside/closed out/closed
             chmod 0 out/closed; mkfifo out/fifo.log",
        )
        .ok();
    let before = scratch.snapshot("outside");
    let pass = scratch.once(OUT);
    assert!(pass.actions().is_empty());
    assert_eq!(pass.findings("HardLinked").len(), 2);
    assert_eq!(scratch.snapshot("outside"), before);
}

#[test]
fn excluded_paths_and_caches_are_never_cut() {
    let scratch = Scratch::new();
    let kept = [
        "out/keep/a.log",
        "out/sub/b.keep",
        "out/cache/c.log",
        "cache/d.log",
    ];
    kept.iter()
        .chain(&["out/cut.log"])
        .for_each(|path| _ = scratch.write(path, lines(0..1000)));
    let pass = scratch.once(&format!(
        "{OUT} --exclude keep/,*.{{keep,x}} --cache-dirs cache,out/cache"
    ));
    assert_eq!(pass.actions(), ["truncate"]);
    kept.iter()
        .for_each(|path| assert_eq!(scratch.read(path), lines(0..1000)));
}

#[test]
fn an_old_log_stays_while_it_is_open_or_its_directory_is_locked() {
    let scratch = Scratch::new();
    let names = ["free/a.log", "locked/deep/a.log", "open/a.log"];
    let paths = names.map(|name| scratch.write(format!("out/{name}"), lines(0..10)));
    let _reader = std::fs::File::open(&paths[2]).unwrap();
    let directory = std::fs::File::open(scratch.path("out/locked")).unwrap();
    directory.lock_shared().unwrap();
    scratch.age(40);
    scratch
        .once("--output-dirs out --output-max-age 20ms")
        .clean();
    assert_eq!(paths.map(|path| path.exists()), [false, true, true]);
}
