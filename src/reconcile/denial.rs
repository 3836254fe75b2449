//! Why access to a path was denied: another owner, or a mode that is being repaired.
//!
//! A generator can close a directory between tailbound's look and its `open`. That must not become
//! a finding that blames the uid. So the path is looked at again, which costs a little only after
//! a denial.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use super::scope::Scope;
use crate::Locked;
use crate::error::{Error, Reason};
use crate::sys::{Dir, Stat, Time, is_own, own_uid};

/// A mode that changed so lately may have been lost and repaired meanwhile.
const RECENT_CHMOD: Duration = Duration::from_secs(2);
pub const RUN_AS_OWNER: &str =
    "give tailbound's container the runAsUser and runAsGroup of the generator that owns the path";

/// Adds whose it is, where that is why access was denied.
pub fn explain(error: Error, stat: &Stat) -> Error {
    if error.reason != Reason::Forbidden || stat.is_ours() {
        return error;
    }
    Error::new(error.reason, format!("{error}; {}", ownership(stat))).with_cure(RUN_AS_OWNER)
}

pub fn ownership(stat: &Stat) -> String {
    let Stat { uid, gid, .. } = stat;
    let own = own_uid();
    format!("it belongs to {uid}:{gid}, and tailbound runs as uid {own}")
}

/// Whether the denial comes from a mode on the way to `path` that is, or was just, repaired.
pub fn is_passing(scope: Scope, path: &Path, error: &Error) -> bool {
    let settings = scope.settings;
    let repairs_suffice = settings.dir_mode & 0o700 == 0o700 && !settings.dry_run;
    // An error with a cure of its own has a known cause.
    if error.reason != Reason::Forbidden || error.cure.is_some() || !repairs_suffice {
        return false;
    }
    let Some(root) = scope.root().current() else {
        return false;
    };
    let is_root = path.as_os_str().is_empty();
    // Nothing in trash is repaired.
    if path.iter().any(is_own) || !is_root && !scope.policy(path, true).repair {
        return false;
    }
    let stats = stats_on_the_way(&root.dir, path);
    let repaired_at = scope.root().state.locked().repaired_at;
    let is_cause = |stat: &Stat| {
        lacks_repairable_bits(stat, settings.file_mode) || had_chmod(stat, repaired_at, Time::now())
    };
    // A root often belongs to another user and is open to its group, so its owner says nothing.
    stats.iter().skip(1).all(Stat::is_ours) && stats.iter().any(|it| it.is_ours() && is_cause(it))
}

fn lacks_repairable_bits(stat: &Stat, file_mode: u32) -> bool {
    let wanted = if stat.is_dir() { 0o700 } else { file_mode };
    stat.mode & wanted != wanted && !stat.would_lose_setgid() && (stat.is_dir() || stat.links == 1)
}

/// Whether its mode may have changed just now. A write in the same tick, or after it, hides a
/// `chmod`. So after a repair anywhere in the root, any recent change counts.
fn had_chmod(stat: &Stat, repaired_at: Time, now: Time) -> bool {
    let is_recent = |time| now.since(time) < RECENT_CHMOD;
    is_recent(stat.changed) && (stat.changed > stat.modified || is_recent(repaired_at))
}

/// Of the root and each part of `path`, as far as they can be reached.
fn stats_on_the_way(root: &Dir, path: &Path) -> Vec<Stat> {
    let (mut stats, mut parent) = (Vec::from_iter(Stat::of(root)), None);
    for name in path {
        let name = CString::new(name.as_bytes()).unwrap_or_default();
        let dir: &Dir = parent.as_ref().unwrap_or(root);
        let Ok(stat) = dir.stat(&name) else { break };
        stats.push(stat);
        let Ok(child) = dir.open_dir(&name, &stat) else {
            break;
        };
        parent = Some(child);
    }
    stats
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::Type;

    #[test]
    fn a_write_does_not_hide_a_repair_and_an_old_repair_excuses_nothing() {
        let at = |seconds| Time(0).plus(Duration::from_secs(seconds));
        for (modified, changed, repaired, expected) in [
            (50, 99, 0, true),
            (99, 99, 99, true),
            (99, 99, 50, false),
            (40, 50, 99, false),
        ] {
            let mut stat = Stat::example(Type::Dir);
            (stat.modified, stat.changed) = (at(modified), at(changed));
            assert_eq!(had_chmod(&stat, at(repaired), at(100)), expected);
        }
    }
}
