//! An oversized log that someone may have open. It cannot be rewritten, but its head can be freed.

use std::time::{Duration, Instant};

use nix::errno::Errno;

use super::classify;
use super::dropped::changed;
use super::followers::Young;
use super::free::Free;
use super::job::{End, Job, LONG_READ, TICK};
use super::offsets::Left;
use super::plan::Applied;
use super::tracked::Log;
use crate::bound::{HEAD, Name, Notice};
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::reconcile::permissions::explain;
use crate::report::{Action, ActionKind};
use crate::sys::{Abilities, Access, File, Holders, Interrupted, OpenState};

/// Without a lease, a file that goes on growing for so long is taken to be open. A reader that
/// holds one for so long is a finding.
const LONG: Duration = Duration::from_secs(2);
/// With an archive, a writer's rest is worked out from no more than this.
const BRIEF: Duration = Duration::from_millis(1);
/// A file that ends in so many NULs had its size set in advance.
const UNWRITTEN: u64 = 4096;

/// How an attempt to free a head ended.
#[derive(PartialEq, Eq)]
enum Attempt {
    /// There is nothing to free until the file changes.
    Needless,
    /// Something was freed, or has to wait.
    Made,
    HandedOff,
}

pub fn reconcile(job: &mut Job, file: &File, users: OpenState) -> Result<End> {
    let grew = (job.state.left).is_some_and(|(left, _)| job.stat.size > left.size);
    // A reader of a finished file must see it whole. One that follows a growing file has moved on.
    let is_written = match users {
        OpenState::Writers => true,
        OpenState::Readers => grew && job.state.was_read(),
        _ => has_writer(job, grew)?,
    };
    let mut is_done = false;
    if is_written && !job.is_put_off() {
        match free_head(job, file)? {
            Attempt::HandedOff => return Ok(End::HandedOff),
            attempt => is_done = attempt == Attempt::Needless && users == OpenState::Writers,
        }
    }
    match users == OpenState::Readers && is_sparse(file)? {
        true if is_lasting(job) => report_sparse(job, "a reader keeps it open"),
        _ => report_wait(job, users),
    }
    Ok(End::Held { by: users, is_done })
}

/// A closed log with young output is treated as open: a rewrite would move what a shipper has yet
/// to read.
pub fn keep_young(job: &mut Job, file: &File, young: Young) -> Result<End> {
    if !job.is_put_off() && free_head(job, file)? == Attempt::HandedOff {
        return Ok(End::HandedOff);
    }
    if is_sparse(file)? {
        report_sparse(job, "its output is younger than KEEP_FOR");
    }
    Ok(End::Young(young.wait))
}

/// For want of a lease. A recent write is not enough: a hole in a finished log would stay for good.
fn has_writer(job: &mut Job, grew: bool) -> Result<bool> {
    let first_grew = &mut job.state.log.get_or_insert_default().first_grew;
    if grew && first_grew.get_or_insert_with(Instant::now).elapsed() >= LONG {
        return Ok(true);
    }
    let holders = Holders::of_late(&job.stat).context("see who has it open")?;
    let descriptors = holders.of(job.stat.id);
    Ok(descriptors.iter().any(|it| it.access != Access::Read))
}

fn is_sparse(file: &File) -> Result<bool> {
    Ok(Notice::leads_a_hole(&file.read(0..64).context("read it")?))
}

fn is_lasting(job: &Job) -> bool {
    job.cx.agenda.trigger.is_patient() || job.state.held_for().is_some_and(|it| it > LONG)
}

fn report_sparse(job: &Job, why: &str) {
    let why = format!("it has NULs in place of its head, and cannot be rewritten while {why}");
    job.cx
        .reporter
        .finding(job.entry.path, Error::new(Reason::Sparse, why));
}

/// The file cannot be rewritten now. That is a finding unless it is the ordinary course of things.
pub fn report_wait(job: &Job, users: OpenState) {
    let error = match users {
        OpenState::Unknown(errno) => {
            let errno = match errno {
                Errno::EINVAL => Errno::EOPNOTSUPP,
                errno => errno,
            };
            let verb = "bound it, for lack of a lease that shows it closed";
            explain(Error::io(verb, &errno.into()), &job.stat)
        }
        OpenState::Readers if is_lasting(job) => {
            Error::new(Reason::Busy, "it is oversized, and a reader keeps it open")
        }
        _ => return,
    };
    job.cx.reporter.finding(job.entry.path, error);
}

fn free_head(job: &mut Job, file: &File) -> Result<Attempt> {
    let (cx, stat) = (job.cx, job.stat);
    // Until its head is complete, it may yet turn out to be a manifest.
    let is_known = matches!(job.name, Name::Log | Name::ForcedLog) || stat.size >= HEAD as u64;
    // If its writer has not come to the end yet, what would go is the newest that there is.
    let end = file.read(stat.size.saturating_sub(UNWRITTEN)..stat.size);
    if !is_known || end.context("read it")?.iter().all(|&byte| byte == 0) {
        return Ok(Attempt::Made);
    }
    let abilities = Abilities::of(job.entry.dir);
    if !abilities.holes {
        let why = "it is oversized and in use, and its filesystem cannot free a part of a file";
        cx.reporter
            .finding(job.entry.path, Error::new(Reason::Unsupported, why));
        return Ok(Attempt::Made);
    }
    let head = file.read(0..64).context("read it")?;
    let log = Log {
        file,
        stat,
        head: &head,
        budget: job.budget,
        compacts: job.policy.compact,
        keep_for: cx.scope.settings.keep_for,
        all_append: cx.scope.settings.append_writers,
        is_archived: cx.scope.settings.archive.is_some(),
        abilities,
        is_awaited: cx.agenda.trigger.is_patient(),
    };
    let tracked = job.state.log.get_or_insert_default();
    let spare = tracked.spare(&log).context("see who reads it")?;
    let is_first = !tracked.freed;
    if let Some(wait) = spare.wait {
        cx.agenda.later(job.entry.path, wait);
    }
    let Some(free) = spare.free else {
        return Ok(spare.wait.map_or(Attempt::Needless, |_| Attempt::Made));
    };
    let stored = file.stored(free.range.clone());
    let is_read = job.policy.compact || cx.scope.settings.archive.is_some();
    // Only an old backlog can wait behind other long work. A fast writer's would fill the volume.
    if is_read && is_first && stored > LONG_READ && job.is_handed_off() {
        return Ok(Attempt::HandedOff);
    }
    if apply(job, &free, stored, &head)? == Applied::Done
        && let Some(loss) = spare.loss
    {
        cx.reporter.finding(job.entry.path, loss);
    }
    Ok(Attempt::Made)
}

fn apply(job: &mut Job, free: &Free, stored: u64, head: &[u8]) -> Result<Applied> {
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
        let freed = freed.insert(free.apply(&file, dropper, &mut log.head)?);
        let size = job.stat.size - freed.collapsed;
        log.left = Some(Left::of(&file, size, freed.collapsed == 0)?);
        Ok(stored)
    });
    let applied = plan.apply(job.cx);
    job.state.log = Some(log);
    job.rest(match &freed {
        // All of a backlog has to be compressed, so a long rest only lets a fast writer get ahead.
        Some(freed) if job.cx.scope.settings.archive.is_some() => freed.held_up.min(BRIEF),
        Some(freed) => freed.held_up,
        None => start.elapsed(),
    });
    if freed.is_some_and(|freed| freed.hit_new_output) {
        let why = "its writer truncated and refilled it while its head was freed, so the new \
                   output has a hole";
        job.cx
            .reporter
            .finding(job.entry.path, Error::new(Reason::DataLoss, why));
    }
    if matches!(applied, Ok(Applied::Outdated)) {
        job.cx.agenda.later(job.entry.path, TICK);
    }
    applied
}
