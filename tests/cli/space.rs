//! Ages and budgets of caches and output directories.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::support::*;

const IDLE: &str = "--cache-dirs cache --cache-idle-after 20ms";

fn blob(scratch: &Scratch, path: &str) {
    scratch.write(path, vec![1; 100 << 10]);
    scratch.age(15);
}

/// Runs `work` while a file is read over and over. Its access time moves only at the first read.
fn while_read(scratch: &Scratch, path: &str, work: impl FnOnce()) {
    let (path, is_over) = (scratch.path(path), AtomicBool::new(false));
    struct End<'a>(&'a AtomicBool);
    impl Drop for End<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) && fs::read(&path).is_ok() {
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        });
        let _end = End(&is_over);
        work();
    });
}

#[test]
fn an_entry_that_is_read_outlasts_a_newer_one_whatever_its_access_time() {
    for setting in [
        "--cache-max-bytes 150Ki --cache-idle-after 1s",
        "--cache-max-age 2s",
        r#"--cache-max-age 2s --rules [{"match":"*","repair":false}]"#,
    ] {
        let scratch = Scratch::new();
        blob(&scratch, "cache/hot/deep/file");
        while_read(&scratch, "cache/hot/deep/file", || {
            scratch.age(50);
            blob(&scratch, "cache/cold/file");
            scratch.age(2000);
            let daemon = scratch.daemon(&format!("--cache-dirs cache {setting}"));
            until("the cold entry is gone", || {
                daemon.settle();
                !scratch.exists("cache/cold")
            });
            assert!(scratch.exists("cache/hot/deep/file"), "{setting}");
        });
    }
}

#[test]
fn only_what_no_one_has_used_goes_for_its_age() {
    let scratch = Scratch::new();
    for name in ["unused", "held", "read"] {
        blob(&scratch, &format!("cache/{name}/file"));
    }
    let _holder = scratch.holding("cd cache/held");
    scratch.age(40);
    assert!(scratch.once("--cache-dirs cache").actions().is_empty());
    // Later than the pass, however slowly that starts.
    scratch.sh("touch -a -d '50 seconds' cache/read/file").ok();
    scratch.age(40);
    let pass = scratch.once("--cache-dirs cache --cache-max-age 20ms");
    assert_eq!(pass.clean().actions(), ["eviction"]);
    assert_eq!(scratch.list("cache"), ["held", "read"]);
}

#[test]
fn known_caches_go_by_version_and_keep_the_index_that_helm_needs() {
    let scratch = Scratch::new();
    let providers = "cache/plugins/registry.terraform.io/hashicorp";
    blob(
        &scratch,
        &format!("{providers}/null/3.2.1/linux_amd64/provider"),
    );
    blob(&scratch, "cache/helm/repository/site-index.yaml");
    blob(&scratch, "cache/helm/repository/lib-1.0.0.tgz");
    blob(
        &scratch,
        &format!("{providers}/aws/5.0.0/linux_amd64/provider"),
    );
    blob(&scratch, "cache/helm/repository/lib-1.1.0.tgz");
    blob(
        &scratch,
        &format!("{providers}/aws/5.1.0/linux_amd64/provider"),
    );
    scratch.age(40);
    (scratch.once(&format!("{IDLE} --cache-max-bytes 380Ki"))).clean();
    assert_eq!(scratch.list(providers), ["aws"]);
    assert_eq!(scratch.list(format!("{providers}/aws")), ["5.1.0"]);
    assert_eq!(
        scratch.list("cache/helm/repository"),
        ["lib-1.1.0.tgz", "site-index.yaml"]
    );
    let pass = scratch.once(&format!("{IDLE} --cache-max-bytes 1Ki"));
    assert_eq!(pass.findings("OverBudget").len(), 1);
    assert_eq!(scratch.list("cache/helm/repository"), ["site-index.yaml"]);
    // Helm's cache under another name, and something that only ends as Terraform's does.
    for path in [
        "mine/site-index.yaml",
        "mine/site-charts.txt",
        "tools/bin/helm/3.1.0/linux_amd64/helm",
    ] {
        blob(&scratch, &format!("other/{path}"));
    }
    let _holder = scratch.holding("cd other/tools");
    scratch.age(40);
    let pass = scratch.once("--cache-dirs other --cache-idle-after 20ms --cache-max-bytes 1Ki");
    assert!(pass.actions().is_empty());
    blob(&scratch, "other/mine/lib-1.0.0.tgz");
    scratch.age(40);
    let rule = r#"--rules [{"match":"*.tgz","entry":true}]"#;
    scratch.once(&format!("--cache-dirs other --cache-max-age 20ms {rule}"));
    assert_eq!(
        scratch.list("other/mine"),
        ["site-charts.txt", "site-index.yaml"]
    );
}

#[test]
fn a_repository_that_resembles_a_known_cache_goes_whole_or_not_at_all() {
    let scratch = Scratch::new();
    blob(&scratch, "cache/clone/repository/lib-1.0.0.tgz");
    blob(&scratch, "cache/clone/repository/site-index.yaml");
    scratch.sh("git init -q cache/clone").ok();
    let holder = scratch.holding("cd cache/clone");
    scratch.age(40);
    let settings = format!("{IDLE} --cache-max-bytes 1Ki");
    assert!(scratch.once(&settings).actions().is_empty());
    drop(holder);
    assert_eq!(scratch.once(&settings).actions(), ["eviction"]);
    assert!(scratch.list("cache").is_empty());
}

#[test]
fn a_hard_link_elsewhere_does_not_make_a_tree_young() {
    let scratch = Scratch::new();
    let script = "git init -q origin; cd origin; echo a >a; git add a
        git -c user.name=test -c user.email=test@localhost commit -qm one; cd ..
        for n in 1 2 3; do git clone -q origin work/$n; done";
    scratch.sh(script).ok();
    scratch.age(1100);
    scratch
        .sh("git clone -q origin elsewhere; rm -rf origin")
        .ok();
    scratch.once("--work-dirs work --stale-after 1s").clean();
    assert!(scratch.list("work").is_empty());
    scratch.sh("git -C elsewhere fsck").ok();
}

#[test]
fn once_meets_a_budget_that_takes_more_entries_than_one_walk_remembers() {
    let scratch = Scratch::new();
    (0..22_000).for_each(|name| _ = scratch.write(format!("cache/{name}"), "a"));
    scratch.age(40);
    let once = format!("once --strict --log warn {IDLE} --cache-max-bytes 400Ki");
    scratch.tailbound(&format!("{once} --dry-run")).ok();
    assert_eq!(scratch.list("cache").len(), 22_000);
    scratch.tailbound(&once).ok();
    assert_eq!(scratch.list("cache").len(), 100);
}

fn output(scratch: &Scratch) -> Process {
    for name in [
        "values.yaml",
        "VERSION",
        "open.log",
        "linked.log",
        "a.log",
        "job/b.log",
        "c.log",
    ] {
        let content = match name {
            "values.yaml" => "key: value\n".repeat(900),
            "VERSION" => "1.2.3\n".into(),
            _ => lines(0..1000),
        };
        scratch.write(format!("out/{name}"), content);
        scratch.age(15);
    }
    scratch.write(
        "out/image.log",
        [0x89, b'P', b'N', b'G', 0, 0, 0, 0].repeat(100),
    );
    fs::hard_link(scratch.path("out/linked.log"), scratch.path("link")).unwrap();
    let holder = scratch.holding("exec 3>>out/open.log");
    scratch.age(40);
    holder
}

const STAYING: [&str; 6] = [
    "VERSION",
    "image.log",
    "job",
    "linked.log",
    "open.log",
    "values.yaml",
];

#[test]
fn closed_logs_go_oldest_first_and_data_stays() {
    let scratch = Scratch::new();
    let _holder = output(&scratch);
    let dry = scratch.once("--output-dirs out --output-max-bytes 70Ki --dry-run");
    assert_eq!(dry.clean().0["planned"].as_array().unwrap().len(), 2);
    (scratch.once("--output-dirs out --output-max-bytes 70Ki")).clean();
    let exists = |name| scratch.exists(format!("out/{name}"));
    assert_eq!(
        ["a.log", "job/b.log", "c.log"].map(exists),
        [false, false, true]
    );
    let young = scratch.once("--output-dirs out --output-max-bytes 1Ki --keep-for 1h");
    assert!(young.actions().is_empty());
    let pass = scratch.once("--output-dirs out --output-max-bytes 1Ki");
    assert_eq!(pass.findings("OverBudget").len(), 1);
    assert_eq!(scratch.list("out"), STAYING);
}

#[test]
fn closed_logs_go_for_their_age_only_if_a_setting_says_so() {
    let scratch = Scratch::new();
    let _holder = output(&scratch);
    for settings in ["--stale-after 20ms --min-free 99%", "--output-max-age 1h"] {
        let pass = scratch.once(&format!("--output-dirs out {settings}"));
        assert!(pass.actions().is_empty());
    }
    (scratch.once("--output-dirs out --output-max-age 20ms")).clean();
    assert_eq!(scratch.list("out"), STAYING);
}

#[test]
fn a_log_that_is_about_to_be_cut_costs_no_other_its_place() {
    let scratch = Scratch::new();
    scratch.write("out/old.log", lines(0..100));
    let settings = "--output-dirs out --max-bytes 16Ki --output-max-bytes 64Ki --compact";
    let daemon = scratch.daemon(settings);
    fs::rename(
        scratch.write("new", lines(0..200_000)),
        scratch.path("out/new.log"),
    )
    .unwrap();
    daemon.settle();
    assert_eq!(scratch.list("out"), ["new.log", "old.log"]);
    assert!(scratch.stat("out/new.log").len() <= 16 << 10);
}

#[test]
fn a_word_in_a_name_does_not_make_a_small_file_a_log() {
    let scratch = Scratch::new();
    let data = [
        (
            "app.log.pos",
            "/var/log/app.log\t0000000000000a3f\t00000000000c0ffe\n",
        ),
        ("audit.done", ""),
        ("console-password", "hunter2\n"),
        (
            "events.jsonl",
            "{\"id\":1,\"amount\":5}\n{\"id\":2,\"amount\":7}\n",
        ),
        ("log-level", "debug\n"),
        (
            "render.log",
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n",
        ),
    ];
    let log = "2026-01-02T03:04:05Z INFO started\n2026-01-02T03:04:06Z ERROR failed\n".repeat(5);
    let logs = [
        ("app.log.1", &*log),
        ("build", &log),
        ("empty.log", ""),
        ("ok.log", "ok\n"),
    ];
    for (name, content) in data.iter().chain(&logs) {
        scratch.write(format!("out/{name}"), content);
    }
    scratch.age(40);
    scratch.once("--output-dirs out --output-max-age 20ms");
    assert_eq!(scratch.list("out"), data.map(|(name, _)| name));
}

#[test]
fn what_no_removal_could_meet_costs_no_new_log() {
    let scratch = Scratch::new();
    (0..300).for_each(|job| _ = scratch.mkdir(format!("out/{job}")));
    for name in ["out/0/a.log", "out/1/b.log"] {
        scratch.write(name, lines(0..10));
        scratch.age(15);
    }
    assert!(
        scratch
            .once("--output-dirs out --output-max-bytes 64Ki")
            .clean()
            .actions()
            .is_empty()
    );
    let pass = scratch.once("--output-dirs out --output-max-age 1d --min-free 900Ti");
    assert!(pass.actions().is_empty() && pass.findings("InsufficientStorage").len() == 1);
    scratch.once("--output-dirs out --output-max-bytes 1Ki");
    assert!(!scratch.exists("out/0/a.log") && scratch.exists("out/1/b.log"));
}
