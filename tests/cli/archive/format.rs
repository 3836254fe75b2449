//! The archive's formats. A volume outlives an upgrade, so what format 1 stored must always open.

use std::os::unix::fs::{MetadataExt, symlink};
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::{cat, logs};
use crate::support::*;

const OUT: &str = "--output-dirs out --max-bytes 100 --archive-dir archive";
const SKIPPABLE: &[u8] = b"\x5b\x2a\x4d\x18";

/// A zstd frame of one raw block.
fn frame(text: &str) -> Vec<u8> {
    let block = ((text.len() as u32) << 3 | 1).to_le_bytes();
    let header = b"\x28\xb5\x2f\xfd\x20";
    [
        header,
        &[text.len() as u8][..],
        &block[..3],
        text.as_bytes(),
    ]
    .concat()
}

fn trailer(mark: u32, length: u64) -> Vec<u8> {
    let version = b"\x10\0\0\0\x01\0\0\0";
    [
        SKIPPABLE,
        version,
        &mark.to_le_bytes(),
        &length.to_le_bytes(),
    ]
    .concat()
}

fn fnv(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

/// The cursor of `out/a.log` in format 1, once `lines(0..7)` has been cut to 100 bytes.
fn cursor(scratch: &Scratch) -> Value {
    let born = scratch.stat("out/a.log").created().ok();
    json!({
        "version": 1,
        "paths": [scratch.path("out/a.log")],
        "born": born.map(|time| time.duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64),
        "extent": {"last": 0, "stored": 32, "end": 32},
        "at": 19,
        "size": 99,
        "stage": "after",
        "checks": [[0, 19, fnv(NOTICE)], [19, 99, fnv(&lines(2..7))]],
        "removed": {"start": 99, "end": 112},
    })
}

fn link(scratch: &Scratch) -> String {
    let file = scratch.stat("out/a.log");
    let volume = nix::sys::statvfs::statvfs(&scratch.path("out")).unwrap();
    let volume = Some(volume.filesystem_id()).filter(|&id| id != 0);
    let volume = volume.unwrap_or(file.dev());
    format!("archive/.tailbound-inode-{volume:x}-{}", file.ino())
}

#[test]
fn format_2_is_written_so() {
    let scratch = Scratch::new();
    scratch.write("out/a.log", lines(0..7));
    scratch.once(OUT).clean();
    let log = &logs(&scratch)[0];
    let (source, time) = log.split_once('@').unwrap();
    assert!(source.ends_with("_out_a.log"));
    let shape = time.replace(|c: char| c.is_ascii_digit(), "0");
    assert_eq!(shape, "00000000T000000.000000000Z");
    assert_eq!(scratch.list(log), ["0000000000000000.zst", "cursor"]);
    assert_eq!(
        scratch.stat(link(&scratch)).ino(),
        scratch.stat(format!("{log}/cursor")).ino()
    );

    let read = |name: &str| std::fs::read(scratch.path(log).join(name)).unwrap();
    assert!(read("0000000000000000.zst").ends_with(&trailer(0, 32)));
    let stored = read("cursor");
    assert_eq!(stored[..8], [SKIPPABLE, &4088u32.to_le_bytes()].concat());
    let stored: Value = serde_json::from_slice(&stored[8..]).unwrap();
    let mut expected = cursor(&scratch);
    expected["log"] = log.strip_prefix("archive/").into();
    assert_eq!(stored, expected);
}

#[test]
fn format_1_is_read_and_carried_on() {
    // The second link has the number of a device that the volume once was.
    format_1_is_carried_on_with(link);
    format_1_is_carried_on_with(|_| "archive/.tailbound-inode-fe10-12".into());
}

fn format_1_is_carried_on_with(link: fn(&Scratch) -> String) {
    let (scratch, name) = (Scratch::new(), "a.log@20260102T030405.000000006Z");
    scratch.write("out/a.log", bounded_lines(7, 100));
    let store = |file: &str, parts: &[&[u8]]| {
        scratch.write(format!("archive/{name}/{file}"), parts.concat());
    };
    store(
        "0000000000000000.zst",
        &[&frame(&lines(0..1)), &frame(&lines(1..2)), &trailer(0, 32)],
    );
    let json = format!("{:4088}", cursor(&scratch).to_string());
    store(
        "cursor",
        &[SKIPPABLE, &4088u32.to_le_bytes(), json.as_bytes()],
    );
    symlink(name, scratch.path(link(&scratch))).unwrap();
    assert_eq!(cat(&scratch, "out/a.log"), lines(0..7));

    scratch.write("more", lines(7..30));
    scratch.sh("cat more >> out/a.log").ok();
    scratch.once(OUT).clean();
    assert_eq!(cat(&scratch, "out/a.log"), lines(0..30));
    assert_eq!(logs(&scratch).len(), 1);
}

#[test]
fn a_gap_mark_is_no_part_of_the_text() {
    let (scratch, log) = (
        Scratch::new(),
        "archive/helm@20260102T030405.000000006Z.7.stderr",
    );
    let mark = "[output truncated: at least 32 bytes are not in the archive]\n";
    let segment = [
        frame(mark),
        frame(&lines(2..4)),
        trailer(mark.len() as u32, 32),
    ];
    scratch.write(format!("{log}/0000000000000032.zst"), segment.concat());
    assert_eq!(cat(&scratch, log), mark.to_owned() + &lines(2..4));
}
