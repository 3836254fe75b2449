//! Builds that share a clone. Scripts stand in for helm and kustomize, so that a test decides when
//! each goes on. The end-to-end suite has the real ones.

use nix::sys::signal::Signal;

use super::{CLONE, as_repo_server, real, volume};
use crate::support::*;

/// Unpacks half a chart, and the rest when the test says so. Like helm, it refuses to overwrite.
const HELM: &str = "set -e; mkdir -p $4; mkdir $4/lib; touch $4/lib/Chart.yaml $HOME/began-$5
    until [ -e $HOME/go ]; do sleep 0.01; done; touch $4/lib/values.yaml";
/// Says that it has begun, and ends when the test says so.
const KUSTOMIZE: &str = "touch $HOME/began-${2##*/}; until [ -e $HOME/go ]; do sleep 0.01; done";

#[test]
fn a_chart_appears_whole_or_not_at_all_and_every_unpack_succeeds() {
    let scratch = volume();
    real(&scratch, "helm", HELM);
    let charts = format!("{CLONE}/base/charts");
    let [mut first, mut second, killed] = ["first", "second", "killed"].map(|name| {
        let script = format!("exec helm pull --untar --untardir $HOME/{charts} {name}");
        let process = as_repo_server(&scratch, &script).start();
        until("it has begun", || scratch.exists(format!("began-{name}")));
        process
    });
    killed.signal(Signal::SIGKILL);
    until("its half is gone", || scratch.list(&charts).len() == 2);
    assert!(!scratch.exists(format!("{charts}/lib")));
    scratch.write("go", "");
    assert!(first.ended().success() && second.ended().success());
    assert_eq!(scratch.list(&charts), ["lib"]);
    assert_eq!(
        scratch.list(format!("{charts}/lib")),
        ["Chart.yaml", "values.yaml"]
    );
}

#[test]
fn a_chart_that_cannot_be_published_fails_the_pull_and_says_why() {
    let scratch = volume();
    real(&scratch, "helm", HELM);
    scratch.write("go", "");
    scratch.write(format!("{CLONE}/charts/lib"), "a file is in the way");
    let script = format!("helm pull --untar --untardir $HOME/{CLONE}/charts lib");
    let output = as_repo_server(&scratch, &script).feed("");
    assert!(!output.status.success() && text(&output.stderr).contains("cannot move a chart"));
    assert_eq!(scratch.list(format!("{CLONE}/charts")), ["lib"]);
}

#[test]
fn only_builds_with_charts_and_a_helm_without_a_shim_wait_for_each_other() {
    let scratch = volume();
    real(&scratch, "kustomize", KUSTOMIZE);
    for (dir, text) in [
        ("base", "helmCharts: [{name: lib}]"),
        ("first", "resources:\n- ../base"),
        ("second", "resources: ['../first']"),
        ("shimmed", "resources: [../base]"),
        ("plain", "resources: [map.yaml]"),
    ] {
        scratch.write(format!("{CLONE}/{dir}/kustomization.yaml"), text);
    }
    let build = |dir: &str, helm: &str| {
        let flags = format!("--enable-helm --helm-command {helm}");
        as_repo_server(
            &scratch,
            &format!("exec kustomize build $HOME/{CLONE}/{dir} {flags}"),
        )
        .start()
    };
    let _first = build("first", "/opt/helm");
    until("the first runs", || scratch.exists("began-first"));
    let mut second = build("second", "/opt/helm");
    let _others = [build("plain", "/opt/helm"), build("shimmed", "helm")];
    until("the others run, and the second waits for the lock", || {
        let locks = std::fs::read_to_string("/proc/locks").unwrap();
        let pid = format!(" {} ", second.0.id());
        locks
            .lines()
            .any(|line| line.contains("->") && line.contains(&pid))
            && scratch.exists("began-plain")
            && scratch.exists("began-shimmed")
    });
    assert!(!scratch.exists("began-second"));
    scratch.write("go", "");
    assert!(second.ended().success());
}
