//! What the sidecar does for the real repo-server, at its default settings unless a test says so.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::harness::*;
use crate::support::git_faults::*;
use crate::support::*;

/// The sidecar must not need its sweeps, which would hide a slow reaction. It may run alone.
const NO_SWEEPS: &str = "--sweep-interval 1h --shims=false";
const HEALED_WITHIN: Duration = Duration::from_secs(10);

fn named(name: &str) -> &'static Fault {
    FAULTS.iter().find(|fault| fault.name == name).unwrap()
}

/// Runs `tailbound COMMAND` against the sidecar.
fn ask(argo: &Argo, command: &str) -> std::process::Command {
    let command = format!("{command} --listen {}", argo.sidecar_address());
    argo.scratch.tailbound(&command)
}

fn findings_of(sidecar: &Daemon, url: &str) -> Vec<Value> {
    let mut findings = sidecar.findings("BrokenRepository");
    findings.retain(|finding| finding["repository"] == url);
    findings
}

/// Repeats each request until it succeeds, and prints how long after the first that was.
fn assert_all_heal(argo: &Argo, mut cases: Vec<(&str, impl Fn() -> bool)>) {
    let start = Instant::now();
    until("all have healed", || {
        cases.retain(|(name, renders)| {
            let is_healed = renders();
            if is_healed {
                println!("{} | {name} | {:.1?}", argo.version, start.elapsed());
            }
            assert!(is_healed || start.elapsed() < HEALED_WITHIN, "{name}");
            !is_healed
        });
        cases.is_empty()
    });
}

#[test]
fn what_fails_before_git_heals_within_seconds() {
    for (version, has_shims) in [
        (VERSIONS[0], true),
        (VERSIONS[0], false),
        (VERSIONS[1], false),
    ] {
        let argo = Argo::new(version);
        let argo = if has_shims { argo.with_shims() } else { argo }.started();
        let sidecar = argo.sidecar(NO_SWEEPS);
        let basics = ["empty config", "garbage in HEAD", "no objects"].map(named);
        let faults = BEFORE_GIT
            .iter()
            .chain(basics.into_iter().filter(|_| !has_shims));
        let apps = Vec::from_iter(faults.map(|it| (it.name, App::damaged(&argo, it))));
        let argo = &argo;
        let cases = apps
            .iter()
            .map(|(name, app)| (*name, move || app.render(argo).is_ok()));
        assert_all_heal(argo, cases.collect());
        sidecar.settle();
        assert_eq!(sidecar.status()["findings"], json!([]));
    }
}

#[test]
fn old_damage_that_the_shim_repairs_is_not_removed_under_its_request() {
    let argo = Argo::new(NEWEST).with_shims().started();
    let sidecar = argo.sidecar("--sweep-interval 20ms");
    let faults = ["empty config", "garbage in HEAD", "no objects"].map(named);
    let apps = faults.map(|fault| App::damaged(&argo, fault));
    argo.scratch.age(2100);
    apps.iter().for_each(|app| app.render(&argo).unwrap());
    sidecar.settle();
    assert_eq!(argo.log().matches("Initializing file:").count(), apps.len());
}

#[test]
fn one_failed_request_is_enough_and_a_damaged_chart_needs_none() {
    for version in VERSIONS {
        let argo = Argo::new(version).started();
        let _sidecar = argo.sidecar(NO_SWEEPS);
        let chart = Charts::serve(&argo.scratch).publish(&argo.scratch, "web");
        let expected = argo.render(&chart).unwrap();
        let cached = format!("{CLONES}/{}", argo.entries()[0]);
        argo.scratch.sh(&format!("truncate -s 100 {cached}")).ok();
        let app = App::damaged(&argo, &BEFORE_GIT[0]);
        app.render(&argo).unwrap_err();
        let is_gone = |path: String| {
            let scratch = &argo.scratch;
            move || !scratch.exists(&path)
        };
        let clone = argo.clone_of(&app.origin);
        let cases = vec![("a chart", is_gone(cached)), ("a clone", is_gone(clone))];
        assert_all_heal(&argo, cases);
        app.render(&argo).unwrap();
        assert_eq!(argo.render(&chart), Ok(expected));
    }
}

#[test]
fn what_a_killed_repo_server_left_is_cleared_after_its_restart() {
    let mut argo = Argo::new(NEWEST).started();
    let _sidecar = argo.sidecar(NO_SWEEPS);
    for kill in KILLS.into_iter().skip(rounds(1, 0)).take(rounds(2, 3)) {
        let app = App::killed(&mut argo, kill);
        let name = format!("{kill:?}");
        assert_all_heal(&argo, vec![(&name, || app.render(&argo).is_ok())]);
    }
}

#[test]
fn without_shims_evict_cures_a_clone_that_keeps_failing() {
    for version in VERSIONS {
        let argo = Argo::new(version).started();
        let sidecar = argo.sidecar(NO_SWEEPS);
        let app = App::damaged(&argo, named("zeroed index"));
        let url = &app.origin.url;
        for _ in 0..2 {
            app.render(&argo).unwrap_err();
        }
        until("it is evicted", || {
            ask(&argo, &format!("evict {url}"))
                .feed("")
                .status
                .success()
        });
        app.render(&argo).unwrap();
        assert_eq!(sidecar.status()["findings"], json!([]));
    }
}

#[test]
fn a_revision_that_does_not_exist_is_a_finding_and_costs_no_clone() {
    let argo = Argo::new(NEWEST).with_shims().started();
    let sidecar = argo.sidecar(NO_SWEEPS);
    let app = App::new(&argo, "app", Needs::Nothing);
    app.render(&argo).unwrap();
    let unknown = Source {
        revision: "1".repeat(40),
        ..app.source.clone()
    };
    until("the shim's message is a finding", || {
        argo.render(&unknown).unwrap_err();
        let mut findings = findings_of(&sidecar, &app.origin.url).into_iter();
        findings.any(|it| {
            it["message"]
                .as_str()
                .unwrap()
                .contains("git keeps failing")
        })
    });
    let doctor = text(&ask(&argo, "doctor").feed("").stdout);
    assert!(
        doctor.contains(&app.origin.url) && !doctor.contains("tailbound evict"),
        "{doctor}"
    );
    app.render(&argo).unwrap();
    until("it is over", || sidecar.status()["findings"] == json!([]));
    assert_eq!(argo.log().matches("Initializing file:").count(), 1);
    sidecar.settle();
    let doctor = ask(&argo, "doctor").ok();
    assert!(!doctor.contains("shareProcessNamespace"), "{doctor}");
}

#[test]
fn trash_of_format_1_that_was_adopted_is_not_deleted_under_its_request() {
    let mut argo = Argo::new(NEWEST).started();
    let mut app = App::new(&argo, "app", Needs::Nothing);
    app.render(&argo).unwrap();
    let clone = argo.clone_of(&app.origin);
    let trash = format!(
        "{CLONES}/.tailbound-trash-{}",
        argo.scratch.stat(&clone).ino()
    );
    argo.scratch.sh(&format!("mv {clone} {trash}")).ok();
    argo.restart();
    // The origin's upload-pack waits, so that the sidecar starts in mid-fetch.
    let hook = "touch $HOME/waits; while [ ! -e $HOME/go ]; do sleep 0.05; done; exec \"$@\"";
    let home = argo.scratch.path("");
    let hook = argo
        .scratch
        .write("hook.sh", hook.replace("$HOME", home.to_str().unwrap()));
    let config = format!(
        "git config --global uploadpack.packObjectsHook 'sh {}'",
        hook.display()
    );
    argo.scratch.sh(&config).ok();
    app.release(&argo);
    let (client, source) = (argo.client(), app.source.clone());
    let request = std::thread::spawn(move || client.render(&source));
    until("it fetches", || argo.scratch.exists("waits"));
    let sidecar = argo.sidecar("");
    sidecar.settle();
    argo.scratch.write("go", "");
    assert!(
        request
            .join()
            .unwrap()
            .unwrap()
            .contains(&app.origin.mark())
    );
    sidecar.settle();
    app.render(&argo).unwrap();
    assert!(argo.scratch.exists(trash));
    assert_eq!(argo.log().matches("Initializing file:").count(), 1);
}

/// The sidecar is stopped at each step of an eviction, for as long as a restart takes.
#[test]
fn a_repo_server_that_restarts_in_an_eviction_adopts_no_trash() {
    let mut argo = Argo::new(NEWEST).started();
    let mut app = App::new(&argo, "app", Needs::Nothing);
    for number in 0..1500 {
        app.origin.write(
            &argo.scratch,
            &format!("data/{}/{number}", number % 50),
            "x",
        );
    }
    app.release(&argo);
    let sidecar = argo.sidecar(NO_SWEEPS);
    let mut seen = Vec::new();
    // The signal can come too late for a step, so there are more rounds until it has met the trash.
    for round in 0..100 {
        if round >= rounds(4, 24) && seen.contains(&".tailbound-trash") {
            break;
        }
        app.render(&argo).unwrap();
        sidecar.settle();
        let step = ["7a11b00d-", ".tailbound-trash"][round % 2];
        let before = argo.entries();
        let mut evict = ask(&argo, &format!("evict {}", app.origin.url));
        let mut evict = evict.stdout(Stdio::null()).stderr(Stdio::null()).start();
        let is_there = |name: &String| name.starts_with(step) && !before.contains(name);
        while !argo.entries().iter().any(is_there) && evict.0.try_wait().unwrap().is_none() {}
        signal_container(&sidecar.process, nix::sys::signal::Signal::SIGSTOP);
        seen.extend(argo.entries().iter().any(is_there).then_some(step));
        argo.restart();
        app.release(&argo);
        let (client, source) = (argo.client(), app.source.clone());
        let request = std::thread::spawn(move || client.render(&source));
        signal_container(&sidecar.process, nix::sys::signal::Signal::SIGCONT);
        assert!(
            request
                .join()
                .unwrap()
                .unwrap()
                .contains(&app.origin.mark())
        );
        evict.ended();
    }
    sidecar.settle();
    println!("stopped at {seen:?}");
    assert!(seen.contains(&".tailbound-trash"), "{seen:?}");
    let is_used = |line: &str| line.contains(".tailbound-trash") && line.contains("git ");
    assert!(!argo.log().lines().any(is_used));
    assert!(!argo.entries().iter().any(|name| name.contains("trash")));
    assert_eq!(sidecar.status()["findings"], json!([]));
}

/// Requests for one commit share a clone, and keep it open for as long as they overlap.
#[test]
fn a_clone_is_neither_evicted_nor_called_broken_under_a_render() {
    let argo = Argo::new(NEWEST).with_shims().started();
    let sidecar = argo.sidecar("--sweep-interval 200ms");
    let app = App::new(&argo, "app", Needs::Nothing);
    app.render(&argo).unwrap();
    // As a request leaves it until its render ends.
    let clone = argo.clone_of(&app.origin);
    let script = format!("chmod 700 {clone}; sleep 0.02; git -C {clone} checkout -q --force HEAD");
    argo.scratch.sh(&script).ok();
    argo.scratch.age(2200);
    let evict = ask(&argo, &format!("evict {}", app.origin.url)).feed("");
    assert!(!evict.status.success() && argo.scratch.exists(&clone));
    assert_eq!(sidecar.status()["findings"], json!([]));
}
