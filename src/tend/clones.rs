//! Clones that their generator seals with mode 000 while they are idle.
//!
//! The seal keeps one repository's build from reading another, so it is lifted only for a clone
//! that a process stands in. A clone is never sealed here: that would race the generator's next use.

use std::collections::HashMap;
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::idle::{Idle, Obstacle};
use super::pass::{Pass, action};
use super::sweep::{Usage, as_path};
use super::{Cause, git, permissions, removal};
use crate::Locked;
use crate::config::Care;
use crate::error::{Context, Result};
use crate::report::Deed;
use crate::volume::{Dir, Id, Place, Process, Stat, Time};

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
pub fn tend(pass: &Pass, place: Place, stat: &Stat, walk: impl FnOnce() -> Usage) -> Usage {
    if is_sealed(stat) && pass.settings.open_clones {
        open(pass, place, stat, "OPEN_CLONES is set");
    }
    if !is_sealed(stat) {
        return measure(pass, place.name, stat, walk);
    }
    let known = last_seen(pass, place.name, stat);
    Usage {
        allocated: known.map_or(0, |size| size.allocated),
        last_used: stat.changed,
        partial: known.is_none(),
    }
}

/// An event named a clone.
pub fn changed(pass: &Pass, place: Place, stat: &Stat, walk: impl FnOnce() -> Usage) {
    if is_sealed(stat) {
        if pass.settings.open_clones {
            open(pass, place, stat, "OPEN_CLONES is set");
        } else if let Some(Some(process)) = pass.check(place.path, occupant(pass, place.name, stat))
        {
            open(pass, place, stat, &format!("{process} has its cwd in it"));
        }
        return;
    }
    // Its debris and its size can be seen only now, while it is open: a sweep seldom finds it so.
    let has_budget = pass.settings.cache_max_bytes.is_some();
    if pass.cause == Cause::Handoff {
        git::clear_top(pass, place);
        if has_budget
            && last_seen(pass, place.name, stat)
                .is_none_or(|size| size.rest_until <= Instant::now())
        {
            measure(pass, place.name, stat, walk);
        }
    } else {
        pass.host.hand_off(pass.root, place.path);
        let open_for = Time::now().since(stat.changed);
        if has_budget && open_for < LONGEST_USE {
            pass.host.later(
                pass.root,
                place.path,
                (open_for / 4).max(Duration::from_millis(10)),
            );
        }
    }
}

/// Opens each sealed clone that a process stands in. This needs no listing of the root.
pub fn open_occupied(pass: &Pass, dir: &Dir) {
    let layout = pass.root.spec.layout;
    if !layout.has_clones() {
        return;
    }
    pass.root
        .clones
        .sizes
        .locked()
        .retain(|name, size| dir.stat(name).is_ok_and(|stat| stat.id == size.id));
    pass.root
        .clones
        .kept
        .locked()
        .retain(|_, since| since.elapsed() < RETRY_EVICTION);
    for process in pass
        .check(as_path(c""), Process::others().to("list processes"))
        .unwrap_or_default()
    {
        let cwd = process.cwd().unwrap_or_default();
        let clones = cwd
            .iter()
            .filter(|part| layout.care(part.as_bytes(), true).clone);
        for name in clones.filter_map(|part| CString::new(part.as_bytes()).ok()) {
            let place = Place {
                dir,
                name: &name,
                path: as_path(&name),
            };
            let Ok(stat) = dir.stat(&name) else { continue };
            if is_sealed(&stat)
                && pass.fence(place, &stat).is_none()
                && stands_in(process, &name, stat.id)
            {
                open(pass, place, &stat, &format!("{process} has its cwd in it"));
            }
        }
    }
}

fn occupant(pass: &Pass, name: &CStr, stat: &Stat) -> Result<Option<Process>> {
    let mut last = pass.root.clones.occupant.locked();
    if last.is_some_and(|process| stands_in(process, name, stat.id)) {
        return Ok(*last);
    }
    let found = Process::others()
        .to("list processes")?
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

fn open(pass: &Pass, place: Place, stat: &Stat, why: &str) {
    let opened = place
        .dir
        .pin(place.name, stat)
        .to("open the clone")
        .and_then(|node| {
            permissions::grant_as(
                pass,
                place.path,
                &node,
                OPEN,
                Deed::Clone,
                &format!("{why}: "),
            )
        });
    pass.check(place.path, opened);
}

fn last_seen(pass: &Pass, name: &CStr, stat: &Stat) -> Option<Size> {
    pass.root
        .clones
        .sizes
        .locked()
        .get(name)
        .copied()
        .filter(|size| size.id == stat.id)
}

fn measure(pass: &Pass, name: &CStr, stat: &Stat, walk: impl FnOnce() -> Usage) -> Usage {
    let start = Instant::now();
    let (mut usage, known) = (walk(), last_seen(pass, name, stat));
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
    pass.root.clones.sizes.locked().insert(name.into(), size);
    usage
}

/// The generator never mends a clone that a kill left without its basics, but it clones again if
/// the directory is gone.
pub fn remove_if_broken(pass: &Pass, place: Place, stat: &Stat, care: Care) -> bool {
    let idle = Idle {
        ignore_retries: true,
        ..Idle::since(pass.cutoff(pass.settings.lock_stale_after))
    };
    if is_sealed(stat) || stat.modified > idle.since {
        return false;
    }
    let fault = place
        .dir
        .open_dir(place.name, stat)
        .ok()
        .and_then(|clone| git::fault(&clone));
    fault.is_some_and(|fault| {
        removal::if_idle(pass, place, stat, care, idle, Deed::Git, fault).is_some()
    })
}

/// The seal itself says that the clone is idle.
pub fn evict_sealed(pass: &Pass, place: Place, stat: &Stat, allocated: u64, why: &str) -> bool {
    if pass.cause == Cause::Sweep && pass.root.clones.kept.locked().contains_key(&stat.id) {
        return false;
    }
    let name = OsStr::from_bytes(place.name.to_bytes());
    let is_held = Process::others().and_then(|others| {
        others.into_iter().try_fold(
            false,
            |held, process| Ok(held || process.holds_below(name)?),
        )
    });
    if pass.check(place.path, is_held.to("see what other processes hold")) != Some(false) {
        return false;
    }
    let evicted = pass.act(place.path, action(Deed::Eviction, allocated, why), || {
        removal::remove(pass, place, stat, |trash| {
            match trash.dir.stat(trash.name) {
                Ok(now) if is_sealed(&now) => removal::recheck_trash(pass, trash, stat, true),
                _ => Err(Obstacle::Recent),
            }
        })
    });
    if evicted.is_err() {
        pass.root
            .clones
            .kept
            .locked()
            .insert(stat.id, Instant::now());
    }
    pass.check(place.path, evicted).is_some()
}
