//! All of Argo CD's ways: the sidecar's duties, and what the shims do around its tools.
//!
//! It relies on how the repo-server works, which is no promised interface. The end-to-end suite
//! checks that against real releases.

pub mod git;
pub mod render;
pub mod sidecar;

use std::path::Path;

use crate::config::{RootSpec, Settings};
use crate::sys::Stat;

/// The root of clones that `dir` is, by whatever path it was reached.
fn clone_root<'a>(settings: &'a Settings, dir: &Path) -> Option<&'a RootSpec> {
    let id = |path: &Path| Stat::of_path(path).ok().map(|stat| stat.id);
    let wanted = id(dir)?;
    let mut roots = settings.roots.iter();
    roots.find(|root| root.has_clones() && id(&root.path) == Some(wanted))
}
