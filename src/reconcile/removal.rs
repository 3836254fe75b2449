//! Removes children of a root that are provably idle: whole, or not at all.

use std::collections::HashMap;
use std::ffi::{CStr, CString};

use super::clones::is_sealed;
use super::context::{Context, action};
use super::idle::{Idle, Obstacle, prove};
use super::permissions::explain;
use super::sweep::as_path;
use crate::config::Policy;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::report::ActionKind;
use crate::volume::{Dir, Entry, InodeLock, Stat, Time, Trash, Type, delete};

/// Returns the bytes that were freed, if the child went.
pub fn if_stale(cx: &Context, entry: Entry, stat: &Stat, policy: Policy) -> Option<u64> {
    let age = cx.settings.stale_after;
    let idle = Idle::since(cx.cutoff(age));
    if stat.changed > idle.since && stat.changed <= Time::now() {
        return None;
    }
    let why = format!("unchanged for {}", humantime::format_duration(age));
    if_idle(cx, entry, stat, policy, idle, ActionKind::Stale, &why)
}

pub fn if_idle(
    cx: &Context,
    entry: Entry,
    stat: &Stat,
    policy: Policy,
    idle: Idle,
    kind: ActionKind,
    why: &str,
) -> Option<u64> {
    if stat.kind == Type::Socket {
        return None;
    }
    let proven = prove(cx, entry, idle, None).and_then(|_| recheck(cx, entry, idle, false));
    let obstacle = match proven {
        Ok(bytes) => {
            let still_idle = |trash: Entry| {
                recheck(
                    cx,
                    trash,
                    Idle {
                        moved: true,
                        ..idle
                    },
                    stat.is_dir(),
                )
            };
            let removed = cx.act(entry.path, action(kind, bytes, why), || {
                remove(cx, entry, stat, still_idle)
            });
            return cx.check(entry.path, removed);
        }
        Err(obstacle) => obstacle,
    };
    match obstacle {
        Obstacle::Recent => {}
        Obstacle::Held(error) => cx.note(entry.path, error),
        // The repair that comes next either opens it, or says why it cannot.
        Obstacle::Unreadable(_) if policy.repair => {}
        Obstacle::Unreadable(error) | Obstacle::Fault(error) => cx.failed(entry.path, error),
    }
    None
}

pub fn recheck(cx: &Context, entry: Entry, idle: Idle, fresh: bool) -> Result<u64, Obstacle> {
    let users = cx.users(fresh).map_err(Obstacle::Fault)?;
    prove(cx, entry, idle, Some(&users))
}

/// Whether anyone uses an entry that was renamed away. It is out of its generator's reach there, so
/// a sealed one can be opened and looked into, and sealed again if it must stay.
pub fn recheck_trash(
    cx: &Context,
    trash: Entry,
    seen: &Stat,
    fresh: bool,
) -> Result<u64, Obstacle> {
    let node = trash
        .dir
        .pin(trash.name, seen)
        .context("open it")
        .map_err(Obstacle::Fault)?;
    let mode = node.stat.mode;
    let is_opened =
        is_sealed(&node.stat) && !cx.settings.dry_run && node.chmod(mode | 0o700).is_ok();
    let proven = recheck(cx, trash, Idle::since(Time(i64::MAX)), fresh);
    if is_opened && proven.is_err() {
        let _ = node.chmod(mode);
    }
    proven
}

/// Renames an entry away, and deletes it if `still_idle` agrees. If someone took it between our
/// last look and the rename, they get it back whole, and the result is `NotFound`.
pub fn remove(
    cx: &Context,
    entry: Entry,
    seen: &Stat,
    still_idle: impl FnOnce(Entry) -> Result<u64, Obstacle>,
) -> Result<u64> {
    let taken = || Error::new(Reason::NotFound, "it was taken into use");
    let _lock = InodeLock::to_change(entry.dir, seen.id)
        .context("claim it")?
        .ok_or_else(taken)?;
    if entry.dir.stat(entry.name).context("look at it")?.changed != seen.changed {
        return Err(taken());
    }
    let trash = match Trash::put(entry, seen).context("remove it") {
        // A full volume may have no room for another name. A file goes whole without one.
        Err(error) if error.reason == Reason::InsufficientStorage && !seen.is_dir() => {
            return delete(entry, || false).context("remove it");
        }
        put => put.map_err(|error| explain(error, seen))?,
    };
    let error = match still_idle(trash.entry()) {
        Ok(_) => return delete(trash.entry(), || cx.scheduler.is_cancelled()).context("remove it"),
        Err(Obstacle::Recent | Obstacle::Held(_)) => taken(),
        Err(Obstacle::Unreadable(error) | Obstacle::Fault(error)) => error,
    };
    trash.put_back().context("put it back")?;
    Err(error)
}

/// Deletes what was put away by a run that ended before it could.
pub fn finish(cx: &Context, entry: Entry, stat: &Stat) {
    let Some(Some(_lock)) = cx.check(
        entry.path,
        InodeLock::to_change(entry.dir, stat.id).context("claim it"),
    ) else {
        return;
    };
    // Someone may have got in just before the rename, and the run could not give it back.
    match recheck_trash(cx, entry, stat, false) {
        Err(Obstacle::Held(error)) => return cx.note(entry.path, error),
        Err(Obstacle::Fault(error)) if error.reason == Reason::TooManyOpenFiles => {
            return cx.failed(entry.path, error);
        }
        _ => {}
    }
    let finished = cx.act(
        entry.path,
        action(ActionKind::Recovery, 0, "its removal was interrupted"),
        || delete(entry, || cx.scheduler.is_cancelled()).context("finish its removal"),
    );
    cx.check(entry.path, finished);
}

/// The children of rules whose newest child is live, by the rule's prefix.
#[derive(Default)]
pub struct Newest(HashMap<usize, Vec<(CString, Stat, Policy)>>);

impl Newest {
    pub fn consider(&mut self, _cx: &Context, name: &CStr, stat: &Stat, policy: Policy) {
        if let Some(rule) = policy.keep_newest {
            self.0
                .entry(rule)
                .or_default()
                .push((name.into(), *stat, policy));
        }
    }

    /// Returns the bytes that were freed. A child that is the newest by either time stays.
    pub fn expire_others(self, cx: &Context, dir: &Dir) -> u64 {
        let born = |stat: &Stat| stat.born.unwrap_or(stat.changed);
        let mut freed = 0;
        for children in self.0.values() {
            let last_born = children.iter().map(|(_, stat, _)| born(stat)).max();
            let last_modified = children.iter().map(|(_, stat, _)| stat.modified).max();
            for (name, stat, policy) in children {
                if Some(born(stat)) != last_born && Some(stat.modified) != last_modified {
                    freed += if_stale(
                        cx,
                        Entry {
                            dir,
                            name,
                            path: as_path(name),
                        },
                        stat,
                        *policy,
                    )
                    .unwrap_or(0);
                }
            }
        }
        freed
    }
}
