//! Looks at one path, for an event or a retry.
//!
//! An event is only a hint. What it cannot settle quickly is left to a sweep.

use std::io;
use std::path::Path;

use super::generator::Generator;
use super::output;
use super::pass::Pass;
use super::tree::{self, Tree};

pub fn path(pass: &Pass, generator: Option<&dyn Generator>, path: &Path) {
    if pass.scope.is_output() {
        output::follow_lost_logs(&pass.output(), path);
    }
    if path.as_os_str().is_empty() {
        // The root itself changed. A sweep repairs or replaces it.
        return pass.agenda.sweep_soon();
    }
    let reached = tree::reach(pass, path, |entry, stat, policy| {
        if let Some(generator) = generator
            && (policy.clone || policy.is_unit() && !stat.is_dir())
        {
            generator.changed(pass, entry, stat, &policy);
        } else if policy.repair || policy.bound {
            Tree::new(pass, &mut ()).walk(entry, stat, policy);
        }
        if pass.scope.settings.space_budget(pass.scope.spec).is_some() {
            pass.agenda.sweep_soon();
        }
    });
    // A directory on the way has lost its permissions. It has an event of its own, unless that was
    // lost.
    if reached.is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
        pass.agenda.sweep_soon();
    }
}

/// Gives each path that asked for it another look, until none asks.
pub fn await_retries(pass: &Pass, generator: Option<&dyn Generator>) {
    while let Some(retries) = pass.agenda.next_retries() {
        for retry in retries {
            path(pass, generator, &retry);
        }
    }
}
