//! The one check that guards every removal: it proves a tree idle, or says why the tree stays.
//!
//! Any error is an answer of "no". The check changes nothing and reports nothing.

use std::io;
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;

use super::criteria::{IdleCriteria, KeepReason};
use super::holders::{self, ProcessScan};
use crate::config::Unit;
use crate::display;
use crate::error::{Error, ErrorContext, Reason};
use crate::reconcile::denial::explain;
use crate::reconcile::pass::Pass;
use crate::reconcile::{in_use, units};
use crate::sys::{Dir, Entry, Stat, Step, Time, Type, Walk, is_flocked};

/// A file time further ahead than this is no mere difference between two clocks.
const MAX_SKEW: Duration = Duration::from_secs(60);

/// How much is checked. Each depth includes those before it, and costs more.
#[derive(Clone, Copy)]
pub enum Depth<'a> {
    /// Times, rules and what pins a tree. No file is opened.
    Age,
    /// Visible processes, `flock`, and repositories that borrow from it.
    Holders(&'a ProcessScan<'a>),
    /// A lease on each file, which also sees other PID namespaces. For that moment, someone else's
    /// `open` with `O_NONBLOCK` fails, so it is tried only on a tree that is otherwise ready to go.
    Leases(&'a ProcessScan<'a>),
}

impl<'a> Depth<'a> {
    fn holders(self) -> Option<&'a ProcessScan<'a>> {
        match self {
            Depth::Age => None,
            Depth::Holders(holders) | Depth::Leases(holders) => Some(holders),
        }
    }
}

/// The size of an idle tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TreeSize {
    /// `None` for a sealed tree.
    pub bytes: Option<u64>,
    pub entries: usize,
    /// It has a `HEAD` or `objects`, as every git repository and every store of objects does.
    pub may_lend: bool,
}

/// Calls `work` with the place of `path`.
pub fn at<T>(
    pass: &Pass,
    path: &Path,
    work: impl FnOnce(Entry) -> Result<T, KeepReason>,
) -> Result<T, KeepReason> {
    match pass.dir.reach(path, work).context("reach it") {
        Ok(result) => result,
        // A directory on the way was removed, closed or covered just now.
        Err(Error {
            reason: Reason::NotFound | Reason::Forbidden | Reason::Pinned,
            ..
        }) => Err(KeepReason::Recent),
        Err(error) => Err(KeepReason::Fault(error)),
    }
}

/// No directory between `path` and the root may be locked.
pub fn parents(pass: &Pass, path: &Path) -> Result<(), KeepReason> {
    match in_use::locked_parent(pass.dir, path) {
        Ok(None) => Ok(()),
        Ok(Some(parent)) => Err(KeepReason::held(Reason::Busy, parent, "is locked")),
        Err(error) => Err(unreadable(path, &error, None)),
    }
}

/// Checks a directory without what is in it. `rmdir` itself refuses one that is not empty.
pub fn directory(pass: &Pass, dir: Entry, holders: &ProcessScan) -> Result<(), KeepReason> {
    let failed = |error| unreadable(dir.path, &error, None);
    let stat = dir.dir.stat(dir.name).map_err(failed)?;
    if let Some(why) = pass.scope.skip_reason(dir, &stat) {
        return Err(KeepReason::held(Reason::Pinned, dir.path, why));
    }
    holders.check(dir.path, dir.path, &stat)?;
    let opened = dir.dir.open_dir(dir.name, &stat);
    if opened.and_then(is_flocked).map_err(failed)? {
        return Err(KeepReason::held(Reason::Busy, dir.path, "is locked"));
    }
    Ok(())
}

/// Checks `top` and all below it.
pub fn tree(
    pass: &Pass,
    top: Entry,
    idle: &IdleCriteria,
    depth: Depth,
) -> Result<TreeSize, KeepReason> {
    if idle.reads_count && pass.root.reads.last_possible(top.path) > idle.since {
        return Err(KeepReason::Recent);
    }
    let (mut walk, mut extent) = (Walk::from(top), TreeSize::default());
    // A reason that is worth saying only if the whole tree turns out to be old.
    let mut obstacle = None;
    // Set just after entering a directory that this user cannot empty.
    let mut undeletable: Option<Error> = None;
    while let Some(step) = walk.step() {
        if pass.agenda.is_cancelled() {
            return Err(KeepReason::Recent);
        }
        let in_undeletable = undeletable.take();
        let stat = match step {
            Step::Entry(stat) => stat,
            Step::Left => continue,
            Step::Failed(error) => return Err(unreadable(walk.path(), &error, None)),
        };
        let (entry, is_top) = (walk.entry(), walk.depth() == 0);
        if is_top && idle.sealed_is_idle && stat.is_sealed() {
            return sealed(entry, depth);
        }
        obstacle = obstacle.or(age(pass, entry, &stat, is_top, idle)?);
        obstacle = obstacle.or(in_undeletable.map(KeepReason::Fault));
        if let Some(why) = pin(pass, entry, &stat) {
            obstacle = obstacle.or(Some(KeepReason::held(Reason::Pinned, entry.path, why)));
            continue;
        }
        // The scan of the processes cannot tell a reader from a writer.
        if let Some(holders) = depth.holders()
            && !idle.is_damaged
        {
            holders.check(top.path, entry.path, &stat)?;
        }
        *extent.bytes.get_or_insert(0) += stat.share();
        extent.entries += 1;
        extent.may_lend |= [c"HEAD", c"objects"].contains(&entry.name);
        let is_held = match (stat.kind, depth) {
            (Type::Dir, _) => walk.enter(&stat).and_then(|dir| {
                undeletable = why_undeletable(dir, &stat);
                Ok(depth.holders().is_some() && is_flocked(dir)?)
            }),
            (Type::File, Depth::Holders(_)) => in_use::is_locked(entry, &stat),
            (Type::File, Depth::Leases(_)) if idle.is_damaged => {
                in_use::is_written(entry, &stat, pass.dir)
            }
            (Type::File, Depth::Leases(_)) => in_use::is_open(entry, &stat, pass.dir),
            _ => Ok(false),
        };
        if is_held.map_err(|error| unreadable(walk.path(), &error, Some(&stat)))? {
            let why = "is locked or open";
            return Err(KeepReason::held(Reason::Busy, walk.path(), why));
        }
    }
    match obstacle {
        Some(obstacle) => Err(obstacle),
        None if extent.entries == 0 => Err(KeepReason::Recent),
        None => Ok(extent),
    }
}

/// Fails if one entry is too young. A time in the future is returned as an obstacle.
fn age(
    pass: &Pass,
    entry: Entry,
    stat: &Stat,
    is_top: bool,
    idle: &IdleCriteria,
) -> Result<Option<KeepReason>, KeepReason> {
    let mut since = idle.since;
    if !is_top && !idle.is_renamed {
        let policy = units::policy(pass.scope, entry.path, stat.is_dir());
        if policy.unit != Unit::No {
            return Err(KeepReason::Divided);
        }
        if let Some(longer) = policy.max_age.filter(|&age| age > idle.age) {
            since = pass.scope.cutoff(longer);
        }
    }
    let last_use = idle.last_use(entry.name, stat, is_top);
    if last_use <= since {
        return Ok(None);
    }
    if last_use < Time::now().plus(MAX_SKEW) {
        return Err(KeepReason::Recent);
    }
    let path = display::name(entry.path);
    let why = format!("it cannot age: {path} has a time in the future");
    Ok(Some(KeepReason::Fault(Error::new(Reason::ClockSkew, why))))
}

/// Why an entry pins its tree, if it does.
fn pin(pass: &Pass, entry: Entry, stat: &Stat) -> Option<&'static str> {
    // A keyring that a preset's generator has leaked holds the sockets of its agents, such as
    // `S.gpg-agent`. They must not keep the keys there: an agent ends when its directory goes.
    let is_gnupg = || !pass.scope.spec.is_plain() && entry.name.to_bytes().starts_with(b"S.");
    if stat.kind == Type::Socket && !is_gnupg() {
        return Some("is a socket");
    }
    pass.scope.skip_reason(entry, stat)
}

/// All that can be told of a tree that cannot be entered.
fn sealed(top: Entry, depth: Depth) -> Result<TreeSize, KeepReason> {
    if matches!(depth, Depth::Holders(_)) {
        holders::check_by_name(top)?;
    }
    Ok(TreeSize::default())
}

fn why_undeletable(dir: &Dir, stat: &Stat) -> Option<Error> {
    if stat.is_ours() {
        return None;
    }
    let is_sticky = stat.mode & 0o1000 != 0;
    let writable = if is_sticky {
        Err(Errno::EPERM.into())
    } else {
        dir.check_writable()
    };
    let error = writable.context("remove it whole").err()?;
    Some(explain(error, stat))
}

fn unreadable(path: &Path, error: &io::Error, stat: Option<&Stat>) -> KeepReason {
    if error.kind() == io::ErrorKind::NotFound {
        return KeepReason::Recent;
    }
    let verb = format!("tell whether {} is in use", display::name(path));
    let error = Error::io(verb, error);
    if error.reason != Reason::Forbidden {
        return KeepReason::Fault(error);
    }
    match stat {
        // No repair will look at a file that its owner can read, such as another user's secret.
        Some(file) if !file.is_dir() && file.mode & 0o400 != 0 => {
            KeepReason::Fault(explain(error, file))
        }
        Some(stat) => KeepReason::Unreadable(explain(error, stat)),
        None => KeepReason::Unreadable(error),
    }
}
