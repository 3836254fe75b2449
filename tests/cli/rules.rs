//! Rules, `INCLUDE`, and settings that add up or have no effect.

use serde_json::Value;

use crate::support::*;

fn once_with(scratch: &Scratch, rules: &str, arguments: &str) -> Pass {
    scratch.write("rules.yaml", rules);
    scratch.once(&format!("--rules-file rules.yaml {arguments}"))
}

fn files(scratch: &Scratch, dir: &str) -> Vec<String> {
    let found = (scratch.sh(&format!(
        "cd {dir}; find * -type f -o -empty | LC_ALL=C sort"
    )))
    .ok();
    found.lines().map(String::from).collect()
}

#[test]
fn the_first_rule_that_matches_decides_and_globs_read_as_in_gitignore() {
    let scratch = Scratch::new();
    let limits = [
        ("audit/a.log", 4096),
        ("audit/deep/a.log", 2048),
        ("other/audit/a.log", 2048),
        ("trace/one/two/a.err", 3072),
        ("a.err", 1024),
        ("table.csv", 1024),
        ("whole.log", 16_000),
    ];
    for (path, _) in limits {
        scratch.write(format!("out/{path}"), lines(0..1000));
    }
    let rules = "- {match: 'audit/*.log', maxBytes: 4Ki}\n- {match: whole.log, treatAs: data}\n\
                 - {match: '*.log', maxBytes: 2Ki}\n- {match: 'trace/**', maxBytes: 3Ki}\n\
                 - {match: '*.csv', treatAs: log}";
    once_with(&scratch, rules, "--output-dirs out --max-bytes 1Ki");
    for (path, limit) in limits {
        let size = scratch.stat(format!("out/{path}")).len();
        assert!((limit - 16..=limit).contains(&size), "{path}: {size}");
    }
}

#[test]
fn rules_read_alike_however_they_were_saved() {
    let scratch = Scratch::new();
    for rules in [
        "- match: '*.log'\n  maxBytes: 2Ki\n",
        "\u{feff}# mine\r\n---\r\n- match: \"*.log\"\r\n  maxBytes: 2048\r\n",
        "[\n\t{\"match\": \"*.log\", \"maxBytes\": \"2Ki\"}\n]",
    ] {
        scratch.write("out/a.log", lines(0..1000));
        once_with(&scratch, rules, "--output-dirs out").clean();
        assert_eq!(scratch.read("out/a.log"), bounded_lines(1000, 2048));
        scratch.write("out/a.log", lines(0..1000));
        let mut inline = scratch.tailbound("once --output-dirs out");
        inline.env("TAILBOUND_RULES", rules).ok();
        assert_eq!(scratch.read("out/a.log"), bounded_lines(1000, 2048));
    }
}

#[test]
fn a_bad_rule_is_exit_2_with_its_place_and_stops_no_program() {
    let scratch = Scratch::new();
    let utf16 = Vec::from_iter(
        "\u{feff}- {match: a}"
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    );
    for (rules, words) in [
        (
            &b"- {match: a}\n- {match: b, maxbyte: 1Ki}"[..],
            "rule 2: `maxbyte` is not a key here; the nearest is `maxBytes`",
        ),
        (b"- {match: 'a['}", "rule 1: match"),
        (b"- {match: a, staleAfter: 7}", "rule 1: staleAfter"),
        (b"- {match: a, treatAs: text}", "expected one of log, data"),
        (b"- match: *.log", "each glob in quotes"),
        (b"- {match: 1.10, entry: false}", "pattern in quotes"),
        (b"- {regex: '^a$|^b$'}", "leave out `^` and `$`"),
        (b"- {regex: '(?x) a # mine'}", "bad pattern"),
        (b"match: a", "expected a list"),
        (&utf16, "UTF-8"),
    ] {
        scratch.write("rules.yaml", rules);
        let run = |arguments| {
            let mut command = scratch.tailbound(arguments);
            command.env("TAILBOUND_RULES_FILE", "rules.yaml").feed("")
        };
        let output = run("once --output-dirs out");
        assert_eq!(output.status.code(), Some(2));
        assert!(text(&output.stderr).contains(words), "{output:?}");
        assert!(!scratch.exists("out"));
        assert_eq!(text(&run("exec -- echo ran").stdout), "ran\n");
    }
}

#[test]
fn include_limits_what_is_cut_and_removed_but_not_what_is_repaired() {
    let scratch = Scratch::new();
    for path in ["out/ci/a.log", "out/b.log", "out/c.log"] {
        scratch.write(path, lines(0..1000));
    }
    scratch.chmod("out/b.log", 0);
    let settings = "--output-dirs out --max-bytes 1Ki --include ci --include c.*";
    scratch.once(settings).clean();
    assert_eq!(scratch.read("out/b.log"), lines(0..1000));
    assert_eq!(scratch.read("out/ci/a.log"), bounded_lines(1000, 1024));
    assert_eq!(scratch.read("out/c.log"), bounded_lines(1000, 1024));
    scratch.age(40);
    scratch.once(&format!("{settings} --output-max-age 20ms"));
    assert_eq!(files(&scratch, "out"), ["b.log", "ci"]);
}

#[test]
fn entries_at_any_depth_go_alone_and_take_their_emptied_parents() {
    let scratch = Scratch::new();
    for path in [
        "a/x/1/f",
        "a/x/2/f",
        "b/y/3/f",
        "c/z/4/f",
        "c/z/4/precious",
        "d/w/5/f",
    ] {
        scratch.write(format!("work/repos/{path}"), "content");
    }
    scratch.write("work/plain/f", "content");
    let _holder = scratch.holding("exec 3<work/repos/a/x/2/f; cd work/repos/d");
    scratch.age(40);
    let rules = "- {match: 'repos/*/*/*', entry: true, staleAfter: 20ms}\n\
                 - {match: precious, entry: false}";
    once_with(&scratch, rules, "--work-dirs work").clean();
    let left = [
        "repos/a/x/2/f",
        "repos/c/z/4/f",
        "repos/c/z/4/precious",
        "repos/d",
    ];
    assert_eq!(files(&scratch, "work"), [&["plain/f"], &left[..]].concat());
    // A child that holds entries is none itself, however old it is.
    scratch.age(40);
    let rules = rules.replace("20ms", "1h");
    once_with(&scratch, &rules, "--work-dirs work --stale-after 20ms");
    assert_eq!(files(&scratch, "work"), left);
}

#[test]
fn a_users_file_of_rules_works_as_a_preset() {
    let scratch = Scratch::new();
    for path in ["render-1/a", "render-x/a", "cache-1/a", "other"] {
        scratch.write(format!("volume/{path}"), "content");
    }
    scratch.age(20);
    scratch.write("volume/cache-2/a", "content");
    scratch.age(40);
    let rules = "- defaults: {ROOT: volume, STALE_AFTER: 20ms}\n- root: .\n  rules:\n\
                 \x20 - {regex: 'render-[0-9]+', entry: true}\n\
                 \x20 - {match: 'cache-*', entry: true, keepNewest: true}";
    once_with(&scratch, rules, "").clean();
    assert_eq!(scratch.list("volume"), ["cache-2", "other", "render-x"]);
}

#[test]
fn a_list_flag_adds_up_before_and_after_the_command() {
    let scratch = Scratch::new();
    for path in ["a/keep", "a/other", "a/third", "a/gone", "b/gone"] {
        scratch.mkdir(path);
    }
    scratch.age(40);
    let arguments = "--exclude keep --work-dirs a once --stale-after 20ms --exclude other \
                     --work-dirs b --exclude third";
    scratch.tailbound(arguments).ok();
    assert_eq!(scratch.list("a"), ["keep", "other", "third"]);
    assert!(scratch.list("b").is_empty());
}

#[test]
fn a_setting_that_cannot_do_what_was_meant_warns() {
    let scratch = Scratch::new();
    for (arguments, words) in [
        (
            "--work-dirs w --cache-max-bytes 1Gi",
            "CACHE_MAX_BYTES has no effect",
        ),
        ("--cache-dirs c --compact", "COMPACT has no effect"),
        ("--output-dirs o --min-free 10%", "MIN_FREE has no effect"),
        (
            "--output-dirs o --archive-max-age 1d",
            "without ARCHIVE_DIR",
        ),
        ("--output-dirs o --open-clones", "without the argocd preset"),
        ("--output-dirs logs/*", "looks like a glob"),
        (
            "--preset argocd --root v --stale-after 10s",
            "timeout of 1m 30s",
        ),
        (
            "--preset flux --root v --rules [{\"match\":\"a\",\"staleAfter\":\"1s\"}]",
            "staleAfter in rule 1",
        ),
        (
            "--output-dirs o --compact --cache-dirs c --min-free 1Ki",
            "",
        ),
    ] {
        let doctor = scratch.tailbound(&format!("doctor --json {arguments}"));
        let report: Value = serde_json::from_slice(&{ doctor }.feed("").stdout).unwrap();
        let warnings = report["warnings"].as_array().unwrap();
        assert_eq!(
            warnings.len(),
            usize::from(!words.is_empty()),
            "{warnings:?}"
        );
        assert!(
            report["warnings"].to_string().contains(words),
            "{warnings:?}"
        );
    }
}

#[test]
fn no_rule_takes_a_part_out_of_a_unit_a_repository_or_a_locked_directory() {
    let scratch = Scratch::new();
    for path in [
        "build-1/build-x",
        "build-2/build-x",
        "repos/locked/1/f",
        "repos/solo/src/f",
    ] {
        scratch.write(format!("work/{path}"), "content");
    }
    scratch.write("work/repos/solo/web/node_modules/f", "content");
    scratch.sh("git init -q work/repos/solo").ok();
    let _holder = scratch.holding("exec 3<work/repos/locked; flock 3; cd work/build-1");
    scratch.age(40);
    let mut expected = files(&scratch, "work");
    expected.retain(|it| !it.starts_with("build-2") && !it.contains("node_modules"));
    let rules = "- {match: node_modules, entry: true, staleAfter: 20ms}\n\
                 - {match: 'build-*', entry: true, staleAfter: 20ms}\n\
                 - {match: 'repos/*/*', entry: true, staleAfter: 20ms}";
    once_with(&scratch, rules, "--work-dirs work").clean();
    assert_eq!(files(&scratch, "work"), expected);
}

#[test]
fn a_rule_that_protects_does_so_however_it_was_given() {
    let scratch = Scratch::new();
    let keep = "- {match: keep, entry: false}";
    scratch.write("keep.yaml", keep);
    scratch.write("other.yaml", "- {match: '*.log', maxBytes: 2Mi}");
    for arguments in [
        &["--rules-file", "keep.yaml", "--rules-file", "other.yaml"][..],
        &["--rules-file", "other.yaml", "--rules-file", "keep.yaml"],
        &[
            "--rules",
            "[{match: a}]",
            "--rules",
            "[{regex: '^keep$', entry: false}]",
        ],
        &["--rules", "- {match: 'keep/*', staleAfter: 7d}"],
    ] {
        for path in [
            "work/keep/a.log",
            "out/keep/a.log",
            "work/gone",
            "out/gone.log",
        ] {
            scratch.write(path, lines(0..10));
        }
        scratch.age(40);
        let once =
            "once --work-dirs work --stale-after 20ms --output-dirs out --output-max-age 20ms";
        scratch.tailbound(once).args(arguments).ok();
        for root in ["work", "out"] {
            assert_eq!(files(&scratch, root), ["keep/a.log"], "{arguments:?}");
        }
    }
    let absolute = keep.replace("keep", scratch.path("work/keep").to_str().unwrap());
    let mut once = scratch.tailbound("once --work-dirs work --rules");
    assert!(text(&once.arg(absolute).feed("").stderr).contains("relative to a root"));
}
