//! Observes a log, asks [`decide`](super::decide) what to do, and carries that out.
//!
//! Facts are gathered in steps, and a step is skipped unless the earlier facts call for it. That is
//! more code than one snapshot, but some facts cost a scan of `/proc`, and one blocks readers.

use std::io;
use std::time::{Duration, Instant};

use super::decide::{self, HeadFacts, LogFacts, QUIET_TIME};
use super::edit::{self, Edit};
use super::job::{End, Job, LONG_READ, Place};
use super::room::Room;
use super::{classify, followers, offsets, resting};
use crate::bound::{HEAD, Name, Notice};
use crate::error::{ErrorContext, Result};
use crate::reconcile::permissions::explain;
use crate::reconcile::{Applied, Decision, Skip, Trigger};
use crate::sys::{Abilities, Access, File, Holders, OpenState, Time};

/// Without leases, a file that goes on growing for this long is taken to be open.
const GROWTH_PROOF_TIME: Duration = Duration::from_secs(2);

pub fn reconcile(job: &mut Job, file: File) -> Result<End> {
    let has_hole = Notice::leads_a_hole(&file.start().context("read it")?);
    // A log that has left the root is ours only for as long as it has our hole.
    if !has_hole
        && (job.place == Place::Moved || fits(job, &file, job.stat.size).context("read it")?)
    {
        return Ok(End::Verdict(Vec::new()));
    }
    if let Some(end) = classify::spare(job) {
        return Ok(end);
    }
    job.refuse_links()?;
    bound(job, file, has_hole)
}

/// Handles an oversized log.
pub fn bound(job: &mut Job, file: File, has_hole: bool) -> Result<End> {
    let (cx, path) = (job.cx, job.entry.path);
    let mut log = observe(job, &file, has_hole).context("see who has it open")?;
    if job.place == Place::AtItsPath && (log.is_written || has_hole) {
        cx.files
            .pins
            .pin_oversized(cx.scope.settings, job.entry, &job.node, has_hole);
    }
    if log.users == OpenState::Closed && !has_hole {
        // If it is deleted now, its space must be free at once.
        cx.files.pins.unpin(job.stat.id);
    }
    if job.awaits_close(log.users) {
        return Ok(End::Deferred);
    }
    log.held_for = job.state.held_for().unwrap_or_default();

    // A file that no name marks as a log may yet turn out to be a manifest, while it is this short.
    let is_surely_log = matches!(job.name, Name::Log | Name::ForcedLog) || log.size >= HEAD as u64;
    let mut head = None;
    if log.needs_hole() && is_surely_log {
        head = Some(observe_head(job, &file, &log).context("see who reads it")?);
    } else if log.room.is_exceeded() && cx.agenda.trigger == Trigger::Event {
        // A larger log must give way, and it may have no events of its own.
        cx.agenda.sweep_soon();
    }

    let decision = decide::decide(path, &log, head.as_ref());
    let is_within_slack = head.is_none() && log.room.own_excess > 0;
    let is_awaiting_quiet = log.users == OpenState::Closed && log.retained.is_none();
    if matches!(decision, Decision::Skip(Skip::Because(_))) {
        job.state.resting = resting::remember(job, &log, is_within_slack);
    }
    let end_without_act = match &decision {
        Decision::HandOff(_) => End::HandedOff,
        _ if is_within_slack || is_awaiting_quiet => End::Deferred,
        _ => End::Waiting,
    };
    let end = match decision.into_act(path, cx.reporter, cx.agenda) {
        Some(act) => {
            let applied = edit::apply(job, file, &act);
            log.has_hole |= applied == Applied::Done && matches!(act.change, Edit::FreeHead(_));
            End::Acted(applied)
        }
        None => {
            if head.is_none() {
                // A busy writer must not cause a look after each of its lines.
                job.state.back_off(Duration::ZERO);
            }
            end_without_act
        }
    };
    if let Some(finding) = decide::log_finding(&log) {
        job.finding(explain(finding, &job.stat));
    }
    Ok(end)
}

/// Whether the first `size` bytes are within the limit.
fn fits(job: &Job, file: &File, size: u64) -> io::Result<bool> {
    let budget = job.budget;
    if size > budget.limit as u64 {
        return Ok(false);
    }
    Ok(size <= budget.measure.surely_within(budget.limit) as u64
        || budget.fits(&file.read(0..size)?))
}

fn observe(job: &mut Job, file: &File, has_hole: bool) -> io::Result<LogFacts> {
    let (cx, stat, limit) = (job.cx, job.stat, job.budget.limit as u64);
    let settings = cx.scope.settings;
    let size = file.text_end(stat.size)?;
    let users = file.writers_in(job.entry.dir);
    let mut quiet_for = Duration::ZERO;
    if users == OpenState::Closed {
        quiet_for = observe_quiet(job);
    }
    let mut retained = None;
    if let Some(keep_for) = settings.keep_for {
        let history = job.state.log.get_or_insert_default();
        retained = history.retained(file, &stat, size, keep_for)?;
    }
    let is_reopened = job.state.is_reopened(&stat);
    let is_written = match users {
        OpenState::Unknown(_) => has_writer_without_lease(job)?,
        users => users == OpenState::Writers,
    };

    // The start of a log with a hole stays, so it does not count against the slack.
    let allowed = if has_hole { 2 * limit } else { limit };
    let excess = file.stored(0..size).saturating_sub(allowed);
    let is_open_log = is_written || is_reopened || retained.is_some();
    let uses_slack = is_open_log && job.place == Place::AtItsPath;

    let mut log = LogFacts {
        trigger: cx.agenda.trigger,
        place: job.place,
        size,
        limit,
        text_fits: size < stat.size && !has_hole && fits(job, file, size)?,
        has_hole,
        users,
        held_for: Duration::ZERO,
        quiet_for,
        is_reopened,
        is_written,
        retained,
        room: Room::observe(cx, stat.id, excess, uses_slack),
        back_off: job.state.back_off_left(),
        is_slow_to_rewrite: job.policy.compact
            || (cx.archive.is_some() && stat.allocated > LONG_READ),
        is_head_read: job.policy.compact || cx.archive.is_some(),
        can_hand_off: job.can_hand_off(),
    };
    // To look for readers makes their non-blocking opens fail, just as a rewrite does.
    if users == OpenState::Closed && log.rewrite_delay().is_zero() {
        log.users = file.users_in(job.entry.dir);
        // A reader of a finished log must see it whole. One that follows a growing log has moved
        // on.
        log.is_written = match log.users {
            OpenState::Readers => job.state.grew_under_readers(&stat),
            users => users == OpenState::Writers,
        };
    }
    Ok(log)
}

/// For how long a file that has no writer now has been quiet.
pub fn observe_quiet(job: &mut Job) -> Duration {
    // A sweep that knows nothing of the file has only its change time to go by.
    let is_unknown = job.state.last_seen.is_none() && job.cx.agenda.trigger == Trigger::Sweep;
    let quiet_for = job.state.note_no_writer(&job.stat);
    if is_unknown && Time::now().since(job.stat.changed) >= QUIET_TIME {
        return QUIET_TIME;
    }
    quiet_for
}

/// A recent write is not proof enough: without leases, a hole in a finished log would stay for
/// good.
fn has_writer_without_lease(job: &mut Job) -> io::Result<bool> {
    let last_seen = job.state.last_seen;
    if last_seen.is_some_and(|(before, _)| job.stat.size > before.size) {
        let history = job.state.log.get_or_insert_default();
        if history
            .first_grew
            .get_or_insert_with(Instant::now)
            .elapsed()
            >= GROWTH_PROOF_TIME
        {
            return Ok(true);
        }
    }
    let descriptors = Holders::recent(&job.stat)?.of(job.stat.id);
    Ok(descriptors.iter().any(|it| it.access != Access::Read))
}

fn observe_head(job: &Job, file: &File, log: &LogFacts) -> io::Result<HeadFacts> {
    let (settings, stat) = (job.cx.scope.settings, job.stat);
    let abilities = Abilities::of(job.entry.dir);
    let descriptors = Holders::recent(&stat)?.of(stat.id);
    let all_append = descriptors.iter().all(|it| it.access == Access::Append);
    let kept_start = decide::kept_start(log, stat.block);
    Ok(HeadFacts {
        can_make_holes: abilities.holes,
        can_collapse: abilities.collapse && settings.append_writers && all_append,
        is_archived: job.cx.archive.is_some(),
        has_keep_for: settings.keep_for.is_some(),
        was_freed: job.state.log.as_ref().is_some_and(|log| log.was_freed),
        block: stat.block,
        first_data: file.data_from(kept_start).unwrap_or(log.size),
        gap: offsets::gap(file, log.size, &file.start()?, job.budget)?,
        reader: followers::slowest(&descriptors),
        ceiling: followers::ceiling(file, &stat),
    })
}
