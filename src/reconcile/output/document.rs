//! Waits until a data file or a document is complete, and rewrites a document that is too large.
//!
//! Neither can be cut while it is written, because only the whole of it shows what may go. So a
//! writer that never closes its file can fill the volume, and all we can do is report it.

use std::time::Duration;

use super::edit::{self, Edit};
use super::job::{End, Job, TICK};
use super::{classify, decide, log, room};
use crate::display;
use crate::error::{Error, Reason, Result};
use crate::reconcile::permissions::explain;
use crate::reconcile::{Act, Cost};
use crate::report::{Action, ActionKind};
use crate::sys::{File, OpenState, Time};

/// A writer that takes longer than this may never close its file.
pub const SLOW_WRITER_TIME: Duration = Duration::from_secs(2);

/// `None` once a data file can be read to its end. `is_long` says that to read it is long work.
pub fn await_data(job: &mut Job, file: &File, is_long: bool) -> Option<End> {
    await_writer(job, file).or_else(|| await_stable(job, is_long))
}

/// `None` once a document can be read to its end, and be rewritten.
pub fn await_document(job: &mut Job, file: &File) -> Option<End> {
    if let Some(end) = await_writer(job, file) {
        let is_slow = job.state.held_for() > Some(SLOW_WRITER_TIME);
        if is_slow && job.stat.size > job.budget.limit as u64 {
            let why = "it is oversized, but is no log, and so waits until its writer closes it";
            job.finding(Error::new(Reason::Busy, why));
        }
        return Some(end);
    }
    let (agenda, quiet_for) = (job.cx.agenda, log::observe_quiet(job));
    let is_short = room::is_volume_short(job.cx, job.stat.size);
    let delay = decide::quiet_time_left(agenda.trigger, is_short, quiet_for);
    if !delay.is_zero() {
        job.cx.reporter.renew(job.entry.path);
        agenda.later(job.entry.path, delay);
        return Some(End::Deferred);
    }
    // To fit a document takes several times the limits in memory, so they run one at a time.
    await_stable(job, true)
}

fn await_writer(job: &mut Job, file: &File) -> Option<End> {
    if file.writers_in(job.entry.dir) != OpenState::Writers {
        job.state.held.take_if(|held| held.by == OpenState::Writers);
        return None;
    }
    if job.awaits_close(OpenState::Writers) {
        return Some(End::Deferred);
    }
    Some(End::Waiting)
}

/// Waits until any further write would show in the file's times.
fn await_stable(job: &Job, is_long: bool) -> Option<End> {
    if !job.is_stable {
        let age = Time::now().since(job.stat.changed);
        return Some(End::Again(TICK.saturating_sub(age)));
    }
    if is_long && job.can_hand_off() && job.cx.agenda.hand_off(job.entry.path, Cost::Long) {
        return Some(End::HandedOff);
    }
    None
}

/// Gives a document its shorter `content`.
pub fn shorten(job: &mut Job, file: File, content: Vec<u8>) -> Result<End> {
    if let Some(end) = classify::spare(job) {
        return Ok(end);
    }
    job.refuse_links()?;
    if let Some(end) = await_closed(job, &file) {
        return Ok(end);
    }
    let size = display::size(job.stat.size);
    let why = format!("a JSON document of {size} is over its limits");
    let dropped = job.stat.size.saturating_sub(content.len() as u64);
    let action = Action::new(ActionKind::Truncate, dropped, why);
    let act = Act::new(job.entry.path, action, Edit::Replace(content));
    Ok(End::Acted(edit::apply(job, file, &act)))
}

/// `None` if no one else has the file open.
pub fn await_closed(job: &mut Job, file: &File) -> Option<End> {
    let users = file.users_in(job.entry.dir);
    if job.awaits_close(users) {
        return Some(End::Deferred);
    }
    let held_for = job.state.held_for()?;
    if let Some(finding) = decide::blocked_finding(users, job.cx.agenda.trigger, held_for) {
        job.finding(explain(finding, &job.stat));
    }
    Some(End::Waiting)
}
