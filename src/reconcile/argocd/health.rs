//! Tells a clone that is broken or keeps failing from one that is being made or used.
//!
//! A request that gets through rewrites git's index, and ends with a seal.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::memory::{Request, Requests};
use super::seal::OPEN;
use crate::error::{Error, Reason};
use crate::git::{Lack, lack};
use crate::reconcile::context::Context;
use crate::reconcile::root::Root;
use crate::reconcile::{git, permissions, tree};
use crate::report::shims::CloneResult;
use crate::sys::{Dir, Entry, Stat, Step, Time, Type, Walk};
use crate::{Locked, display};

/// A clone that has been open for longer was left so by a request that failed.
pub const LONGEST_USE: Duration = Duration::from_secs(120);
/// The time in which a request comes to its first git command, and a shim mends what it can.
pub const GRACE: Duration = Duration::from_secs(2);
/// So many failed requests in a row are a finding.
const FAILED_REQUESTS: u32 = 2;
/// The same in git commands. A request that succeeds may have a failing checkout before.
const FAILED_COMMANDS: u32 = 3;

/// Whether the last change to its top was the `chmod` of a request.
fn is_opened(stat: &Stat) -> bool {
    stat.mode & 0o777 == OPEN && stat.changed > stat.modified
}

fn written(clone: &Dir, name: &CStr) -> Time {
    let stat = clone.child(c".git").and_then(|git_dir| git_dir.stat(name));
    stat.map_or(Time(0), |stat| stat.modified)
}

/// Gives its owner back the parts that Argo CD reads itself, before any git or shim could.
pub fn restore_access(cx: &Context, clone: Entry) {
    for (part, kind, wanted) in [
        (".git", Type::Dir, 0o700),
        (".git/HEAD", Type::File, 0o400),
        (".git/config", Type::File, 0o400),
    ] {
        let _ = tree::reach(cx, clone.dir, &clone.path.join(part), |entry, stat, _| {
            if stat.kind == kind
                && stat.mode & wanted != wanted
                && let Ok(node) = entry.dir.pin(entry.name, stat)
            {
                permissions::repair(cx, entry.path, &node, wanted);
            }
        });
    }
}

/// The start of a file in `.git`.
fn start_of(clone: &Dir, name: &CStr) -> Option<Vec<u8>> {
    let git_dir = clone.child(c".git").ok()?;
    let node = git_dir.pin(name, &git_dir.stat(name).ok()?).ok()?;
    node.open_to_read().ok()?.read(0..128).ok()
}

/// Whether a request has, so far, nothing to render from.
fn is_without_checkout(request: &Request, clone: &Dir) -> bool {
    if written(clone, c"index") < request.opened {
        return true;
    }
    // A checkout can write the index and still fail, as in a submodule. Argo CD then fetches the
    // commit by name, for which it has no other reason while the clone stays at the same commit.
    written(clone, c"FETCH_HEAD") >= request.opened
        && start_of(clone, c"FETCH_HEAD").is_some_and(|fetched| {
            let is_by_name = memchr::memmem::find(&fetched, b"\t\t'").is_some();
            fetched.is_empty() || is_by_name && start_of(clone, c"HEAD") == request.head
        })
}

/// Counts the request that has an open clone. Returns whether it is a new one.
pub fn note_request(cx: &Context, entry: Entry, stat: &Stat, clone: &Dir) -> bool {
    cx.root.clones.with(entry.name, stat, |state| {
        let requests = &mut state.requests;
        let is_new = match &requests.latest {
            _ if stat.changed == state.lifted_at => false,
            Some(last) => is_opened(stat) && stat.changed != last.opened,
            None => true,
        };
        if is_new {
            let has_failed = requests.latest.as_ref().is_some_and(|last| {
                stat.changed.since(last.opened) > LONGEST_USE || is_without_checkout(last, clone)
            });
            requests.failed = match has_failed {
                true => requests.failed.saturating_add(1),
                false => 0,
            };
            requests.latest = Some(Request {
                opened: stat.changed,
                head: start_of(clone, c"HEAD"),
            });
            requests.is_swept = false;
        }
        is_new
    })
}

/// A `git` shim tells how a command ended in a clone, which may be one of this root's.
pub fn shim_ended(root: &Root, result: &CloneResult) {
    root.clones.has_shims.store(true, Relaxed);
    let name = result.path.file_name().unwrap_or_default();
    let name = CString::new(name.as_bytes()).unwrap_or_default();
    let mut states = root.clones.states.locked();
    let Some(state) = states.get_mut(&name) else {
        return;
    };
    let requests = &mut state.requests;
    match &result.failure {
        Some(message) => {
            let before = requests.reported.as_ref().map_or(0, |(count, _)| *count);
            requests.reported = Some((before.saturating_add(1), display::name(message)));
        }
        None => *requests = Requests::default(),
    }
}

/// How the requests of an open clone have gone.
struct Record {
    /// The latest has no checkout, and so nothing is being rendered from the clone.
    is_unused: bool,
    /// In a row, with the latest once it has had its time.
    failed: u32,
    /// The shim's message, once it has seen enough failures.
    reported: Option<String>,
}

fn record(cx: &Context, entry: Entry, stat: &Stat, clone: &Dir) -> Record {
    let Requests {
        latest,
        failed,
        reported,
        ..
    } = (cx.root.clones).with(entry.name, stat, |state| state.requests.clone());
    let open_for = (latest.as_ref()).map_or(Duration::ZERO, |it| Time::now().since(it.opened));
    let is_unused =
        open_for > LONGEST_USE || latest.is_some_and(|it| is_without_checkout(&it, clone));
    let has_failed = is_unused
        && open_for >= GRACE
        && !git::is_fetching(entry.dir, &entry.path.join(".git"), cx.cutoff(GRACE));
    let reported = reported.filter(|(count, _)| *count >= FAILED_COMMANDS);
    Record {
        is_unused,
        failed: failed.saturating_add(has_failed.into()),
        reported: reported.map(|(_, message)| message),
    }
}

/// Whether an open clone keeps failing, and serves no request now.
pub fn is_stuck(cx: &Context, entry: Entry, stat: &Stat, clone: &Dir) -> bool {
    let record = record(cx, entry, stat, clone);
    record.is_unused && (record.failed >= FAILED_REQUESTS || record.reported.is_some())
}

/// Makes an open clone that keeps failing a finding.
pub fn report(cx: &Context, entry: Entry, stat: &Stat, clone: &Dir) {
    let why = match record(cx, entry, stat, clone) {
        Record {
            reported: Some(message),
            ..
        } => format!("git keeps failing in this clone: {message}"),
        Record { failed, .. } if failed >= FAILED_REQUESTS => format!(
            "the last {failed} requests got no checkout from this clone: the repo-server's log has \
             git's error"
        ),
        Record { .. } => return,
    };
    cx.finding(entry.path, Error::new(Reason::BrokenRepository, why));
}

/// Whether a request has failed, and a sweep may remove the cause: debris, or the whole clone.
pub fn needs_sweep(cx: &Context, entry: Entry, stat: &Stat, clone: &Dir) -> bool {
    let is_first = |requests: &mut Requests| !std::mem::replace(&mut requests.is_swept, true);
    record(cx, entry, stat, clone).failed > 0
        && ((cx.root.clones).with(entry.name, stat, |state| is_first(&mut state.requests))
            || lack(clone).is_some())
}

/// What an open clone lacks, and the time after which nothing in it may have changed for it to go.
/// Argo CD never mends such a clone, but it clones again if the directory is gone.
pub fn fault(cx: &Context, entry: Entry, stat: &Stat, clone: &Dir) -> Option<(Lack, Time)> {
    let lack = lack(clone)?;
    let (stale, recent) = (cx.cutoff(cx.settings.lock_stale_after), cx.cutoff(GRACE));
    let has_failed = record(cx, entry, stat, clone).failed > 0;
    if is_opened(stat) && stat.changed > stale.max(recent) && !has_failed {
        cx.left_alone(entry.path, "has a request whose shim may still mend it");
        return None;
    }
    // Without an origin, a commit that the clone already has can still be rendered.
    let cannot_serve =
        lack != Lack::Origin || written(clone, c"FETCH_HEAD") > written(clone, c"index");
    let since = match is_opened(stat) && !is_empty(clone) && cannot_serve {
        true => stale.max(recent),
        false => stale,
    };
    Some((lack, since.max(cx.root.generator_started())))
}

fn is_empty(clone: &Dir) -> bool {
    Walk::inside(clone).step().is_none()
}

/// A clone that Argo CD is making has had no `chmod`, and holds nothing but `.git`.
pub fn may_be_in_the_making(stat: &Stat, clone: &Dir) -> bool {
    let mut walk = Walk::inside(clone);
    while let Some(step) = walk.step() {
        if matches!(step, Step::Entry(_)) && walk.entry().name != c".git" {
            return false;
        }
    }
    stat.mode & 0o777 != OPEN || stat.changed == stat.modified
}
