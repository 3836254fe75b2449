//! Measures a clone once its request has ended, without lifting its seal.
//!
//! The seal closes only the top directory. So the directories in it are opened while a request has
//! it open, and walked afterwards. What came too late to be opened is estimated from git's index.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use nix::sys::resource::{Resource, getrlimit};

use super::health::LONGEST_CHECKOUT;
use super::memory::{Clones, OpenClone};
use crate::Locked;
use crate::git::checked_out;
use crate::reconcile::Pass;
use crate::sys::{Dir, Entry, Stat, Step, Time, Walk};

/// So many directories of a root are held at most. Half of that is kept for `.git` alone.
static MAX_HELD: LazyLock<usize> = LazyLock::new(|| {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(256, |(soft, _)| (soft / 4).min(4096) as usize)
});
/// Further entries at the top of a clone are left to the index.
const MAX_LISTED: usize = 1024;

/// Opens the directories at the top of an open clone.
pub fn take_hold(clones: &Clones, clone: Entry, stat: &Stat, dir: &Dir) {
    let listed = list(dir);
    let states = clones.states.locked();
    let all = states.values().filter_map(|state| state.held.as_ref());
    let mut room = MAX_HELD.saturating_sub(all.map(|held| held.dirs.len()).sum());
    drop(states);
    // A clone that was left open may stay so for good, and sweeps can walk it.
    let is_left_open = Time::now().since(stat.changed) > LONGEST_CHECKOUT;
    clones.with(clone.name, stat, |state| {
        let held = state.held.get_or_insert_default();
        held.dirs
            .retain(|name, _| !is_left_open || **name == *c".git");
        let mut others = 0;
        for (name, found) in listed {
            if held.dirs.get(&name).is_some_and(|it| it.id == found.id) {
                continue;
            }
            let may_hold = if *name == *c".git" {
                room > 0
            } else {
                room > *MAX_HELD / 2 && !is_left_open
            };
            if found.is_dir()
                && may_hold
                && let Ok(child) = dir.open_dir(&name, &found)
            {
                room -= 1;
                held.dirs.insert(name, child);
            } else {
                others += found.share();
            }
        }
        // A listing is cut short if the clone is sealed meanwhile.
        held.others = held.others.max(others);
    });
}

fn list(clone: &Dir) -> Vec<(CString, Stat)> {
    let git_dir = clone.stat(c".git").map(|stat| (c".git".into(), stat));
    let (mut listed, mut walk) = (Vec::from_iter(git_dir), Walk::inside(clone));
    while listed.len() < MAX_LISTED
        && let Some(step) = walk.step()
    {
        if let Step::Entry(stat) = step
            && walk.entry().name != c".git"
        {
            listed.push((walk.entry().name.into(), stat));
        }
    }
    listed
}

/// Measures a sealed clone, if it was open since it was last measured.
pub fn measure(pass: &Pass, clones: &Clones, clone: Entry, stat: &Stat) {
    let Some(mut held) = clones.with(clone.name, stat, |state| state.held.take()) else {
        return;
    };
    // A checkout or a shim may have removed one, and made another of the same name.
    held.dirs
        .retain(|_, dir| Stat::of(&*dir).is_ok_and(|stat| stat.links > 0));
    if let Some(Ok(index)) = held.dirs.get(c".git").map(|it| it.stat(c"index")) {
        clones.note_git_run(index.modified);
    }
    let allocated = size(pass, clone.path, &held).map(|bytes| bytes + stat.allocated);
    let now = clone.dir.stat(clone.name);
    let is_used_again = now.is_ok_and(|now| !now.is_sealed() || now.changed != stat.changed);
    clones.with(clone.name, stat, |state| {
        state.allocated = allocated.or(state.allocated);
        if is_used_again {
            state.held.get_or_insert(held);
        }
    });
}

/// `None` if its `.git` was not caught.
fn size(pass: &Pass, clone: &Path, held: &OpenClone) -> Option<u64> {
    let git_dir = held.dirs.get(c".git")?;
    let path = |name: &CStr| clone.join(OsStr::from_bytes(name.to_bytes()));
    let is_missed =
        |name: &CStr| !held.dirs.contains_key(name) && !pass.scope.is_excluded(&path(name));
    let index_path = clone.join(".git/index");
    let missed = pass
        .root
        .reads
        .as_own(&index_path, || checked_out(git_dir, &is_missed));
    let walked = held
        .dirs
        .iter()
        .map(|(name, dir)| walk(pass, dir, &path(name)));
    Some(walked.sum::<u64>() + held.others.max(missed.unwrap_or(0)))
}

fn walk(pass: &Pass, dir: &Dir, path: &Path) -> u64 {
    let name = c".";
    let (mut walk, mut bytes) = (Walk::from(Entry { dir, name, path }), 0);
    while !pass.agenda.is_cancelled()
        && let Some(step) = walk.step()
    {
        if let Step::Entry(stat) = step
            && pass.scope.skip_reason(walk.entry(), &stat).is_none()
        {
            bytes += stat.share();
            if stat.is_dir() {
                let _ = walk.enter(&stat);
            }
        }
    }
    bytes
}
