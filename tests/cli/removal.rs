//! What the one removal check sees, and what goes with a unit.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::presets::{ARGO, clone};
use crate::support::*;

const WORK: &str = "--work-dirs work --stale-after 20ms";
const GIT: &str = "git -c user.name=test -c user.email=test@localhost";

fn origin(scratch: &Scratch) {
    let script = format!("git init -q origin; {GIT} -C origin commit -q --allow-empty -m one");
    scratch.sh(&script).ok();
}

#[test]
fn a_repository_stays_while_a_neighbour_borrows_from_it_and_goes_with_the_last() {
    for (borrow, lender) in [
        ("git clone -q --shared work/lender work/job", "work/lender"),
        ("git -C work/lender worktree add -q ../job", "work/lender"),
        (
            "git init -q work/job; echo ../../../lender/.git/objects >work/job/$ALTERNATES",
            "work/lender",
        ),
        // A store of objects that is no repository.
        (
            "find work/lender -name HEAD -delete; git init -q work/job
             echo ../../../lender/.git/objects >work/job/$ALTERNATES",
            "work/lender",
        ),
        // As a container writes it that mounts the volume elsewhere.
        (
            "git init -q work/job; echo /mnt/v/lender/.git/objects >work/job/$ALTERNATES",
            "work/lender",
        ),
        (
            "mkdir work/job; ln -s ../lender/.git work/job",
            "work/lender",
        ),
        (
            "git clone -q --shared cache/lender work/job",
            "cache/lender",
        ),
    ] {
        let scratch = Scratch::new();
        origin(&scratch);
        let script = format!(
            "ALTERNATES=.git/objects/info/alternates
             for to in {lender} work/other; do git clone -q --no-local origin $to; done; {borrow}"
        );
        scratch.sh(&script).ok();
        let job = scratch.holding("cd work/job");
        scratch.age(40);
        let settings = format!("{WORK} --cache-dirs cache --cache-max-age 20ms");
        let notes = scratch.once(&settings).clean().0["notes"].to_string();
        assert!(
            scratch.exists(lender) && notes.contains("borrows"),
            "{borrow}"
        );
        assert!(!scratch.exists("work/other"), "{borrow}");
        drop(job);
        scratch.once(&settings).clean();
        assert!(scratch.list("work").is_empty(), "{borrow}");
    }
}

#[test]
fn an_open_clone_of_argo_cds_stays_while_a_neighbour_borrows_from_it() {
    let scratch = Scratch::new();
    let path = clone(&scratch, 1);
    scratch.chmod(&path, 0o700);
    let borrow = format!(
        "git init -q tmp/job; echo $PWD/{path}/.git/objects >tmp/job/.git/objects/info/alternates"
    );
    scratch.sh(&borrow).ok();
    let settings = format!("{ARGO} --cache-max-bytes 1 --stale-after 20ms");
    scratch.age(40);
    let notes = scratch.once(&settings).0["notes"].to_string();
    assert!(scratch.exists(&path) && notes.contains("borrows"));
    scratch.sh("rm -rf tmp/job").ok();
    until("it is evicted", || {
        scratch.once(&settings);
        !scratch.exists(&path)
    });
}

/// When the tests start as root, tailbound cannot see this process, so only a lease tells.
#[test]
fn a_file_that_is_open_anywhere_in_a_tree_keeps_it() {
    let scratch = Scratch::new();
    let read = fs::File::open(scratch.write("work/read/a/file", "x")).unwrap();
    let written = fs::File::create(scratch.write("work/written/a/file", "")).unwrap();
    scratch.age(40);
    let before = scratch.snapshot("work");
    assert_eq!(scratch.once(WORK).clean().notes("Busy").len(), 2);
    assert_eq!(scratch.snapshot("work"), before, "it was not even renamed");
    drop((read, written));
    until("they are gone", || {
        scratch.once(WORK);
        scratch.list("work").is_empty()
    });
}

#[test]
fn trash_that_cannot_be_checked_stays() {
    use std::os::unix::fs::MetadataExt;
    let scratch = Scratch::new();
    scratch.write("work/tree/closed/file", "x");
    let trash = format!("work/.tailbound-trash-{}", scratch.stat("work/tree").ino());
    let script = format!("chmod 0 work/tree/closed; mv work/tree {trash}");
    scratch.sh(&script).ok();
    let pass = scratch.once("--work-dirs work");
    assert!(pass.actions().is_empty() && scratch.exists(format!("{trash}/closed")));
    assert_eq!(pass.findings("Forbidden").len(), 1);
}

#[test]
fn an_emptied_parent_is_planned_and_logged_like_any_removal() {
    let scratch = Scratch::new();
    scratch.write("work/a/b/unit/file", "x");
    scratch.age(40);
    let settings = format!(r#"{WORK} --rules [{{"match":"*/*/*","entry":true}}]"#);
    let paths = |list: &serde_json::Value| {
        let paths = list
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["path"].as_str().unwrap());
        let mut paths =
            Vec::from_iter(paths.map(|it| it.split_once("/work/").unwrap().1.to_owned()));
        paths.sort();
        paths
    };
    let dry = scratch.once(&format!("{settings} --dry-run"));
    assert_eq!(paths(&dry.0["planned"]), ["a", "a/b", "a/b/unit"]);
    assert_eq!(
        paths(&scratch.once(&settings).0["actions"]),
        ["a", "a/b", "a/b/unit"]
    );
    assert!(scratch.list("work").is_empty());
}

#[test]
fn a_log_budget_counts_the_directories_that_it_empties_and_removes_only_those() {
    let scratch = Scratch::new();
    scratch.mkdir("out/awaited");
    for job in 0..4 {
        scratch.write(format!("out/{job}/step/a.log"), lines(0..1024));
        scratch.age(15);
    }
    // The logs alone would fit, wherever directories take space.
    let dirs = scratch.sh("stat -c %b out/0").ok().trim() != "0";
    let settings = format!(
        "--output-dirs out --output-max-bytes {}Ki",
        if dirs { 76 } else { 48 }
    );
    assert_eq!(scratch.once(&settings).clean().actions(), ["eviction"]);
    assert!(scratch.once(&settings).actions().is_empty() && scratch.exists("out/0/step"));
    until("the emptied directories are gone", || {
        scratch
            .once(&format!("{settings} --stale-after 20ms"))
            .clean();
        !scratch.exists("out/0")
    });
    assert_eq!(scratch.list("out"), ["1", "2", "3", "awaited"]);
}

#[test]
fn helms_single_use_and_half_written_indexes_go_and_a_named_one_stays() {
    let scratch = Scratch::new();
    let unnamed = format!("helm-manager-{}", "0a".repeat(32));
    let named = ["site-charts.txt", "site-index.yaml"];
    let gone = [
        &format!("{unnamed}-index.yaml"),
        &format!("{unnamed}-charts.txt"),
        "site-index.yaml2847561930",
    ];
    for name in named.iter().chain(&gone) {
        scratch.write(format!("cache/helm/repository/{name}"), "x");
    }
    scratch.age(40);
    scratch
        .once("--cache-dirs cache --cache-max-age 20ms")
        .clean();
    assert_eq!(scratch.list("cache/helm/repository"), named);
}

#[test]
fn a_mode_that_is_lost_under_a_walk_is_repaired_and_never_blamed_on_the_uid() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon("--output-dirs out");
    let jobs = rounds(300, 5000);
    for job in 0..jobs {
        scratch.mkdir(format!("out/{job}/a/b"));
        std::thread::sleep(Duration::from_micros(job as u64 % 10 * 50));
        scratch.chmod(format!("out/{job}/a"), 0);
    }
    daemon.settle();
    assert!((0..jobs).all(|job| scratch.mode(format!("out/{job}/a")) == 0o700));
    assert_eq!(daemon.metric("errors_total{reason=\"Forbidden\"}"), 0.0);
}

/// What the repo-server does to a clone before it renders, without a shim.
fn check_out(scratch: &Scratch, path: &str) {
    scratch.age(15);
    scratch.chmod(path, 0o700);
    scratch.age(15);
    scratch.sh(&format!("git -C {path} add app")).ok();
}

#[test]
fn an_open_clone_with_a_checkout_is_in_use_whatever_failed_before() {
    let scratch = Scratch::new();
    let path = clone(&scratch, 1);
    let daemon = scratch.daemon(&format!("{ARGO} --cache-max-bytes 1Ki --shims=false"));
    for _ in 0..3 {
        scratch.age(15);
        scratch.chmod(&path, 0o700);
    }
    check_out(&scratch, &path);
    scratch.age(2200);
    daemon.settle();
    let evict = format!("evict /origin --listen {}", daemon.address);
    assert!(!scratch.tailbound(&evict).feed("").status.success());
    assert!(scratch.exists(&path) && daemon.findings("BrokenRepository").is_empty());
    // Two requests that get no checkout disprove it, but not while a third is just beginning.
    let request = || {
        scratch.age(15);
        let began = Instant::now();
        scratch.chmod(&path, 0o700);
        daemon.settle();
        assert!(scratch.exists(&path) || began.elapsed() > Duration::from_millis(1900));
    };
    request();
    scratch.age(2100);
    request();
    until("it is evicted", || {
        daemon.settle();
        !scratch.exists(&path)
    });
}

#[test]
fn clones_in_use_without_a_shim_are_a_finding_unless_that_is_meant() {
    for (shims, expected) in [(true, 1), (false, 0)] {
        let scratch = Scratch::new();
        let path = clone(&scratch, 1);
        check_out(&scratch, &path);
        scratch.chmod(&path, 0);
        let daemon = scratch.daemon(&format!("{ARGO} --shims={shims}"));
        let findings = || {
            scratch.age(1100);
            daemon.settle();
            daemon.findings("ShimBypassed").len()
        };
        assert_eq!(findings(), 0, "nothing has run since its start");
        scratch.chmod(&path, 0o700);
        scratch.write(format!("{path}/app/new"), "x");
        check_out(&scratch, &path);
        assert_eq!(findings(), expected);
        scratch.tailbound("install shims --shim git").ok();
        let mut shim = scratch.sh("PATH=$PWD/shims:$PATH git version");
        shim.env("TAILBOUND_PRESET", "argocd")
            .env("TAILBOUND_ROOT", scratch.path("tmp"));
        shim.env("TAILBOUND_LISTEN", &daemon.address).ok();
        until("it is over", || {
            daemon.settle();
            daemon.status()["findings"] == json!([])
        });
    }
}

#[test]
fn a_tree_past_the_deepest_walk_is_refused_and_stays() {
    use nix::fcntl::{OFlag, openat};
    use nix::sys::stat::{Mode, mkdirat};
    let scratch = Scratch::new();
    let mut dir: std::os::fd::OwnedFd = fs::File::open(scratch.mkdir("work/deep")).unwrap().into();
    for _ in 0..4100 {
        mkdirat(&dir, "d", Mode::S_IRWXU).unwrap();
        dir = openat(
            &dir,
            "d",
            OFlag::O_DIRECTORY | OFlag::O_CLOEXEC,
            Mode::empty(),
        )
        .unwrap();
    }
    drop(dir);
    scratch.age(40);
    let findings = scratch.once(WORK).findings("BadRequest");
    assert!(findings[0]["message"].as_str().unwrap().contains("4096"));
    assert!(scratch.exists("work/deep"));
}

#[test]
fn on_a_short_volume_a_run_that_outlasts_the_timeout_keeps_its_quiet_files() {
    let scratch = Scratch::new();
    scratch.write("tmp/helm1/values.yaml", "x");
    let run = fs::File::open(scratch.mkdir("tmp/tailbound-run-abcdef")).unwrap();
    run.lock().unwrap();
    scratch.age(1200);
    let size = scratch.sh("df -B1 --output=size tmp | tail -n 1").ok();
    let least = size.trim().parse::<u64>().unwrap() - 1;
    let settings =
        format!(r#"--preset argocd --root tmp --min-free {least} --rules [{{"timeout":"500ms"}}]"#);
    scratch.once(&settings);
    assert!(scratch.exists("tmp/helm1"));
    run.unlock().unwrap();
    scratch.once(&settings);
    assert!(!scratch.exists("tmp/helm1"));
}

#[test]
fn a_damaged_chart_passes_the_same_check_as_any_removal() {
    let scratch = Scratch::new();
    let chart = "tmp/_argocd-repo/11111111-1111-4111-8111-111111111111";
    let file = fs::File::open(scratch.write(chart, b"\x1f\x8b cut short")).unwrap();
    file.lock().unwrap();
    scratch.age(1100);
    assert_eq!(scratch.once(ARGO).notes("Busy").len(), 1);
    assert!(scratch.exists(chart));
    file.unlock().unwrap();
    scratch.once(ARGO);
    assert!(!scratch.exists(chart), "a reader does not keep it");
}

#[test]
fn on_a_short_volume_no_work_goes_early_where_runs_hold_no_lock() {
    let scratch = Scratch::new();
    scratch.write("tmp/kustomization-1/app.yaml", "x");
    scratch.age(60);
    let size = scratch.sh("df -B1 --output=size tmp | tail -n 1").ok();
    let least = size.trim().parse::<u64>().unwrap() - 1;
    let settings =
        format!(r#"--preset flux --root tmp --min-free {least} --rules [{{"timeout":"20ms"}}]"#);
    scratch.once(&settings);
    assert!(scratch.exists("tmp/kustomization-1"));
    scratch.once(&format!("{settings} --stale-after 20ms"));
    assert!(!scratch.exists("tmp/kustomization-1"));
}

#[test]
fn a_list_of_lenders_past_the_limit_is_refused_and_keeps_every_repository() {
    let scratch = Scratch::new();
    scratch.sh("git init -q work/a; git init -q work/b").ok();
    scratch.write("work/b/.git/objects/info/alternates", "a\n".repeat(400_000));
    scratch.age(40);
    let findings = scratch.once(WORK).findings("BadRequest");
    assert!(findings[0]["message"].as_str().unwrap().contains("10000"));
    assert_eq!(scratch.list("work"), ["a", "b"]);
}
