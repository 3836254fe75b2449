//! `tailbound evict`: removes the entries of a cache that a person has named.
//!
//! It passes the same check as any removal, so an entry that is in use cannot be forced out.

use std::path::{Component, Path, PathBuf};

use super::budget::if_idle;
use crate::display;
use crate::error::{Error, Reason, Result};
use crate::reconcile::apply::Applied;
use crate::reconcile::generator::{Eviction, Generator};
use crate::reconcile::pass::Pass;
use crate::reconcile::removal::{Batch, KeepReason};
use crate::reconcile::{git, tree};
use crate::report::{Action, ActionKind, ActionRecord};
use crate::sys::{Dir, Time};

/// Whether `name` is the name of something in this root, and not a path or a URL.
pub fn has_named(root: &Dir, name: &str) -> bool {
    !name.is_empty() && root.stat_below(name.as_ref()).is_ok()
}

/// Evicts the entries of this root that have `name` as their name, path or repository.
pub fn evict_by_name(
    pass: &Pass,
    generator: Option<&dyn Generator>,
    name: &str,
) -> Result<Vec<ActionRecord>> {
    let mut paths = pass.root.repositories.clones_of(name);
    paths.extend(below_root(&pass.scope.spec.path, Path::new(name)));
    let mut evicted = Vec::new();
    for path in paths {
        evicted.extend(evict(pass, generator, &path)?);
    }
    pass.agenda.sweep_soon();
    Ok(evicted)
}

/// `path` from `root`, if it is made of plain names.
fn below_root(root: &Path, path: &Path) -> Option<PathBuf> {
    let parts = path.strip_prefix(root).unwrap_or(path).components();
    let is_plain = |part| matches!(part, Component::Normal(_));
    if !parts.clone().all(is_plain) {
        return None;
    }
    Some(parts.collect())
}

/// `None` if there is no entry at `path`.
fn evict(
    pass: &Pass,
    generator: Option<&dyn Generator>,
    path: &Path,
) -> Result<Option<ActionRecord>> {
    let shown = display::name(pass.scope.spec.absolute(path));
    let busy = |why: &str| Err(Error::new(Reason::Busy, format!("{shown} stays: {why}")));
    let proposed = tree::reach(pass, path, |entry, stat, policy| {
        if !policy.is_unit() || git::may_be_repository(pass.dir) {
            return None;
        }
        let eviction = Eviction {
            unused_since: Time::now(),
            is_ordered: true,
            action: Action::new(ActionKind::Eviction, 0, "tailbound evict asked for it"),
        };
        Some(if_idle(pass, generator, entry, stat, &policy, eviction))
    });
    let Ok(Ok(Some(proposed))) = proposed else {
        return Ok(None);
    };
    let mut batch = Batch::default();
    match proposed {
        Ok(removal) => batch.push(removal),
        Err(KeepReason::Recent) => return busy("it was used too lately to be idle"),
        Err(KeepReason::Divided) => return busy("it holds entries: name one of them"),
        Err(
            KeepReason::Held(error)
            | KeepReason::Borrowed(error)
            | KeepReason::Unreadable(error)
            | KeepReason::Fault(error),
        ) => return Err(error),
    }
    let Some((act, Applied::Done | Applied::Planned)) = batch.remove(pass).pop() else {
        return busy("it is in use, or cannot be removed: see tailbound status");
    };
    let (repository, now) = (pass.root.repositories.url_of(path), Time::now().to_system());
    Ok(Some(ActionRecord::new(&act.action, shown, repository, now)))
}
