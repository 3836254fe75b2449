//! A writer that goes back to the start of a log that was cut, to fill in a header.

use super::dropped::changed;
use super::job::{End, Job};
use super::plan::Applied;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::report::{Action, ActionKind};
use crate::sys::File;

/// Reports one. An oversized log gets its notice back, or its NULs would make it pass for binary.
/// `None` if the look goes on.
pub fn reconcile(job: &mut Job, file: &File) -> Result<Option<End>> {
    let Some(left) = job.state.log.as_ref().and_then(|log| log.left) else {
        return Ok(None);
    };
    if !left.is_overwritten(file).context("read it")? {
        return Ok(None);
    }
    let why = "its writer went back and wrote over its start, which had been dropped";
    job.cx
        .reporter
        .finding(job.entry.path, Error::new(Reason::UnsafeWriter, why));
    if job.stat.size > job.budget.limit as u64 {
        job.refuse_links()?;
        let action = Action::new(ActionKind::Recovery, 0, "its notice was overwritten");
        let plan = job.plan(action, "restore its notice", |dropper| {
            let (file, notice) = (job.node.open_to_write()?, job.budget.notice);
            let is_restored = left.is_overwritten(&file)?
                && dropper.mark(&file, notice, left.has_hole, job.stat.size)?;
            is_restored.then_some(0).ok_or_else(changed)
        });
        match plan.apply(job.cx)? {
            Applied::Done => {}
            applied => return Ok(Some(End::Done(applied))),
        }
    }
    job.state.log.get_or_insert_default().left = None;
    Ok(None)
}
