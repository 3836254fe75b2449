//! Recognises writers that do not simply go on at the end of a log that was cut.
//!
//! One kind goes back to write a header, and another returns to the offset that it remembers. We
//! can only tell afterwards, from a few sampled bytes, so the first cannot be given its old start
//! back.

use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::ops::Range;

use crate::bound::{Budget, Notice};
use crate::sys::File;

const SAMPLE: u64 = 256;

/// A few bytes of a file, by which to tell later that it holds the same text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    offset: u64,
    length: u64,
    hash: u64,
}

impl Sample {
    pub fn at(file: &File, offset: u64) -> io::Result<Sample> {
        Sample::of(file, offset..offset + SAMPLE)
    }

    pub fn before(file: &File, offset: u64) -> io::Result<Sample> {
        Sample::of(file, offset.saturating_sub(SAMPLE)..offset)
    }

    fn of(file: &File, range: Range<u64>) -> io::Result<Sample> {
        let (bytes, mut hasher) = (file.read(range.clone())?, DefaultHasher::new());
        hasher.write(&bytes);
        Ok(Sample {
            offset: range.start,
            length: bytes.len() as u64,
            hash: hasher.finish(),
        })
    }

    pub fn holds(&self, file: &File) -> io::Result<bool> {
        Ok(*self == Sample::of(file, self.offset..self.offset + self.length)?)
    }
}

/// The end of a file as we left it, with the notice at its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LastCut {
    end: Sample,
    size: u64,
    /// Its head was freed, and not rewritten.
    pub has_hole: bool,
}

impl LastCut {
    pub fn of(file: &File, size: u64, has_hole: bool) -> io::Result<LastCut> {
        Ok(LastCut {
            end: Sample::before(file, size)?,
            size,
            has_hole,
        })
    }

    /// Whether a writer has gone back and written over the notice. One that truncated the file and
    /// wrote the same text again is told apart by the hole that is gone, or by what follows.
    pub fn is_overwritten(&self, file: &File) -> io::Result<bool> {
        let head = file.start()?;
        if Notice::leading(&head).is_some() || head.first().is_none_or(|&first| first == 0) {
            return Ok(false);
        }
        let is_same = if self.has_hole {
            file.stored(0..self.size) < self.size
        } else {
            matches!(file.read(self.size..self.size + 1)?[..], [] | [0])
        };
        Ok(is_same && self.end.holds(file)?)
    }
}

/// The NULs between a tail that we left and the text of a writer that came back to its own offset.
///
/// They are known by their place: from within the limit, where the rewrite ended, to beyond it,
/// where the file ended before.
pub fn gap(file: &File, size: u64, head: &[u8], budget: Budget) -> io::Result<Option<Range<u64>>> {
    if Notice::leading(head).is_none() || Notice::leads_a_hole(head) {
        return Ok(None);
    }
    let (least, limit) = (budget.measure.surely_within(budget.limit), budget.limit);
    let Some(at) = memchr::memchr(0, &file.read(least as u64..limit as u64 + 1)?) else {
        return Ok(None);
    };
    let before = file.read(0..(least + at) as u64)?;
    let start = before.iter().rposition(|&byte| byte != 0);
    let mut end = before.len() as u64;
    while let Some(data) = file.data_from(end).filter(|&data| data < size) {
        let piece = file.read(data..size.min(data + (64 << 10)))?;
        match piece.iter().position(|&byte| byte != 0) {
            Some(text) => return Ok(start.map(|last| last as u64 + 1..data + text as u64)),
            None if piece.is_empty() => break,
            None => end = data + piece.len() as u64,
        }
    }
    Ok(None)
}

/// The parts of `range` before and behind `gap`. Either may be empty.
pub fn around(range: Range<u64>, gap: Option<&Range<u64>>) -> [Range<u64>; 2] {
    let gap = gap.cloned().unwrap_or(range.end..range.end);
    [
        range.start..range.end.min(gap.start),
        range.start.max(gap.end)..range.end,
    ]
}
