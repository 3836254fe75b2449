//! Flags, variables and their errors.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_flag_beats_a_variable_which_beats_a_preset() {
    let scratch = Scratch::new();
    let mut doctor = scratch.tailbound("--max-bytes 3Ki doctor --json --compact");
    doctor.envs([
        ("TAILBOUND_PRESET", " Kapp-Controller\n"),
        ("TAILBOUND_ROOT", "volume/"),
        ("TAILBOUND_OUTPUT_DIRS", " a/, b ,"),
        ("TAILBOUND_MAX_BYTES", "2Ki"),
        ("TAILBOUND_MEASURE", ""),
        ("TAILBOUND_STALE_AFTER", "1H 30m,"),
    ]);
    let report: Value = serde_json::from_str(&doctor.ok()).unwrap();
    let settings = &report["settings"];
    assert_eq!(
        settings["MAX_BYTES"],
        json!({"value": "3Ki", "origin": "flag"})
    );
    assert_eq!(
        settings["COMPACT"],
        json!({"value": "true", "origin": "flag"})
    );
    assert_eq!(
        settings["STALE_AFTER"],
        json!({"value": "1H 30m", "origin": "variable"})
    );
    assert_eq!(
        settings["MEASURE"],
        json!({"value": "json", "origin": "preset"})
    );
    let paths: Vec<_> = report["directories"]
        .as_array()
        .unwrap()
        .iter()
        .map(|dir| dir["path"].clone())
        .collect();
    assert_eq!(
        paths,
        ["a", "b", "volume"].map(|name| json!(scratch.path(name)))
    );
}

#[test]
fn all_bad_values_are_reported_at_once() {
    let scratch = Scratch::new();
    let bad = [
        ("TAILBOUND_MAX_BYTES", "1m"),
        ("TAILBOUND_STALE_AFTER", "0"),
        ("TAILBOUND_LOG", "inf"),
        ("TAILBOUND_PRESET", "argo"),
    ];
    let output = scratch
        .tailbound("--output-dirs out --dir-mode 999 --exclude [")
        .envs(bad)
        .feed("");
    assert_eq!(output.status.code(), Some(2));
    let stderr = text(&output.stderr);
    for words in [
        "TAILBOUND_MAX_BYTES=\"1m\": `m` is ambiguous",
        "TAILBOUND_STALE_AFTER=\"0\": expected a duration",
        "TAILBOUND_LOG=\"inf\": expected a level",
        "TAILBOUND_PRESET=\"argo\": expected one of argocd,",
        "--dir-mode=\"999\": expected octal",
        "--exclude=\"[\": expected globs",
    ] {
        assert!(stderr.contains(words), "{words} is not in:\n{stderr}");
    }
    assert!(!scratch.exists("out"));
}

#[test]
fn what_cannot_work_is_refused_with_exit_2() {
    let scratch = Scratch::new();
    for (arguments, words) in [
        ("", "no directory is configured"),
        ("--output-dirs /", "other than /"),
        ("--cache-dirs a,/", "other than /"),
        ("--cache-dirs /a/..//", "other than /"),
        ("--output-dirs a --max-bytes 19", "too small for the notice"),
        ("--output-dirs a --work-dirs ./a/", "expected one role"),
        ("--output-dirs a --exclude /a/b", "relative to a root"),
        ("--output-dirs a --exec-live-bytes 1Mi", "leaves room"),
    ] {
        let output = scratch
            .tailbound(&format!("once --dry-run --json {arguments}"))
            .feed("");
        let status: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(
            output.status.code() == Some(2) && status["message"].as_str().unwrap().contains(words),
            "{status}"
        );
    }
    assert_eq!(
        scratch.tailbound("--no-such-flag").feed("").status.code(),
        Some(2)
    );
}

#[test]
fn one_directory_under_two_names_gets_neither_role() {
    let scratch = Scratch::new();
    scratch.write("a/file.log", lines(0..1000));
    scratch.sh("ln -s a b").ok();
    let pass = scratch.once("--output-dirs a --cache-dirs b --max-bytes 1Ki");
    assert!(pass.actions().is_empty() && pass.findings("BadRequest").len() == 2);
}

#[test]
fn a_misspelt_variable_gets_the_nearest_name_and_an_injected_one_nothing() {
    let scratch = Scratch::new();
    let variables = [
        "TAILBOUND_MAXBYTES",
        "TAILBOUND_PORT",
        "TAILBOUND_PORT_9847_TCP",
        "TAILBOUND_SERVICE_HOST",
    ];
    let output = scratch
        .tailbound("bound")
        .envs(variables.map(|name| (name, "x")))
        .feed("");
    assert_eq!(
        text(&output.stderr),
        "tailbound: TAILBOUND_MAXBYTES is not a setting; the nearest is TAILBOUND_MAX_BYTES\n"
    );
    assert_eq!(
        scratch.tailbound("--version").ok(),
        format!("tailbound {}\n", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn rules_load_in_bounded_memory_or_are_refused() {
    let scratch = Scratch::new();
    scratch.write("out/a.log", "a line\n");
    let once = |rules: &str| {
        scratch.write("rules.yaml", rules);
        let script =
            "ulimit -d 49152; exec ./tailbound once --output-dirs out --rules-file rules.yaml";
        scratch.sh(script).feed("")
    };
    let rule =
        |n| format!("- {{match: 'team-{n}/**/reports/*.log', maxBytes: 2Mi, compact: true}}\n");
    let output = once(&String::from_iter((0..1000).map(rule)));
    assert!(output.status.success(), "{}", text(&output.stderr));

    let long_pattern = format!("- &a {{regex: '{}'}}\n", "()".repeat(8000));
    for (rules, words) in [
        ("- {a: 1}\n".repeat(100_000), "at most 1000 rules"),
        (
            "- {regex: '(a{100}){500}'}\n".repeat(1000),
            "simpler patterns",
        ),
        ("- {regex: '((a{999}){999}){999}'}".into(), "bad pattern"),
        (long_pattern + &"- *a\n".repeat(50), "simpler patterns"),
        (
            format!("- {{regex: '{}'}}", ".".repeat(1_000_000)),
            "a pattern of at most",
        ),
    ] {
        let output = once(&rules);
        assert_eq!(output.status.code(), Some(2), "{words}");
        assert!(
            text(&output.stderr).contains(words),
            "{}",
            text(&output.stderr)
        );
    }
}
