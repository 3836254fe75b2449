//! A render leaves no temporary file and no process, however it ends.

use std::os::unix::process::CommandExt;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::{CLONE, HANG, as_repo_server, kill_all, real, render, sidecar, volume};
use crate::support::*;

/// Leaves a tree that its owner may not change as it stands.
const LITTER: &str = "mkdir -p $TMPDIR/a/b; echo x > $TMPDIR/a/b/c; chmod 500 $TMPDIR/a/b";

fn is_clean(scratch: &Scratch) -> bool {
    scratch.list("tmp") == ["_argocd-repo"]
}

#[test]
fn a_render_that_ends_by_itself_leaves_nothing() {
    let scratch = volume();
    // A process that removed these later would be a zombie in a container without an init.
    let many = "cd $TMPDIR; seq 5000 | xargs touch";
    for end in ["exit 0", "exit 1", "kill -9 $$", many] {
        real(&scratch, "helm", &format!("{LITTER}; echo $TMPDIR; {end}"));
        let output = as_repo_server(&scratch, "helm template .").feed("");
        assert!(text(&output.stdout).contains("/tmp/tailbound-run-"));
        assert!(is_clean(&scratch), "{end}");
    }
}

#[test]
fn a_render_that_is_stopped_leaves_no_file_and_no_process() {
    let scratch = volume();
    // Like a helm below kustomize, this child would make its directories anew.
    let child = "trap '' TERM; echo $$ > $HOME/new; mv $HOME/new $HOME/child
        while :; do mkdir -p $TMPDIR/cache; sleep 0.01; done";
    real(&scratch, "child", child);
    real(&scratch, "kustomize", &format!("{LITTER}; child & wait"));
    for (signal, to_group) in [
        (Signal::SIGTERM, false),
        (Signal::SIGKILL, false),
        (Signal::SIGTERM, true),
    ] {
        scratch.sh("rm -f child").ok();
        let mut command = as_repo_server(&scratch, "exec kustomize build .");
        let mut shim = command.process_group(0).start();
        until("its child runs", || scratch.exists("child"));
        if to_group {
            killpg(Pid::from_raw(shim.0.id() as i32), signal).unwrap();
        } else {
            shim.signal(signal);
        }
        shim.ended();
        let is_over = || is_clean(&scratch) && process_state(&scratch.read("child")).is_none();
        // After a SIGTERM all is done by then, and not even a zombie is left.
        assert!(signal == Signal::SIGKILL || is_over());
        until("nothing is left", is_over);
    }
}

#[test]
fn an_agent_in_a_session_of_its_own_outlives_a_failed_render() {
    let scratch = volume();
    real(
        &scratch,
        "agent",
        "echo $$ > $HOME/new; mv $HOME/new $HOME/agent; exec sleep 100",
    );
    let script = "setsid agent > /dev/null 2>&1 &
        until [ -e $HOME/agent ]; do sleep 0.01; done; exit 1";
    real(&scratch, "helm", script);
    as_repo_server(&scratch, "helm template .").feed("");
    let state = process_state(&scratch.read("agent"));
    assert!(state.is_some_and(|state| state != 'Z'));
    scratch.sh("kill $(cat agent)").ok();
}

#[test]
fn the_sidecar_removes_what_a_dead_container_left_and_spares_a_live_run() {
    let scratch = volume();
    let daemon = sidecar(&scratch);
    real(
        &scratch,
        "helm",
        &format!("{LITTER}; echo $TMPDIR > $HOME/$3; {HANG}"),
    );
    let [_live, dead] = ["live", "dead"].map(|application| {
        scratch.sh("rm -f pids").ok();
        let shim = render(&scratch, &daemon, application).start();
        until("it runs", || scratch.exists("pids"));
        shim
    });
    kill_all(&scratch, &dead);
    until("it is removed", || {
        !scratch.exists(scratch.read("dead").trim())
    });
    daemon.settle();
    assert!(scratch.exists(scratch.read("live").trim()));
    assert_eq!(daemon.status()["findings"], serde_json::json!([]));
}

#[test]
fn a_file_that_the_output_names_stays_until_it_is_stale() {
    let scratch = volume();
    real(
        &scratch,
        "helm",
        "echo values > $TMPDIR/file; echo $TMPDIR/file",
    );
    let script = "cat $(helm plugin-that-writes)";
    assert_eq!(as_repo_server(&scratch, script).ok(), "values\n");
    scratch.age(30);
    scratch
        .tailbound("once --preset argocd --root tmp --stale-after 10ms")
        .ok();
    assert!(is_clean(&scratch), "{:?}", scratch.list("tmp"));
}

#[test]
fn a_render_runs_where_no_temporary_directory_can_be_made() {
    let scratch = volume();
    real(&scratch, "helm", "echo $TMPDIR");
    let script = "TMPDIR=/missing helm template .";
    assert_eq!(as_repo_server(&scratch, script).ok(), "/missing\n");
}

#[test]
fn the_plugin_preset_removes_what_helmfile_left() {
    let scratch = Scratch::new();
    for name in ["chartify1735859739", "helmfile1200367906", "helmfile-cache"] {
        scratch.write(format!("tmp/{name}/file"), "x");
    }
    scratch.age(30);
    scratch
        .tailbound("once --preset argocd-cmp --root tmp --stale-after 10ms")
        .ok();
    let mut left = scratch.list("tmp");
    left.retain(|name| name != "_cmp_server");
    assert_eq!(left, ["helmfile-cache"]);
}

#[test]
fn a_timeouts_sigterm_leaves_no_zombie_of_any_shim() {
    let scratch = volume();
    scratch.tailbound("install bin --shim git").ok();
    for (name, arguments) in [("git", "fetch origin"), ("helm", "template .")] {
        let script = format!("echo $$ > $HOME/new; mv $HOME/new $HOME/{name}; exec sleep 100");
        real(&scratch, name, &script);
        let command = format!("cd $HOME/{CLONE}; exec {name} {arguments}");
        let mut shim = as_repo_server(&scratch, &command).start();
        until("it runs", || scratch.exists(name));
        let children = format!("/proc/{0}/task/{0}/children", shim.0.id());
        let family = std::fs::read_to_string(children).unwrap() + &scratch.read(name);
        shim.signal(Signal::SIGTERM);
        shim.ended();
        let left = Vec::from_iter(family.split_whitespace().filter_map(process_state));
        assert_eq!(left, [], "{name}");
    }
}
