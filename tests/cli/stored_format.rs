//! Files as a kill of release 0.1 leaves them. A volume outlives an upgrade, so these never change.

use std::os::unix::fs::MetadataExt;

use crate::support::*;

const OUT: &str = "--output-dirs out --max-bytes 100";

/// The markers of `lines(0..7)` on its way to 100 bytes.
const MOVING: &[u8] = b"\xf7\x01\x00\x50\0\0\0\x0d\0\0\0\0\0\x73\x2b\x6d\x31\xf8\x0c";
const CUTTING: &[u8] = b"\xf7\x01\x02\x50\0\0\0\x0d\0\0\0\0\0\x73\x2b\x6d\x31\xf8\x0c";
/// As `MOVING`, for the notice of JSON Lines, which takes 14 bytes more.
const MOVING_JSON_LINES: &[u8] = b"\xf7\x01\x10\x50\0\0\0\x0d\0\0\0\0\0\x73\x2b\x6d\x31\xf8\x0c";
/// The marker of a document whose journal holds `FITTED`.
const FILLING: &[u8] = b"\xf7\x01\x21\x52\0\0\0\x30\0\0\0\0\0\x6e\x35\x64\x9e\xa7\x6e";
const FITTED: &str = r#"{"stdout":"[output truncated]\nline 0000000004\nline 0000000005\nline 0000000006\nline 0000000007\n"}"#;

#[test]
fn each_phase_of_a_rewrite_is_finished() {
    let scratch = Scratch::new();
    let (old, tail) = (lines(0..7), lines(2..7));
    for (marker, rest) in [
        (MOVING, old[19..].to_owned()),
        (MOVING, format!("{}{}", &tail[..37], &old[19 + 37..])),
        (CUTTING, format!("{tail}\0 0000000006\n")),
        (CUTTING, tail.clone()),
    ] {
        scratch.write("out/a", [marker, rest.as_bytes()].concat());
        assert_eq!(
            scratch.tailbound("bound --max-bytes 100 out/a").ok(),
            bounded_lines(7, 100)
        );
        assert_eq!(scratch.once(OUT).clean().actions(), ["recovery"]);
        assert_eq!(scratch.read("out/a"), bounded_lines(7, 100));
    }
    scratch.write(
        "out/a.jsonl",
        [MOVING_JSON_LINES, &[b'#'; 14 + 13], tail.as_bytes()].concat(),
    );
    assert_eq!(
        scratch
            .once("--output-dirs out --max-bytes 120")
            .clean()
            .actions(),
        ["recovery"]
    );
    assert_eq!(
        scratch.read("out/a.jsonl"),
        format!("{{\"message\":\"[output truncated]\"}}\n{tail}")
    );
}

#[test]
fn a_document_is_filled_from_its_journal() {
    let scratch = Scratch::new();
    scratch.write("out/a.json", [FILLING, &[b'#'; 130]].concat());
    scratch.write(
        format!("out/.tailbound-redo-{}", scratch.stat("out/a.json").ino()),
        FITTED,
    );
    assert_eq!(scratch.once(OUT).clean().actions(), ["recovery"]);
    assert_eq!(
        (scratch.list("out"), scratch.read("out/a.json")),
        (vec!["a.json".into()], FITTED.into())
    );
}

#[test]
fn a_marker_that_the_content_does_not_bear_out_changes_nothing() {
    let scratch = Scratch::new();
    scratch.write("out/a", [MOVING, &lines(1..8).as_bytes()[19..]].concat());
    let before = scratch.snapshot("out");
    assert_eq!(scratch.once(OUT).findings("Oversized").len(), 1);
    assert_eq!(scratch.snapshot("out"), before);
}

#[test]
fn a_journal_goes_even_if_a_directory_has_taken_its_number() {
    let scratch = Scratch::new();
    scratch.mkdir("out/dir");
    scratch.write(
        format!("out/.tailbound-redo-{}", scratch.stat("out/dir").ino()),
        FITTED,
    );
    scratch.once(OUT).clean();
    assert_eq!(scratch.list("out"), ["dir"]);
}

/// As when the other of two daemons is killed.
#[test]
fn the_barrier_finishes_a_rewrite_that_no_event_told_of() {
    let scratch = Scratch::new();
    let path = scratch.write("out/a.log", "");
    let daemon = scratch.daemon(OUT);
    std::fs::hard_link(&path, scratch.path("other")).unwrap();
    std::fs::remove_file(scratch.write("other", [CUTTING, lines(2..7).as_bytes()].concat()))
        .unwrap();
    daemon.settle();
    assert_eq!(scratch.read("out/a.log"), bounded_lines(7, 100));
}
