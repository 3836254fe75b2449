//! What the shims do around helm, kustomize and helmfile.
//!
//! Renders of one commit share a clone, and Argo CD runs them side by side. They stay so wherever
//! possible: the one thing that they write there, a chart, is published by a rename. A lock is only
//! the fallback.

mod chart_lock;
mod cwd;
mod subject;
mod unpack;

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

pub use subject::subject;

use crate::argocd::clone_root;
use crate::config::Settings;
use crate::error::Result;
use crate::shim::steps::{Call, Contained};
use unpack::Unpack;

pub struct Render {
    unpack: Option<Unpack>,
    _chart_lock: Option<File>,
}

impl Render {
    /// The steps before the keeper starts. They may wait, and a signal ends them at once.
    pub fn prepare(settings: &Settings, call: &Call) -> Render {
        cwd::leave_if_unsafe(settings, &call.arguments);
        Render {
            unpack: None,
            _chart_lock: chart_lock::take_if_needed(settings, call),
        }
    }
}

impl Contained for Render {
    fn start(&mut self, settings: &Settings, call: &Call) -> Vec<OsString> {
        self.unpack = Unpack::begin(settings, call);
        match &self.unpack {
            Some(unpack) => unpack.arguments(call),
            None => call.arguments.clone(),
        }
    }

    fn publish(self: Box<Self>) -> Result<()> {
        self.unpack.map_or(Ok(()), Unpack::publish)
    }
}

/// The clone of Argo CD's that holds `path`.
fn clone_above(settings: &Settings, path: &Path) -> Option<PathBuf> {
    let is_clone = |dir: &&Path| {
        dir.parent()
            .is_some_and(|it| clone_root(settings, it).is_some())
    };
    path.ancestors().find(is_clone).map(Into::into)
}

/// The value of the last `--flag VALUE` or `--flag=VALUE`.
fn flag_value<'a>(call: &'a Call, flag: &str) -> Option<&'a str> {
    let mut words = call.arguments.iter().map(|word| word.to_str());
    let mut value = None;
    while let Some(word) = words.next() {
        match word.and_then(|word| word.strip_prefix(flag)) {
            Some("") => value = words.next().flatten(),
            Some(rest) if rest.starts_with('=') => value = Some(&rest[1..]),
            _ => {}
        }
    }
    value
}

/// The directory that `kustomize build` works on. Argo CD names it right after the verb.
fn build_target(call: &Call) -> Option<PathBuf> {
    let [verb, rest @ ..] = &call.arguments[..] else {
        return None;
    };
    if verb != "build" {
        return None;
    }
    let mut named = rest.iter().map(Path::new);
    let target = named.find(|path| path.is_dir()).unwrap_or(Path::new("."));
    target.canonicalize().ok()
}
