//! Frees the head of an open log, so that it takes no space though its writer goes on.
//!
//! With an archive or compaction, each step is read before it is freed, so no second copy of the
//! head is ever needed. A writer that is much faster than that reading gets a gap.

use std::io;
use std::ops::Range;

use super::dropped::{Dropper, STEP, changed};
use super::followers::within_room;
use super::head::Compaction;
use super::job::Job;
use super::offsets::LastCut;
use crate::bound::Notice;
use crate::display;
use crate::error::{Error, Reason};
use crate::sys::File;

/// A writer that is this far ahead, and still gaining, has outrun the archive or the compaction.
const MAX_BACKLOG: u64 = 256 << 20;
/// A collapse writes the notice over text behind the freed range, so compaction reads past it.
const NOTICE_ROOM: u64 = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeadPlan {
    /// Whole blocks.
    pub range: Range<u64>,
    /// Where the text ended when the range was worked out.
    pub size: u64,
    /// NULs left by a writer that came back to its old offset.
    pub gap: Option<Range<u64>>,
    /// Whether all before the range's end is then taken out of the file, so that no hole stays.
    pub collapses: bool,
    /// The finding, if the range has text that a follower has not read.
    pub loss: Option<Error>,
}

impl HeadPlan {
    /// Returns the bytes that were dropped.
    pub fn free(&self, job: &mut Job, file: &File, dropper: &mut Dropper) -> io::Result<u64> {
        let mut dropped = file.stored(self.range.clone());
        let kept_start = file.stored(0..self.range.start);
        let history = job.state.log.get_or_insert_default();
        history.was_freed = true;
        let mut compaction = match history.compaction.take() {
            _ if !job.policy.compact => None,
            Some(saved) if saved.is_of(file, job.budget)? => Some(saved.resume()),
            _ => Some(Compaction::start(file, job.budget)?),
        };
        let reached = self.punch_in_steps(job, file, dropper, compaction.as_mut());
        let is_complete = matches!(reached, Ok(end) if end == self.range.end);
        let mut removed = 0;
        if self.collapses && is_complete && self.collapse(file, job.budget.notice) {
            removed = self.range.end;
            dropped += kept_start;
        }

        let history = job.state.log.get_or_insert_default();
        if let Some(mut compaction) = compaction {
            compaction.upto -= removed;
            history.compaction = compaction.save(file)?.map(Box::new);
        }
        reached?;
        history.last_cut = Some(LastCut::of(file, self.size - removed, removed == 0)?);
        Ok(dropped)
    }

    /// Returns the offset up to which the range is a hole.
    fn punch_in_steps(
        &self,
        job: &Job,
        file: &File,
        dropper: &mut Dropper,
        mut compaction: Option<&mut Compaction>,
    ) -> io::Result<u64> {
        let is_read = compaction.is_some() || dropper.archive().is_some();
        let mut at = self.range.start;
        let mut backlog = file.stat()?.size.saturating_sub(at);
        let mut is_outrun = false;
        while at < self.range.end && !dropper.is_cancelled() {
            let mut upto = self.range.end;
            if is_outrun {
                let why = format!(
                    "its writer was {} ahead of the archive",
                    display::size(backlog)
                );
                dropper.give_up(file, upto, why)?;
                if let Some(compaction) = &mut compaction {
                    compaction.skip_to(file, upto + NOTICE_ROOM)?;
                }
            } else if is_read {
                upto = upto.min(self.step_end(file, at).next_multiple_of(job.stat.block));
            }
            dropper.store(file, upto)?;
            if let Some(compaction) = &mut compaction {
                compaction.read(file, upto + NOTICE_ROOM, self.gap.as_ref(), || false)?;
            }
            self.punch(job, file, dropper, at..upto)?;

            let now = file.stat()?;
            if now.size < self.size {
                if file.has_hole_in_tail(job.budget.limit as u64)? {
                    let why = "its writer truncated and refilled it while its head was freed, so \
                               the new output has a hole";
                    job.finding(Error::new(Reason::DataLoss, why));
                }
                break;
            }
            let backlog_before = std::mem::replace(&mut backlog, now.size - upto);
            let is_gaining = is_read && backlog > backlog_before;
            is_outrun = is_gaining && backlog > within_room(MAX_BACKLOG, file, &now);
            at = upto;
        }
        Ok(at)
    }

    /// The end of the step that begins at `at`. The first step goes past a gap, because the gap
    /// cannot be found again once the file has a hole.
    fn step_end(&self, file: &File, at: u64) -> u64 {
        let data = file.data_from(at).unwrap_or(self.range.end);
        let gap_end = self.gap.as_ref().map_or(0, |gap| gap.end);
        data.max(gap_end) + STEP
    }

    /// The notice comes first, so that no file has a hole without it.
    fn punch(
        &self,
        job: &Job,
        file: &File,
        dropper: &mut Dropper,
        range: Range<u64>,
    ) -> io::Result<()> {
        let is_marked = Notice::leads_a_hole(&file.start()?);
        if !is_marked && !dropper.mark(file, job.budget.notice, true, self.size)? {
            return Err(changed());
        }
        if !file.punch_unless_shrunk(range, self.size)? {
            return Err(changed());
        }
        Ok(())
    }

    /// The new start gets its notice first. If this fails, the hole stays, which is as good.
    fn collapse(&self, file: &File, notice: Notice) -> bool {
        let is_marked = file.mark(notice.bytes(), self.range.end, self.size);
        is_marked.unwrap_or(false) && file.collapse(self.range.end).is_ok()
    }
}
