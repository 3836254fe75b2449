//! The steps around git, helm and kustomize in Argo CD's repo-server.

mod cwd;
mod git;

use std::path::Path;

use super::steps::{Call, Steps};
use crate::config::{RootSpec, Settings};
use crate::volume::Stat;

pub fn steps<'a>(settings: &'a Settings, call: &Call) -> Option<Box<dyn Steps + 'a>> {
    match call.name.as_str() {
        "git" => Some(Box::new(git::Healer::new(settings, call)?)),
        _ => Some(Box::new(cwd::Mover::new(settings, call)?)),
    }
}

/// The root of clones that `dir` is, by whatever path it was reached.
fn clone_root<'a>(settings: &'a Settings, dir: &Path) -> Option<&'a RootSpec> {
    let id = |path: &Path| Stat::of_path(path).ok().map(|stat| stat.id);
    let wanted = id(dir)?;
    let mut roots = settings.roots.iter();
    roots.find(|root| root.has_clones() && id(&root.path) == Some(wanted))
}
