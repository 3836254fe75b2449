//! Finishes a rewrite that a kill cut short.

use std::io;
use std::time::Duration;

use super::dropped::changed;
use super::job::{End, Job};
use super::open;
use super::plan::Applied;
use crate::error::Result;
use crate::report::{Action, ActionKind};
use crate::sys::{Entry, File, Interrupted, OpenState, Stat};

pub fn find(job: &Job, file: &File) -> io::Result<Option<Interrupted>> {
    match Interrupted::is_marked(&file.read(0..64)?) {
        true => Interrupted::read(file, Some(job.entry.dir)),
        false => Ok(None),
    }
}

/// `None` if it cannot be read.
pub fn is_marked(entry: Entry, stat: &Stat) -> Option<bool> {
    let node = entry.dir.pin(entry.name, stat);
    let start = node.and_then(|node| node.open_to_read()?.read(0..64));
    start.ok().map(|start| Interrupted::is_marked(&start))
}

pub fn reconcile(job: &mut Job, file: File, found: &Interrupted) -> Result<End> {
    job.refuse_links()?;
    let limit = job.budget.limit as u64;
    match job.users(&file) {
        Ok(OpenState::Closed) => {}
        Ok(users) => {
            // Once a writer has appended enough, all that the rewrite touched is head.
            let is_head = file.spare_head(&job.stat, 0, limit).end > found.appended;
            if users == OpenState::Writers && is_head {
                return open::reconcile(job, &file, users);
            }
            open::report_wait(job, users);
            return Ok(End::held(users));
        }
        Err(end) => return Ok(end),
    }
    let action = Action::new(ActionKind::Recovery, 0, "its rewrite was interrupted");
    let plan = job.plan(action, "finish its rewrite", |dropper| {
        let leased = job.lease(file)?;
        let found = find(job, &leased.file)?.ok_or_else(changed)?;
        dropper.resume(&leased, found, limit).map(|()| 0)
    });
    Ok(match plan.apply(job.cx)? {
        // What was appended meanwhile may have made it oversized again.
        Applied::Done => End::Again(Duration::ZERO),
        applied => End::Done(applied),
    })
}
