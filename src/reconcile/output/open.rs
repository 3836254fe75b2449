//! Oversized text that someone may have open. It cannot be rewritten, but its head can be freed.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use nix::errno::Errno;

use super::{END, End, Job, raced};
use crate::bound::{HEAD, Kind, Name, Notice};
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::reconcile::context::action;
use crate::reconcile::permissions::explain;
use crate::report::ActionKind;
use crate::volume::{Access, File, Interrupted, OpenState, Process, Time};

/// Without a lease, a file that was written this lately is taken to be open.
const STILL_WRITTEN: Duration = Duration::from_secs(2);

pub fn reconcile(job: &mut Job, file: File, users: OpenState) -> Result<End> {
    let grew = job.state.size.is_some_and(|size| job.stat.size > size);
    let was_read = std::mem::replace(&mut job.state.was_read, users == OpenState::Readers);
    // A reader of a finished file must see it whole. One that follows a growing file has moved on.
    let is_written = match users {
        OpenState::Writers => true,
        OpenState::Readers => grew && was_read,
        _ => {
            grew || Time::now().since(job.stat.modified.min(job.stat.changed)) < STILL_WRITTEN
                || accesses(job)?.iter().any(|&a| a != Access::Read)
        }
    };
    if is_written && !job.is_put_off() {
        free_head(job, file)?;
    }
    Ok(wait_for(job, users))
}

/// The file cannot be rewritten now. That is a finding unless it is the ordinary course of things.
pub fn wait_for(job: &Job, users: OpenState) -> End {
    match users {
        OpenState::Unknown(errno) => {
            let errno = if errno == Errno::EINVAL {
                Errno::EOPNOTSUPP
            } else {
                errno
            };
            let error = Error::io(
                "bound it, for lack of a lease that shows it closed",
                &errno.into(),
            );
            job.cx.finding(job.entry.path, explain(error, &job.stat));
            return End::Done;
        }
        OpenState::Readers
            if job.cx.trigger.is_patient()
                || job
                    .state
                    .held_since
                    .is_some_and(|since| since.elapsed() > STILL_WRITTEN) =>
        {
            job.cx.finding(
                job.entry.path,
                Error::new(Reason::Busy, "it is oversized, and a reader keeps it open"),
            );
        }
        _ => {}
    }
    End::Held(users)
}

pub fn free_head(job: &mut Job, file: File) -> Result<()> {
    let keep = job.budget.limit as u64;
    // Until its head is complete, it may yet turn out to be a manifest.
    let is_known = job.name == Name::Log || job.stat.size >= HEAD as u64;
    // If its writer has not come to the end yet, what would go is the newest that there is.
    if !is_known || job.ends_in_nuls(&file, END as usize)? {
        return Ok(());
    }
    let head = job.head(&file)?;
    job.state.restarts |= job.state.freed && Notice::leading(&head).is_none();
    // A writer that has started again may do so under our hands. Its new output lands at the start.
    let spare = file.spare_head(&job.stat, if job.state.restarts { keep } else { 0 }, keep);
    if spare.end - spare.start < (keep / 4).max(job.stat.block) {
        return Ok(());
    }
    job.state.freed = true;
    let start = Instant::now();
    // A collapse cannot be given from the end of the file, so it is not for a writer that restarts.
    let may_collapse = !job.state.restarts && only_appenders(job)?;
    let stored = file.stored(spare.clone());
    let freed = job.cx.act(
        job.entry.path,
        action(ActionKind::Free, stored, "it is oversized, and still open"),
        || {
            let file = job.node.open_to_write().context("free its head")?;
            // It is text only if it still begins as it did.
            if file.stat().context("look at it")?.size < job.stat.size
                || job.head(&file)? != head
                || !is_text(job, &head)
            {
                return Err(raced());
            }
            match free(
                &file,
                spare.clone(),
                job,
                Notice::leads_a_hole(&head),
                may_collapse,
            )
            .context("free its head")?
            {
                true => Ok(stored),
                false => Err(raced()),
            }
        },
    );
    job.rest(start);
    freed.map(drop)
}

fn is_text(job: &Job, head: &[u8]) -> bool {
    job.is_json_lines || Interrupted::is_marked(head) || Kind::of(job.name, head) == Kind::Text
}

/// False if the file was truncated meanwhile.
fn free(
    file: &File,
    spare: Range<u64>,
    job: &Job,
    is_marked: bool,
    may_collapse: bool,
) -> io::Result<bool> {
    let (notice, size, block) = (job.budget.notice.bytes(), job.stat.size, job.stat.block);
    // The hole moves with a writer's appends, and may not begin at the notice. The NUL tells of it.
    if !is_marked && !file.mark(&[notice, &[0]].concat(), 0, size)? {
        return Ok(false);
    }
    let from = if spare.start == block {
        notice.len() as u64
    } else {
        spare.start
    };
    // The hole lands as much further on as was appended since the size was taken, so it is taken late.
    let latest = file.stat()?.size;
    if latest < size || !file.punch_behind(from..spare.end, latest)? {
        return Ok(false);
    }
    let now = file.stat()?.size;
    if now < size && file.has_hole_in_tail(job.budget.limit as u64)? {
        let why = "its writer truncated and refilled it while its head was freed, so the new output has a hole";
        job.cx
            .finding(job.entry.path, Error::new(Reason::DataLoss, why));
    }
    // The new start gets its notice first, so that the file is never without. If this fails, the hole serves.
    if may_collapse
        && now >= size
        && file.can_collapse()
        && file.mark(notice, spare.end, size).unwrap_or(false)
    {
        let _ = file.collapse(spare.end);
    }
    Ok(true)
}

fn accesses(job: &Job) -> Result<Vec<Access>> {
    let all = Process::others().and_then(|others| {
        others
            .into_iter()
            .map(|process| process.accesses(job.stat.id))
            .collect::<io::Result<Vec<_>>>()
    });
    all.map(|all| all.concat()).context("see who has it open")
}

/// A collapse moves every offset, which only an appending writer does not mind.
fn only_appenders(job: &Job) -> Result<bool> {
    let accesses = accesses(job)?;
    Ok(match job.cx.settings.append_writers {
        true => !accesses.contains(&Access::Write),
        false => !accesses.is_empty() && accesses.iter().all(|&access| access == Access::Append),
    })
}
