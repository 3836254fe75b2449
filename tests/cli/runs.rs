//! Every run of a shim is recorded, and `tailbound runs` explains it.

mod charts;
mod leftovers;

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::*;

const CLONE: &str = "tmp/_argocd-repo/11111111-1111-4111-8111-111111111111";
/// Puts the ids of the keeper and of the program into `pids`, and waits.
const HANG: &str = "echo $PPID $$ > $HOME/new; mv $HOME/new $HOME/pids; exec sleep 100";
const URL: &str = "https://example.com/shop.git";

/// A repo-server's volume in `tmp` with one clone, and shims in `bin`.
fn volume() -> Scratch {
    let scratch = Scratch::new();
    scratch.mkdir(format!("{CLONE}/apps/web"));
    let remote = "git remote add origin https://user:hunter2@example.com/shop.git";
    scratch
        .sh(&format!("cd {CLONE}; git init -q; {remote}"))
        .ok();
    scratch
        .tailbound("install bin --shim helm --shim kustomize")
        .ok();
    scratch
}

/// Puts a program that runs `script` behind the shims.
fn real(scratch: &Scratch, name: &str, script: &str) {
    scratch.write("script", format!("#!/bin/sh\n{script}\n"));
    scratch.sh(&format!("install -D script real/{name}")).ok();
}

/// A shell command as the repo-server would start it. `$HOME` is the scratch directory.
fn as_repo_server(scratch: &Scratch, script: &str) -> Command {
    let mut command = scratch.sh(&format!("PATH=$HOME/bin:$HOME/real:$PATH; {script}"));
    command
        .current_dir(scratch.path(CLONE).join("apps/web"))
        .env("TAILBOUND_PRESET", "argocd")
        .env("TAILBOUND_ROOT", scratch.path("tmp"))
        .env("TMPDIR", scratch.path("tmp"));
    command
}

fn sidecar(scratch: &Scratch) -> Daemon {
    scratch.daemon("--preset argocd --root tmp")
}

fn render(scratch: &Scratch, daemon: &Daemon, application: &str) -> Command {
    let script = format!("exec helm template --name-template {application} . --set key=hunter2");
    let mut command = as_repo_server(scratch, &script);
    command.env("TAILBOUND_LISTEN", &daemon.address);
    command
}

fn runs(scratch: &Scratch, daemon: &Daemon, flags: &str) -> Vec<Value> {
    let arguments = format!("runs --json --listen {} {flags}", daemon.address);
    serde_json::from_str(&scratch.tailbound(&arguments).ok()).unwrap()
}

/// Waits until the newest run has this application and outcome.
fn await_run(scratch: &Scratch, daemon: &Daemon, application: &str, outcome: &str) -> Value {
    until(&format!("{application} is {outcome}"), || {
        let newest = runs(scratch, daemon, "").into_iter().next();
        newest.is_some_and(|run| run["application"] == application && run["outcome"] == outcome)
    });
    runs(scratch, daemon, "").remove(0)
}

/// Kills the shim, its keeper and the program, whose ids are in `pids`, as a container's death does.
fn kill_all(scratch: &Scratch, shim: &Process) {
    let all = format!("{} {}", shim.0.id(), scratch.read("pids").trim());
    let script = format!("kill -STOP {all}; kill -KILL {all} || true");
    scratch.sh(&script).ok();
}

#[test]
fn a_dry_run_records_a_render_and_leaves_it_its_temporary_directory() {
    let scratch = volume();
    let daemon = sidecar(&scratch);
    real(&scratch, "helm", "echo $TMPDIR");
    let mut helm = render(&scratch, &daemon, "web");
    let said = helm.env("TAILBOUND_DRY_RUN", "true").ok();
    assert_eq!(said.trim(), scratch.path("tmp").to_str().unwrap());
    await_run(&scratch, &daemon, "web", "succeeded");
}

#[test]
fn runs_name_the_slowest_and_the_largest_application_and_no_secret() {
    let scratch = volume();
    let daemon = sidecar(&scratch);
    let hog = "dd if=/dev/zero of=/dev/null bs=64M count=1 2> /dev/null";
    let wait = "until [ -e $HOME/go ]; do sleep 0.01; done";
    real(
        &scratch,
        "helm",
        &format!("case $3 in large) {hog};; slow) {wait};; esac"),
    );
    let mut slow = render(&scratch, &daemon, "slow").start();
    await_run(&scratch, &daemon, "slow", "running");
    for application in ["large", "small"] {
        render(&scratch, &daemon, application).ok();
    }
    scratch.write("go", "");
    slow.ended();
    until("all are counted", || {
        daemon.metric(r#"shim_run_seconds_count{program="helm"}"#) == 3.0
    });

    assert_eq!(
        runs(&scratch, &daemon, "--by time")[0]["application"],
        "slow"
    );
    let largest = runs(&scratch, &daemon, "--by memory").remove(0);
    let words = ["program", "application", "path", "repository", "outcome"].map(|it| &largest[it]);
    assert_eq!(words, ["helm", "large", "apps/web", URL, "succeeded"]);
    assert!((64 << 20..80 << 20).contains(&largest["peakBytes"].as_u64().unwrap()));
    humantime::parse_rfc3339(largest["startedAt"].as_str().unwrap()).unwrap();
    let up_to_64_mib = r#"shim_peak_bytes_bucket{program="helm",le="67108864"}"#;
    assert_eq!(daemon.metric(up_to_64_mib), 2.0);

    let table = scratch
        .tailbound(&format!("runs --listen {}", daemon.address))
        .ok();
    assert!(table.lines().nth(1).unwrap().contains(" small "), "{table}");
    assert!(!(daemon.get("/runs").1 + &daemon.get("/metrics").1).contains("hunter2"));
}

#[test]
fn each_way_to_fail_has_its_outcome_its_count_and_a_line_that_names_the_repository() {
    let scratch = volume();
    let daemon = sidecar(&scratch);
    real(
        &scratch,
        "helm",
        &format!("case $3 in bad) exit 1;; oom) kill -9 $$;; esac; {HANG}"),
    );
    type End = fn(&Scratch, &Process);
    let ends: [(&str, &str, Option<End>); 5] = [
        ("bad", "failed", None),
        ("oom", "killed", None),
        (
            "term",
            "stopped",
            Some(|_, shim| shim.signal(Signal::SIGTERM)),
        ),
        (
            "kill",
            "stopped",
            Some(|_, shim| shim.signal(Signal::SIGKILL)),
        ),
        ("container", "lost", Some(kill_all)),
    ];
    for (application, outcome, end) in ends {
        scratch.sh("rm -f pids").ok();
        let shim = render(&scratch, &daemon, application).start();
        if let Some(end) = end {
            until("its memory so far is known", || {
                let run = await_run(&scratch, &daemon, application, "running");
                scratch.exists("pids") && run["peakBytes"].is_u64()
            });
            end(&scratch, &shim);
        }
        let run = await_run(&scratch, &daemon, application, outcome);
        assert!(run["peakBytes"].as_u64().unwrap() > 0, "{run}");
        until("it is logged", || {
            let is_its = |line: &Value| line["application"] == application;
            daemon
                .log()
                .iter()
                .any(|line| is_its(line) && line["repository"] == URL)
        });
    }
    let counts = ["failed", "killed", "stopped", "lost"].map(|outcome| {
        daemon.metric(&format!(
            r#"shim_failures_total{{outcome="{outcome}",program="helm"}}"#
        ))
    });
    assert_eq!(counts, [1.0, 1.0, 2.0, 1.0]);
    assert_eq!(daemon.metric(r#"shim_runs_total{program="helm"}"#), 5.0);
    let log = Value::from(daemon.log()).to_string();
    assert!(log.contains("ARGOCD_EXEC_TIMEOUT") && !log.contains("hunter2"));
}

#[test]
fn a_signal_to_the_group_is_a_stop_although_the_program_ends_before_the_shim_hears_of_it() {
    let scratch = volume();
    let daemon = sidecar(&scratch);
    real(&scratch, "helm", HANG);
    let signals = [Signal::SIGTERM, Signal::SIGKILL].repeat(10);
    for (number, &signal) in signals.iter().enumerate() {
        scratch.sh("rm -f pids").ok();
        let shim = render(&scratch, &daemon, "web").process_group(0).start();
        until("it runs", || scratch.exists("pids"));
        let keeper = scratch.read("pids").split(' ').next().unwrap().to_owned();
        until("the keeper has left the group", || {
            let name = std::fs::read_to_string(format!("/proc/{keeper}/comm"));
            name.is_ok_and(|name| name == "output-keeper\n")
        });
        killpg(Pid::from_raw(shim.0.id() as i32), signal).unwrap();
        until("it is counted", || {
            daemon.metric(r#"shim_runs_total{program="helm"}"#) > number as f64
        });
    }
    let stopped = daemon.metric(r#"shim_failures_total{outcome="stopped",program="helm"}"#);
    assert_eq!(stopped, signals.len() as f64);
}

#[test]
fn a_chart_that_is_pulled_from_a_registry_names_it() {
    let scratch = volume();
    let daemon = sidecar(&scratch);
    real(&scratch, "helm", "exit 1");
    let script = "cd /; ARGOCD_APP_NAME=web helm pull oci://user:hunter2@example.com/lib";
    let mut pull = as_repo_server(&scratch, script);
    pull.env("TAILBOUND_LISTEN", &daemon.address).feed("");
    let run = await_run(&scratch, &daemon, "web", "failed");
    assert_eq!(run["repository"], "oci://example.com/lib");
}

#[test]
fn a_render_that_finishes_after_its_timeout_is_stopped_and_keeps_no_file() {
    let scratch = volume();
    let daemon = sidecar(&scratch);
    let script = "trap 'echo $TMPDIR/file; exit 0' TERM; touch $TMPDIR/file $HOME/began
        while :; do sleep 0.01; done";
    real(&scratch, "helm", script);
    let mut shim = render(&scratch, &daemon, "late").start();
    until("it runs", || scratch.exists("began"));
    shim.signal(Signal::SIGTERM);
    assert!(shim.ended().success());
    await_run(&scratch, &daemon, "late", "stopped");
    assert_eq!(scratch.list("tmp"), ["_argocd-repo"]);
}

#[test]
fn a_run_whose_last_report_found_no_room_is_no_failure() {
    let scratch = volume();
    let daemon = sidecar(&scratch);
    real(
        &scratch,
        "helm",
        "until [ -e $HOME/go ]; do sleep 0.01; done",
    );
    let mut shim = render(&scratch, &daemon, "web").start();
    await_run(&scratch, &daemon, "web", "running");
    daemon.process.signal(Signal::SIGSTOP);
    until("the daemon has stopped", || {
        process_state(&daemon.process.0.id().to_string()) == Some('T')
    });
    let flood = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    for _ in 0..20_000 {
        flood.send_to(&[0; 100], &daemon.address).unwrap();
    }
    scratch.write("go", "");
    assert!(shim.ended().success());
    daemon.process.signal(Signal::SIGCONT);
    await_run(&scratch, &daemon, "web", "unknown");
    let lost = r#"shim_failures_total{outcome="lost",program="helm"}"#;
    assert_eq!(daemon.metric(lost), 0.0);
}

#[test]
fn a_git_that_gets_a_sigkill_names_the_timeouts() {
    let scratch = volume();
    scratch.tailbound("install bin --shim git").ok();
    let daemon = sidecar(&scratch);
    real(&scratch, "git", HANG);
    let mut fetch = as_repo_server(
        &scratch,
        &format!("cd $HOME/{CLONE}; exec git fetch origin"),
    );
    let shim = fetch.env("TAILBOUND_LISTEN", &daemon.address).start();
    until("it runs", || scratch.exists("pids"));
    shim.signal(Signal::SIGKILL);
    until("it is logged", || {
        let names_it = |line: &Value| line["cure"].to_string().contains("ARGOCD_EXEC_TIMEOUT");
        daemon
            .log()
            .iter()
            .any(|line| names_it(line) && line["repository"] == URL)
    });
}

#[test]
fn kustomize_is_known_by_argo_cds_variable_or_else_by_its_path() {
    let scratch = volume();
    let daemon = sidecar(&scratch);
    real(&scratch, "kustomize", "true");
    let script = format!("cd /; kustomize build $HOME/{CLONE}/apps/web");
    let mut build = as_repo_server(&scratch, &script);
    build.env("TAILBOUND_LISTEN", &daemon.address).ok();
    await_run(&scratch, &daemon, "apps/web", "succeeded");
    build.env("ARGOCD_APP_NAME", "shop").ok();
    assert_eq!(
        await_run(&scratch, &daemon, "shop", "succeeded")["repository"],
        URL
    );
}

#[test]
fn a_git_run_is_recorded_and_its_repair_names_the_repository() {
    let scratch = volume();
    scratch.tailbound("install bin --shim git").ok();
    let daemon = sidecar(&scratch);
    let commit = "git -c user.name=a -c user.email=a@example.com commit -qm first";
    let setup = format!("cd {CLONE}; touch file; git add file; {commit}; git rev-parse HEAD");
    let revision = scratch.sh(&setup).ok();
    scratch.write(format!("{CLONE}/.git/index.lock"), "");
    let script = format!("cd $HOME/{CLONE}; git checkout --force {revision}");
    let mut checkout = as_repo_server(&scratch, &script);
    checkout.env("TAILBOUND_LISTEN", &daemon.address).ok();
    until("the repair is logged", || {
        let is_repair = |line: &Value| line["action"] == "git" && line["repository"] == URL;
        daemon.log().iter().any(is_repair)
    });
    let run = runs(&scratch, &daemon, "").remove(0);
    let words = ["program", "repository", "outcome"].map(|key| &run[key]);
    assert_eq!(words, ["git", URL, "succeeded"]);
}
