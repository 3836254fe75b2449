//! A log: whether it is oversized, and who has it open.

use super::job::{End, Job};
use super::{classify, closed, open};
use crate::error::{ErrorContext, Result};
use crate::sys::{File, OpenState};

pub fn reconcile(job: &mut Job, file: File) -> Result<End> {
    let (size, budget) = (job.stat.size, job.budget);
    let is_over = size > budget.limit as u64
        || (size > budget.measure.surely_within(budget.limit) as u64
            && !budget.fits(&file.read(0..size).context("read it")?));
    if !is_over {
        return Ok(End::Verdict(Vec::new()));
    }
    if let Some(end) = classify::spare(job) {
        return Ok(end);
    }
    job.refuse_links()?;
    match job.users(&file) {
        Ok(OpenState::Closed) => {
            let log = job.state.log.get_or_insert_default();
            let young = log.young(&file, &job.stat, job.cx.scope.settings.keep_for);
            match young.context("read it")? {
                Some(young) => open::keep_young(job, &file, young),
                None => closed::bound(job, file),
            }
        }
        Ok(users) => open::reconcile(job, &file, users),
        Err(end) => Ok(end),
    }
}
