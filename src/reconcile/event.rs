//! Looks at one path: for an event, for a retry, or for a person who asks.

use std::io;
use std::path::Path;

use super::argocd::charts;
use super::context::Context;
use super::tree::{self, Tree};
use super::{argocd, output};
use crate::config::{Role, Unit};
use crate::error::{ErrorContext, Result};
use crate::volume::{Dir, Type};

pub fn path(cx: &Context, root: &Dir, path: &Path) {
    if path.as_os_str().is_empty() {
        // The root itself changed. A sweep repairs or replaces it.
        return cx.sweep_soon();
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

pub fn describe(cx: &Context, root: &Dir, path: &Path) -> Result<String> {
    let described = tree::reach(cx, root, path, |entry, stat, policy| {
        let role = cx.root.spec.role;
        Ok(match policy.unit {
            _ if policy.bound && stat.kind == Type::File => {
                output::describe(cx, entry, stat, policy)?
            }
            _ if policy.clone => "a clone of Argo CD's".into(),
            Unit::Child | Unit::Entry if role == Role::Cache => "an entry of the cache".into(),
            Unit::Child | Unit::Entry => "one unit of work, which goes whole once stale".into(),
            Unit::Kept => "kept by a rule, and never removed".into(),
            Unit::No if role == Role::Output && stat.kind == Type::File => {
                "not in INCLUDE, and so never cut or removed".into()
            }
            Unit::No => "nothing that is cut, or removed on its own".into(),
        })
    });
    match described.context("look at it")? {
        Ok(what) => what.map(|what| format!("it is {what}")),
        Err(why) => Ok(format!("it {why}, and is left alone")),
    }
}
