//! Repairs what was left half done in a file: a killed rewrite, and an overwritten notice.
//!
//! A rewrite can be finished only while the file is closed. Until then a reader sees the marker.

use std::time::Duration;

use super::edit::{self, Edit};
use super::job::{End, Job};
use super::{document, log};
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::reconcile::apply::{Act, Applied};
use crate::report::{Action, ActionKind};
use crate::sys::{File, Interrupted, OpenState};

pub fn finish_rewrite(job: &mut Job, file: File, found: &Interrupted) -> Result<End> {
    job.refuse_links()?;
    // Once a writer has appended enough, all that the rewrite touched is head, and can be freed.
    let tail = job.budget.limit as u64 + 3 * job.stat.block;
    if job.stat.size > found.appended + tail && file.writers_in(job.entry.dir) == OpenState::Writers
    {
        return log::bound(job, file, false);
    }
    if let Some(end) = document::await_closed(job, &file) {
        return Ok(end);
    }
    let action = Action::new(ActionKind::Recovery, 0, "its rewrite was interrupted");
    let act = Act::new(job.entry.path, action, Edit::FinishRewrite);
    Ok(match edit::apply(job, file, &act) {
        // What was appended meanwhile may have made it oversized again.
        Applied::Done => End::Again(Duration::ZERO),
        applied => End::Acted(applied),
    })
}

/// Reports a writer that went back to the start of a cut log, to fill in a header. An oversized log
/// gets its notice back, or its NULs would make it pass for binary. `None` if the look goes on.
pub fn restore_notice(job: &mut Job, file: &File) -> Result<Option<End>> {
    let Some(cut) = job.state.log.as_ref().and_then(|log| log.last_cut) else {
        return Ok(None);
    };
    if !cut.is_overwritten(file).context("read it")? {
        return Ok(None);
    }
    let why = "its writer went back and wrote over its start, which had been dropped";
    job.finding(Error::new(Reason::UnsafeWriter, why));
    if job.stat.size > job.budget.limit as u64 {
        job.refuse_links()?;
        let action = Action::new(ActionKind::Recovery, 0, "its notice was overwritten");
        let act = Act::new(job.entry.path, action, Edit::RestoreNotice(cut));
        let applied = edit::apply_unleased(job, &act);
        if applied != Applied::Done {
            return Ok(Some(End::Acted(applied)));
        }
    }
    job.state.log.get_or_insert_default().last_cut = None;
    Ok(None)
}
