//! With `COMPACT`, the head of an open file is read before it is freed.

use std::fs::{File, OpenOptions};
use std::io::Write;

use crate::support::*;

const ERROR: &str = "Error: the chart has no values\n";

fn writer(scratch: &Scratch, path: &str) -> File {
    let path = scratch.write(path, ERROR);
    OpenOptions::new().append(true).open(path).unwrap()
}

fn steps(random: &mut Random, count: usize) -> String {
    let step = |_| match random.below(500) {
        0 => format!("error: node-{} is not ready\n", random.below(99)),
        _ => format!("applied object {:x}\n", random.below(1 << 40)),
    };
    (0..count).map(step).collect()
}

#[test]
fn once_closed_it_holds_what_compacting_the_whole_gives() {
    const SETTINGS: &str = "--compact --max-bytes 16Ki";
    for more in ["", "--append-writers", "--archive-dir archive"] {
        let (scratch, mut random) = (Scratch::new(), Random(5));
        let mut file = writer(&scratch, "out/a.log");
        let daemon = scratch.daemon(&format!(
            "--output-dirs out --open-slack 0 {SETTINGS} {more}"
        ));
        // What was read before a truncation has no part in the result.
        file.write_all(steps(&mut random, 5000).as_bytes()).unwrap();
        daemon.settle();
        file.set_len(0).unwrap();

        let whole = "Error: a new start\n".to_owned() + &steps(&mut random, 20_000);
        for part in whole.as_bytes().chunks(70_001) {
            file.write_all(part).unwrap();
            daemon.settle();
        }
        assert!(allocated(&file) <= 64 << 10);
        drop(file);
        daemon.settle();
        let expected = scratch.tailbound(&format!("bound {SETTINGS}")).feed(&whole);
        assert_eq!(scratch.read("out/a.log"), text(&expected.stdout));

        // Its writer has never truncated this one, so it may shrink while it is open.
        let mut file = writer(&scratch, "out/b.log");
        for part in whole.as_bytes().chunks(70_001) {
            file.write_all(part).unwrap();
            daemon.settle();
        }
        drop(file);
        daemon.settle();
        let mut bound = scratch.tailbound(&format!("bound {SETTINGS}"));
        let expected = bound.feed(ERROR.to_owned() + &whole);
        assert_eq!(scratch.read("out/b.log"), text(&expected.stdout));
    }
}

#[test]
fn a_restart_forgets_the_freed_head_unless_the_archive_has_it() {
    for (more, is_kept) in [("", false), ("--archive-dir archive", true)] {
        let (scratch, mut random) = (Scratch::new(), Random(6));
        let settings =
            format!("--output-dirs out --open-slack 0 --compact --max-bytes 16Ki {more}");
        let mut file = writer(&scratch, "out/a.log");
        file.write_all(steps(&mut random, 5000).as_bytes()).unwrap();
        assert_eq!(scratch.once(&settings).actions(), ["free"]);

        let daemon = scratch.daemon(&settings);
        let later = "Error: after the restart\n".to_owned() + &steps(&mut random, 5000);
        file.write_all(later.as_bytes()).unwrap();
        daemon.settle();
        drop(file);
        daemon.settle();
        let result = scratch.read("out/a.log");
        assert!(result.contains("after the restart") && !result.contains('\0'));
        assert_eq!(result.contains(ERROR.trim()), is_kept, "{result}");
    }
}

#[test]
fn memory_is_bounded_and_each_of_many_logs_keeps_its_first_error() {
    let (scratch, count) = (Scratch::new(), rounds(400, 900));
    let content = steps(&mut Random(7), 9000);
    let path = |number| format!("out/{number}.log");
    let open = |number| {
        let mut file = writer(&scratch, &path(number));
        file.write_all(content.as_bytes()).unwrap();
        file
    };
    let files: Vec<File> = (0..count).map(open).collect();
    let daemon = scratch.daemon("--output-dirs out --open-slack 0 --compact --max-bytes 64Ki");
    daemon.settle();
    assert!(
        files
            .iter()
            .all(|file| allocated(file) <= most_after_hole(64 << 10))
    );
    let held = daemon.process.figure("status", "RssAnon");
    assert!(held < 24 << 10, "{held} KiB");
    drop(files);
    daemon.settle();
    for number in 0..count {
        let result = scratch.read(path(number));
        assert!(result.len() <= 64 << 10 && result.contains(ERROR.trim()));
    }
}
