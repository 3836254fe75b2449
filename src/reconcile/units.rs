//! Which paths are units of removal, where that depends on what is on the volume.

use std::path::{Path, PathBuf};

use super::context::Context;
use crate::config::{Policy, Unit};
use crate::sys::{Stat, Time, Type};

const GIT: &str = ".git";

/// The policy of a path. No part of a repository is a unit by mere resemblance.
pub fn policy(cx: &Context, path: &Path, is_dir: bool) -> Policy {
    let policy = cx.policy(path, is_dir);
    let may_resemble = match policy.unit {
        Unit::Entry => true,
        Unit::Kept => policy.is_recognized,
        Unit::No | Unit::Child => false,
    };
    // A rule that means a part of a repository names it. One that would match git's own directory
    // just as well was written for repositories at another depth.
    let is_mistaken = |clone: &Path| {
        let below = path.iter().skip(clone.iter().count());
        let gits: PathBuf = clone.iter().chain(below.map(|_| GIT.as_ref())).collect();
        policy.is_recognized
            || path.starts_with(clone.join(GIT))
            || cx.policy(&gits, true).unit == Unit::Entry
    };
    match may_resemble && clone_above(cx, path).is_some_and(is_mistaken) {
        true => Policy {
            unit: Unit::No,
            ..policy
        },
        false => policy,
    }
}

fn clone_above<'a>(cx: &Context, path: &'a Path) -> Option<&'a Path> {
    let root = cx.root.current()?;
    let mut above = path.ancestors().skip(1);
    above.find(|dir| root.dir.stat_below(&dir.join(GIT)).is_ok())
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
