//! What the shims and the sidecar cost the real repo-server.

#[path = "../../tests/e2e/argocd/harness/mod.rs"]
mod harness;

use harness::{App, Argo, NEWEST, OUTAGE, Source, config_map};

use crate::support::git_faults::Needs;
use crate::support::*;
use crate::{percentile, row, take_turns};

/// Two servers render the same repository. No answer comes from their cache of manifests.
pub fn request() {
    let servers = [Argo::new(NEWEST).with_shims(), Argo::new(NEWEST)].map(Argo::started);
    let _sidecar = servers[0].sidecar("");
    let mut app = App::new(&servers[0], "small", Needs::Nothing);
    for (tool, path, rounds) in [
        ("plain YAML", "plain", 400),
        ("kustomize", "overlay", 150),
        ("Helm", "chart", 80),
    ] {
        app.source.path = path.into();
        let work = format!("{tool}, 7 files");
        compare(&servers, &mut app, &work, rounds, false);
    }
    app.source.path = "plain".into();
    let work = "plain YAML, 7 files, a new commit";
    compare(&servers, &mut app, work, 80, true);

    for (files, label) in [(20_000, "20,000"), (100_000, "100,000")] {
        let mut app = large_app(&servers[0], files);
        let work = format!("plain YAML, {label} files");
        compare(&servers, &mut app, &work, 2_000_000 / files, false);
        let with_commit = format!("{work}, a new commit");
        compare(&servers, &mut app, &with_commit, 20, true);
        if files == 20_000 {
            outage(&servers, app, &work);
        }
    }
}

/// Its files are in directories of ten.
fn large_app(argo: &Argo, files: usize) -> App {
    let mut app = App::new(argo, &format!("files{files}"), Needs::Nothing);
    for number in 0..files {
        let path = format!("others/{}/{}/{number}.yaml", number / 1000, number / 10);
        let content = config_map("other", &format!("v{}", number % 100));
        app.origin.write(&argo.scratch, &path, content);
    }
    app.origin.sh(&argo.scratch, "git config gc.auto 0");
    app.release(argo);
    app.render(argo).unwrap();
    privileged(nix::unistd::sync);
    app
}

fn compare(servers: &[Argo; 2], app: &mut App, work: &str, rounds: usize, has_new_commits: bool) {
    let mut requests = 0;
    let [ours, alone] = take_turns(rounds, |server| {
        if has_new_commits && requests % 2 == 0 {
            app.release(&servers[0]);
        }
        requests += 1;
        let (manifests, took) = servers[server].client().render_timed(&app.source);
        assert!(manifests.unwrap().contains(&app.origin.mark()));
        took.as_secs_f64() * 1000.0
    })
    .map(|samples| percentile(&samples, 50));
    let more = (ours / alone - 1.0) * 100.0;
    row(
        &format!("An Argo CD request: {work}"),
        format!("shims and sidecar: {ours:.1} ms ({more:+.1}%)"),
        format!("alone: {alone:.1} ms"),
    );
}

/// The remote closes every connection, and the request is for a commit that the clone lacks.
fn outage(servers: &[Argo; 2], mut app: App, work: &str) {
    app.make_private(&servers[0]);
    for server in servers {
        app.render(server).unwrap();
    }
    servers[0].scratch.write(OUTAGE, "");
    let source = Source {
        revision: "1".repeat(40),
        ..app.source
    };
    let [ours, alone] = take_turns(80, |server| {
        let (manifests, took) = servers[server].client().render_timed(&source);
        assert!(manifests.unwrap_err().contains("git fetch origin"));
        took.as_secs_f64() * 1000.0
    })
    .map(|samples| percentile(&samples, 50));
    row(
        &format!("An Argo CD request that fails in an outage: {work}"),
        format!(
            "shims and sidecar: {ours:.1} ms ({:.1} times)",
            ours / alone
        ),
        format!("alone: {alone:.1} ms"),
    );
}
