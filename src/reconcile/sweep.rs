//! Walks a root, or one path of it, and hands each entry to the duties that apply.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::budget::CacheBudget;
use super::context::Context;
use super::permissions::{self, Repair};
use super::root::Open;
use super::{Trigger, clones, git, output, processes, removal};
use crate::config::Policy;
use crate::error::{Error, ErrorContext, Reason};
use crate::volume::{Entry, OWN_PREFIX, Stat, Step, Time, Trash, Type, Walk, journal_of};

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
pub fn root(cx: &Context, open: &Open) -> u64 {
    clones::open_occupied(cx, &open.dir);
    let (mut budget, mut newest) = (CacheBudget::new(cx), removal::Newest::default());
    let mut walk = Walk::inside(&open.dir);
    while let Some(step) = open
        .listable
        .then(|| walk.step())
        .flatten()
        .filter(|_| !cx.scheduler.is_cancelled())
    {
        let stat = match step {
            Step::Entry(stat) => stat,
            Step::Failed(error) => {
                cx.failed(walk.path(), Error::io("list the directory", &error));
                continue;
            }
            Step::Left => continue,
        };
        let entry = walk.entry();
        if Trash::is(entry.name, &stat) {
            removal::finish(cx, entry, &stat);
        } else if cx.skip_reason(entry, &stat).is_none() {
            let policy = cx.policy(entry.path, stat.is_dir());
            let went = ((policy.is_unit() && cx.root.spec.role == crate::config::Role::Work)
                && policy.keep_newest.is_none()
                && removal::if_stale(cx, entry, &stat, policy).is_some())
                || (policy.clone && clones::remove_if_broken(cx, entry, &stat, policy));
            if !went {
                let usage = child(cx, open, entry, &stat, policy);
                budget.count(entry.name, policy, usage);
                newest.consider(cx, entry.name, &stat, policy);
            }
        }
    }
    let expired = newest.expire_others(cx, &open.dir);
    let remaining = budget.enforce(cx, &open.dir);
    processes::reconcile(cx, &open.dir);
    remaining.saturating_sub(expired)
}

/// Handles one path that an event named.
pub fn path(cx: &Context, open: &Open, path: &Path) {
    let Some(top) = path.iter().next() else {
        // The root itself changed. A sweep repairs or replaces it.
        return cx.scheduler.sweep_soon(cx.root);
    };
    // A watch can outlive a rename, so the way to the path is checked anew.
    let mut above = path
        .ancestors()
        .skip(1)
        .filter(|above| !above.as_os_str().is_empty());
    if above.any(|above| cx.is_skipped(above)) {
        return;
    }
    let reached = open.dir.reach(path, |entry| {
        let stat = entry.dir.stat(entry.name)?;
        if cx.skip_reason(entry, &stat).is_some()
            || top.as_bytes().starts_with(OWN_PREFIX.as_bytes())
        {
            return Ok(());
        }
        let policy = cx.policy(top.as_ref(), stat.is_dir() || top != path);
        if policy.clone && top == path {
            clones::changed(cx, entry, &stat, || {
                tree(
                    cx,
                    open,
                    entry,
                    &stat,
                    Policy {
                        git: false,
                        ..policy
                    },
                )
            });
        } else if policy.repair {
            tree(cx, open, entry, &stat, policy);
        }
        if (policy.is_unit() && cx.root.spec.role == crate::config::Role::Cache)
            && cx.settings.cache_max_bytes.is_some()
        {
            cx.scheduler.sweep_soon(cx.root);
        }
        Ok(())
    });
    // A directory on the way lost its permissions, and has an event of its own; or see the sweep.
    if reached
        .flatten()
        .is_err_and(|error: std::io::Error| error.kind() != std::io::ErrorKind::NotFound)
    {
        cx.scheduler.sweep_soon(cx.root);
    }
}

fn child(cx: &Context, open: &Open, entry: Entry, stat: &Stat, policy: Policy) -> Usage {
    let measure = || tree(cx, open, entry, stat, policy);
    if policy.clone {
        clones::reconcile(cx, entry, stat, measure)
    } else {
        measure()
    }
}

/// One entry, and all below it.
fn tree(cx: &Context, open: &Open, entry: Entry, stat: &Stat, policy: Policy) -> Usage {
    let mut usage = Usage::default();
    if !stat.is_dir() {
        file(cx, open, entry, stat, policy).inspect(|after| usage.add(after));
        return usage;
    }
    let (mut walk, mut entries) = (Walk::from(entry), 0);
    while let Some(step) = walk.step() {
        entries += 1;
        if cx.trigger == Trigger::Event && entries > MAX_EVENT_ENTRIES {
            cx.scheduler.sweep_soon(cx.root);
            break;
        }
        if cx.scheduler.is_cancelled() {
            break;
        }
        let failure: Error = match step {
            Step::Left => continue,
            Step::Entry(stat) if cx.skip_reason(walk.entry(), &stat).is_some() => continue,
            Step::Entry(stat) if !stat.is_dir() => {
                file(cx, open, walk.entry(), &stat, policy).inspect(|after| usage.add(after));
                continue;
            }
            Step::Entry(stat) => {
                usage.add(&stat);
                match directory(cx, &mut walk, &stat, policy) {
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
        if policy.repair || failure.reason != Reason::Forbidden {
            cx.failed(walk.path(), failure);
        }
    }
    usage
}

/// Repairs and watches a directory, and says whether the walk goes into it.
fn directory(cx: &Context, walk: &mut Walk, stat: &Stat, policy: Policy) -> Result<bool, Error> {
    let repair = if policy.repair {
        permissions::reconcile(cx, walk.entry(), stat)
    } else {
        Repair::NotNeeded
    };
    // The watch comes before the listing, so that no new file falls between the two.
    let unseen = policy.repair && cx.scheduler.watch(cx.root, walk.path(), stat.id);
    if cx.trigger == Trigger::Event && !unseen && matches!(repair, Repair::NotNeeded) {
        return Ok(false);
    }
    match walk.enter(stat).context("open the directory") {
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
fn file(cx: &Context, open: &Open, entry: Entry, stat: &Stat, policy: Policy) -> Option<Stat> {
    if let Some(inode) = journal_of(entry.name.to_bytes()).filter(|_| policy.bound) {
        output::settle_journal(cx, entry, stat, inode);
        return None;
    }
    let mut stat = *stat;
    match policy
        .repair
        .then(|| permissions::reconcile(cx, entry, &stat))
    {
        Some(Repair::Made) => stat = entry.dir.stat(entry.name).ok()?,
        Some(Repair::Outstanding) if stat.mode & 0o400 == 0 => return Some(stat),
        _ => {}
    }
    if stat.kind != Type::File {
        return Some(stat);
    }
    if policy.bound && output::reconcile(cx, entry, &stat) {
        stat = entry.dir.stat(entry.name).ok()?;
    }
    let cleared = policy.git
        && cx.trigger != Trigger::Event
        && git::clear_if_debris(cx, &open.dir, entry, &stat);
    (!cleared).then_some(stat)
}

/// The path of a child of the root.
pub fn as_path(name: &std::ffi::CStr) -> &Path {
    Path::new(OsStr::from_bytes(name.to_bytes()))
}
