//! The changes that this duty makes to a file, as data, and how each is checked again and made.
//!
//! Only a lease can prove that a file has not changed, and a lease blocks its writer. So the first
//! check is a cheap one, the slow work follows, and the final check comes last, under the lease.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use super::cut::PreparedCut;
use super::dropped::{Dropper, changed};
use super::free::HeadPlan;
use super::job::{Job, Output, Place, unless_raced};
use super::offsets::LastCut;
use super::state::{ChangeToken, FileState};
use super::{classify, interrupted};
use crate::bound::Notice;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::reconcile::apply::{self, Act, Applied, Change};
use crate::reconcile::in_use;
use crate::reconcile::permissions::explain;
use crate::sys::{File, Interrupted, Leased};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Makes a closed log its tail, or its compacted form.
    Rewrite,
    /// Takes the padding off a closed log whose text is within the limit.
    DropPadding,
    FreeHead(HeadPlan),
    /// Makes a closed file the notice, and all of its text from this offset on.
    CloseHole(u64),
    /// Gives a closed document this content.
    Replace(Vec<u8>),
    /// Finishes a rewrite that was killed.
    FinishRewrite,
    /// Writes the notice again, after a writer has written over it.
    RestoreNotice(LastCut),
    /// Removes a closed log.
    Remove,
}

struct Target<'j, 'a> {
    job: &'j mut Job<'a>,
    dropper: Dropper<'a>,
}

/// Applies an edit to the job's file. It closes `file`, so that a lease can be taken.
pub fn apply(job: &mut Job, file: File, act: &Act<Edit>) -> Applied {
    drop(file);
    apply_unleased(job, act)
}

/// As [`apply`], for an edit that needs no lease.
pub fn apply_unleased(job: &mut Job, act: &Act<Edit>) -> Applied {
    let cx = job.cx;
    let dropper = Dropper::new(cx.archive, cx.agenda);
    let mut target = Target { job, dropper };
    let applied = apply::apply(act, &mut target, cx.reporter);
    let tally = target.dropper.finish();
    cx.reporter.archived(tally.archived, tally.gap);
    if let Some(error) = tally.error {
        job.finding(Error::new(Reason::ArchiveGap, error.message));
    }
    applied
}

/// The part of the removal check that a lease on the file cannot answer.
pub fn is_in_locked_directory(cx: &Output, path: &Path) -> Result<bool> {
    let locked = in_use::locked_parent(cx.root, path).context("tell whether it is in use")?;
    Ok(locked.is_some())
}

impl Change<Target<'_, '_>> for Edit {
    fn recheck(&self, target: &mut Target) -> Result<bool> {
        let job = &target.job;
        let now = job.node.restat().context("look at it")?;
        if *self == Edit::Remove && is_in_locked_directory(job.cx, job.entry.path)? {
            return Ok(false);
        }
        let is_as_seen = match self {
            Edit::CloseHole(_) | Edit::Replace(_) | Edit::Remove => {
                ChangeToken::of(&now) == ChangeToken::of(&job.stat)
            }
            // A log may grow meanwhile.
            _ => now.size >= job.stat.size,
        };
        Ok(is_as_seen && now.links <= 1 && !job.has_left())
    }

    fn perform(&self, target: &mut Target) -> Result<Option<u64>> {
        let (verb, dropped) = match self {
            Edit::Rewrite => ("rewrite it", target.rewrite()),
            Edit::DropPadding => ("rewrite it", target.drop_padding()),
            Edit::FreeHead(plan) => ("free its head", target.free_head(plan)),
            Edit::CloseHole(start) => ("rewrite it", target.close_hole(*start)),
            Edit::Replace(content) => ("rewrite it", target.replace(content)),
            Edit::FinishRewrite => ("finish its rewrite", target.finish_rewrite()),
            Edit::RestoreNotice(cut) => ("restore its notice", target.restore_notice(cut)),
            Edit::Remove => ("remove it", target.remove()),
        };
        let dropped = unless_raced(dropped).context(verb);
        dropped.map_err(|error| explain(error, &target.job.stat))
    }
}

/// Each method returns the bytes that it dropped, or fails with [`changed`].
impl<'a> Target<'_, 'a> {
    fn rewrite(&mut self) -> io::Result<u64> {
        let file = self.job.node.open_to_read()?;
        // Its writer closed it just now, and the killed rewrite must be finished first.
        if interrupted::find(self.job, &file)?.is_some() {
            return Err(changed());
        }
        let prepared = PreparedCut::new(self.job, &file, &mut self.dropper)?;
        let start = Instant::now();
        let leased = self.lease_log(file)?;
        let dropped = prepared.rewrite(&leased, &mut self.dropper)?;
        let cut = LastCut::of(&leased.file, leased.file.stat()?.size, false)?;
        let (job, id) = (&mut *self.job, leased.stat.id);
        job.state.log.get_or_insert_default().rewritten(cut);
        job.state.note_rewritten();
        job.state.back_off(start.elapsed());
        job.cx.files.clear_excess(id);
        job.cx.files.pins.unpin(id);
        Ok(dropped)
    }

    fn drop_padding(&mut self) -> io::Result<u64> {
        let leased = self.lease_log(self.job.node.open_to_read()?)?;
        Ok(self.job.stat.size.saturating_sub(leased.stat.size))
    }

    /// Leases a file that must still be a log, and takes any padding off it.
    fn lease_log(&self, file: File) -> io::Result<Leased<'a>> {
        let mut leased = self.job.lease(file)?;
        if !classify::is_still_log(self.job, &leased.file)? {
            return Err(changed());
        }
        let text_end = leased.file.text_end(leased.stat.size)?;
        if text_end < leased.stat.size {
            leased.truncate(text_end)?;
        }
        Ok(leased)
    }

    /// Leases a file that must not have changed at all.
    fn lease_unchanged(&self, file: File) -> io::Result<Leased<'a>> {
        let (before, seen) = (file.stat()?, &self.job.stat);
        let leased = self.job.lease(file)?;
        // To open a read-only file for writing moves its change time, so that is compared before.
        if ChangeToken::of(&before) != ChangeToken::of(seen)
            || (leased.stat.size, leased.stat.modified) != (seen.size, seen.modified)
        {
            return Err(changed());
        }
        Ok(leased)
    }

    fn free_head(&mut self, plan: &HeadPlan) -> io::Result<u64> {
        let job = &mut *self.job;
        let file = job.node.open_to_write()?;
        if Interrupted::is_marked(&file.start()?) {
            if let Some(found) = interrupted::find(job, &file)? {
                self.dropper.store_interrupted(&file, &found)?;
            }
        } else if !classify::is_still_log(job, &file)? {
            return Err(changed());
        }
        if job.place == Place::AtItsPath {
            let (pins, settings) = (&job.cx.files.pins, job.cx.scope.settings);
            pins.pin_oversized(settings, job.entry, &job.node, !plan.collapses);
        }
        job.state.back_off(Duration::ZERO);
        let dropped = plan.free(job, &file, &mut self.dropper)?;
        job.cx.files.clear_excess(job.stat.id);
        if let Some(loss) = &plan.loss {
            job.finding(loss.clone());
        }
        Ok(dropped)
    }

    fn close_hole(&mut self, start: u64) -> io::Result<u64> {
        let file = self.job.node.open_to_read()?;
        self.dropper.store(&file, start)?;
        let leased = self.lease_unchanged(file)?;
        let notice = Notice::leading(&leased.file.start()?).ok_or_else(changed)?;
        let dropped = leased.file.stored(0..start);
        let kept = leased.file.read(start..leased.stat.size)?;
        self.dropper.keep_tail(&leased, notice, &kept)?;
        *self.job.state = FileState::default();
        self.job.cx.files.pins.unpin(leased.stat.id);
        Ok(dropped)
    }

    fn replace(&mut self, content: &[u8]) -> io::Result<u64> {
        let (start, file) = (Instant::now(), self.job.node.open_to_read()?);
        self.dropper.store_document(&file)?;
        let leased = self.lease_unchanged(file)?;
        self.dropper.replace(&leased, content)?;
        self.job.state.back_off(start.elapsed());
        Ok(leased.stat.size.saturating_sub(content.len() as u64))
    }

    fn finish_rewrite(&mut self) -> io::Result<u64> {
        let (job, file) = (&*self.job, self.job.node.open_to_read()?);
        let leased = job.lease(file)?;
        let found = interrupted::find(job, &leased.file)?.ok_or_else(changed)?;
        let limit = job.budget.limit as u64;
        self.dropper.resume(&leased, found, limit)?;
        Ok(0)
    }

    fn restore_notice(&mut self, cut: &LastCut) -> io::Result<u64> {
        let (job, file) = (&*self.job, self.job.node.open_to_write()?);
        let (notice, size) = (job.budget.notice, job.stat.size);
        if !cut.is_overwritten(&file)? || !self.dropper.mark(&file, notice, cut.has_hole, size)? {
            return Err(changed());
        }
        Ok(0)
    }

    fn remove(&mut self) -> io::Result<u64> {
        let (job, file) = (&*self.job, self.job.node.open_to_read()?);
        if job.stat.size > 0 {
            self.dropper.store(&file, file.text_end(job.stat.size)?)?;
        }
        let leased = self.lease_unchanged(file)?;
        job.entry.dir.unlink(job.entry.name)?;
        self.dropper.removed();
        // A pin would keep its space in use.
        job.cx.files.pins.unpin(job.stat.id);
        Ok(leased.stat.allocated)
    }
}
