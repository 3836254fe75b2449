//! What the shims and the sidecar cost the real repo-server.

#[path = "../../tests/e2e/argocd/harness/mod.rs"]
mod harness;

use harness::{Argo, NEWEST, Origin, config_map};

use crate::{percentile, row, take_turns};

/// Besides the application's own, in directories of ten.
const FILES: usize = 1000;

/// Two servers render the same repository. No answer comes from their cache of manifests.
pub fn request() {
    let servers = [Argo::new(NEWEST).with_shims(), Argo::new(NEWEST)].map(Argo::started);
    let _sidecar = servers[0].sidecar("");
    let scratch = &servers[0].scratch;
    let mut origin = Origin::new(scratch, "app");
    for number in 0..FILES {
        let path = format!("others/{}/{number}.yaml", number / 10);
        origin.write(scratch, &path, config_map("other", &path));
    }
    for (work, path, has_new_commits) in [
        ("Helm, a new commit", "chart", true),
        ("Helm, the same commit", "chart", false),
        ("kustomize, the same commit", "overlay", false),
        ("plain YAML, the same commit", "plain", false),
    ] {
        let mut requests = 0;
        let [ours, alone] = take_turns(100, |server| {
            if has_new_commits && requests % 2 == 0 {
                origin.commit(scratch);
            }
            requests += 1;
            let (manifests, took) = servers[server].client().render_timed(&origin.source(path));
            assert!(manifests.unwrap().contains(&origin.mark()));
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
}
