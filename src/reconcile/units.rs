//! Which paths are units of removal, where that depends on what is on the volume.
//!
//! A part of a git repository can look like an entry of a known cache. Removing it would damage
//! the repository, so in doubt it is no unit.

use std::path::{Path, PathBuf};

use super::scope::Scope;
use crate::config::{Policy, Unit};
use crate::sys::{Stat, Time, Type, if_visible};

const GIT: &str = ".git";

/// The directories between `path` and its root, nearest first.
pub fn parents(path: &Path) -> impl Iterator<Item = &Path> {
    let above = path.ancestors().skip(1);
    above.filter(|it| !it.as_os_str().is_empty())
}

/// The policy of a path, in which no part of a repository is a unit by mere resemblance.
pub fn policy(scope: Scope, path: &Path, is_dir: bool) -> Policy {
    let mut policy = scope.policy(path, is_dir);
    let may_resemble = match policy.unit {
        Unit::Entry => true,
        Unit::Kept => policy.is_recognized,
        Unit::No | Unit::Child => false,
    };
    if may_resemble
        && let Some(clone) = clone_above(scope, path)
        && (policy.is_recognized || matches_by_mistake(scope, path, clone))
    {
        policy.unit = Unit::No;
    }
    policy
}

/// A rule that means a part of a repository names it. One that would match git's own directory
/// just as well was written for repositories at another depth.
fn matches_by_mistake(scope: Scope, path: &Path, clone: &Path) -> bool {
    let below = path.iter().skip(clone.iter().count());
    let gits: PathBuf = clone.iter().chain(below.map(|_| GIT.as_ref())).collect();
    path.starts_with(clone.join(GIT)) || scope.policy(&gits, true).unit == Unit::Entry
}

/// The nearest directory above `path` that has a `.git`, or of which that cannot be told.
fn clone_above<'a>(scope: Scope, path: &'a Path) -> Option<&'a Path> {
    let root = scope.root().current()?;
    let mut above = path.ancestors().skip(1);
    above.find(|dir| !matches!(if_visible(root.dir.stat_below(&dir.join(GIT))), Ok(None)))
}

/// When an entry was last used, as far as its own times tell. `is_top` is true for a unit itself.
pub fn last_use(stat: &Stat, is_top: bool, reads_count: bool) -> Time {
    let changed = if !is_top && stat.may_share_times() {
        stat.modified
    } else {
        stat.touched()
    };
    // A read through another hard link says nothing of this tree.
    if reads_count && stat.kind == Type::File && (is_top || stat.links == 1) {
        changed.max(stat.accessed)
    } else {
        changed
    }
}
