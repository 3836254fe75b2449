//! Measures a clone once its request has ended, without lifting its seal.
//!
//! The seal closes only the top directory. So the directories in it are opened while a request has
//! it open, and walked afterwards. What came too late to be opened is counted from git's index.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use nix::sys::resource::{Resource, getrlimit};

use super::health::LONGEST_USE;
use super::memory::Held;
use super::seal::is_sealed;
use crate::Locked;
use crate::git::{checked_out, origin};
use crate::reconcile::context::Context;
use crate::reconcile::git;
use crate::sys::{Dir, Entry, Stat, Step, Time, Walk};

/// So many directories of a root are held at most. Half of that is kept for `.git` alone.
static MAX_HELD: LazyLock<usize> = LazyLock::new(|| {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(256, |(soft, _)| (soft / 4).min(4096) as usize)
});
/// Further entries at the top of a clone are left to the index.
const MAX_LISTED: usize = 1024;

/// Notes the origin of an open clone, and opens the directories at its top. Returns whether it has
/// been through a request before.
pub fn take_hold(cx: &Context, entry: Entry, stat: &Stat, clone: &Dir) -> bool {
    let clones = &cx.root.clones;
    if let Some(url) = origin(clone) {
        git::name(cx, entry.path, &url);
    }
    let listed = list(clone);
    let in_use: usize = {
        let states = clones.states.locked();
        let all = states.values().filter_map(|state| state.held.as_ref());
        all.map(|held| held.dirs.len()).sum()
    };
    let mut room = MAX_HELD.saturating_sub(in_use);
    // A clone that was left open may stay so for good, and sweeps can walk it.
    let is_left = Time::now().since(stat.changed) > LONGEST_USE;
    clones.with(entry.name, stat, |state| {
        let held = state.held.get_or_insert_default();
        held.dirs.retain(|name, _| !is_left || **name == *c".git");
        for (name, found) in listed {
            let may_hold = match *name == *c".git" {
                true => room > 0,
                false => room > *MAX_HELD / 2 && !is_left,
            };
            if held.dirs.get(&name).is_some_and(|it| it.id == found.id) {
                continue;
            } else if found.is_dir()
                && may_hold
                && let Ok(dir) = clone.open_dir(&name, &found)
            {
                room -= 1;
                held.others.remove(&name);
                held.dirs.insert(name, dir);
            } else if held.others.len() < MAX_LISTED || held.others.contains_key(&name) {
                held.others.insert(name, found.share());
            }
        }
        state.sealed_at > Time(0)
    })
}

fn list(clone: &Dir) -> Vec<(CString, Stat)> {
    let git_dir = clone.stat(c".git").map(|stat| (c".git".into(), stat));
    let (mut listed, mut walk) = (Vec::from_iter(git_dir), Walk::inside(clone));
    while let Some(step) = walk.step().filter(|_| listed.len() < MAX_LISTED) {
        if let Step::Entry(stat) = step {
            listed.push((walk.entry().name.into(), stat));
        }
    }
    listed
}

/// Measures a sealed clone, if it was open since it was last measured.
pub fn measure(cx: &Context, entry: Entry, stat: &Stat) {
    let clones = &cx.root.clones;
    let Some(held) = clones.with(entry.name, stat, |state| state.held.take()) else {
        return;
    };
    let allocated = size(cx, entry.path, &held).map(|bytes| bytes + stat.allocated);
    let now = entry.dir.stat(entry.name);
    let is_used_again = now.is_ok_and(|now| !is_sealed(&now) || now.changed != stat.changed);
    clones.with(entry.name, stat, |state| {
        state.allocated = allocated.or(state.allocated);
        if is_used_again {
            state.held.get_or_insert(held);
        }
    });
}

/// `None` if the clone was seen too early to tell.
fn size(cx: &Context, clone: &Path, held: &Held) -> Option<u64> {
    if held.dirs.is_empty() {
        return None;
    }
    let mut parts = held.others.clone();
    let tracked = held.dirs.get(c".git").and_then(|it| checked_out(it).ok());
    for (name, bytes) in tracked.unwrap_or_default() {
        let known: &mut u64 = parts.entry(name).or_default();
        *known = bytes.max(*known);
    }
    let path = |name: &CStr| clone.join(OsStr::from_bytes(name.to_bytes()));
    for (name, dir) in &held.dirs {
        // A checkout may have removed it, and made another of the same name.
        if Stat::of(dir).is_ok_and(|stat| stat.links > 0) {
            parts.insert(name.clone(), walk(cx, dir, &path(name)));
        }
    }
    parts.retain(|name, _| !cx.is_excluded(&path(name)));
    Some(parts.values().sum())
}

fn walk(cx: &Context, dir: &Dir, path: &Path) -> u64 {
    let name = c".";
    let (mut walk, mut bytes) = (Walk::from(Entry { dir, name, path }), 0);
    while let Some(step) = walk.step().filter(|_| !cx.is_cancelled()) {
        if let Step::Entry(stat) = step
            && cx.skip_reason(walk.entry(), &stat).is_none()
        {
            bytes += stat.share();
            if stat.is_dir() {
                let _ = walk.enter(&stat);
            }
        }
    }
    bytes
}
