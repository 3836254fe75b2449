//! The commands that ask a running daemon, and `doctor`.

use std::process::Output;

use serde_json::Value;

use crate::support::*;

fn ask(scratch: &Scratch, daemon: &Daemon, arguments: &str) -> Output {
    let mut command = scratch.tailbound(arguments);
    command.env("TAILBOUND_LISTEN", &daemon.address).feed("")
}

#[track_caller]
fn assert_says(output: &Output, code: i32, words: &str) {
    let said = text(&output.stdout) + &text(&output.stderr);
    assert!(
        output.status.code() == Some(code) && said.contains(words),
        "{}: {said}",
        output.status
    );
}

#[test]
fn status_lists_cache_entries_and_findings() {
    let scratch = Scratch::new();
    scratch.write("cache/small", "a");
    scratch.write("cache/large\n\x1b[0m/file", vec![1; 100 << 10]);
    scratch.write("out/binary", vec![0; 4096]);
    let daemon = scratch.daemon("--cache-dirs cache --output-dirs out --max-bytes 1Ki");
    let status = ask(&scratch, &daemon, "status");
    for words in [
        "is ready",
        r"large\n\u{1b}[0m",
        "last used 2",
        "Oversized  /",
    ] {
        assert_says(&status, 0, words);
    }
    let status = ask(&scratch, &daemon, "status --json").stdout;
    let status: Value = serde_json::from_slice(&status).unwrap();
    let entries = status["directories"][1]["entries"].as_array().unwrap();
    assert!(entries.len() == 2 && entries[1]["name"] == "small");
    assert!(entries[0]["bytes"].as_u64().unwrap() >= 100 << 10);

    let address = daemon.address.clone();
    drop(daemon);
    let output = scratch
        .tailbound(&format!("status --listen {address}"))
        .feed("");
    assert_says(&output, 1, "cannot reach the daemon");
}

#[test]
fn wait_fails_on_a_finding_only_if_strict() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon("--output-dirs out --max-bytes 1Ki");
    assert_says(&ask(&scratch, &daemon, "wait --strict"), 0, "");
    let binary = scratch.write("out/binary", vec![0; 4096]);
    assert_says(&ask(&scratch, &daemon, "wait"), 0, "");
    assert_says(&ask(&scratch, &daemon, "wait --strict"), 1, "Oversized");
    std::fs::remove_file(binary).unwrap();
    assert_says(&ask(&scratch, &daemon, "wait --strict"), 0, "");
}

#[test]
fn evict_takes_one_idle_entry_and_nothing_else() {
    let scratch = Scratch::new();
    for path in [
        "cache/idle/a",
        "cache/whole/a",
        "cache/held/a",
        "cache/kept/a",
        "outside/a",
    ] {
        scratch.write(path, "content");
    }
    scratch.sh("ln -s ../outside cache/link").ok();
    let _holder = scratch.holding("cd cache/held");
    let daemon = scratch.daemon("--cache-dirs cache --exclude kept --cache-idle-after 20ms");
    scratch.age(40);
    let evict = |name: &str| ask(&scratch, &daemon, &format!("evict {name}"));
    assert_says(&evict("idle --dry-run"), 0, "dry run: eviction");
    assert!(scratch.exists("cache/idle/a"));
    assert_says(&evict("idle"), 0, "eviction");
    assert_says(
        &evict(scratch.path("cache/whole").to_str().unwrap()),
        0,
        "eviction",
    );
    assert_says(&evict("held"), 1, "in use");
    for name in ["idle", "kept", "held/a", "link/a", "../outside", ".", "/"] {
        assert_says(&evict(name), 1, "no cache entry");
    }
    assert_eq!(scratch.list("cache"), ["held", "kept", "link"]);
    assert!(scratch.exists("outside/a"));
    assert_eq!(daemon.metric("repairs_total{kind=\"eviction\"}"), 2.0);

    scratch.mkdir("other/held");
    let daemon = scratch.daemon("--cache-dirs cache,other");
    assert_says(&ask(&scratch, &daemon, "evict held"), 1, "whole path");
    assert_says(&ask(&scratch, &daemon, "evict kept"), 1, "used too lately");
}

#[test]
fn a_bare_doctor_takes_the_settings_of_the_daemon() {
    let scratch = Scratch::new();
    scratch.write("out/binary", vec![0; 4096]);
    let daemon = scratch.daemon("--output-dirs out --max-bytes 1Ki");
    let mut bare = scratch.tailbound("doctor");
    bare.env("TAILBOUND_LISTEN", &daemon.address)
        .current_dir("/");
    for words in ["as the running daemon has them", "1Ki  (flag)", "Oversized"] {
        assert_says(&bare.feed(""), 1, words);
    }
    // A setting of its own asks what would happen under that.
    assert_says(
        &ask(&scratch, &daemon, "doctor --output-dirs out"),
        0,
        "1Mi",
    );
    assert_says(
        &bare.env("TAILBOUND_WORK_DIRS", scratch.path("w")).feed(""),
        0,
        "(work)",
    );
}

#[test]
fn doctor_leads_with_what_is_wrong_and_ends_with_the_settings() {
    let scratch = Scratch::new();
    scratch.write("file", "");
    let output = scratch.tailbound("doctor --output-dirs file").feed("");
    let report = text(&output.stdout);
    assert!(report.starts_with("1 finding needs attention."), "{report}");
    let is_title = |line: &&str| line.starts_with(char::is_uppercase);
    let titles = Vec::from_iter(report.lines().filter(is_title));
    assert_eq!(
        (titles[0], titles[titles.len() - 1]),
        ("Findings", "Settings")
    );
}

#[test]
fn doctor_explains_one_path_and_changes_nothing() {
    let scratch = Scratch::new();
    for path in [
        "out/a.log",
        "out/audit/b.log",
        "out/values.yaml",
        "out/keep/c.log",
        "work/job/a",
    ] {
        scratch.write(path, lines(0..1000));
    }
    scratch.write("rules.yaml", "- {match: 'audit/*.log', maxBytes: 1Mi}");
    scratch.sh("ln -s out link").ok();
    scratch.age(40);
    let before = scratch.snapshot("out work");
    let settings = "--output-dirs out --work-dirs work --max-bytes 1Ki --stale-after 20ms \
                    --exclude keep --rules-file rules.yaml";
    for (path, code, words) in [
        ("out/a.log", 0, "it is a log"),
        ("link/a.log", 0, "truncate  /"),
        ("out/audit/b.log", 0, "rule 1 of rules.yaml"),
        ("out/audit/b.log", 0, "The daemon would\n  (nothing)"),
        ("out/values.yaml", 0, "never cut"),
        ("out/keep/c.log", 0, "excluded"),
        ("work/job/a", 0, "stale  /"),
        ("work", 0, "it is a root"),
        ("rules.yaml", 1, "none of the configured directories"),
        ("out/missing", 1, "No such file"),
    ] {
        let output = scratch
            .tailbound(&format!("doctor {path} {settings}"))
            .feed("");
        assert_says(&output, code, words);
    }
    assert_eq!(scratch.snapshot("out work"), before);
}

#[test]
fn the_debug_log_says_why_something_was_left_alone() {
    let scratch = Scratch::new();
    for path in ["out/small.log", "out/keep/a.log", "work/young/a"] {
        scratch.write(path, "a line\n");
    }
    let arguments = "once --output-dirs out --work-dirs work --exclude keep --log debug";
    let output = scratch.tailbound(arguments).feed("");
    for why in ["is within its limit", "is excluded", "was used too lately"] {
        assert_says(&output, 0, &format!("left alone: it {why}"));
    }
}

#[test]
fn making_a_root_is_an_outcome_and_a_dry_run_only_plans_it() {
    let scratch = Scratch::new();
    for (flag, is_made) in [("--dry-run", false), ("", true)] {
        let pass = scratch.once(&format!("--work-dirs new {flag}"));
        assert_eq!(pass.0["setup"][0]["action"], "create");
        assert_eq!(scratch.exists("new"), is_made);
    }
}

#[test]
fn doctor_counts_what_it_does_not_list_and_explains_any_path() {
    let scratch = Scratch::new();
    (0..1100).for_each(|name| _ = scratch.mkdir(format!("work/{name}")));
    scratch.age(40);
    let doctor = |path: &str| {
        let arguments = format!("doctor {path} --work-dirs work --stale-after 20ms");
        scratch.tailbound(&arguments).feed("")
    };
    let all = doctor("");
    assert_says(&all, 0, "and 100 more");
    let is_listed = |name: &usize| text(&all.stdout).contains(&format!("work/{name}:"));
    let unlisted = (0..1100).find(|name| !is_listed(name)).unwrap();
    assert_says(&doctor(&format!("work/{unlisted}")), 0, "stale  /");
}
