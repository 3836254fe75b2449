//! Finds out what a file is, lets the right code handle it, and plans the next look.
//!
//! A reader's close causes no event, and a writer's event can come before the close counts. So we
//! poll after both, with growing delays. That costs a few extra looks at each open log.

use std::path::Path;
use std::time::{Duration, Instant};

use super::job::{End, Job, Output, TICK};
use super::state::{CachedVerdict, ChangeToken, FilePhase, FileState, Outcomes};
use super::{classify, hole, interrupted, log, recovery, structured};
use crate::bound::Kind;
use crate::config::Policy;
use crate::display;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::reconcile::permissions::explain;
use crate::reconcile::{Applied, Cost, Trigger};
use crate::sys::{Entry, File, InodeLock, OpenState, Stat};

/// A pass that someone waits for gives a file this long to stop changing.
const CHANGING_TIMEOUT: Duration = Duration::from_secs(5);
const CHANGING: &str = "it changes faster than it can be read";
const LEASED: &str = "someone else holds a lease on it";
const SHORTEST_DELAY: Duration = Duration::from_millis(1);
const MAX_READER_POLL_DELAY: Duration = Duration::from_secs(2);
const MAX_CLOSE_POLL_DELAY: Duration = Duration::from_secs(1);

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
    let lock = InodeLock::to_change(entry.dir, seen.id).context("claim it");
    let looked = lock.and_then(|lock| {
        let Some(_lock) = lock else {
            return Ok(await_turn(cx, entry));
        };
        let Some((mut job, file)) = Job::open(cx, entry, seen, policy, state)? else {
            return Ok(again(cx, entry, TICK, LEASED));
        };
        let end = by_kind(&mut job, file)?;
        conclude(job, end)
    });
    looked.unwrap_or_else(|error| {
        let now = entry.dir.stat(entry.name);
        state.phase = now.map_or(FilePhase::Unknown, |now| {
            FilePhase::Failed(ChangeToken::of(&now))
        });
        cx.files.clear_excess(seen.id);
        cx.reporter.error(entry.path, explain(error, seen));
        Looked::MayHaveChanged
    })
}

/// Another thread, or another tailbound, is working on the file.
pub fn await_turn(cx: &Output, entry: Entry) -> Looked {
    // That may be long work. A barrier waits for it by queueing behind it.
    if cx.agenda.trigger.is_patient() && cx.agenda.hand_off(entry.path, Cost::Long) {
        cx.reporter.renew(entry.path);
        return Looked::ToBeCut;
    }
    // A barrier often comes right behind the event of a close, whose look is short.
    let is_patient = cx.agenda.trigger.is_patient();
    let delay = if is_patient { SHORTEST_DELAY } else { TICK };
    again(cx, entry, delay, "another tailbound is working on it")
}

fn again(cx: &Output, entry: Entry, delay: Duration, why_not: &str) -> Looked {
    if !cx.agenda.trigger.is_patient() {
        cx.reporter.renew(entry.path);
        cx.agenda.later(entry.path, delay.max(SHORTEST_DELAY));
    } else if !cx.agenda.retry(entry.path, delay, CHANGING_TIMEOUT) {
        let busy = Error::new(Reason::Busy, why_not);
        cx.reporter.error(entry.path, busy);
    }
    Looked::ToBeCut
}

pub fn report(cx: &Output, entry: Entry, outcomes: &Outcomes) {
    if outcomes.is_empty() {
        let why = "is within its limits, or no limit applies to it";
        cx.reporter.left_alone(entry.path, why);
    }
    for (subject, kind) in outcomes {
        cx.reporter.record(entry.path, subject, kind.clone());
    }
}

fn by_kind(job: &mut Job, file: File) -> Result<End> {
    if let Some(found) = interrupted::find(job, &file).context("read it")? {
        return recovery::finish_rewrite(job, file, &found);
    }
    if let Some(end) = recovery::restore_notice(job, &file)? {
        return Ok(end);
    }
    let kind = classify::kind(job, &file).context("read it")?;
    if kind != Kind::Text {
        job.cx.files.clear_excess(job.stat.id);
        if hole::is_due(job, &file).context("read it")? {
            return hole::close(job, file);
        }
    }
    match kind {
        Kind::Text => log::reconcile(job, file),
        Kind::Binary => Ok(classify::binary(job)),
        Kind::Data(format) => structured::data(job, file, format),
        Kind::Json => structured::json(job, file),
    }
}

/// Remembers how a look ended, and asks for the next one if no event will bring it.
pub fn conclude(job: Job, end: End) -> Result<Looked> {
    let Job {
        cx, entry, state, ..
    } = job;
    let before = ChangeToken::of(&job.stat);
    let after = ChangeToken::of(&job.node.restat().context("look at it")?);
    if state.last_seen.is_none_or(|(token, _)| token != after) {
        state.last_seen = Some((after, Instant::now()));
    }
    state.phase = FilePhase::Unknown;
    let looked = match end {
        End::Verdict(outcomes) => {
            report(cx, entry, &outcomes);
            cx.files.clear_excess(job.stat.id);
            state.held = None;
            if job.is_stable {
                let key = (before, job.name, job.policy.max_bytes);
                state.phase = FilePhase::Settled(CachedVerdict { key, outcomes });
            }
            Looked::Unchanged
        }
        End::Acted(Applied::Done) | End::Waiting => Looked::MayHaveChanged,
        End::Acted(Applied::Planned) | End::Deferred => Looked::ToBeCut,
        End::Acted(Applied::Failed) => {
            state.phase = FilePhase::Failed(after);
            Looked::MayHaveChanged
        }
        End::Acted(Applied::Outdated) => again(cx, entry, TICK, CHANGING),
        End::Again(delay) => again(cx, entry, delay, CHANGING),
        End::HandedOff => {
            // The sweep may end before that work does, and must not close the file's findings.
            cx.reporter.renew(entry.path);
            Looked::ToBeCut
        }
    };
    match state.held.map(|held| held.by) {
        Some(OpenState::Readers) => {
            let held_for = state.held_for().unwrap_or_default();
            let delay = held_for.clamp(TICK, MAX_READER_POLL_DELAY);
            cx.agenda.later(entry.path, delay);
        }
        Some(OpenState::Writers) => poll_for_close(cx, entry.path, state),
        _ => {}
    }
    Ok(looked)
}

/// A writer has the file open. If the event that brought us here was its close, the kernel may need
/// a moment more to finish that. So look again after 1, 8, 64 and 512 ms.
pub fn poll_for_close(cx: &Output, path: &Path, state: &mut FileState) {
    if cx.agenda.trigger != Trigger::Event {
        return;
    }
    let delay = match state.close_poll.take() {
        // This look is the poll, and not a new event.
        Some((due, last_delay)) if due <= Instant::now() => last_delay * 8,
        _ => SHORTEST_DELAY,
    };
    if delay <= MAX_CLOSE_POLL_DELAY {
        state.close_poll = Some((Instant::now() + delay, delay));
        cx.agenda.later(path, delay);
    }
}

/// What a file is taken for. It completes "it is …".
pub fn describe(cx: &Output, entry: Entry, stat: &Stat, policy: Policy) -> Result<String> {
    let mut state = FileState::default();
    let Some((mut job, file)) = Job::open(cx, entry, stat, policy, &mut state)? else {
        return Err(Error::new(Reason::Busy, LEASED));
    };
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
