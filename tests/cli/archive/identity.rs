//! Which log a file belongs to.

use std::io::Write;

use super::{LIMIT, OUT, appender, cat, logs};
use crate::support::*;

#[test]
fn a_new_run_is_a_new_log_even_if_it_starts_with_the_notice() {
    let same_start = NOTICE.to_owned() + &lines(7978..8500) + &lines(0..500);
    for (new_run, is_new_file) in [
        (bounded_lines(50_000, LIMIT), false),
        (same_start, false),
        (NOTICE.to_owned() + &lines(50_000..60_000), false),
        (bounded_lines(9000, LIMIT), true),
    ] {
        let scratch = Scratch::new();
        scratch.write("out/a.log", lines(0..9000));
        scratch.once(OUT).clean();
        if is_new_file {
            // The new file may get the same inode number, but must get another birth time.
            scratch.age(20);
            scratch.sh("rm out/a.log").ok();
        }
        scratch.write("out/a.log", &new_run);
        assert!(cat(&scratch, "out/a.log") == new_run);
        scratch.once(OUT).clean();
        assert!(cat(&scratch, "out/a.log") == new_run);
    }
}

#[test]
fn a_log_keeps_its_archive_on_another_device_and_in_a_copy() {
    let other_device = "cd archive; mv .tailbound-inode-* .tailbound-inode-fe10-12";
    let copy = "mkdir new; cp -a out archive new; rm -r out archive; mv new/* .";
    for change in [other_device, copy] {
        for has_hole in [false, true] {
            let scratch = Scratch::new();
            let mut file = appender(&scratch, "out/a.log");
            file.write_all(lines(0..9000).as_bytes()).unwrap();
            if has_hole {
                assert_eq!(scratch.once(OUT).actions(), ["free"]);
            }
            drop(file);
            if !has_hole {
                scratch.once(OUT).clean();
            }
            scratch.age(20);
            scratch.sh(change).ok();
            assert!(cat(&scratch, "out/a.log") == lines(0..9000), "{change}");
            for end in [12_000, 15_000] {
                let more = lines(end - 3000..end);
                appender(&scratch, "out/a.log")
                    .write_all(more.as_bytes())
                    .unwrap();
                scratch.once(OUT).clean();
                assert!(cat(&scratch, "out/a.log") == lines(0..end), "{change}");
            }
            assert_eq!(logs(&scratch).len(), 1);
        }
    }
}

#[test]
fn a_copy_beside_its_original_reads_whole_and_does_not_take_its_log() {
    let scratch = Scratch::new();
    scratch.write("out/a.log", lines(0..9000));
    scratch.once(OUT).clean();
    scratch.age(20);
    scratch.sh("cp -a out/a.log out/b.log").ok();
    assert!(cat(&scratch, "out/b.log") == lines(0..9000));
    let other = lines(50_000..60_000);
    appender(&scratch, "out/b.log")
        .write_all(other.as_bytes())
        .unwrap();
    scratch.once(OUT).clean();
    assert!(cat(&scratch, "out/a.log") == lines(0..9000));
}

#[test]
fn a_copy_and_its_original_can_both_go_on_in_one_archive() {
    let scratch = Scratch::new();
    scratch.write("out/old/a.log", lines(0..9000));
    scratch.once(OUT).clean();
    scratch.sh("cp -a out/old out/new").ok();
    let ends = [
        ("out/new/a.log", lines(50_000..60_000)),
        ("out/old/a.log", lines(9000..12_000)),
    ];
    for (path, end) in &ends {
        appender(&scratch, path).write_all(end.as_bytes()).unwrap();
        assert!(cat(&scratch, path) == lines(0..9000) + end, "{path}");
        scratch.once(OUT).clean();
    }
    for (path, end) in &ends {
        assert!(cat(&scratch, path) == lines(0..9000) + end, "{path}");
    }
}

/// The copy has an archive of its own, which no other file adds to.
#[test]
fn a_whole_volume_that_is_copied_to_another_path_goes_on_by_itself() {
    let scratch = Scratch::new();
    let settings = |dir: &str| format!("--max-bytes 16Ki --archive-dir {dir}/archive");
    scratch.write("old/a.log", lines(0..9000));
    scratch
        .once(&format!("--output-dirs old {}", settings("old")))
        .clean();
    scratch.age(20);
    scratch.write("more", lines(9000..12_000));
    scratch.sh("cp -a old new; cat more >>new/a.log").ok();
    scratch
        .once(&format!("--output-dirs new {}", settings("new")))
        .clean();
    for (dir, count) in [("old", 9000), ("new", 12_000)] {
        let mut cat = scratch.tailbound(&format!("cat {} {dir}/a.log", settings(dir)));
        assert!(cat.ok() == lines(0..count), "{dir}");
    }
}

#[test]
fn a_tiny_log_costs_two_blocks_once_it_is_removed() {
    let scratch = Scratch::new();
    let path = |number| format!("out/a-directory-with-a-long-name/{number}.log");
    (0..20).for_each(|number| _ = scratch.write(path(number), lines(number..number + 3)));
    scratch.age(30);
    scratch
        .once(&format!("{OUT} --output-max-age 10ms"))
        .clean();
    let used = scratch.sh("du -sk archive | cut -f1").ok();
    assert!(used.trim().parse::<u32>().unwrap() <= 20 * 8 + 4, "{used}");
    assert_eq!(cat(&scratch, &path(7)), lines(7..10));
    assert_eq!(super::decoded(&scratch, &logs(&scratch)[0]), lines(0..3));
}
