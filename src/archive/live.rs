//! A live file as the archive reads it: without padding, and as if a killed rewrite were finished.
//!
//! This hides those two cases from the rest of the archive. The price is that an offset here may
//! not be an offset on the disk.

use std::io;
use std::ops::Range;

use crate::bound::Notice;
use crate::sys::{File, Interrupted, Stat};

/// Enough for any notice and the byte behind it.
const START: u64 = 64;

#[derive(Clone, Copy)]
pub struct Live<'a> {
    pub file: &'a File,
    /// Its size is without padding.
    pub stat: Stat,
    pub interrupted: Option<&'a Interrupted>,
}

impl<'a> Live<'a> {
    pub fn new(file: &'a File, interrupted: Option<&'a Interrupted>) -> io::Result<Live<'a>> {
        let mut stat = file.stat()?;
        if interrupted.is_none() {
            stat.size = file.text_end(stat.size)?;
        }
        Ok(Live {
            file,
            stat,
            interrupted,
        })
    }

    /// The bytes as they lie on the disk.
    pub(super) fn raw(self) -> Live<'a> {
        Live {
            interrupted: None,
            ..self
        }
    }

    pub(super) fn born(&self) -> Option<i64> {
        self.stat.born.map(|time| time.0)
    }

    pub(super) fn size(&self) -> u64 {
        match self.interrupted {
            Some(found) => found.rewrite().len() + self.stat.size.saturating_sub(found.appended),
            None => self.stat.size,
        }
    }

    pub(super) fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let Some(found) = self.interrupted else {
            return self.file.read(range);
        };
        let rewrite = found.rewrite();
        let on_disk = |at: u64| at.saturating_sub(rewrite.len()) + found.appended;
        let mut bytes = rewrite.read(range.clone());
        bytes.extend(self.file.read(on_disk(range.start)..on_disk(range.end))?);
        Ok(bytes)
    }

    pub(super) fn notice(&self) -> io::Result<Option<Notice>> {
        Ok(Notice::leading(&self.read(0..START)?))
    }

    /// Whether it was last changed by a rewrite, as far as its start and its times can tell. A
    /// rewrite keeps the modification time. A writer that prints the notice itself does not.
    pub(super) fn looks_rewritten(&self) -> io::Result<bool> {
        Ok(self.stat.modified < self.stat.changed && self.notice()?.is_some())
    }

    /// Whether there is a hole before `offset`, and text there. A truncation leaves no such hole.
    pub(super) fn is_freed_before(&self, offset: u64) -> bool {
        self.interrupted.is_none()
            && offset < self.stat.size
            && self.file.stored(0..offset) < offset
    }

    /// Where the text starts behind a head that was freed, or else 0.
    pub fn text_start(&self) -> io::Result<u64> {
        let head = self.read(0..START)?;
        let Some(notice) = Notice::leading(&head) else {
            return Ok(0);
        };
        if !Notice::leads_a_hole(&head) {
            return Ok(0);
        }
        let after_last_hole = self.file.last_data(self.stat.size).start;
        let data = after_last_hole.max(notice.bytes().len() as u64);
        // A hole is whole blocks, and what was freed beside it reads as NULs.
        let block = self.read(data..data + 2 * self.stat.block)?;
        Ok(data + block.iter().take_while(|&&byte| byte == 0).count() as u64)
    }
}
