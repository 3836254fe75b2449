//! Which paths are units of removal, where that depends on what is on the volume.

use std::path::Path;

use super::context::Context;
use crate::config::{Policy, Unit};
use crate::volume::{Dir, Stat, Time, Type};

/// The policy of a path. The files of a repository may look like a known cache, and are none.
pub fn policy(cx: &Context, path: &Path, is_dir: bool) -> Policy {
    let policy = cx.policy(path, is_dir);
    let is_checked_out = || cx.root.current().is_some_and(|it| in_clone(&it.dir, path));
    match policy.is_recognized && policy.unit != Unit::No && is_checked_out() {
        true => Policy {
            unit: Unit::No,
            ..policy
        },
        false => policy,
    }
}

fn in_clone(root: &Dir, path: &Path) -> bool {
    let mut above = path.ancestors().skip(1);
    above.any(|dir| root.stat_below(&dir.join(".git")).is_ok())
}

/// When an entry was last used, as far as its own times tell. `is_top` is true for a unit itself.
pub fn last_use(stat: &Stat, is_top: bool, reads_count: bool) -> Time {
    let changed = match !is_top && stat.may_share_times() {
        true => stat.modified,
        false => stat.touched(),
    };
    let is_own_read = stat.kind == Type::File && (is_top || stat.links == 1);
    match reads_count && is_own_read {
        true => changed.max(stat.accessed),
        false => changed,
    }
}
