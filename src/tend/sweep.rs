//! Walks a root, or one path of it, and hands each entry to the duties that apply.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::budget::Budget;
use super::pass::Pass;
use super::permissions::{self, Repair};
use super::root::Open;
use super::{Cause, clones, git, output, processes, removal};
use crate::config::Care;
use crate::error::{Context, Error, Reason};
use crate::volume::{OWN_PREFIX, Place, Stat, Step, Time, Trash, Type, Walk, journal_of};

/// An event does not wait for a tree larger than this: a sweep takes over.
const MAX_EVENT_ENTRIES: usize = 2000;

/// What a walk saw of one entry and all below it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub allocated: u64,
    pub last_used: Time,
    /// Some of it could not be read.
    pub partial: bool,
}

impl Usage {
    fn add(&mut self, stat: &Stat) {
        self.allocated += stat.share();
        let read = if stat.kind == Type::File {
            stat.accessed
        } else {
            Time(0)
        };
        self.last_used = self.last_used.max(stat.touched()).max(read);
    }
}

/// Returns the bytes that are allocated below the root afterwards.
pub fn root(pass: &Pass, open: &Open) -> u64 {
    clones::open_occupied(pass, &open.dir);
    let (mut budget, mut newest) = (Budget::new(pass), removal::Newest::default());
    let mut walk = Walk::inside(&open.dir);
    while let Some(step) = open
        .listable
        .then(|| walk.step())
        .flatten()
        .filter(|_| pass.host.go_on())
    {
        let stat = match step {
            Step::Entry(stat) => stat,
            Step::Failed(error) => {
                pass.failed(walk.path(), Error::io("list the directory", &error));
                continue;
            }
            Step::Left => continue,
        };
        let place = walk.place();
        if Trash::is(place.name, &stat) {
            removal::finish(pass, place, &stat);
        } else if pass.fence(place, &stat).is_none() {
            let care = pass
                .root
                .spec
                .layout
                .care(place.name.to_bytes(), stat.is_dir());
            let went = (care.expires
                && !care.keep_newest
                && removal::if_stale(pass, place, &stat, care).is_some())
                || (care.clone && clones::remove_if_broken(pass, place, &stat, care));
            if !went {
                let usage = child(pass, open, place, &stat, care);
                budget.count(place.name, care, usage);
                newest.consider(pass, place.name, &stat, care);
            }
        }
    }
    let expired = newest.expire_others(pass, &open.dir);
    let remaining = budget.enforce(pass, &open.dir);
    processes::tend(pass, &open.dir);
    remaining.saturating_sub(expired)
}

/// Handles one path that an event named.
pub fn path(pass: &Pass, open: &Open, path: &Path) {
    let Some(top) = path.iter().next() else {
        // The root itself changed. A sweep repairs or replaces it.
        return pass.host.sweep_soon(pass.root);
    };
    // A watch can outlive a rename, so the way to the path is checked anew.
    let mut above = path
        .ancestors()
        .skip(1)
        .filter(|above| !above.as_os_str().is_empty());
    if above.any(|above| pass.is_fenced(above)) {
        return;
    }
    let reached = open.dir.reach(path, |place| {
        let stat = place.dir.stat(place.name)?;
        if pass.fence(place, &stat).is_some() || top.as_bytes().starts_with(OWN_PREFIX.as_bytes()) {
            return Ok(());
        }
        let care = pass
            .root
            .spec
            .layout
            .care(top.as_bytes(), stat.is_dir() || top != path);
        if care.clone && top == path {
            clones::changed(pass, place, &stat, || {
                tree(pass, open, place, &stat, Care::NONE)
            });
        } else if care.repair {
            tree(pass, open, place, &stat, care);
        }
        if care.evictable && pass.settings.cache_max_bytes.is_some() {
            pass.host.sweep_soon(pass.root);
        }
        Ok(())
    });
    // A directory on the way lost its permissions, and has an event of its own; or see the sweep.
    if reached
        .flatten()
        .is_err_and(|error: std::io::Error| error.kind() != std::io::ErrorKind::NotFound)
    {
        pass.host.sweep_soon(pass.root);
    }
}

fn child(pass: &Pass, open: &Open, place: Place, stat: &Stat, care: Care) -> Usage {
    let measure = || tree(pass, open, place, stat, care);
    if care.clone {
        clones::tend(pass, place, stat, measure)
    } else {
        measure()
    }
}

/// One entry, and all below it.
fn tree(pass: &Pass, open: &Open, place: Place, stat: &Stat, care: Care) -> Usage {
    let mut usage = Usage::default();
    if !stat.is_dir() {
        file(pass, open, place, stat, care).inspect(|after| usage.add(after));
        return usage;
    }
    let (mut walk, mut entries) = (Walk::from(place), 0);
    while let Some(step) = walk.step() {
        entries += 1;
        if pass.cause == Cause::Event && entries > MAX_EVENT_ENTRIES {
            pass.host.sweep_soon(pass.root);
            break;
        }
        if !pass.host.go_on() {
            break;
        }
        let failure: Error = match step {
            Step::Left => continue,
            Step::Entry(stat) if pass.fence(walk.place(), &stat).is_some() => continue,
            Step::Entry(stat) if !stat.is_dir() => {
                file(pass, open, walk.place(), &stat, care).inspect(|after| usage.add(after));
                continue;
            }
            Step::Entry(stat) => {
                usage.add(&stat);
                match directory(pass, &mut walk, &stat, care) {
                    Ok(entered) => {
                        usage.partial |= !entered;
                        continue;
                    }
                    Err(error) => error,
                }
            }
            Step::Failed(error) => Error::io("read the directory", &error),
        };
        usage.partial |= failure.reason != Reason::NotFound;
        // Where nothing is repaired, a closed directory is its generator's own affair.
        if care.repair || failure.reason != Reason::Forbidden {
            pass.failed(walk.path(), failure);
        }
    }
    usage
}

/// Repairs and watches a directory, and says whether the walk goes into it.
fn directory(pass: &Pass, walk: &mut Walk, stat: &Stat, care: Care) -> Result<bool, Error> {
    let repair = if care.repair {
        permissions::tend(pass, walk.place(), stat)
    } else {
        Repair::NotNeeded
    };
    // The watch comes before the listing, so that no new file falls between the two.
    let unseen = care.repair && pass.host.watch(pass.root, walk.path(), stat.id);
    if pass.cause == Cause::Event && !unseen && matches!(repair, Repair::NotNeeded) {
        return Ok(false);
    }
    match walk.enter(stat).to("open the directory") {
        Ok(_) => Ok(true),
        Err(error)
            if error.reason == Reason::Forbidden && matches!(repair, Repair::Outstanding) =>
        {
            Ok(false)
        }
        Err(error) => Err(permissions::explain(error, stat)),
    }
}

/// Anything but a directory. Returns how it stands afterwards, unless it is gone.
fn file(pass: &Pass, open: &Open, place: Place, stat: &Stat, care: Care) -> Option<Stat> {
    if let Some(inode) = journal_of(place.name.to_bytes()).filter(|_| care.bound) {
        output::settle_journal(pass, place, stat, inode);
        return None;
    }
    let mut stat = *stat;
    match care.repair.then(|| permissions::tend(pass, place, &stat)) {
        Some(Repair::Made) => stat = place.dir.stat(place.name).ok()?,
        Some(Repair::Outstanding) if stat.mode & 0o400 == 0 => return Some(stat),
        _ => {}
    }
    if stat.kind != Type::File {
        return Some(stat);
    }
    if care.bound && output::tend(pass, place, &stat) {
        stat = place.dir.stat(place.name).ok()?;
    }
    let cleared = care.git
        && pass.cause != Cause::Event
        && git::clear_if_debris(pass, &open.dir, place, &stat);
    (!cleared).then_some(stat)
}

/// The path of a child of the root.
pub fn as_path(name: &std::ffi::CStr) -> &Path {
    Path::new(OsStr::from_bytes(name.to_bytes()))
}
