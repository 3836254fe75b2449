//! Finds out which application and repository a run works on.
//!
//! Arguments and variables can hold secrets, so only a few are read, by name. A run whose caller
//! passes none of them stays anonymous.

use std::path::Path;

use super::{build_target, flag_value};
use crate::git::{origin_in, without_credentials};
use crate::report::shims::Subject;
use crate::shim::steps::Call;

pub fn subject(call: &Call) -> Subject {
    if call.name == "git" {
        // Argo CD runs git at the top of a clone, and for no one application.
        return Subject {
            repository: origin(Path::new(".")),
            ..Subject::default()
        };
    }
    // Argo CD gives these to kustomize and to plugins, and not to helm.
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let mut application = variable("ARGOCD_APP_NAME");
    let mut path = variable("ARGOCD_APP_SOURCE_PATH");
    let mut url = variable("ARGOCD_APP_SOURCE_REPO_URL");
    let is_helm = call.name.starts_with("helm");
    if is_helm {
        application = flag_value(call, "--name-template")
            .map(Into::into)
            .or(application);
        url = url.or_else(|| chart_repository(call).map(Into::into));
    }
    let mut repository = url.map(|url| without_credentials(&url));
    let is_render = is_helm || call.name.starts_with("kustomize");
    if is_render
        && (path.is_none() || repository.is_none())
        && let Some((url, inside)) = place_in_clone(call)
    {
        repository.get_or_insert(url);
        path.get_or_insert(inside);
    }
    Subject {
        application: application.or_else(|| path.clone()),
        path,
        repository,
    }
}

/// Where helm gets a chart from, if the command says so.
fn chart_repository(call: &Call) -> Option<&str> {
    if let [verb, chart, ..] = &call.arguments[..]
        && verb == "pull"
        && chart.as_encoded_bytes().starts_with(b"oci://")
    {
        return chart.to_str();
    }
    flag_value(call, "--repo")
}

/// The origin of the clone that the command works in, and the path from the clone's top.
fn place_in_clone(call: &Call) -> Option<(String, String)> {
    let dir = build_target(call).or_else(|| std::env::current_dir().ok())?;
    let (top, url) = dir.ancestors().find_map(|top| Some((top, origin(top)?)))?;
    let inside = dir.strip_prefix(top).ok()?.to_string_lossy();
    Some((url, if inside.is_empty() { "." } else { &inside }.into()))
}

fn origin(clone: &Path) -> Option<String> {
    let config = std::fs::read(clone.join(".git/config")).ok()?;
    Some(without_credentials(&origin_in(&config)?))
}
