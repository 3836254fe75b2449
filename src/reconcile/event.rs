//! Looks at one path: for an event or a retry.

use std::io;
use std::path::Path;

use super::argocd;
use super::argocd::charts;
use super::context::Context;
use super::tree::{self, Tree};
use crate::sys::Dir;

pub fn path(cx: &Context, root: &Dir, path: &Path) {
    if path.as_os_str().is_empty() {
        // The root itself changed. A sweep repairs or replaces it.
        return cx.sweep_soon();
    }
    if cx.is_output() {
        super::output::follow_lost_logs(&cx.output(root), path);
    }
    let reached = tree::reach(cx, root, path, |entry, stat, policy| {
        if policy.clone {
            argocd::changed(cx, entry, stat);
        } else if charts::is_chart(cx, stat, &policy) {
            charts::reconcile(cx, entry, stat);
        } else if policy.repair || policy.bound {
            let visitor = &mut ();
            Tree { cx, root, visitor }.walk(entry, stat, policy);
        }
        if cx.settings.space_budget(&cx.root.spec).is_some() {
            cx.sweep_soon();
        }
    });
    // A directory on the way has lost its permissions. It has an event of its own, unless that was
    // lost.
    if reached.is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
        cx.sweep_soon();
    }
}

/// Gives each path that asked for it another look, until none asks.
pub fn await_retries(cx: &Context, root: &Dir) {
    while let Some(paths) = cx.next_retries() {
        paths.iter().for_each(|retry| path(cx, root, retry));
    }
}
