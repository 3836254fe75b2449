//! The archive under kills, on a full volume, and too slow for its writer.

use std::cell::RefCell;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::FileExt;

use serde_json::json;

use super::kills::{Killer, append};
use super::{Mount, as_root};
use crate::support::*;

const LIMIT: usize = 16 << 10;
const OUT: &str = "--output-dirs out --max-bytes 16Ki --archive-dir archive --open-slack 0";

fn cat(scratch: &Scratch, path: &str) -> String {
    printed_log(&mut scratch.tailbound(&format!("cat --archive-dir archive {path}")))
}

fn writer(scratch: &Scratch, content: &str) -> File {
    let path = scratch.write("out/a.log", content);
    OpenOptions::new().append(true).open(path).unwrap()
}

fn start_over(scratch: &Scratch) {
    scratch.sh("rm -rf out archive").ok();
}

/// A log that compresses to about half.
fn noise(bytes: usize) -> String {
    let mut random = Random(1);
    (0..bytes / 16)
        .map(|_| format!("ok {:012x}\n", random.below(1 << 48)))
        .collect()
}

#[test]
fn a_kill_at_any_step_of_a_cut_loses_and_doubles_nothing() {
    let scratch = Scratch::new();
    for (more, is_open, appended) in [
        ("", false, 0),
        ("", false, 3),
        ("", false, 2000),
        ("", true, 2000),
        (" --compact", false, 3),
        (" --compact", false, 2000),
    ] {
        let (settings, held) = (format!("{OUT}{more}"), RefCell::new(None));
        let all = lines(0..6000 + appended);
        Killer(&scratch, &settings).at_each_step(
            rounds(0, 1) == 1,
            || {
                start_over(&scratch);
                held.replace(Some(writer(&scratch, &lines(0..6000))).filter(|_| is_open));
            },
            || append(&scratch, "out/a.log", &all[6000 * 16..]),
            || {
                for _ in 0..=usize::from(is_open) {
                    assert!(cat(&scratch, "out/a.log") == all);
                    scratch.once(&settings).clean();
                    held.take();
                }
                assert!(cat(&scratch, "out/a.log") == all);
                let (stored, tail) = (
                    scratch.sh("zstdcat archive/*/*.zst").ok(),
                    scratch.read("out/a.log"),
                );
                assert!(all.starts_with(&stored) && tail.len() <= LIMIT);
                assert!(!more.is_empty() || tail == bounded_lines(6000 + appended, LIMIT));
            },
        );
    }
}

#[test]
fn a_kill_at_any_step_keeps_the_original_of_a_document() {
    let scratch = Scratch::new();
    let document = json!({"exitCode": 1, "stdout": lines(0..5000)}).to_string();
    Killer(&scratch, OUT).at_each_step(
        rounds(0, 1) == 1,
        || {
            start_over(&scratch);
            scratch.write("out/status.json", &document);
        },
        || {},
        || {
            assert!(cat(&scratch, "out/status.json") == document);
            scratch.once(OUT).clean();
            assert!(cat(&scratch, "out/status.json") == document);
        },
    );
}

#[test]
fn a_kill_at_any_step_keeps_the_text_of_a_writer_that_came_back() {
    let scratch = Scratch::new();
    Killer(&scratch, OUT).at_each_step(
        false,
        || {
            start_over(&scratch);
            let path = scratch.write("out/a.log", lines(0..5000));
            scratch.once(OUT).clean();
            let file = OpenOptions::new().write(true).open(path).unwrap();
            file.write_all_at(lines(5000..5100).as_bytes(), 80_000)
                .unwrap();
        },
        || {},
        || {
            scratch.once(OUT).clean();
            assert!(scratch.read("out/a.log") == bounded_lines(5100, LIMIT));
            assert!(cat(&scratch, "out/a.log") == lines(0..5100));
        },
    );
}

fn small_volume(scratch: &Scratch, at: &str, size: &str) -> Mount {
    let mount = Mount::new(scratch, "tmpfs", at);
    as_root(scratch, &format!("mount -o remount,size={size} {at}"));
    mount
}

#[test]
fn when_its_own_volume_is_full_the_log_stays_bounded() {
    let (scratch, content) = (Scratch::new(), noise(4 << 20));
    let _volume = small_volume(&scratch, "archive", "1M");
    let (mut file, daemon) = (writer(&scratch, ""), scratch.daemon(OUT));
    for part in content.as_bytes().chunks(512 << 10) {
        file.write_all(part).unwrap();
        daemon.settle();
        assert!(allocated(&file) <= most_after_hole(LIMIT));
    }
    assert_eq!(daemon.findings("ArchiveGap").len(), 1);
    let (stored, gap) = (
        daemon.metric("archived_bytes_total") as usize,
        daemon.metric("archive_gap_bytes_total") as usize,
    );
    let seen = cat(&scratch, "out/a.log");
    assert!(seen.starts_with(&content[..512 << 10]) && seen.contains("not in the archive]\n"));
    assert!(stored > 0 && gap > 0 && seen.ends_with(&content[stored + gap..]));
}

#[test]
fn on_the_volume_of_its_log_it_leaves_room_for_the_writer() {
    let (scratch, content) = (Scratch::new(), noise(1 << 20));
    let _volume = small_volume(&scratch, "out", "4M");
    let mut file = writer(&scratch, "");
    let daemon = scratch.daemon("--output-dirs out --max-bytes 16Ki --archive-dir out/archive");
    for _ in 0..20 {
        file.write_all(content.as_bytes()).unwrap();
        daemon.settle();
    }
    let mut cat = scratch.tailbound("cat --archive-dir out/archive out/a.log");
    assert!(printed_log(&mut cat).ends_with(&content.repeat(2)));
    assert_eq!(daemon.metric("archive_gap_bytes_total"), 0.0);
}

/// strace holds up each segment for 100 ms, so the archive takes at most 10 MB a second.
#[test]
fn a_writer_that_outruns_it_leaves_a_gap_and_never_meets_a_full_volume() {
    let (scratch, content) = (Scratch::new(), lines(0..65_536));
    let _volume = small_volume(&scratch, "out", "64M");
    let mut file = writer(&scratch, "");
    let renames = "?rename,?renameat,renameat2";
    let slowed = format!(
        "exec strace -D -f -qq -o trace -e trace={renames} \
         -e inject={renames}:delay_enter=100ms ./tailbound {OUT}"
    );
    let daemon = Daemon::start(&mut scratch.sh(&slowed)).ready();
    for _ in 0..100 {
        file.write_all(content.as_bytes()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(30));
        if daemon.metric("archive_gap_bytes_total") > 0.0 {
            break;
        }
    }
    daemon.settle();
    assert!(allocated(&file) <= most_after_hole(LIMIT));
    assert_eq!(daemon.findings("ArchiveGap").len(), 1);
    let gap = daemon.metric("archive_gap_bytes_total");
    assert!(cat(&scratch, "out/a.log").contains(&format!("at least {gap} bytes")));
}

#[test]
fn a_stream_leaves_room_on_the_volume_that_it_shares() {
    let (scratch, content) = (Scratch::new(), noise(12 << 20));
    let _volume = small_volume(&scratch, "out", "4M");
    scratch.write("text", &content);
    let exec = "exec --max-bytes 16Ki --archive-dir out/archive -- cat text";
    scratch.tailbound(exec).ok();
    scratch.write("out/other", vec![b'x'; 2 << 20]);
    let stored = scratch.sh("zstdcat out/archive/*/*.zst").ok();
    assert!(stored.len() >= 2 << 20 && content.ends_with(&stored));
}

/// strace holds the first segment up for longer than the command's patience.
#[test]
fn a_stalled_archive_leaves_a_gap_and_lets_the_command_go_on() {
    let scratch = Scratch::new();
    scratch.write("text", lines(0..400_000));
    let renames = "?rename,?renameat,renameat2";
    let script = "cat text; ls archive/*/ >then; until [ -e archive/*/0000000000000000.zst ]; \
                  do sleep 0.1; done; echo the end";
    let slowed = format!(
        "strace -f -qq -o trace -e trace={renames} -e inject={renames}:delay_enter=5s:when=1 \
         ./tailbound exec --max-bytes 16Ki --archive-dir archive -- sh -c '{script}'"
    );
    let tail = scratch.sh(&slowed).ok();
    assert!(tail.ends_with(&(lines(399_900..400_000) + "the end\n")));
    assert_eq!(scratch.read("then"), "unfinished\n");
    let stored = scratch.sh("zstdcat archive/*/*.zst").ok();
    assert!(stored.contains("not in the archive]\n") && stored.ends_with("the end\n"));
}
