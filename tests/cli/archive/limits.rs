//! The archive's own bounds, and what happens when it fails.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime};

use super::{LIMIT, OUT, appender, cat, decoded, logs, noisy_lines, segments};
use crate::support::*;

/// Requires `seen` to be `all` with stretches replaced by marks of their length. Returns their sum.
#[track_caller]
fn missing_from(seen: &str, all: &str) -> usize {
    let (mut at, mut missing) = (0, 0);
    for (index, part) in seen.split("[output truncated: at least ").enumerate() {
        let mut stretch = part;
        if index > 0 {
            let (length, rest) = part.split_once(" bytes are not in the archive]\n").unwrap();
            let length: usize = length.parse().unwrap();
            (at, missing, stretch) = (at + length, missing + length, rest);
        }
        if !all[at..].starts_with(stretch) {
            // A mark starts a line of its own.
            stretch = stretch.strip_suffix('\n').unwrap();
        }
        assert!(all[at..].starts_with(stretch), "at {at}");
        at += stretch.len();
    }
    assert_eq!(at, all.len());
    missing
}

/// Its cut cannot fall into the same tick of the clock as its last write.
fn write_old_log(scratch: &Scratch, path: &str) {
    scratch.write(path, lines(0..9000));
    scratch.sh(&format!("touch -d '1 minute ago' {path}")).ok();
}

#[track_caller]
fn assert_lacks_start(scratch: &Scratch, path: &str) {
    let output = scratch
        .tailbound(&format!("cat --archive-dir archive {path}"))
        .feed("");
    assert!(text(&output.stdout) == bounded_lines(9000, LIMIT));
    assert!(text(&output.stderr).contains("was cut off"));
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn the_oldest_segments_go_to_keep_its_size() {
    let (scratch, all) = (Scratch::new(), noisy_lines(150_000));
    scratch.write("archive/notes.txt", "not ours");
    for part in all.as_bytes().chunks(1_000_000) {
        appender(&scratch, "out/a.log").write_all(part).unwrap();
        scratch
            .once(&format!("{OUT} --archive-max-bytes 512Ki"))
            .clean();
        let used = scratch.sh("du -sk archive/*@* | cut -f1").ok();
        assert!(
            (256..=512).contains(&used.trim().parse().unwrap()),
            "{used}"
        );
    }
    let seen = cat(&scratch, "out/a.log");
    assert!(missing_from(&seen, &all) > 0 && seen.ends_with(&all[all.len() - 500_000..]));
    assert!(scratch.exists("archive/notes.txt"));
}

#[test]
fn segments_go_at_their_age_with_nothing_left_behind() {
    let scratch = Scratch::new();
    write_old_log(&scratch, "out/old.log");
    scratch.once(OUT).clean();
    let log = &logs(&scratch)[0];
    for name in scratch.list(log) {
        let file = std::fs::File::open(scratch.path(log).join(name)).unwrap();
        let then = SystemTime::now() - Duration::from_secs(7200);
        file.set_modified(then).unwrap();
    }
    scratch.write("out/new.log", lines(0..9000));
    (0..2).for_each(|_| _ = scratch.once(&format!("{OUT} --archive-max-age 1h")).clean());
    assert_eq!(scratch.list("archive").len(), 2, "one log and its link");
    assert_lacks_start(&scratch, "out/old.log");
    assert!(cat(&scratch, "out/new.log") == lines(0..9000));
}

#[test]
fn inside_a_root_it_is_never_cut_removed_or_made_more_readable() {
    let (scratch, all) = (Scratch::new(), noisy_lines(50_000));
    scratch.write("out/a.log", &all);
    scratch.chmod("out/a.log", 0o600);
    for dir in ["out/kept", "work/tree/kept"] {
        scratch.write("out/a.log", &all);
        let settings = format!(
            "--output-dirs out --work-dirs work --stale-after 1ms --max-bytes 1Ki \
             --file-mode 644 --dir-mode 755 --archive-dir {dir}"
        );
        scratch.once(&settings).clean();
        let before = scratch.snapshot(dir);
        scratch.age(20);
        scratch.once(&settings).clean();
        assert_eq!(scratch.snapshot(dir), before);
        let open_to_others = format!("find {dir} ! -type l -perm /077");
        assert_eq!(scratch.sh(&open_to_others).ok(), "");
        let mut cat = scratch.tailbound(&format!("cat --archive-dir {dir} out/a.log"));
        assert!(cat.ok() == all);
        scratch.sh(&format!("rm -r {dir}")).ok();
    }
}

#[test]
fn while_it_cannot_be_written_the_gap_is_marked_counted_and_a_finding() {
    let scratch = Scratch::new();
    let mut file = appender(&scratch, "out/a.log");
    let daemon = scratch.daemon(OUT);
    let mut write = |numbers| {
        file.write_all(lines(numbers).as_bytes()).unwrap();
        daemon.settle();
        assert!(allocated(&file) <= most_after_hole(LIMIT));
    };
    write(0..10_000);
    scratch.sh("chmod -R a-w archive").ok();
    write(10_000..20_000);
    write(20_000..30_000);
    daemon.settle();
    assert_eq!(daemon.findings("ArchiveGap").len(), 1);
    scratch.sh("chmod -R u+w archive").ok();
    write(30_000..40_000);

    let missing = missing_from(&cat(&scratch, "out/a.log"), &lines(0..40_000));
    assert!(missing.abs_diff(20_000 * 16) < 8192, "{missing}");
    assert_eq!(daemon.metric("archive_gap_bytes_total"), missing as f64);
    let mark = format!("at least {missing} bytes");
    assert!(decoded(&scratch, &logs(&scratch)[0]).contains(&mark));
}

#[test]
fn a_closed_file_is_bounded_without_it() {
    let scratch = Scratch::new();
    scratch.write("archive", "a file is in its place");
    write_old_log(&scratch, "out/a.log");
    assert!(!scratch.once(OUT).findings("ArchiveGap").is_empty());
    assert!(scratch.read("out/a.log") == bounded_lines(9000, LIMIT));
    assert_lacks_start(&scratch, "out/a.log");
}

#[test]
fn a_damaged_segment_is_a_gap_and_never_wrong_text() {
    let (scratch, all) = (Scratch::new(), noisy_lines(150_000));
    scratch.write("out/a.log", &all);
    scratch.once(OUT).clean();
    let segments = segments(&scratch, &logs(&scratch)[0]);
    let open = |index: usize| {
        let mut options = std::fs::OpenOptions::new();
        options
            .write(true)
            .open(scratch.path(&segments[index]))
            .unwrap()
    };
    open(0).write_all_at(b"flipped", 200_000).unwrap();
    open(2).set_len(1000).unwrap();
    assert_eq!(missing_from(&cat(&scratch, "out/a.log"), &all), 2 << 20);
}
