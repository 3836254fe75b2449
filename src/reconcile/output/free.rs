//! Frees the head of an open file, a step at a time, so that no second copy of it is ever needed.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::dropped::{Dropper, STEP, changed};
use super::followers::within_room;
use super::head::{Head, Reading};
use crate::bound::Budget;
use crate::display;
use crate::sys::{File, Stat};

/// A writer that is so far ahead, and still gaining, has outrun the archive or the compaction.
const OUTRUN: u64 = 256 << 20;
/// A collapse writes the notice over text behind the freed range, so compaction reads past it.
const NOTICE_ROOM: u64 = 64;

pub struct Free {
    /// Whole blocks.
    pub range: Range<u64>,
    /// As it was when the range was worked out.
    pub stat: Stat,
    pub budget: Budget,
    /// NULs that are not the writer's.
    pub gap: Option<Range<u64>>,
    /// The file has the notice, and the NUL behind it.
    pub is_marked: bool,
    pub compacts: bool,
    /// Not a byte behind the range may go.
    pub is_exact: bool,
    pub collapses: bool,
}

#[derive(Default)]
pub struct Freed {
    /// For how long the writer was kept from the file.
    pub held_up: Duration,
    /// The writer truncated and refilled the file at the worst moment.
    pub hit_new_output: bool,
    /// By how much every offset has moved.
    pub collapsed: u64,
}

impl Free {
    /// `head` is the compaction of what was freed before, and gets what is freed now.
    pub fn apply(
        &self,
        file: &File,
        dropper: &mut Dropper,
        head: &mut Option<Box<Head>>,
    ) -> io::Result<Freed> {
        let mut reading = match head.take().filter(|_| self.compacts) {
            Some(head) if head.is_of(file, self.budget)? => Some(head.resume()),
            _ if self.compacts => Some(Reading::start(file, self.budget)?),
            _ => None,
        };
        let freed = self.free(file, dropper, reading.as_mut());
        if let Some(mut reading) = reading {
            reading.upto -= freed.as_ref().map_or(0, |freed| freed.collapsed);
            *head = reading.suspend(file)?.map(Box::new);
        }
        freed
    }

    fn free(
        &self,
        file: &File,
        dropper: &mut Dropper,
        mut reading: Option<&mut Reading>,
    ) -> io::Result<Freed> {
        let (Range { start, end }, size) = (self.range.clone(), self.stat.size);
        let is_read = reading.is_some() || dropper.archive().is_some();
        let mut at = start;
        let mut freed = Freed::default();
        let mut behind = file.stat()?.size.saturating_sub(start);
        let mut is_outrun = false;
        while at < end && !dropper.is_cancelled() {
            let upto = if is_read && !is_outrun {
                self.step_from(file, at)
            } else {
                end
            };
            if is_outrun {
                let why = format!(
                    "its writer was {} ahead of the archive",
                    display::size(behind)
                );
                dropper.give_up(file, upto, why)?;
                if let Some(reading) = &mut reading {
                    reading.skip_to(file, upto + NOTICE_ROOM)?;
                }
            }
            dropper.store(file, upto)?;
            if let Some(reading) = &mut reading {
                reading.read(file, upto + NOTICE_ROOM, self.gap.as_ref(), || false)?;
            }
            let began = Instant::now();
            self.punch(file, dropper, at..upto)?;
            freed.held_up += began.elapsed();
            let now = file.stat()?;
            if now.size < size {
                freed.hit_new_output = file.has_hole_in_tail(self.budget.limit as u64)?;
                return Ok(freed);
            }
            let was_behind = std::mem::replace(&mut behind, now.size - upto);
            is_outrun = is_read && behind > was_behind && behind > within_room(OUTRUN, file, &now);
            at = upto;
        }
        // The new start gets its notice first, so that the file is never without. If this fails,
        // the hole serves.
        let began = Instant::now();
        if self.collapses
            && at == end
            && file
                .mark(self.budget.notice.bytes(), end, size)
                .unwrap_or(false)
            && file.collapse(end).is_ok()
        {
            freed.collapsed = end;
        }
        freed.held_up += began.elapsed();
        Ok(freed)
    }

    /// The end of the step that begins at `at`. The first one goes past a gap, which cannot be
    /// found again once the start is freed.
    fn step_from(&self, file: &File, at: u64) -> u64 {
        let data = file.data_from(at).unwrap_or(self.range.end);
        let text = self.gap.as_ref().map_or(data, |gap| data.max(gap.end));
        (text + STEP)
            .next_multiple_of(self.stat.block)
            .min(self.range.end)
    }

    fn punch(&self, file: &File, dropper: &mut Dropper, range: Range<u64>) -> io::Result<()> {
        let (notice, size) = (self.budget.notice, self.stat.size);
        let needs_mark = !self.is_marked && range.start == self.range.start;
        // What the notice leaves of the first block is zeroed with the second.
        let from = match range.start == self.stat.block {
            true => notice.bytes().len() as u64,
            false => range.start,
        };
        let is_exact = self.is_exact || self.compacts;
        match (!needs_mark || dropper.mark(file, notice, true, size)?)
            && dropper.punch(file, from..range.end, size, is_exact)?
        {
            true => Ok(()),
            false => Err(changed()),
        }
    }
}
