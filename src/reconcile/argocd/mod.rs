//! Clones that their generator seals with mode 000 while they are idle.
//!
//! The seal keeps one repository's build from reading another, so it is lifted only for a clone
//! that a process stands in. A clone is never sealed here: that would race the generator's next use.

pub mod memory;

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use memory::Size;

use super::context::Context;
use super::idle::{Idle, Obstacle};
use super::inventory::Usage;
use super::removal::{self, Proof, Removal};
use super::scheduler::{Cost, Trigger};
use super::{git, permissions, trash};
use crate::Locked;
use crate::config::Policy;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::report::{Action, ActionKind};
use crate::volume::{Dir, Entry, Id, Process, Stat, Time, Users};

/// The generator's own mode for a clone in use.
const OPEN: u32 = 0o700;
/// An open clone is measured again and again for this long, and after that by sweeps alone.
const LONGEST_USE: Duration = Duration::from_secs(120);
const RETRY_EVICTION: Duration = Duration::from_secs(60);

fn is_sealed(stat: &Stat) -> bool {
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
        ..Usage::default()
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
    if !cx.hand_off(entry.path, Cost::Long) {
        git::clear_top(cx, entry);
        if has_budget
            && last_seen(cx, entry.name, stat).is_none_or(|size| size.rest_until <= Instant::now())
        {
            measure(cx, entry.name, stat, walk);
        }
    } else {
        let open_for = Time::now().since(stat.changed);
        if has_budget && open_for < LONGEST_USE {
            cx.later(entry.path, (open_for / 4).max(Duration::from_millis(10)));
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
        .check(Path::new(""), Process::others().context("list processes"))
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
                path: Path::new(OsStr::from_bytes(name.to_bytes())),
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
    let node = entry.dir.pin(entry.name, stat).context("open the clone");
    let opened = node.and_then(|node| {
        let why = format!("{why}: ");
        permissions::plan(entry.path, &node, OPEN, ActionKind::Clone, &why)?.apply(cx)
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

pub fn note_unmeasured(cx: &Context, clones: usize) {
    if clones > 0 {
        let why = format!("the size of {clones} sealed clones is not known, and not counted");
        cx.note(Path::new(""), Error::new(Reason::SizeUnknown, why));
    }
}

/// The generator never mends a clone that a kill left without its basics, but it clones again if
/// the directory is gone.
pub fn if_broken(cx: &Context, entry: Entry, stat: &Stat, policy: Policy) -> Option<Removal> {
    let idle = Idle {
        ignore_retries: true,
        ..Idle::since(cx.cutoff(cx.settings.lock_stale_after))
    };
    if is_sealed(stat) || stat.modified > idle.since {
        return None;
    }
    let fault = git::fault(&entry.dir.open_dir(entry.name, stat).ok()?)?;
    let action = Action::new(ActionKind::Git, 0, fault);
    let removal = Removal::if_idle(cx, entry, stat, policy, idle, action);
    let report = |obstacle| removal::report(cx, entry.path, &policy, obstacle);
    removal.map_err(report).ok()
}

/// A clone that was not used after `since`, and is not in use now.
pub fn if_idle(
    cx: &Context,
    entry: Entry,
    stat: &Stat,
    policy: Policy,
    since: Time,
    action: Action,
) -> Result<Removal, Obstacle> {
    if !is_sealed(stat) {
        // An open clone is busy unless it has been left so for long.
        let idle = Idle {
            reads_count: true,
            ..Idle::since(since.min(cx.cutoff(cx.settings.stale_after)))
        };
        return Removal::if_idle(cx, entry, stat, policy, idle, action);
    }
    let was_kept = cx.root.clones.kept.locked().contains_key(&stat.id);
    if stat.changed > since || was_kept && cx.trigger == Trigger::Sweep {
        return Err(Obstacle::Recent);
    }
    let bytes = last_seen(cx, entry.name, stat).map_or(0, |size| size.allocated);
    Ok(Removal {
        path: entry.path.into(),
        stat: *stat,
        policy,
        action: Action { bytes, ..action },
        // Its size is not known, so it ends its batch.
        entries: usize::MAX / 2,
        proof: Box::new(Sealed(*stat)),
    })
}

/// Argo CD seals a clone when it is not using it, so the seal is the proof that it is idle.
struct Sealed(Stat);

impl Proof for Sealed {
    fn before(&self, _: &Context, clone: Entry, _: &Users) -> Result<(), Obstacle> {
        let name = OsStr::from_bytes(clone.name.to_bytes());
        let is_held = Process::others().and_then(|others| {
            let mut others = others.into_iter();
            others.try_fold(false, |held, it| Ok(held || it.holds_below(name)?))
        });
        match is_held.context("see what other processes hold") {
            Ok(false) => Ok(()),
            Ok(true) => Err(Obstacle::Recent),
            Err(error) => Err(Obstacle::Fault(error)),
        }
    }

    fn after(&self, cx: &Context, trash: Entry, users: &Users) -> Result<(), Obstacle> {
        let proved = match trash.dir.stat(trash.name) {
            Ok(now) if is_sealed(&now) => trash::prove_unused(cx, trash, &self.0, users),
            _ => Err(Obstacle::Recent),
        };
        if proved.is_err() {
            let mut kept = cx.root.clones.kept.locked();
            kept.insert(self.0.id, Instant::now());
        }
        proved
    }
}
