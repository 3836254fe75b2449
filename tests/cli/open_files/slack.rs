//! `OPEN_SLACK`: a hole is the last resort.

use std::fs::{File, OpenOptions};
use std::io::Write;

use crate::support::*;

const LIMIT: usize = 16 << 10;
const OUT: &str = "--output-dirs out --max-bytes 16Ki --open-slack 1Mi";

fn writer(scratch: &Scratch, path: &str, count: usize) -> File {
    let mut file = OpenOptions::new()
        .append(true)
        .open(scratch.write(path, ""))
        .unwrap();
    file.write_all(lines(0..count).as_bytes()).unwrap();
    file
}

fn is_whole(scratch: &Scratch, path: &str) -> bool {
    !scratch.read(path).contains('\0')
}

#[test]
fn at_the_defaults_an_open_log_reads_as_text_until_it_is_16_mib_over() {
    let (scratch, mebibyte) = (Scratch::new(), lines(0..65_536));
    let mut file = writer(&scratch, "out/a.log", 0);
    let daemon = scratch.daemon("--output-dirs out");
    (0..17).for_each(|_| file.write_all(mebibyte.as_bytes()).unwrap());
    daemon.settle();
    assert!(scratch.read("out/a.log") == mebibyte.repeat(17));
    file.write_all(mebibyte.as_bytes()).unwrap();
    until("its head is freed", || {
        allocated(&file) <= most_after_hole(1 << 20)
    });
}

#[test]
fn the_logs_of_a_root_share_it_and_the_large_one_gives_way() {
    let scratch = Scratch::new();
    let _daemon = scratch.daemon(OUT);
    let large = writer(&scratch, "out/large.log", 55_000);
    // After this long, nothing but an event or a sweep leads back to an open file.
    scratch.age(1100);
    assert!(is_whole(&scratch, "out/large.log"));
    let _small = ["out/a.log", "out/sub/b.log"].map(|path| writer(&scratch, path, 9000));
    until("the large one is freed", || {
        allocated(&large) <= most_after_hole(LIMIT)
    });
    assert!(is_whole(&scratch, "out/a.log") && is_whole(&scratch, "out/sub/b.log"));
}

#[test]
fn one_pass_brings_many_logs_within_it() {
    let scratch = Scratch::new();
    let logs = Vec::from_iter((0..12).map(|n| writer(&scratch, &format!("out/{n}.log"), 13_000)));
    let holes = scratch.once(OUT).clean().actions().len();
    let used: u64 = logs.iter().map(allocated).sum();
    assert!(used <= (1 << 20) + 12 * most_after_hole(LIMIT), "{used}");
    assert!((1..12).contains(&holes), "{holes}");
}

#[test]
fn a_log_that_is_closed_truncated_or_deleted_gives_its_part_back() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon(OUT);
    let mut still_open = Vec::new();
    for (round, end) in ["close", "truncate", "delete", "close"]
        .into_iter()
        .enumerate()
    {
        let path = format!("out/{round}.log");
        let file = writer(&scratch, &path, 50_000);
        daemon.settle();
        assert!(is_whole(&scratch, &path), "{path}");
        match end {
            "truncate" => {
                file.set_len(0).unwrap();
                still_open.push(file);
            }
            "delete" => {
                std::fs::remove_file(scratch.path(path)).unwrap();
                still_open.push(file);
            }
            _ => drop(file),
        }
        daemon.settle();
    }
}

#[test]
fn a_budget_overrides_it_before_any_log_is_removed() {
    for (budget, expected) in [("4Mi", vec![]), ("512Ki", vec!["free"])] {
        let scratch = Scratch::new();
        scratch.write("out/old.log", lines(0..100));
        let _file = writer(&scratch, "out/a.log", 50_000);
        let pass = scratch.once(&format!("{OUT} --output-max-bytes {budget}"));
        assert_eq!(pass.clean().actions(), expected);
    }
    let scratch = Scratch::new();
    let _daemon = scratch.daemon(&format!("{OUT} --output-max-bytes 512Ki"));
    let file = writer(&scratch, "out/a.log", 50_000);
    until("its head is freed", || {
        allocated(&file) <= most_after_hole(LIMIT)
    });
}

/// The second barrier finds the log as the first left it, and does not look at it again.
#[test]
fn an_idle_log_is_handled_once_it_is_closed_or_others_use_up_the_slack() {
    let scratch = Scratch::new();
    let large = writer(&scratch, "out/large.log", 55_000);
    let closing = writer(&scratch, "out/closing.log", 2000);
    let daemon = scratch.daemon(OUT);
    daemon.settle();
    daemon.settle();
    assert!(is_whole(&scratch, "out/large.log"));
    drop(closing);
    daemon.settle();
    assert!(scratch.read("out/closing.log") == bounded_lines(2000, LIMIT));
    let _other = writer(&scratch, "out/other.log", 15_000);
    until("the large one is freed", || {
        allocated(&large) <= most_after_hole(LIMIT)
    });
}
