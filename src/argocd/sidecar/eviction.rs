//! Which clones may go.
//!
//! A restarting repo-server adopts every directory that has a repository. So a clone is first set
//! aside under another UUID, where it is whole and its adoption does no harm. It gets a trash name
//! only when it has lost its `.git`.

use super::health::{self, ASIDE, GRACE};
use super::memory::{CloneState, Clones, is_opened};
use crate::reconcile::removal::{self, Disguise, IdleCriteria, KeepReason, Method, Removal};
use crate::reconcile::{Act, Eviction, Pass};
use crate::report::{Action, ActionKind};
use crate::sys::{Dir, Entry, Stat, Step, Time, Trash, Walk};

const METHOD: Method = Method::Disguised(&Disguise {
    prefix: ASIDE,
    // Without `.git`, go-git would try for a bare repository.
    vital: &[c".git", c"HEAD"],
});

/// A request that arrives meanwhile does not keep it. That is right only if the request would fail.
fn despite_retries(since: Time) -> IdleCriteria {
    IdleCriteria {
        retries_touch: Some(c"FETCH_HEAD"),
        ..IdleCriteria::since(since)
    }
}

/// A clone that must go whatever the budget: it is broken, or its removal was interrupted.
pub fn if_broken(pass: &Pass, clones: &Clones, clone: Entry, stat: &Stat) -> Option<Act<Removal>> {
    let (scope, settings) = (pass.scope, pass.scope.settings);
    let is_leftover =
        clone.name.to_bytes().starts_with(ASIDE.as_bytes()) || Trash::is(clone.name, stat);
    let mut action = Action::new(ActionKind::Recovery, 0, "its removal was interrupted");
    let idle = if stat.is_sealed() {
        // One that has been seen in use was adopted, and is a clone like any other.
        let is_adopted = |state: &mut CloneState| state.held.is_some() || state.allocated.is_some();
        if !is_leftover || clones.with(clone.name, stat, is_adopted) {
            return None;
        }
        IdleCriteria::SEALED
    } else {
        let dir = clone.dir.open_dir(clone.name, stat).ok()?;
        let seen = health::observe(pass, clones, clone, stat, &dir);
        if !is_leftover || may_be_in_the_making(stat, &dir) {
            let (lack, quiet) = seen.fault(settings.lock_stale_after)?;
            action = Action::new(ActionKind::Git, 0, lack.description());
            despite_retries(scope.cutoff(quiet).max(pass.root.generator_started()))
        } else if seen.lack.is_some() {
            IdleCriteria::ANY_AGE
        } else {
            // It may have been adopted, and be serving a request of processes that we cannot see.
            unused_for_stale_after(pass, Time::now())
        }
    };
    let proposed = removal::propose(pass, clone, stat, idle, METHOD, action);
    removal::or_report(pass, clone.path, stat, proposed)
}

/// A clone that is not in use.
pub fn if_idle(
    pass: &Pass,
    clones: &Clones,
    clone: Entry,
    stat: &Stat,
    eviction: Eviction,
) -> Result<Act<Removal>, KeepReason> {
    let (since, mut action) = (eviction.unused_since, eviction.action);
    let idle = if stat.is_sealed() {
        let (used, allocated) = clones.with(clone.name, stat, |state| {
            state.sealed(stat, pass.root.generator_started());
            (state.used, state.allocated)
        });
        if used > since {
            return Err(KeepReason::Recent);
        }
        action.bytes = allocated.unwrap_or(0);
        IdleCriteria::SEALED
    } else if let Ok(dir) = clone.dir.open_dir(clone.name, stat)
        && health::observe(pass, clones, clone, stat, &dir).is_stuck(eviction.is_ordered)
        && stat.changed <= since
    {
        let since = since.min(pass.scope.cutoff(GRACE));
        if eviction.is_ordered {
            despite_retries(since)
        } else {
            // Its last request may be the first after an outage, and about to succeed.
            IdleCriteria::since(since)
        }
    } else {
        unused_for_stale_after(pass, since)
    };
    removal::propose(pass, clone, stat, idle, METHOD, action)
}

/// No render lasts this long without a new request, and each request reads the clone.
fn unused_for_stale_after(pass: &Pass, since: Time) -> IdleCriteria {
    let stale = pass.scope.cutoff(pass.scope.settings.stale_after);
    IdleCriteria {
        reads_count: true,
        ..IdleCriteria::since(since.min(stale))
    }
}

/// A clone that Argo CD is making has had no `chmod`, and holds nothing but `.git`.
fn may_be_in_the_making(stat: &Stat, dir: &Dir) -> bool {
    let mut walk = Walk::inside(dir);
    while let Some(step) = walk.step() {
        if matches!(step, Step::Entry(_)) && walk.entry().name != c".git" {
            return false;
        }
    }
    !is_opened(stat)
}
