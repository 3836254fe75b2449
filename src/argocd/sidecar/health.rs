//! What can be seen of an open clone, and whether that proves it unused or broken.
//!
//! An open clone is in use until that is disproved. The repo-server changes a clone's mode only
//! while no render shares it, and every render follows a checkout, which writes git's index. So if
//! the index is older than the `chmod`, nothing renders.

use std::ffi::CStr;
use std::io::ErrorKind;
use std::time::Duration;

use super::memory::{CloneFailure, Clones, is_gone, is_opened};
use crate::git::Lack;
use crate::reconcile::{Pass, Trigger, permissions, reach};
use crate::sys::{Dir, Entry, Stat, Time, Type};

/// The time in which a request comes to its first git command, and a shim begins its repair.
pub const GRACE: Duration = Duration::from_secs(2);
/// At the default `ARGOCD_EXEC_TIMEOUT`, a request has its checkout within this time, or has failed.
pub const LONGEST_CHECKOUT: Duration = Duration::from_secs(120);
/// Begins the name of a clone that is being removed. Argo CD's own UUIDs are of version 4.
pub const ASIDE: &str = "7a11b00d-0000-0000-0000-";
/// A request that succeeds can have two commands that fail.
const FAILED_COMMANDS: u32 = 3;
/// Argo CD asks again every three minutes by default. A clone in which nothing has failed for this
/// long is no longer asked for, as when its application was deleted.
const FAILURE_LASTS: Duration = Duration::from_secs(15 * 60);

/// One look at an open clone.
#[derive(Clone, Debug, Default)]
pub struct OpenClone {
    pub now: Time,
    /// The change time of its top.
    pub changed: Time,
    /// The first `chmod` of a request that no checkout has followed. `None` if one may be rendering.
    pub waiting_since: Option<Time>,
    /// It has no index, so it has never had a checkout.
    pub has_no_index: bool,
    /// A fetch has begun since the last checkout.
    pub has_fetched: bool,
    pub is_empty: bool,
    pub lack: Option<Lack>,
    pub failure: Option<CloneFailure>,
}

impl OpenClone {
    pub fn has_waited(&self, length: Duration) -> bool {
        self.waiting_since
            .is_some_and(|since| self.now.since(since) >= length)
    }

    /// The shims' report, if they keep failing here and nothing renders.
    pub fn lasting_failure(&self) -> Option<&CloneFailure> {
        let failure = self.failure.as_ref()?;
        let renders_nothing =
            failure.in_checkout || self.waiting_since.is_some() || self.has_no_index;
        let is_over = self.now.since(failure.at) > FAILURE_LASTS;
        if failure.count < FAILED_COMMANDS || !renders_nothing || is_over {
            return None;
        }
        Some(failure)
    }

    /// Whether nothing renders from it, and its request is not merely slow to reach the remote. If a
    /// person has ordered its eviction, it need only have waited for a moment.
    pub fn is_stuck(&self, is_ordered: bool) -> bool {
        let was_retried = self.waiting_since.is_some_and(|since| since < self.changed);
        self.lasting_failure().is_some()
            || self.has_waited(LONGEST_CHECKOUT)
            || (was_retried || is_ordered) && self.has_waited(GRACE)
    }

    /// What it lacks, and for how long nothing in it may have changed before it goes for that. Argo
    /// CD never repairs such a clone, but it clones again if the directory is gone.
    pub fn fault(&self, lock_stale_after: Duration) -> Option<(Lack, Duration)> {
        let (lack, grace) = (self.lack?, GRACE.min(lock_stale_after));
        if self.waiting_since.is_none() {
            // It may be in the making, or rendering. Without an origin it can do that for ever.
            if lack == Lack::Origin && !self.has_no_index {
                return None;
            }
            return Some((lack, lock_stale_after));
        }
        if !self.has_waited(grace) {
            return None;
        }
        // Without an origin, a commit that the clone already has can still be checked out.
        let may_serve = lack == Lack::Origin && !self.has_fetched;
        if self.is_empty || may_serve {
            return Some((lack, lock_stale_after));
        }
        Some((lack, grace))
    }
}

/// When a file of `.git` was written: `Time(0)` if it is missing, `None` if that cannot be told.
fn written(git_dir: &std::io::Result<Dir>, name: &CStr) -> Option<Time> {
    let kind = match git_dir {
        Ok(git_dir) => match git_dir.stat(name) {
            Ok(stat) => return Some(stat.modified),
            Err(error) => error.kind(),
        },
        Err(error) => error.kind(),
    };
    if kind == ErrorKind::NotFound {
        Some(Time(0))
    } else {
        None
    }
}

pub fn observe(pass: &Pass, clones: &Clones, clone: Entry, stat: &Stat, dir: &Dir) -> OpenClone {
    let git_dir = dir.child(c".git");
    let index = written(&git_dir, c"index");
    let fetch_head = written(&git_dir, c"FETCH_HEAD");
    clones.note_git_run(index.max(fetch_head).unwrap_or_default());
    // Our own read of a clone that we are removing would look like someone's use of it.
    let is_being_removed = pass.agenda.trigger == Trigger::Event
        && clone.name.to_bytes().starts_with(ASIDE.as_bytes());
    let lack = match &git_dir {
        Ok(git_dir) if !is_being_removed => {
            let (root, git_path) = (pass.root, clone.path.join(".git"));
            root.repositories
                .facts(&root.reads, clone.path, &git_path, git_dir)
                .lack
        }
        Err(_) if is_gone(dir, c".git") => Some(Lack::GitDir),
        _ => None,
    };
    let is_empty = lack == Some(Lack::GitDir) && dir.is_empty();
    let has_no_checkout_since = |time: Time| index.is_some_and(|index| index < time);
    clones.with(clone.name, stat, |state| {
        let is_waiting = is_opened(stat)
            && stat.changed != state.lifted_at
            && has_no_checkout_since(stat.changed);
        let earlier = state
            .waiting_since
            .take()
            .filter(|&since| has_no_checkout_since(since));
        if is_waiting {
            state.waiting_since = earlier.or(Some(stat.changed));
        }
        OpenClone {
            now: Time::now(),
            changed: stat.changed,
            waiting_since: state.waiting_since,
            has_no_index: index == Some(Time(0)),
            has_fetched: fetch_head > index,
            is_empty,
            lack,
            failure: state.failure.as_deref().cloned(),
        }
    })
}

/// Renders that overlap change nothing in a clone, but each reads its `HEAD`. So a clone that stays
/// open is watched for reads, and counts as used until the watch began.
pub fn listen_for_renders(pass: &Pass, clone: Entry, dir: &Dir, seen: &OpenClone) {
    if pass.scope.settings.evicts_from(pass.scope.spec)
        && !seen.has_no_index
        && seen.waiting_since.is_none()
        && seen.now.since(seen.changed) >= GRACE
        && let Ok(git_dir) = dir.stat(c".git")
        && pass.agenda.watch(&clone.path.join(".git"), git_dir.id)
    {
        pass.root.reads.record(clone.path, seen.now);
    }
}

/// Gives its owner back the parts that Argo CD reads itself, before any git or shim could.
pub fn restore_access(pass: &Pass, clone: Entry) {
    for (part, kind, wanted) in [
        (".git", Type::Dir, 0o700),
        (".git/HEAD", Type::File, 0o400),
        (".git/config", Type::File, 0o400),
    ] {
        let _ = reach(pass, &clone.path.join(part), |entry, stat, _| {
            if stat.kind == kind
                && stat.mode & wanted != wanted
                && let Ok(node) = entry.dir.pin(entry.name, stat)
            {
                permissions::repair(pass.reporter, entry.path, &node, wanted);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STALE: Duration = Duration::from_secs(300);

    /// A clone whose requests have had no checkout for so many seconds.
    fn waiting(seconds: Option<u64>) -> OpenClone {
        let now = Time(0).plus(Duration::from_secs(100_000));
        let changed = now.minus(Duration::from_secs(seconds.unwrap_or(50_000)));
        OpenClone {
            now,
            changed,
            waiting_since: seconds.and(Some(changed)),
            ..OpenClone::default()
        }
    }

    #[test]
    fn a_clone_that_may_be_rendering_is_never_stuck() {
        // Waited, retried, failures, in a checkout, ordered: whether it is stuck.
        for (waited, retried, count, in_checkout, is_ordered, expected) in [
            (None, false, 0, false, true, false),
            (None, false, 9, false, true, false),
            (None, false, 3, true, false, true),
            (None, false, 2, true, false, false),
            (Some(1), true, 0, false, true, false),
            (Some(1), false, 3, false, false, true),
            (Some(30), false, 0, false, false, false),
            (Some(30), true, 0, false, false, true),
            (Some(30), false, 0, false, true, true),
            (Some(120), false, 0, false, false, true),
        ] {
            let mut clone = waiting(waited);
            if retried {
                clone.changed = clone.now;
            }
            clone.failure = Some(CloneFailure {
                count,
                at: clone.now,
                message: String::new(),
                cause: Default::default(),
                in_checkout,
            });
            assert_eq!(clone.is_stuck(is_ordered), expected, "{clone:?}");
        }
    }

    #[test]
    fn a_failure_that_is_not_repeated_is_over() {
        for (seconds_ago, lasts) in [(200, true), (1000, false)] {
            let mut clone = waiting(Some(seconds_ago));
            clone.failure = Some(CloneFailure {
                count: 3,
                at: clone.changed,
                message: String::new(),
                cause: Default::default(),
                in_checkout: false,
            });
            assert_eq!(clone.lasting_failure().is_some(), lasts);
        }
    }

    #[test]
    fn a_clone_goes_quickly_only_if_a_request_cannot_get_past_what_it_lacks() {
        for (lack, waited, has_fetched, expected) in [
            (None, Some(500), true, None),
            (Some(Lack::Head), Some(1), false, None),
            (Some(Lack::Head), Some(2), false, Some(GRACE)),
            (Some(Lack::Head), None, false, Some(STALE)),
            (Some(Lack::Origin), Some(2), true, Some(GRACE)),
            (Some(Lack::Origin), Some(2), false, Some(STALE)),
            (Some(Lack::Origin), None, true, None),
        ] {
            let clone = OpenClone {
                lack,
                has_fetched,
                ..waiting(waited)
            };
            assert_eq!(clone.fault(STALE).map(|it| it.1), expected, "{clone:?}");
        }
    }
}
