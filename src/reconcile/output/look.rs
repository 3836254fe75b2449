//! Finds out what a file is, has the right duty look at it, and remembers how that ended.

use std::time::{Duration, Instant};

use super::Output;
use super::job::{End, Job, LONG_HELD, TICK};
use super::plan::Applied;
use super::state::{ChangeToken, FileState, Held, Outcomes, Phase, Verdict};
use super::{classify, header, recovery, structured, text};
use crate::bound::Kind;
use crate::config::Policy;
use crate::display;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::reconcile::permissions::explain;
use crate::reconcile::scheduler::{Cost, Trigger};
use crate::sys::{Entry, File, InodeLock, OpenState, Stat};

/// A pass that someone waits for gives a file so long to stand still.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Looked {
    Unchanged,
    MayHaveChanged,
    /// It is still oversized, and may yet be cut.
    ToBeCut,
}

pub fn examine(
    cx: &Output,
    entry: Entry,
    seen: &Stat,
    policy: Policy,
    state: &mut FileState,
) -> Looked {
    let ended = match InodeLock::to_change(entry.dir, seen.id).context("claim it") {
        Ok(Some(_lock)) => look(cx, entry, seen, policy, state),
        Ok(None) => return await_turn(cx, entry),
        Err(error) => Err(error),
    };
    ended.unwrap_or_else(|error| {
        let now = entry.dir.stat(entry.name);
        state.phase = now.map_or(Phase::Unknown, |now| Phase::Failed(ChangeToken::of(&now)));
        cx.reporter.error(entry.path, explain(error, seen));
        Looked::MayHaveChanged
    })
}

/// Another thread, or another tailbound, is at work on the file.
pub fn await_turn(cx: &Output, entry: Entry) -> Looked {
    // That may be long work, which a barrier waits for by queueing behind it.
    if cx.agenda.trigger != Trigger::Event && cx.agenda.hand_off(entry.path, Cost::Long) {
        cx.reporter.renew(entry.path);
        return Looked::ToBeCut;
    }
    again(cx, entry, TICK, "another tailbound is working on it")
}

fn again(cx: &Output, entry: Entry, delay: Duration, why_not: &str) -> Looked {
    if !cx.agenda.trigger.is_patient() {
        cx.reporter.renew(entry.path);
        cx.agenda
            .later(entry.path, delay.max(Duration::from_millis(1)));
    } else if !cx.agenda.retry(entry.path, delay, PATIENCE) {
        cx.reporter
            .error(entry.path, Error::new(Reason::Busy, why_not));
    }
    Looked::ToBeCut
}

pub fn say(cx: &Output, entry: Entry, outcomes: &Outcomes) {
    if outcomes.is_empty() {
        cx.reporter.left_alone(
            entry.path,
            "is within its limits, or is nothing that has any",
        );
    }
    for (subject, kind) in outcomes {
        cx.reporter.record(entry.path, subject, kind.clone());
    }
}

fn look(
    cx: &Output,
    entry: Entry,
    seen: &Stat,
    policy: Policy,
    state: &mut FileState,
) -> Result<Looked> {
    let Some((mut job, file)) = Job::open(cx, entry, seen, policy, state)? else {
        return Ok(again(cx, entry, TICK, "someone else holds a lease on it"));
    };
    let end = by_kind(&mut job, file)?;
    let now = ChangeToken::of(&job.node.restat().context("look at it")?);
    if job.state.left.is_none_or(|(before, _)| before != now) {
        job.state.left = Some((now, Instant::now()));
    }
    Ok(conclude(job, end))
}

fn by_kind(job: &mut Job, file: File) -> Result<End> {
    if let Some(found) = recovery::find(job, &file).context("read it")? {
        return recovery::reconcile(job, file, &found);
    }
    if classify::is_resting(job) {
        return Ok(End::HandedOff);
    }
    if let Some(end) = header::reconcile(job, &file)? {
        return Ok(end);
    }
    match classify::kind(job, &file).context("read it")? {
        Kind::Text => text::reconcile(job, file),
        Kind::Binary => Ok(classify::binary(job)),
        Kind::Data(format) => structured::data(job, file, format),
        Kind::Json => structured::json(job, file),
    }
}

fn conclude(job: Job, end: End) -> Looked {
    let Job {
        cx, entry, state, ..
    } = job;
    let token = ChangeToken::of(&job.stat);
    let held = |state: &FileState, by, done_at| {
        let since = Instant::now() - state.held_for().unwrap_or_default();
        Phase::Held(Held { since, by, done_at })
    };
    match end {
        End::Verdict(outcomes) => {
            say(cx, entry, &outcomes);
            let key = (token, job.name, job.policy.max_bytes);
            state.phase = match job.is_quiet {
                true => Phase::Settled(Verdict { key, outcomes }),
                false => Phase::Unknown,
            };
            Looked::Unchanged
        }
        End::Done(Applied::Done) => {
            state.phase = Phase::Unknown;
            Looked::MayHaveChanged
        }
        End::Done(Applied::Failed) => {
            let now = entry.dir.stat(entry.name);
            state.phase = now.map_or(Phase::Unknown, |now| Phase::Failed(ChangeToken::of(&now)));
            Looked::MayHaveChanged
        }
        End::Done(Applied::Planned) => Looked::ToBeCut,
        End::Done(Applied::Outdated) => again(cx, entry, TICK, CHANGING),
        End::Again(delay) => again(cx, entry, delay, CHANGING),
        // The sweep may end before that work does, and must not take its findings for over.
        End::HandedOff => {
            cx.reporter.renew(entry.path);
            Looked::ToBeCut
        }
        End::Young(wait) => {
            cx.reporter
                .left_alone(entry.path, "has output that is younger than KEEP_FOR");
            cx.agenda.later(entry.path, wait);
            state.phase = Phase::Unknown;
            Looked::MayHaveChanged
        }
        End::Closing(by) => {
            if state.held_for().is_none() {
                state.phase = held(state, by, None);
            }
            Looked::ToBeCut
        }
        End::Held { by, is_done } => {
            cx.reporter
                .left_alone(entry.path, "is open, and is rewritten once it is closed");
            let held_for = state.held_for().unwrap_or_default();
            state.phase = held(state, by, is_done.then_some(token));
            // A reader's close is no event, and a writer's may have come too early.
            let may_be_closing = cx.agenda.trigger == Trigger::Event && held_for < LONG_HELD;
            if by == OpenState::Readers || by == OpenState::Writers && may_be_closing {
                cx.agenda
                    .later(entry.path, held_for.clamp(TICK, Duration::from_secs(2)));
            }
            Looked::MayHaveChanged
        }
    }
}

const CHANGING: &str = "it changes faster than it can be read";

/// What a file is taken for. It completes "it is …".
pub fn describe(cx: &Output, entry: Entry, stat: &Stat, policy: Policy) -> Result<String> {
    let mut state = FileState::default();
    let leased = || Error::new(Reason::Busy, "someone else holds a lease on it");
    let (mut job, file) = Job::open(cx, entry, stat, policy, &mut state)?.ok_or_else(leased)?;
    let kind = classify::kind(&mut job, &file).context("read it")?;
    let [size, limit] = [stat.size, policy.max_bytes as u64].map(display::size);
    if let Some(claim) = classify::git_claim(&job) {
        return Ok(format!("{} ({size}), and so is not cut", claim.describe()));
    }
    let fate = match kind {
        Kind::Text if policy.compact => format!("which is compacted to {limit}"),
        Kind::Text => format!("which is cut to its last {limit}"),
        Kind::Json => "in which only the output fields of a status or result are cut".into(),
        Kind::Data(_) | Kind::Binary => "which is never cut".into(),
    };
    Ok(format!("{} ({size}), {fate}", kind.describe()))
}
