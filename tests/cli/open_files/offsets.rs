//! Writers that do not simply go on at the end.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::FileExt;

use crate::support::*;

const LIMIT: usize = 16 << 10;
const OUT: &str = "--output-dirs out --max-bytes 16Ki --open-slack 0";

#[test]
fn a_writer_that_comes_back_to_its_own_offset_leaves_no_nuls_in_the_tail() {
    for (name, more) in [
        ("out/a.log", ""),
        ("out/stderr", ""),
        ("out/a.log", "--compact"),
        ("out/a.log", "--archive-dir archive"),
    ] {
        let (scratch, mut count) = (Scratch::new(), 0);
        let (path, settings) = (scratch.write(name, ""), format!("{OUT} {more}"));
        for added in [1030, 1, 20_000, 10, 500, 1020, 5000, 2] {
            let file = OpenOptions::new().write(true).open(&path).unwrap();
            let text = lines(count..count + added);
            file.write_all_at(text.as_bytes(), 16 * count as u64)
                .unwrap();
            count += added;
            if added % 20 == 0 {
                // This time it is still open when it is seen.
                scratch.once(&settings).clean();
            }
            drop(file);
            scratch.once(&settings).clean();
            let result = scratch.read(name);
            if more == "--compact" {
                assert!(!result.contains('\0') && result.ends_with(&lines(count - 200..count)));
            } else {
                assert!(result == bounded_lines(count, LIMIT), "{name} at {count}");
            }
        }
        if more.contains("archive") {
            assert!(scratch.tailbound(&format!("cat {more} {name}")).ok() == lines(0..count));
        }
    }
}

#[test]
fn a_writer_that_seeks_back_to_its_freed_header_is_reported_and_keeps_its_tail() {
    for name in ["out/a.log", "out/stderr"] {
        let scratch = Scratch::new();
        let path = scratch.write(name, "");
        let mut file = OpenOptions::new().write(true).open(path).unwrap();
        let daemon = scratch.daemon(&format!("{OUT} --archive-dir archive"));
        file.write_all(lines(0..20_000).as_bytes()).unwrap();
        daemon.settle();
        file.write_all_at(b"20000 lines follow, and all went well\n", 0)
            .unwrap();
        drop(file);
        (0..2).for_each(|_| daemon.settle());
        assert_eq!(daemon.findings("UnsafeWriter").len(), 1, "{name}");
        assert!(scratch.read(name) == bounded_lines(20_000, LIMIT));
        let mut cat = scratch.tailbound(&format!("cat --archive-dir archive {name}"));
        assert!(cat.ok() == lines(0..20_000));
    }
}

#[test]
fn a_writer_that_reopens_a_cut_file_for_its_header_is_reported() {
    let scratch = Scratch::new();
    let path = scratch.write("out/a.log", lines(0..20_000));
    let daemon = scratch.daemon(OUT);
    let file = OpenOptions::new().write(true).open(&path).unwrap();
    file.write_all_at(b"20000 lines follow, and all went well\n", 0)
        .unwrap();
    drop(file);
    daemon.settle();
    assert_eq!(daemon.findings("UnsafeWriter").len(), 1);

    // One that starts anew is no such writer.
    for _ in 0..2 {
        scratch.write("out/b.log", lines(0..20_000));
        daemon.settle();
    }
    assert_eq!(daemon.findings("UnsafeWriter").len(), 1);
}
