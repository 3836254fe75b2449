//! Compacts the head of an open log as it is freed, so that its errors are kept for the close.
//!
//! All logs share two allowances of memory. Within the first, a log keeps its whole compactor, and
//! the result equals that of compacting all of it at once. Beyond that, a log keeps only a short
//! summary, which is compacted again with what follows.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::offsets::{Sample, around};
use crate::archive::Live;
use crate::bound::{Budget, Notice, TailBuffer};
use crate::sys::File;

static COMPACTORS: Allowance = Allowance::new(12 << 20);
static SUMMARIES: Allowance = Allowance::new(6 << 20);
/// A summary gets 1/1024 of what is left, so that each of thousands of files gets some.
const SUMMARY_PART: usize = 1024;
const LEAST_SUMMARY: usize = 768;

struct Allowance {
    free_bytes: AtomicUsize,
}

/// A part of an allowance, which goes back when this is dropped.
struct Share {
    from: &'static Allowance,
    bytes: usize,
}

impl Allowance {
    const fn new(bytes: usize) -> Allowance {
        Allowance {
            free_bytes: AtomicUsize::new(bytes),
        }
    }

    fn take(&'static self, bytes: usize) -> Option<Share> {
        let subtract = |free: usize| free.checked_sub(bytes);
        self.free_bytes
            .fetch_update(Relaxed, Relaxed, subtract)
            .ok()?;
        Some(Share { from: self, bytes })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.from.free_bytes.fetch_add(self.bytes, Relaxed);
    }
}

/// A compaction that has read a file up to some offset.
#[derive(Clone)]
pub struct Compaction {
    budget: Budget,
    pub buffer: TailBuffer,
    pub upto: u64,
    /// It has had every byte before `upto`.
    pub is_exact: bool,
}

/// A [`Compaction`] between two looks at its file.
pub struct SavedCompaction {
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

impl Compaction {
    pub fn new(budget: Budget) -> Compaction {
        Compaction {
            budget,
            buffer: TailBuffer::new(budget, true),
            upto: 0,
            is_exact: true,
        }
    }

    /// Begins at the first text that the file still has.
    pub fn start(file: &File, budget: Budget) -> io::Result<Compaction> {
        let mut compaction = Compaction::new(budget);
        let start = Live::new(file, None)?.text_start()?;
        if start > 0 {
            compaction.buffer.push(budget.notice.bytes());
            compaction.skip_to(file, start)?;
        }
        Ok(compaction)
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

    /// Reads up to `end`, and skips `gap`. False if `is_cancelled` ended it.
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
    pub fn save(self, file: &File) -> io::Result<Option<SavedCompaction>> {
        let Compaction {
            budget,
            buffer,
            upto,
            is_exact,
        } = self;
        let seam = Sample::at(file, upto)?;
        let saved = |kept, is_exact, share| SavedCompaction {
            budget,
            kept,
            upto,
            is_exact,
            seam,
            _share: share,
        };
        if let Some(share) = COMPACTORS.take(buffer.memory()) {
            return Ok(Some(saved(Kept::Compactor(buffer), is_exact, share)));
        }
        let part = SUMMARIES.free_bytes.load(Relaxed) / SUMMARY_PART;
        let limit = part.max(LEAST_SUMMARY).min(budget.limit);
        Ok(SUMMARIES.take(limit).map(|share| {
            let mut summary = TailBuffer::new(Budget { limit, ..budget }, true);
            summary.push(&buffer.finish());
            saved(Kept::Summary(summary.finish().into()), false, share)
        }))
    }
}

impl SavedCompaction {
    /// Whether the file still holds the text that this has read the start of.
    pub fn is_of(&self, file: &File, budget: Budget) -> io::Result<bool> {
        let is_cut = Notice::leading(&file.start()?).is_some();
        Ok(self.budget == budget && is_cut && self.seam.holds(file)?)
    }

    /// A copy to finish. This stays, in case the file is opened again first.
    pub fn copy(&self) -> Compaction {
        self.with(match &self.kept {
            Kept::Compactor(buffer) => buffer.clone(),
            Kept::Summary(text) => self.restarted(text),
        })
    }

    pub fn resume(mut self) -> Compaction {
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

    fn with(&self, buffer: TailBuffer) -> Compaction {
        Compaction {
            budget: self.budget,
            buffer,
            upto: self.upto,
            is_exact: self.is_exact,
        }
    }
}
