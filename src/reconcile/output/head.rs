//! Compacts the head of an open file as it is freed, so that its errors are there at the close.
//!
//! All files share two allowances of memory. Within the first, a file keeps its whole compactor,
//! and the result is that of compacting all of it at once. Beyond it, a file keeps only a short
//! compacted text, which is compacted again with what follows.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::offsets::{Sample, around};
use crate::archive::Live;
use crate::bound::{Budget, Notice, TailBuffer};
use crate::sys::File;

static COMPACTORS: Allowance = Allowance(AtomicUsize::new(12 << 20));
static SUMMARIES: Allowance = Allowance(AtomicUsize::new(6 << 20));
/// A summary gets this part of what is left, so that each of thousands of files gets some.
const SUMMARY_PART: usize = 1024;
const LEAST_SUMMARY: usize = 768;

/// The bytes that are not in use.
struct Allowance(AtomicUsize);

/// A part of an allowance, which goes back when this is dropped.
struct Share(&'static Allowance, usize);

impl Allowance {
    fn take(&'static self, bytes: usize) -> Option<Share> {
        let less = |left: usize| left.checked_sub(bytes);
        let taken = self
            .0
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, less);
        taken.ok().map(|_| Share(self, bytes))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.0.fetch_add(self.1, Ordering::Relaxed);
    }
}

/// A compaction that has read a file up to some offset.
#[derive(Clone)]
pub struct Reading {
    budget: Budget,
    pub buffer: TailBuffer,
    pub upto: u64,
    /// It has had every byte before `upto`.
    pub is_exact: bool,
}

/// A [`Reading`] between two looks at its file.
pub struct Head {
    budget: Budget,
    kept: Kept,
    upto: u64,
    is_exact: bool,
    /// Of the text at `upto`, which is still in the file.
    seam: Sample,
    _share: Share,
}

enum Kept {
    Compactor(TailBuffer),
    Summary(Box<[u8]>),
}

impl Reading {
    pub fn new(budget: Budget) -> Reading {
        Reading {
            budget,
            buffer: TailBuffer::new(budget, true),
            upto: 0,
            is_exact: true,
        }
    }

    /// Begins at the first text that the file still has.
    pub fn start(file: &File, budget: Budget) -> io::Result<Reading> {
        let mut reading = Reading::new(budget);
        let start = Live::new(file, None)?.text_start()?;
        if start > 0 {
            reading.buffer.push(budget.notice.bytes());
            reading.skip_to(file, start)?;
        }
        Ok(reading)
    }

    /// Goes on at the first line behind `offset`.
    pub fn skip_to(&mut self, file: &File, offset: u64) -> io::Result<()> {
        let text = file.read(offset..offset + self.budget.limit.min(64 << 10) as u64 / 2)?;
        if self.upto > 0 {
            self.buffer.push(b"\n");
        }
        self.upto = offset + memchr::memchr(b'\n', &text).map_or(0, |at| at as u64 + 1);
        self.is_exact = false;
        Ok(())
    }

    /// Reads on to `end`, but for `gap`. False if `is_cancelled` ended it.
    pub fn read(
        &mut self,
        file: &File,
        end: u64,
        gap: Option<&Range<u64>>,
        is_cancelled: impl Fn() -> bool,
    ) -> io::Result<bool> {
        for range in around(self.upto..end, gap) {
            let is_read = file.scan(range, |piece| {
                self.buffer.push(piece);
                !is_cancelled()
            })?;
            if !is_read {
                return Ok(false);
            }
        }
        self.upto = self.upto.max(end);
        Ok(true)
    }

    /// `None` if there is no memory left for it.
    pub fn suspend(self, file: &File) -> io::Result<Option<Head>> {
        let Reading {
            budget,
            buffer,
            upto,
            is_exact,
        } = self;
        let seam = Sample::at(file, upto)?;
        let head = |kept, is_exact, share| Head {
            budget,
            kept,
            upto,
            is_exact,
            seam,
            _share: share,
        };
        if let Some(share) = COMPACTORS.take(buffer.memory()) {
            return Ok(Some(head(Kept::Compactor(buffer), is_exact, share)));
        }
        let part = SUMMARIES.0.load(Ordering::Relaxed) / SUMMARY_PART;
        let limit = part.max(LEAST_SUMMARY).min(budget.limit);
        Ok(SUMMARIES.take(limit).map(|share| {
            let mut summary = TailBuffer::new(Budget { limit, ..budget }, true);
            summary.push(&buffer.finish());
            head(Kept::Summary(summary.finish().into()), false, share)
        }))
    }
}

impl Head {
    /// Whether the file still holds the text that this has read the start of.
    pub fn is_of(&self, file: &File, budget: Budget) -> io::Result<bool> {
        let is_cut = Notice::leading(&file.read(0..64)?).is_some();
        Ok(self.budget == budget && is_cut && self.seam.holds(file)?)
    }

    /// A copy to finish. The head itself stays, in case the file is opened again first.
    pub fn reading(&self) -> Reading {
        self.with(match &self.kept {
            Kept::Compactor(buffer) => buffer.clone(),
            Kept::Summary(text) => self.restarted(text),
        })
    }

    pub fn resume(mut self) -> Reading {
        match std::mem::replace(&mut self.kept, Kept::Summary(Box::default())) {
            Kept::Compactor(buffer) => self.with(buffer),
            Kept::Summary(text) => self.with(self.restarted(&text)),
        }
    }

    fn restarted(&self, summary: &[u8]) -> TailBuffer {
        let mut buffer = TailBuffer::new(self.budget, true);
        buffer.push(summary);
        buffer
    }

    fn with(&self, buffer: TailBuffer) -> Reading {
        Reading {
            budget: self.budget,
            buffer,
            upto: self.upto,
            is_exact: self.is_exact,
        }
    }
}
