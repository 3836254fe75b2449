//! What the shims and the sidecar cost the real repo-server.

#[path = "../../tests/e2e/argocd/harness/mod.rs"]
mod harness;

use harness::{App, Argo, NEWEST, config_map};

use crate::support::git_faults::Needs;
use crate::{percentile, row, take_turns};

/// Besides the application's own, in directories of ten.
const FILES: usize = 1000;

/// Two servers render the same repository. No answer comes from their cache of manifests.
pub fn request() {
    let servers = [Argo::new(NEWEST).with_shims(), Argo::new(NEWEST)].map(Argo::started);
    let _sidecar = servers[0].sidecar("");
    let mut app = App::new(&servers[0], "app", Needs::Nothing);
    for number in 0..FILES {
        let path = format!("others/{}/{number}.yaml", number / 10);
        (app.origin).write(&servers[0].scratch, &path, config_map("other", &path));
    }
    app.release(&servers[0]);
    for (tool, path) in [
        ("plain YAML", "plain"),
        ("kustomize", "overlay"),
        ("Helm", "chart"),
    ] {
        app.source.path = path.into();
        compare(&servers, &mut app, &format!("{tool}, no fetch"), false);
    }
    compare(&servers, &mut app, "Helm, a fetch from a file", true);
    app.make_private(&servers[0]);
    compare(&servers, &mut app, "Helm, a fetch with a password", true);
}

fn compare(servers: &[Argo; 2], app: &mut App, work: &str, has_new_commits: bool) {
    let mut requests = 0;
    let rounds = if has_new_commits { 40 } else { 80 };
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
