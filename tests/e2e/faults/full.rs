//! Volumes without a free block or inode, which is when a janitor is needed most.

use std::fs::{File, OpenOptions};
use std::io::{ErrorKind, Write};

use nix::fcntl::{FallocateFlags, fallocate};
use serde_json::{Value, json};

use super::on_each_filesystem;
use crate::support::*;

const LIMIT: usize = 256 << 10;
const OUT: &str = "--output-dirs volume/out --max-bytes 256Ki --open-slack 0";

/// Takes every free block. Some come free only after a sync.
fn fill_blocks(scratch: &Scratch) {
    let mut filler = OpenOptions::new()
        .create(true)
        .append(true)
        .open(scratch.path("volume/filler"))
        .unwrap();
    for _ in 0..2 {
        nix::unistd::syncfs(&filler).unwrap();
        for step in [16 << 20, 1 << 20, 64 << 10, 4096] {
            while fallocate(
                &filler,
                FallocateFlags::empty(),
                filler.metadata().unwrap().len() as i64,
                step,
            )
            .is_ok()
            {}
        }
    }
    let refusal = std::iter::repeat_with(|| filler.write_all(&[0; 4096]))
        .find_map(Result::err)
        .unwrap();
    assert_eq!(refusal.kind(), ErrorKind::StorageFull);
}

fn fill_inodes(scratch: &Scratch) {
    let dir = scratch.mkdir("volume/inodes");
    let refusal = (0..)
        .find_map(|n| File::create(dir.join(n.to_string())).err())
        .unwrap();
    assert_eq!(refusal.kind(), ErrorKind::StorageFull);
}

/// A pass, without its finding that the volume is full.
fn once(scratch: &Scratch, settings: &str) -> Pass {
    let mut pass = scratch.once(settings);
    let is_full = |it: &Value| {
        it["message"]
            .as_str()
            .unwrap()
            .starts_with("its volume is ")
    };
    let findings = pass.0["findings"].as_array_mut().unwrap();
    findings.retain(|it| !is_full(it));
    pass
}

#[test]
fn text_is_bounded_without_a_free_block_or_inode() {
    on_each_filesystem(|scratch, _| {
        for (count, is_freed) in [
            (16_385, false),
            (100_000, false),
            (100_000, true),
            (40_000, true),
        ] {
            let path = scratch.write("volume/out/a.log", lines(0..count));
            if is_freed {
                let _writer = OpenOptions::new().write(true).open(&path).unwrap();
                assert_eq!(once(scratch, OUT).actions(), ["free"]);
            }
            fill_blocks(scratch);
            assert_eq!(
                once(scratch, OUT).clean().actions(),
                ["truncate"],
                "{count} {is_freed}"
            );
            assert!(
                scratch.read(&path) == bounded_lines(count, LIMIT),
                "{count} {is_freed}"
            );
            std::fs::remove_file(scratch.path("volume/filler")).unwrap();
        }
        scratch.write("volume/out/a.log", lines(0..100_000));
        fill_inodes(scratch);
        // A compaction needs a journal, so it gives way to the plain tail.
        once(scratch, &format!("{OUT} --compact")).clean();
        assert!(scratch.read("volume/out/a.log") == bounded_lines(100_000, LIMIT));
    });
}

#[test]
fn a_writer_that_filled_the_volume_can_go_on() {
    on_each_filesystem(|scratch, _| {
        let mut file = OpenOptions::new()
            .append(true)
            .open(scratch.write("volume/out/a.log", lines(0..400_000)))
            .unwrap();
        fill_blocks(scratch);
        assert_eq!(
            once(scratch, &format!("{OUT} --append-writers"))
                .clean()
                .actions(),
            ["free"]
        );
        assert!(allocated(&file) <= most_after_hole(LIMIT));
        file.write_all(lines(400_000..410_000).as_bytes()).unwrap();
        drop(file);
        once(scratch, OUT).clean();
        assert!(scratch.read("volume/out/a.log") == bounded_lines(410_000, LIMIT));
    });
}

#[test]
fn a_document_stays_whole_until_its_journal_has_room() {
    let document = json!({"stdout": lines(0..50_000)}).to_string();
    on_each_filesystem(|scratch, _| {
        for fill in [fill_blocks, fill_inodes] {
            scratch.write("volume/out/status.json", &document);
            fill(scratch);
            assert_eq!(once(scratch, OUT).findings("InsufficientStorage").len(), 1);
            assert!(scratch.read("volume/out/status.json") == document);
            assert_eq!(scratch.list("volume/out"), ["status.json"]);

            scratch
                .sh("rm -rf volume/filler volume/inodes; sync -f volume")
                .ok();
            assert_eq!(once(scratch, OUT).clean().actions(), ["truncate"]);
            let bounded: Value =
                serde_json::from_str(&scratch.read("volume/out/status.json")).unwrap();
            assert!(bounded["stdout"].as_str().unwrap().starts_with(NOTICE));
        }
    });
}

#[test]
fn repairs_and_removals_need_no_space() {
    on_each_filesystem(|scratch, _| {
        scratch.write("volume/work/tree/a/file", lines(0..1000));
        scratch
            .sh("mkdir -p volume/cache; mkdir -m 0 volume/cache/closed; touch volume/filler")
            .ok();
        fill_inodes(scratch);
        fill_blocks(scratch);
        scratch.age(30);
        once(
            scratch,
            "--cache-dirs volume/cache --work-dirs volume/work --stale-after 10ms",
        )
        .clean();
        assert!(scratch.list("volume/work").is_empty());
        assert_eq!(scratch.mode("volume/cache/closed"), 0o700);
    });
}

/// The rename that begins a removal needs room for one more name.
#[test]
fn a_directory_without_room_for_a_name_is_still_cleared() {
    on_each_filesystem(|scratch, _| {
        (0..400).for_each(|n| _ = scratch.write(format!("volume/spare/{n}"), ""));
        scratch.write("volume/work/tree/file", "x");
        fill_blocks(scratch);
        let link = |n| {
            std::fs::hard_link(
                scratch.path(format!("volume/spare/{n}")),
                scratch.path(format!("volume/work/{n}")),
            )
        };
        println!(
            "{} names found room",
            (0..400).take_while(|&n| link(n).is_ok()).count()
        );
        scratch.age(30);
        // The files go first, and make room for the tree's new name.
        once(scratch, "--work-dirs volume/work --stale-after 10ms");
        once(scratch, "--work-dirs volume/work --stale-after 10ms").clean();
        assert!(scratch.list("volume/work").is_empty());
    });
}
