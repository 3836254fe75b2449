//! Permission repairs.

use crate::support::*;

#[test]
fn nested_closed_directories_and_files_are_opened_in_every_role() {
    for role in ["output", "cache", "work"] {
        let scratch = Scratch::new();
        scratch.write("root/a/b/c/file", "content");
        [
            "root/a/b/c/file",
            "root/a/b/c",
            "root/a/b",
            "root/a",
            "root",
        ]
        .iter()
        .for_each(|path| scratch.chmod(path, 0));
        assert!(
            std::fs::read(scratch.path("root/a/b/c/file")).is_err(),
            "the test must be unprivileged"
        );
        assert_eq!(
            scratch
                .once(&format!("--{role}-dirs root"))
                .clean()
                .actions(),
            ["permissions"; 5]
        );
        assert_eq!(scratch.read("root/a/b/c/file"), "content");
        assert_eq!(
            (scratch.mode("root/a/b"), scratch.mode("root/a/b/c/file")),
            (0o700, 0o400)
        );
    }
}

#[test]
fn a_repair_only_adds_bits_and_keeps_the_special_ones() {
    let scratch = Scratch::new();
    scratch.sh("mkdir -p cache/shared cache/fine; touch cache/file; chmod 3055 cache/shared; chmod 777 cache/fine; chmod 4211 cache/file").ok();
    let modes = || ["cache/shared", "cache/fine", "cache/file"].map(|path| scratch.mode(path));
    scratch.once("--cache-dirs cache").clean();
    assert_eq!(modes(), [0o3755, 0o777, 0o4611]);
    scratch
        .once("--cache-dirs cache --dir-mode 0770 --file-mode 0440")
        .clean();
    assert_eq!(modes(), [0o3775, 0o777, 0o4651]);
}

#[test]
fn events_alone_bring_a_repair_and_the_repaired_directory_is_watched() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon("--output-dirs out --cache-dirs cache --max-bytes 1Ki");
    scratch
        .sh("mkdir -m 0 out/closed; mkdir -p cache/a/b; chmod 0 cache/a/b")
        .ok();
    until("both are open", || {
        daemon.metric("repairs_total{kind=\"permissions\"}") == 2.0
    });
    assert_eq!(
        (scratch.mode("out/closed"), scratch.mode("cache/a/b")),
        (0o700, 0o700)
    );
    scratch.write("out/closed/a.log", lines(0..1000));
    until("it is bounded", || {
        scratch.stat("out/closed/a.log").len() <= 1024
    });
    scratch.chmod("out", 0);
    until("the root is open", || scratch.mode("out") == 0o700);
}

#[test]
fn a_dry_run_says_what_it_would_do_and_changes_nothing() {
    let scratch = Scratch::new();
    scratch.write("v/out/a.log", lines(0..1000));
    scratch
        .sh("mkdir -p v/work/old; mkdir -m 0 v/out/closed")
        .ok();
    scratch.age(50);
    let before = scratch.snapshot("v");
    let settings = "--output-dirs v/out --work-dirs v/work --cache-dirs v/missing --max-bytes 1Ki --stale-after 20ms";
    let pass = scratch.once(&format!("{settings} --dry-run")).clean();
    let planned: Vec<_> = pass.0["planned"]
        .as_array()
        .unwrap()
        .iter()
        .map(|plan| plan["action"].clone())
        .collect();
    assert_eq!(planned, ["truncate", "permissions", "stale"]);
    assert!(pass.actions().is_empty());

    let daemon = scratch.daemon(&format!("{settings} --dry-run"));
    daemon.settle();
    assert_eq!(daemon.metric("truncations_total"), 0.0);
    let report = scratch.tailbound(&format!("doctor {settings}")).ok();
    for words in [
        "MAX_BYTES          1Ki  (flag)",
        "leases: yes, holes: yes",
        "(output):",
        "mode 0000 becomes 0700",
        "unchanged for 20ms",
    ] {
        assert!(report.contains(words), "{words} is not in:\n{report}");
    }
    assert_eq!(scratch.snapshot("v"), before);
}
