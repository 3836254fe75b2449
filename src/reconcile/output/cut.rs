//! Rewrites a closed log as its tail, or as its compacted form.
//!
//! The slow reading and archiving come before the lease, so that a writer who comes back waits
//! only briefly. The price is that this work is lost if the file is truncated meanwhile.

use std::io::{self, Write};
use std::ops::Range;

use super::dropped::{Dropper, changed};
use super::head::{Compaction, SavedCompaction};
use super::job::Job;
use super::offsets::{self, Sample};
use crate::archive::Live;
use crate::bound::{Budget, Notice};
use crate::sys::{File, Leased, is_full};

/// No more than this is read under the lease, which blocks a writer.
const MAX_READ_UNDER_LEASE: u64 = 16 << 20;

/// What is done before the lease is taken, while a writer is free to come back.
pub struct PreparedCut {
    budget: Budget,
    size: u64,
    /// A compaction that has read all but the end, and the text at which it stopped.
    compaction: Option<(Compaction, Sample)>,
}

impl PreparedCut {
    pub fn new(job: &Job, file: &File, dropper: &mut Dropper) -> io::Result<PreparedCut> {
        let (budget, size) = (job.budget, file.text_end(file.stat()?.size)?);
        let saved = job
            .state
            .log
            .as_ref()
            .and_then(|log| log.compaction.as_deref());
        let mut started = None;
        if job.policy.compact
            && let Some(mut compaction) = resume(file, budget, saved, dropper)?
        {
            let gap = offsets::gap(file, size, &file.start()?, budget)?;
            let upto = size
                .saturating_sub(budget.limit as u64)
                .max(compaction.upto);
            let seam = Sample::at(file, upto)?;
            if !compaction.read(file, upto, gap.as_ref(), || dropper.is_cancelled())? {
                return Err(changed());
            }
            dropper.store(file, size)?;
            started = Some((compaction, seam));
        } else if dropper.archive().is_some() {
            let tail = Tail::read(file, size, budget)?;
            dropper.store(file, size - tail.own_end().len() as u64)?;
        }
        Ok(PreparedCut {
            budget,
            size,
            compaction: started,
        })
    }

    /// Returns the bytes that were dropped.
    pub fn rewrite(self, leased: &Leased, dropper: &mut Dropper) -> io::Result<u64> {
        let (file, size, budget) = (&leased.file, leased.stat.size, self.budget);
        let has_grown_much = size.saturating_sub(self.size) > MAX_READ_UNDER_LEASE;
        let tail = Tail::read(file, size, budget)?;
        let fits = tail.end.len() as u64 == size && budget.fits(&tail.end);
        if size < self.size || fits || (has_grown_much && dropper.archive().is_some()) {
            return Err(changed());
        }
        // What was freed while the file was open has been counted.
        let held = if Notice::leads_a_hole(&tail.head) {
            leased.stat.allocated.min(size)
        } else {
            size - tail.gap.as_ref().map_or(0, |gap| gap.end - gap.start)
        };
        let content = match self.compaction {
            Some((mut compaction, seam)) if !has_grown_much => {
                if !seam.holds(file)? {
                    return Err(changed());
                }
                compaction.read(file, size, tail.gap.as_ref(), || false)?;
                Some(compaction.buffer.finish())
            }
            _ => tail.joined(file)?,
        };
        if let Some(content) = content {
            match dropper.replace(leased, &content) {
                // There is no room for the journal. The plain tail needs none.
                Err(error)
                    if is_full(&error) || error.kind() == io::ErrorKind::PermissionDenied => {}
                result => return result.map(|()| held.saturating_sub(content.len() as u64)),
            }
        }
        let kept = tail.own_end();
        dropper.keep_tail(leased, budget.notice, kept)?;
        Ok(held.saturating_sub(kept.len() as u64))
    }
}

/// Starts a compaction from the archive, from what was saved, or from the file's start. `None` if
/// the head was freed and nothing remembers it.
fn resume(
    file: &File,
    budget: Budget,
    saved: Option<&SavedCompaction>,
    dropper: &Dropper,
) -> io::Result<Option<Compaction>> {
    let known = match saved {
        Some(saved) if saved.is_of(file, budget)? => Some(saved.copy()),
        _ if Notice::leads_a_hole(&file.start()?) => None,
        _ => Some(Compaction::new(budget)),
    };
    if let Some(archive) = dropper.archive()
        && !known.as_ref().is_some_and(|compaction| compaction.is_exact)
    {
        let mut compaction = Compaction::new(budget);
        let sink = CompactionSink {
            compaction: &mut compaction,
            dropper,
        };
        if let Ok(Some(upto)) = archive.replay(&Live::new(file, None)?, sink) {
            compaction.upto = upto;
            return Ok(Some(compaction));
        }
    }
    Ok(known)
}

struct CompactionSink<'a> {
    compaction: &'a mut Compaction,
    dropper: &'a Dropper<'a>,
}

impl Write for CompactionSink<'_> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        if self.dropper.is_cancelled() {
            return Err(changed());
        }
        self.compaction.buffer.push(text);
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The last limit's worth of a file.
struct Tail {
    budget: Budget,
    head: Vec<u8>,
    gap: Option<Range<u64>>,
    /// It starts behind the gap or the hole.
    end: Vec<u8>,
}

impl Tail {
    fn read(file: &File, size: u64, budget: Budget) -> io::Result<Tail> {
        let head = file.start()?;
        let gap = offsets::gap(file, size, &head, budget)?;
        let from = size.saturating_sub(budget.limit as u64);
        let text_start = match &gap {
            Some(gap) => gap.end,
            None => Live::new(file, None)?.text_start()?,
        };
        let end = file.read(from.max(text_start)..size)?;
        Ok(Tail {
            budget,
            head,
            gap,
            end,
        })
    }

    /// What a plain cut keeps.
    fn own_end(&self) -> &[u8] {
        self.budget.tail(&self.end)
    }

    /// The bounded text, if some of it lies before the gap.
    fn joined(&self, file: &File) -> io::Result<Option<Vec<u8>>> {
        let Some(gap) = &self.gap else {
            return Ok(None);
        };
        if self.end.len() >= self.budget.limit {
            return Ok(None);
        }
        let text = [file.read(0..gap.start)?, self.end.clone()].concat();
        if self.budget.fits(&text) {
            return Ok(Some(text));
        }
        Ok(Some(
            [self.budget.notice.bytes(), self.budget.tail(&text)].concat(),
        ))
    }
}
