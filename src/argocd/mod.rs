//! All of Argo CD's ways: the sidecar's duties, and what the shims do around its tools.
//!
//! It relies on how the repo-server works, which is no promised interface. The end-to-end suite
//! checks that against real releases.

mod git;
mod render;
pub mod sidecar;

use std::path::Path;

use crate::config::{RootSpec, Settings};
use crate::report::shims::Subject;
use crate::shim::steps::{Call, Steps, Way};
use crate::sys::Stat;

pub struct ShimSteps;

impl Steps for ShimSteps {
    fn subject(&self, call: &Call) -> Subject {
        render::subject(call)
    }

    fn begin<'a>(&self, settings: &'a Settings, call: &'a Call) -> Way<'a> {
        if call.name == "git" {
            return match git::Shim::new(settings, call) {
                Some(shim) => Way::Repairing(Box::new(shim)),
                None => Way::Plain,
            };
        }
        if settings.dry_run {
            return Way::Recorded;
        }
        Way::Contained(Box::new(render::Render::prepare(settings, call)))
    }
}

/// The root of clones that `dir` is, by whatever path it was reached.
fn clone_root<'a>(settings: &'a Settings, dir: &Path) -> Option<&'a RootSpec> {
    let id = |path: &Path| Stat::of_path(path).ok().map(|stat| stat.id);
    let wanted = id(dir)?;
    let mut roots = settings.roots.iter();
    roots.find(|root| root.has_clones() && id(&root.path) == Some(wanted))
}
