//! An oversized log that someone may have open. It cannot be rewritten, but its head can be freed.

use std::time::{Duration, Instant};

use nix::errno::Errno;

use super::classify;
use super::dropped::changed;
use super::free::Free;
use super::job::{End, Job, TICK};
use super::tracked::Log;
use crate::bound::{HEAD, Name};
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::reconcile::permissions::explain;
use crate::reconcile::plan::Applied;
use crate::report::{Action, ActionKind};
use crate::volume::{Abilities, Access, File, Holders, Interrupted, OpenState, Time};

/// Without a lease, a file that was written this lately is taken to be open.
const STILL_WRITTEN: Duration = Duration::from_secs(2);
/// A file that ends in so many NULs had its size set in advance.
const UNWRITTEN: u64 = 4096;

pub fn reconcile(job: &mut Job, file: File, users: OpenState) -> Result<End> {
    let grew = (job.state.left).is_some_and(|(left, _)| job.stat.size > left.size);
    // A reader of a finished file must see it whole. One that follows a growing file has moved on.
    let is_written = match users {
        OpenState::Writers => true,
        OpenState::Readers => grew && job.state.was_read(),
        _ => grew || may_be_written(job)?,
    };
    let is_done = is_written && !job.is_put_off() && free_head(job, file)?;
    report_wait(job, users);
    let is_done = is_done && users == OpenState::Writers;
    Ok(End::Held { by: users, is_done })
}

fn may_be_written(job: &Job) -> Result<bool> {
    if Time::now().since(job.stat.modified.min(job.stat.changed)) < STILL_WRITTEN {
        return Ok(true);
    }
    let holders = Holders::since(job.stat.changed).context("see who has it open")?;
    let descriptors = holders.of(job.stat.id);
    Ok(descriptors.iter().any(|it| it.access != Access::Read))
}

/// The file cannot be rewritten now. That is a finding unless it is the ordinary course of things.
pub fn report_wait(job: &Job, users: OpenState) {
    let is_long = job.state.held_for().is_some_and(|it| it > STILL_WRITTEN);
    let error = match users {
        OpenState::Unknown(errno) => {
            let errno = match errno {
                Errno::EINVAL => Errno::EOPNOTSUPP,
                errno => errno,
            };
            let verb = "bound it, for lack of a lease that shows it closed";
            explain(Error::io(verb, &errno.into()), &job.stat)
        }
        OpenState::Readers if job.cx.trigger.is_patient() || is_long => {
            Error::new(Reason::Busy, "it is oversized, and a reader keeps it open")
        }
        _ => return,
    };
    job.cx.finding(job.entry.path, error);
}

/// Returns whether there is nothing to free until the file changes.
pub fn free_head(job: &mut Job, file: File) -> Result<bool> {
    let (cx, stat) = (job.cx, job.stat);
    // Until its head is complete, it may yet turn out to be a manifest.
    let is_known = matches!(job.name, Name::Log | Name::ForcedLog) || stat.size >= HEAD as u64;
    // If its writer has not come to the end yet, what would go is the newest that there is.
    let end = file.read(stat.size.saturating_sub(UNWRITTEN)..stat.size);
    if !is_known || end.context("read it")?.iter().all(|&byte| byte == 0) {
        return Ok(false);
    }
    let head = file.read(0..64).context("read it")?;
    let log = Log {
        file: &file,
        stat,
        head: &head,
        budget: job.budget,
        compacts: job.policy.compact,
        keep_for: cx.settings.keep_for,
        all_append: cx.settings.append_writers,
        is_archived: cx.settings.archive.is_some(),
        abilities: Abilities::of(job.entry.dir),
    };
    let spare = job.state.log.get_or_insert_default().spare(&log);
    let spare = spare.context("see who reads it")?;
    if let Some(wait) = spare.wait {
        cx.later(job.entry.path, wait);
    }
    if let Some(loss) = spare.loss {
        cx.finding(job.entry.path, loss);
    }
    match spare.free {
        Some(free) => apply(job, &free, file.stored(free.range.clone()), &head).map(|()| false),
        None => Ok(spare.wait.is_none()),
    }
}

fn apply(job: &mut Job, free: &Free, stored: u64, head: &[u8]) -> Result<()> {
    let mut log = job.state.log.take().unwrap_or_default();
    let (start, mut freed) = (Instant::now(), None);
    let action = Action::new(ActionKind::Free, stored, "it is oversized, and still open");
    let plan = job.plan(action, "free its head", |dropper| {
        let file = job.node.open_to_write()?;
        if file.stat()?.size < job.stat.size || file.read(0..64)? != head {
            return Err(changed());
        }
        if Interrupted::is_marked(head) {
            if let Some(found) = Interrupted::read(&file, Some(job.entry.dir))? {
                dropper.store_interrupted(&file, &found)?;
            }
        } else if !classify::is_still_log(job, &file)? {
            return Err(changed());
        }
        log.freed = true;
        freed = Some(free.apply(&file, dropper, &mut log.head)?);
        Ok(stored)
    });
    let applied = plan.apply(job.cx);
    job.state.log = Some(log);
    job.rest(freed.as_ref().map_or(start.elapsed(), |it| it.held_up));
    if freed.is_some_and(|freed| freed.hit_new_output) {
        let why = "its writer truncated and refilled it while its head was freed, so the new \
                   output has a hole";
        (job.cx).finding(job.entry.path, Error::new(Reason::DataLoss, why));
    }
    if applied? == Applied::Outdated {
        job.cx.later(job.entry.path, TICK);
    }
    Ok(())
}
