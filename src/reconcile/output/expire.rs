//! Removes closed logs whole, for their age or to make room.
//!
//! A removal loses more than a cut, so it needs more proof that the file is a log. In doubt the
//! file stays, even if that leaves the root over its budget.
//!
//! The removal check is the one of [`in_use`](crate::reconcile::in_use), made stricter: a log goes
//! only while we hold its write lease. That proves that no process has it open, mapped or locked,
//! so no scan of `/proc` is needed. Where there are no leases, the log stays.

use super::classify;
use super::edit::{self, Edit};
use super::job::{Job, Output};
use super::state::FileState;
use crate::bound::Name;
use crate::config::{Policy, Unit};
use crate::error::{ErrorContext, Result};
use crate::reconcile::permissions::explain;
use crate::reconcile::{Act, Applied};
use crate::report::{Action, ActionKind};
use crate::sys::{Entry, File, InodeLock, Interrupted, OpenState, Stat, Type};

/// Whether the settings and its name let a file be removed, should it be a closed log.
pub fn may_expire(cx: &Output, entry: Entry, policy: Policy) -> bool {
    (cx.scope.settings.expires_logs() || policy.max_age.is_some())
        && policy.unit != Unit::Kept
        && !matches!(
            policy.name(entry.name.to_bytes()),
            Name::Yaml | Name::Json | Name::Data | Name::ForcedData
        )
}

pub fn expire_if_old(cx: &Output, entry: Entry, stat: &Stat, policy: Policy) -> Applied {
    let Some(age) = policy
        .max_age
        .filter(|&age| stat.touched() <= cx.scope.cutoff(age))
    else {
        return Applied::Outdated;
    };
    let why = format!(
        "a closed log, unchanged for {}",
        humantime::format_duration(age)
    );
    let action = Action::new(ActionKind::Eviction, stat.allocated, why);
    expire(cx, entry, stat, policy, action)
}

/// [`Applied::Outdated`] if it stays.
pub fn expire(cx: &Output, entry: Entry, stat: &Stat, policy: Policy, action: Action) -> Applied {
    if stat.kind != Type::File {
        return Applied::Outdated;
    }
    let Some(mut state) = cx.files.take(stat) else {
        return Applied::Outdated;
    };
    let applied = remove(cx, entry, stat, policy, &mut state, action);
    let applied = cx
        .reporter
        .check(entry.path, applied.map_err(|error| explain(error, stat)));
    applied.unwrap_or(Applied::Outdated)
}

fn remove(
    cx: &Output,
    entry: Entry,
    stat: &Stat,
    policy: Policy,
    state: &mut FileState,
    action: Action,
) -> Result<Applied> {
    if edit::is_in_locked_directory(cx, entry.path)? {
        cx.reporter
            .left_alone(entry.path, "lies in a directory that is locked");
        return Ok(Applied::Outdated);
    }
    let Some(_lock) = InodeLock::to_change(entry.dir, stat.id).context("claim it")? else {
        return Ok(Applied::Outdated);
    };
    let Some((mut job, file)) = Job::open(cx, entry, stat, policy, state)? else {
        return Ok(Applied::Outdated);
    };
    if let Some(why) = why_it_stays(&job, &file).context("read it")? {
        cx.reporter.left_alone(entry.path, why);
        return Ok(Applied::Outdated);
    }
    let act = Act::new(entry.path, action, Edit::Remove);
    Ok(edit::apply(&mut job, file, &act))
}

/// It completes "it …".
fn why_it_stays(job: &Job, file: &File) -> std::io::Result<Option<&'static str>> {
    let written = job.stat.modified.min(job.stat.changed);
    let is_young = |age| written > job.cx.scope.cutoff(age);
    Ok(if job.cx.scope.settings.keep_for.is_some_and(is_young) {
        Some("is younger than KEEP_FOR")
    } else if job.stat.links > 1 {
        Some("has hard links")
    } else if Interrupted::is_marked(&file.start()?) || !classify::is_surely_log(job, file)? {
        Some("is not surely a log")
    } else if file.users_in(job.entry.dir) != OpenState::Closed {
        Some("may be open")
    } else {
        None
    })
}
