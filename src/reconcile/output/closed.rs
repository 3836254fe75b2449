//! An oversized log that no one has open.

use std::time::{Duration, Instant};

use super::classify;
use super::cut::Prepared;
use super::dropped::changed;
use super::job::{End, Job, LONG_READ};
use super::offsets::Left;
use crate::display;
use crate::error::Result;
use crate::report::{Action, ActionKind};
use crate::sys::File;

pub fn bound(job: &mut Job, file: File) -> Result<End> {
    let is_long = job.cx.scope.settings.archive.is_some() && job.stat.allocated > LONG_READ;
    if (job.policy.compact || is_long) && job.is_handed_off() {
        return Ok(End::HandedOff);
    }
    let (size, limit) = (job.stat.size, job.budget.limit as u64);
    let [text, most] = [size, limit].map(display::size);
    let why = format!("{text} of text is over the limit of {most}");
    let action = Action::new(ActionKind::Truncate, size.saturating_sub(limit), why);
    let mut held_up = Duration::ZERO;
    let mut left = None;
    let plan = job.plan(action, "rewrite it", |dropper| {
        let head = job.state.log.as_ref().and_then(|log| log.head.as_deref());
        let prepared = Prepared::new(&file, job.budget, job.policy.compact, head, dropper)?;
        let (start, leased) = (Instant::now(), job.lease(file)?);
        if !classify::is_still_log(job, &leased.file)? {
            return Err(changed());
        }
        let dropped = prepared.rewrite(&leased, dropper)?;
        left = Some(Left::of(&leased.file, leased.file.stat()?.size, false)?);
        held_up = start.elapsed();
        Ok(dropped)
    });
    let applied = plan.apply(job.cx)?;
    job.rest(held_up);
    if let Some(left) = left {
        job.state.log.get_or_insert_default().rewritten(left);
    }
    Ok(End::Done(applied))
}
