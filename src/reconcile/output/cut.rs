//! Rewrites a closed log as its tail, or as its compacted form.

use std::io::{self, Write};
use std::ops::Range;

use super::dropped::{Dropper, changed};
use super::head::{Head, Reading};
use super::offsets::{self, Sample};
use crate::archive::Live;
use crate::bound::{Budget, Notice};
use crate::sys::{File, Leased, is_full};

/// No more than this is read under the lease, which holds a writer up.
const UNDER_LEASE: u64 = 16 << 20;

/// What is done before the lease is taken, while a writer is free to come back.
pub struct Prepared {
    budget: Budget,
    size: u64,
    /// A compaction that has read all but the end, and the text at which it stopped.
    compaction: Option<(Reading, Sample)>,
}

impl Prepared {
    /// `head` is the compaction of what was freed while the file was open.
    pub fn new(
        file: &File,
        budget: Budget,
        compacts: bool,
        head: Option<&Head>,
        dropper: &mut Dropper,
    ) -> io::Result<Prepared> {
        let size = file.stat()?.size;
        let mut compaction = None;
        if compacts && let Some(mut reading) = resume(file, budget, head, dropper)? {
            let gap = offsets::gap(file, size, &file.read(0..64)?, budget)?;
            let upto = size.saturating_sub(budget.limit as u64).max(reading.upto);
            let seam = Sample::at(file, upto)?;
            if !reading.read(file, upto, gap.as_ref(), || dropper.is_cancelled())? {
                return Err(changed());
            }
            dropper.store(file, size)?;
            compaction = Some((reading, seam));
        } else if dropper.archive().is_some() {
            let tail = Tail::read(file, size, budget)?;
            dropper.store(file, size - tail.own_end().len() as u64)?;
        }
        Ok(Prepared {
            budget,
            size,
            compaction,
        })
    }

    /// Returns the bytes that were dropped.
    pub fn rewrite(self, leased: &Leased, dropper: &mut Dropper) -> io::Result<u64> {
        let (file, size, budget) = (&leased.file, leased.stat.size, self.budget);
        let is_far = size.saturating_sub(self.size) > UNDER_LEASE;
        let tail = Tail::read(file, size, budget)?;
        let fits = tail.end.len() as u64 == size && budget.fits(&tail.end);
        if size < self.size || fits || is_far && dropper.archive().is_some() {
            return Err(changed());
        }
        // What was freed while the file was open has been counted.
        let held = match Notice::leads_a_hole(&tail.head) {
            true => leased.stat.allocated.min(size),
            false => size - tail.gap.as_ref().map_or(0, |gap| gap.end - gap.start),
        };
        let content = match self.compaction.filter(|_| !is_far) {
            Some((mut reading, seam)) => {
                if !seam.holds(file)? {
                    return Err(changed());
                }
                reading.read(file, size, tail.gap.as_ref(), || false)?;
                Some(reading.buffer.finish())
            }
            None => tail.joined(file)?,
        };
        if let Some(content) = content {
            match dropper.replace(leased, &content) {
                // The journal found no place. The plain tail needs none.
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

/// The best start that a compaction can have. `None` if the head was freed, and nothing knows it.
fn resume(
    file: &File,
    budget: Budget,
    head: Option<&Head>,
    dropper: &Dropper,
) -> io::Result<Option<Reading>> {
    let known = match head {
        Some(head) if head.is_of(file, budget)? => Some(head.reading()),
        _ if Notice::leads_a_hole(&file.read(0..64)?) => None,
        _ => Some(Reading::new(budget)),
    };
    if let Some(archive) = dropper.archive()
        && !known.as_ref().is_some_and(|reading| reading.is_exact)
    {
        let mut reading = Reading::new(budget);
        let sink = Sink(&mut reading, dropper);
        if let Ok(Some(upto)) = archive.replay(&Live::new(file, None)?, sink) {
            reading.upto = upto;
            return Ok(Some(reading));
        }
    }
    Ok(known)
}

struct Sink<'a>(&'a mut Reading, &'a Dropper<'a>);

impl Write for Sink<'_> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        self.0.buffer.push(text);
        match self.1.is_cancelled() {
            true => Err(changed()),
            false => Ok(text.len()),
        }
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
    /// It starts behind the gap.
    end: Vec<u8>,
}

impl Tail {
    fn read(file: &File, size: u64, budget: Budget) -> io::Result<Tail> {
        let head = file.read(0..64)?;
        let gap = offsets::gap(file, size, &head, budget)?;
        let from = size.saturating_sub(budget.limit as u64);
        let end = file.read(from.max(gap.as_ref().map_or(0, |gap| gap.end))..size)?;
        Ok(Tail {
            budget,
            head,
            gap,
            end,
        })
    }

    /// What a plain cut keeps.
    fn own_end(&self) -> &[u8] {
        self.budget.tail_of_file(&self.head, &self.end)
    }

    /// The bounded text, if some of it lies before the gap.
    fn joined(&self, file: &File) -> io::Result<Option<Vec<u8>>> {
        let is_short = self.end.len() < self.budget.limit;
        let Some(gap) = self.gap.as_ref().filter(|_| is_short) else {
            return Ok(None);
        };
        let text = [file.read(0..gap.start)?, self.end.clone()].concat();
        Ok(Some(match self.budget.fits(&text) {
            true => text,
            false => [self.budget.notice.bytes(), self.budget.tail(&text)].concat(),
        }))
    }
}
