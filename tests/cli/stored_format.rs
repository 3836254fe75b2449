//! Files as a kill leaves them, in formats 1 and 2.
//! A volume outlives an upgrade, so these never change.

use std::os::unix::fs::MetadataExt;

use crate::presets::{ARGO, clone, uuid};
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

const CLONES: &str = "tmp/_argocd-repo";

/// A clone under a name of tailbound's, in which `INODE` stands for its number.
fn renamed(scratch: &Scratch, number: u8, name: &str, script: &str) -> String {
    let path = clone(scratch, number);
    let name = name.replace("INODE", &scratch.stat(&path).ino().to_string());
    let script = format!("mv {path} {CLONES}/{name}; cd {CLONES}/{name}; chmod 700 .; {script}");
    scratch.sh(&script).ok();
    format!("{CLONES}/{name}")
}

#[test]
fn each_step_in_the_removal_of_a_clone_is_finished() {
    let scratch = Scratch::new();
    let steps = [
        (".tailbound-trash-INODE", "chmod 0 ."),
        (".tailbound-trash-INODE", "rm -r .git/HEAD app/data"),
        ("7a11b00d-0000-0000-0000-000000000001", "chmod 0 ."),
        ("7a11b00d-0000-0000-0000-000000000002", "mv .git .git-1"),
        (".tailbound-trash2-INODE", "mv .git .git-1"),
        (".tailbound-trash2-INODE", "rm -r .git; chmod 0 ."),
    ];
    for (number, (name, script)) in (0..).zip(steps) {
        renamed(&scratch, number, name, script);
    }
    assert_eq!(scratch.once(ARGO).clean().actions(), ["recovery"; 6]);
    assert!(scratch.list(CLONES).is_empty());
}

/// No process shows that it is in use, as none does from another container.
#[test]
fn trash_that_may_have_been_adopted_is_a_clone_like_any_other() {
    let scratch = Scratch::new();
    let adopted = renamed(&scratch, 1, ".tailbound-trash-INODE", "");
    let in_the_making = renamed(&scratch, 2, ".tailbound-trash-INODE", "rm -r app .git/*");
    scratch.chmod(&in_the_making, 0o755);
    let made_anew = renamed(&scratch, 3, ".tailbound-trash-1", "chmod 0 .");
    let daemon = scratch.daemon(ARGO);
    scratch.chmod(&adopted, 0);
    daemon.settle();
    drop(daemon);
    assert!(scratch.once(ARGO).clean().actions().is_empty());
    assert!(
        [&adopted, &in_the_making, &made_anew]
            .iter()
            .all(|it| scratch.exists(it))
    );

    scratch.age(40);
    scratch.once(&format!(
        "{ARGO} --cache-max-age 20ms --lock-stale-after 20ms"
    ));
    assert!(
        ![&adopted, &in_the_making, &made_anew]
            .iter()
            .any(|it| scratch.exists(it))
    );
}

#[test]
fn the_list_of_clones_is_read_and_its_bad_lines_are_dropped() {
    let scratch = Scratch::new();
    let paths = [1, 2].map(|number| clone(&scratch, number));
    let line = |number: u8, path: &str| {
        let stat = scratch.stat(path);
        let born = stat
            .created()
            .ok()
            .map(|it| it.duration_since(std::time::UNIX_EPOCH));
        let line = serde_json::json!({
            "name": uuid(number), "inode": stat.ino(),
            "born": born.map(|it| it.unwrap().as_nanos()),
            "bytes": 12345, "repository": "https://example.com/a.git", "used": 1, "sealed": 1,
        });
        format!("{line}\n")
    };
    let list = format!("{CLONES}/.tailbound-clones");
    // The second is of another inode.
    let lines = format!(
        "garbage\n{}{}{{\"na",
        line(1, &paths[0]),
        line(2, &paths[0])
    );
    scratch.write(&list, lines);
    paths
        .iter()
        .chain([&list])
        .for_each(|it| scratch.chmod(it, 0));
    let pass = scratch.once(ARGO).clean();
    let entry = &pass.0["directories"][1]["entries"][0];
    assert_eq!(
        (&entry["name"], &entry["bytes"]),
        (&uuid(1).into(), &12345.into())
    );
    assert_eq!(entry["repository"], "https://example.com/a.git");
    assert_eq!(
        (pass.notes("SizeUnknown").len(), scratch.mode(&list)),
        (1, 0)
    );
}
