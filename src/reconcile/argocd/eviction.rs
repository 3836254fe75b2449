//! Which clones may go, and how one goes so that a restarting repo-server never adopts trash.
//!
//! A clone is first set aside under another UUID. It is whole there, so it does no harm if it is
//! adopted, and it is then left alone. Only when it has lost its `.git` does it get a trash name.

use std::cell::Cell;
use std::ffi::{CString, OsStr};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use super::health;
use super::memory::State;
use super::seal::{OPEN, is_sealed};
use crate::Locked;
use crate::config::Policy;
use crate::error::ErrorContext;
use crate::reconcile::context::Context;
use crate::reconcile::idle::{Idle, Obstacle};
use crate::reconcile::removal::{self, Proof, Removal};
use crate::reconcile::scheduler::Trigger;
use crate::report::{Action, ActionKind};
use crate::sys::{Dir, Entry, PathFd, Process, Stat, Time, Trash, Users};

/// Begins the name of a clone that is set aside. Argo CD's own UUIDs are of version 4.
const ASIDE: &str = "7a11b00d-0000-0000-0000-";
const RETRY_EVICTION: Duration = Duration::from_secs(60);
const ANY_AGE: Time = Time(i64::MAX);

/// A clone that must go whatever the budget: it is broken, or its removal was interrupted.
pub fn if_unfit(cx: &Context, entry: Entry, stat: &Stat, policy: Policy) -> Option<Removal> {
    let is_leftover =
        entry.name.to_bytes().starts_with(ASIDE.as_bytes()) || Trash::is(entry.name, stat);
    let recovery = Action::new(ActionKind::Recovery, 0, "its removal was interrupted");
    let removal = if is_sealed(stat) {
        // One that has been seen in use was adopted, and is a clone like any other.
        let is_adopted = |state: &mut State| state.held.is_some() || state.allocated.is_some();
        if !is_leftover || cx.root.clones.with(entry.name, stat, is_adopted) {
            return None;
        }
        if_sealed(cx, entry, stat, policy, recovery)
    } else {
        let clone = entry.dir.open_dir(entry.name, stat).ok()?;
        let (idle, action) = if !is_leftover || health::may_be_in_the_making(stat, &clone) {
            let (lack, since) = health::fault(cx, entry, stat, &clone)?;
            let action = Action::new(ActionKind::Git, 0, lack.description());
            (despite_retries(since), action)
        } else if crate::git::lack(&clone).is_some() {
            (Idle::since(ANY_AGE), recovery)
        } else {
            // It may have been adopted, and be serving a request of processes that we cannot see.
            (Idle::since(cx.cutoff(cx.settings.stale_after)), recovery)
        };
        if_open(cx, entry, stat, policy, idle, action)
    };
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
    if is_sealed(stat) {
        let used = cx.root.clones.with(entry.name, stat, |state| {
            state.sealed(stat, cx.root.generator_started());
            state.used
        });
        return match used > since {
            true => Err(Obstacle::Recent),
            false => if_sealed(cx, entry, stat, policy, action),
        };
    }
    let clone = entry.dir.open_dir(entry.name, stat);
    let idle = match clone.is_ok_and(|clone| health::is_stuck(cx, entry, stat, &clone)) {
        true if stat.changed <= since => despite_retries(since.min(cx.cutoff(health::GRACE))),
        // An open clone is busy unless it has been left so for long.
        _ => Idle {
            reads_count: true,
            ..Idle::since(since.min(cx.cutoff(cx.settings.stale_after)))
        },
    };
    if_open(cx, entry, stat, policy, idle, action)
}

fn despite_retries(since: Time) -> Idle {
    Idle {
        ignore_retries: true,
        ..Idle::since(since)
    }
}

fn if_open(
    cx: &Context,
    entry: Entry,
    stat: &Stat,
    policy: Policy,
    idle: Idle,
    action: Action,
) -> Result<Removal, Obstacle> {
    Ok(Removal {
        proof: Unused::proof(stat, idle),
        ..Removal::if_idle(cx, entry, stat, policy, idle, action)?
    })
}

/// Argo CD seals a clone when it is not using it, so the seal is the proof that it is idle.
fn if_sealed(
    cx: &Context,
    entry: Entry,
    stat: &Stat,
    policy: Policy,
    action: Action,
) -> Result<Removal, Obstacle> {
    let clones = &cx.root.clones;
    let (bytes, kept_at) = clones.with(entry.name, stat, |it| (it.allocated, it.kept_at));
    if cx.trigger == Trigger::Sweep && kept_at.is_some_and(|it| it.elapsed() < RETRY_EVICTION) {
        return Err(Obstacle::Recent);
    }
    Ok(Removal {
        path: entry.path.into(),
        stat: *stat,
        policy,
        action: Action {
            bytes: bytes.unwrap_or(0),
            ..action
        },
        // The number of its entries is not known, so it ends its batch.
        entries: usize::MAX / 2,
        proof: Unused::proof(stat, Idle::since(ANY_AGE)),
    })
}

struct Unused {
    seen: Stat,
    idle: Idle,
    /// Its change time after our own last change to it.
    changed: Cell<Time>,
}

impl Proof for Unused {
    fn before(&self, cx: &Context, clone: Entry, users: &Users) -> Result<(), Obstacle> {
        if !is_sealed(&self.seen) {
            return self.idle.before(cx, clone, users);
        }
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

    fn put_away(&self, clone: Entry, seen: &Stat) -> io::Result<Trash> {
        let name = format!("{ASIDE}{:012x}", Time::now().0 & 0xffff_ffff_ffff);
        let aside = Trash::put_as(clone, seen, CString::new(name)?)?;
        let now = clone.dir.stat(aside.entry(clone).name)?;
        self.changed.set(now.changed);
        Ok(aside)
    }

    fn after(
        &self,
        cx: &Context,
        aside: &mut Trash,
        clone: Entry,
        users: &Users,
    ) -> Result<(), Obstacle> {
        let node = clone.dir.pin(aside.entry(clone).name, &self.seen);
        let node = node.context("open it").map_err(Obstacle::Fault)?;
        let is_untouched = || (node.restat()).is_ok_and(|it| it.changed == self.changed.get());
        let mut proved = Err(Obstacle::Recent);
        if is_untouched() {
            let opened = self.set_mode(&node, self.seen.mode | OPEN);
            let opened = opened.context("open it").map_err(Obstacle::Fault);
            proved = opened.and_then(|()| self.idle.after(cx, aside, clone, users));
        }
        if !is_untouched() {
            // A repo-server has started, and knows the clone by its new name.
            aside.leave();
            return Err(Obstacle::Recent);
        }
        let gutted = proved.and_then(|()| {
            let gutted = node.open_dir().and_then(|dir| gut(&dir));
            gutted.context("remove it").map_err(Obstacle::Fault)
        });
        if gutted.is_err() {
            let _ = self.set_mode(&node, self.seen.mode);
            let keep = |state: &mut State| state.kept_at = Some(Instant::now());
            cx.root.clones.with(clone.name, &self.seen, keep);
            return gutted;
        }
        // If this fails, it is deleted under the name that it has.
        let _ = aside.mark_gutted(clone.dir, self.seen.id);
        let mut states = cx.root.clones.states.locked();
        states.retain(|_, it| it.identity != (self.seen.id.ino, self.seen.born));
        Ok(())
    }
}

impl Unused {
    fn proof(seen: &Stat, idle: Idle) -> Box<dyn Proof> {
        Box::new(Unused {
            seen: *seen,
            idle,
            changed: Cell::default(),
        })
    }

    /// Only a sealed clone needs it. It is out of its generator's reach by then.
    fn set_mode(&self, node: &PathFd, mode: u32) -> io::Result<()> {
        if is_sealed(&self.seen) {
            node.chmod(mode)?;
            self.changed.set(node.restat()?.changed);
        }
        Ok(())
    }
}

/// After this, go-git finds no repository in it. Without `.git` it would try for a bare one.
fn gut(clone: &Dir) -> io::Result<()> {
    let away = CString::new(format!(".git-{}", Time::now().0))?;
    match clone.rename(c".git", &away) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => _ = clone.unlink(c"HEAD"),
    }
    Ok(())
}
