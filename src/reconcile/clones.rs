//! Clones that their generator seals with mode 000 while they are idle.
//!
//! The seal keeps one repository's build from reading another, so it is lifted only for a clone
//! that a process stands in. A clone is never sealed here: that would race the generator's next use.

use std::collections::HashMap;
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::context::{Context, action};
use super::idle::{Idle, Obstacle};
use super::sweep::{Usage, as_path};
use super::{Trigger, git, permissions, removal};
use crate::Locked;
use crate::config::Policy;
use crate::error::{ErrorContext, Result};
use crate::report::ActionKind;
use crate::volume::{Dir, Entry, Id, Process, Stat, Time};

/// The generator's own mode for a clone in use.
const OPEN: u32 = 0o700;
/// An open clone is measured again and again for this long, and after that by sweeps alone.
const LONGEST_USE: Duration = Duration::from_secs(120);
const RETRY_EVICTION: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Clones {
    sizes: Mutex<HashMap<CString, Size>>,
    /// When an eviction had to be undone. Its renames are events, which must not lead to another.
    kept: Mutex<HashMap<Id, Instant>>,
    /// The process that stood in a clone last. It is asked first, which spares a scan of `/proc`.
    occupant: Mutex<Option<Process>>,
}

#[derive(Clone, Copy)]
struct Size {
    id: Id,
    allocated: u64,
    /// Measuring may take a tenth of the time.
    rest_until: Instant,
}

pub fn is_sealed(stat: &Stat) -> bool {
    stat.is_dir() && stat.mode & 0o777 == 0
}

/// A sweep has come to a clone. `walk` does the duties inside it.
pub fn reconcile(cx: &Context, entry: Entry, stat: &Stat, walk: impl FnOnce() -> Usage) -> Usage {
    if is_sealed(stat) && cx.settings.open_clones {
        open(cx, entry, stat, "OPEN_CLONES is set");
    }
    if !is_sealed(stat) {
        return measure(cx, entry.name, stat, walk);
    }
    let known = last_seen(cx, entry.name, stat);
    Usage {
        allocated: known.map_or(0, |size| size.allocated),
        last_used: stat.changed,
        partial: known.is_none(),
    }
}

/// An event named a clone.
pub fn changed(cx: &Context, entry: Entry, stat: &Stat, walk: impl FnOnce() -> Usage) {
    if is_sealed(stat) {
        if cx.settings.open_clones {
            open(cx, entry, stat, "OPEN_CLONES is set");
        } else if let Some(Some(process)) = cx.check(entry.path, occupant(cx, entry.name, stat)) {
            open(cx, entry, stat, &format!("{process} has its cwd in it"));
        }
        return;
    }
    // Its debris and its size can be seen only now, while it is open: a sweep seldom finds it so.
    let has_budget = cx.settings.cache_max_bytes.is_some();
    if cx.trigger == Trigger::Handoff {
        git::clear_top(cx, entry);
        if has_budget
            && last_seen(cx, entry.name, stat).is_none_or(|size| size.rest_until <= Instant::now())
        {
            measure(cx, entry.name, stat, walk);
        }
    } else {
        cx.scheduler.hand_off(cx.root, entry.path);
        let open_for = Time::now().since(stat.changed);
        if has_budget && open_for < LONGEST_USE {
            cx.scheduler.later(
                cx.root,
                entry.path,
                (open_for / 4).max(Duration::from_millis(10)),
            );
        }
    }
}

/// Opens each sealed clone that a process stands in. This needs no listing of the root.
pub fn open_occupied(cx: &Context, dir: &Dir) {
    let policy = &cx.root.spec;
    if !policy.has_clones() {
        return;
    }
    cx.root
        .clones
        .sizes
        .locked()
        .retain(|name, size| dir.stat(name).is_ok_and(|stat| stat.id == size.id));
    cx.root
        .clones
        .kept
        .locked()
        .retain(|_, since| since.elapsed() < RETRY_EVICTION);
    for process in cx
        .check(as_path(c""), Process::others().context("list processes"))
        .unwrap_or_default()
    {
        let cwd = process.cwd().unwrap_or_default();
        let clones = cwd
            .iter()
            .filter(|part| cx.policy(part.as_ref(), true).clone);
        for name in clones.filter_map(|part| CString::new(part.as_bytes()).ok()) {
            let entry = Entry {
                dir,
                name: &name,
                path: as_path(&name),
            };
            let Ok(stat) = dir.stat(&name) else { continue };
            if is_sealed(&stat)
                && cx.skip_reason(entry, &stat).is_none()
                && stands_in(process, &name, stat.id)
            {
                open(cx, entry, &stat, &format!("{process} has its cwd in it"));
            }
        }
    }
}

fn occupant(cx: &Context, name: &CStr, stat: &Stat) -> Result<Option<Process>> {
    let mut last = cx.root.clones.occupant.locked();
    if last.is_some_and(|process| stands_in(process, name, stat.id)) {
        return Ok(*last);
    }
    let found = Process::others()
        .context("list processes")?
        .into_iter()
        .find(|&process| stands_in(process, name, stat.id));
    *last = found.or(*last);
    Ok(found)
}

fn stands_in(process: Process, name: &CStr, clone: Id) -> bool {
    let name = OsStr::from_bytes(name.to_bytes());
    process
        .cwd()
        .is_ok_and(|cwd| cwd.iter().any(|part| part == name) && process.finds_within(&cwd, clone))
}

fn open(cx: &Context, entry: Entry, stat: &Stat, why: &str) {
    let opened = entry
        .dir
        .pin(entry.name, stat)
        .context("open the clone")
        .and_then(|node| {
            permissions::grant_as(
                cx,
                entry.path,
                &node,
                OPEN,
                ActionKind::Clone,
                &format!("{why}: "),
            )
        });
    cx.check(entry.path, opened);
}

fn last_seen(cx: &Context, name: &CStr, stat: &Stat) -> Option<Size> {
    cx.root
        .clones
        .sizes
        .locked()
        .get(name)
        .copied()
        .filter(|size| size.id == stat.id)
}

fn measure(cx: &Context, name: &CStr, stat: &Stat, walk: impl FnOnce() -> Usage) -> Usage {
    let start = Instant::now();
    let (mut usage, known) = (walk(), last_seen(cx, name, stat));
    if usage.partial {
        // It was sealed under the walk.
        let Some(known) = known else { return usage };
        (usage.allocated, usage.partial) = (usage.allocated.max(known.allocated), false);
    }
    let size = Size {
        id: stat.id,
        allocated: usage.allocated,
        rest_until: Instant::now() + start.elapsed() * 9,
    };
    cx.root.clones.sizes.locked().insert(name.into(), size);
    usage
}

/// The generator never mends a clone that a kill left without its basics, but it clones again if
/// the directory is gone.
pub fn remove_if_broken(cx: &Context, entry: Entry, stat: &Stat, policy: Policy) -> bool {
    let idle = Idle {
        ignore_retries: true,
        ..Idle::since(cx.cutoff(cx.settings.lock_stale_after))
    };
    if is_sealed(stat) || stat.modified > idle.since {
        return false;
    }
    let fault = entry
        .dir
        .open_dir(entry.name, stat)
        .ok()
        .and_then(|clone| git::fault(&clone));
    fault.is_some_and(|fault| {
        removal::if_idle(cx, entry, stat, policy, idle, ActionKind::Git, fault).is_some()
    })
}

/// The seal itself says that the clone is idle.
pub fn evict_sealed(cx: &Context, entry: Entry, stat: &Stat, allocated: u64, why: &str) -> bool {
    if cx.trigger == Trigger::Sweep && cx.root.clones.kept.locked().contains_key(&stat.id) {
        return false;
    }
    let name = OsStr::from_bytes(entry.name.to_bytes());
    let is_held = Process::others().and_then(|others| {
        others.into_iter().try_fold(
            false,
            |held, process| Ok(held || process.holds_below(name)?),
        )
    });
    if cx.check(entry.path, is_held.context("see what other processes hold")) != Some(false) {
        return false;
    }
    let evicted = cx.act(
        entry.path,
        action(ActionKind::Eviction, allocated, why),
        || {
            removal::remove(cx, entry, stat, |trash| match trash.dir.stat(trash.name) {
                Ok(now) if is_sealed(&now) => removal::recheck_trash(cx, trash, stat, true),
                _ => Err(Obstacle::Recent),
            })
        },
    );
    if evicted.is_err() {
        cx.root.clones.kept.locked().insert(stat.id, Instant::now());
    }
    cx.check(entry.path, evicted).is_some()
}
