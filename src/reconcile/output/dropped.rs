//! The one place where bytes leave a file. With an archive, each is stored first.
//!
//! A failure of the archive stops nothing here: it becomes a gap, and is told in the tally.

use std::io;
use std::ops::Range;

use nix::errno::Errno;

use crate::archive::{Archive, FileLog, Live, Tally};
use crate::bound::Notice;
use crate::error::{Error, Reason};
use crate::sys::{File, Interrupted, Leased, Rewrite};

/// So much is stored or read before other things are looked at again.
pub const STEP: u64 = 4 << 20;

/// One change to one file, whose lock the caller holds.
pub struct Dropper<'a> {
    archive: Option<&'a Archive>,
    log: Option<FileLog<'a>>,
    is_cancelled: &'a dyn Fn() -> bool,
    tally: Tally,
}

/// A writer has truncated the file since it was looked at.
pub fn changed() -> io::Error {
    Errno::EAGAIN.into()
}

impl<'a> Dropper<'a> {
    pub fn new(archive: Option<&'a Archive>, is_cancelled: &'a dyn Fn() -> bool) -> Self {
        Dropper {
            archive,
            log: None,
            is_cancelled,
            tally: Tally::default(),
        }
    }

    pub fn archive(&self) -> Option<&'a Archive> {
        self.archive
    }

    pub fn is_cancelled(&self) -> bool {
        (self.is_cancelled)()
    }

    pub fn finish(mut self) -> Tally {
        let stored = self.log.as_mut().map(FileLog::tally);
        self.tally.add(stored.unwrap_or_default());
        self.tally
    }

    fn log(&mut self, live: &Live) -> io::Result<Option<&mut FileLog<'a>>> {
        if let Some(archive) = self.archive.filter(|_| self.log.is_none()) {
            self.log = Some(archive.file(live)?);
        }
        Ok(self.log.as_mut())
    }

    /// Stores the file up to `upto`. Done before a lease, it keeps the lease short.
    pub fn store(&mut self, file: &File, upto: u64) -> io::Result<()> {
        let (Some(_), is_cancelled) = (self.archive, self.is_cancelled) else {
            return Ok(());
        };
        let live = Live::new(file, None)?;
        while let Some(log) = self.log(&live)? {
            let data = file.data_from(log.at()).unwrap_or(upto);
            if !log.store(&live, upto.min(data + STEP))? || is_cancelled() {
                return Err(changed());
            }
            if log.at() >= upto {
                break;
            }
        }
        Ok(())
    }

    /// Leaves a gap in the archive up to `upto`.
    pub fn give_up(&mut self, file: &File, upto: u64, why: String) -> io::Result<()> {
        let live = Live::new(file, None)?;
        if let Some(log) = self.log(&live)?.filter(|log| log.at() < upto) {
            log.give_up(&live, upto)?;
            self.tally.error = Some(Error::new(Reason::ArchiveGap, why));
        }
        Ok(())
    }

    /// Writes the notice over the file's start. False if it has shrunk.
    pub fn mark(
        &mut self,
        file: &File,
        notice: Notice,
        has_hole: bool,
        size: u64,
    ) -> io::Result<bool> {
        // A hole may not begin at the notice, so a NUL tells of it.
        let nul: &[u8] = if has_hole { &[0] } else { &[] };
        if !file.mark(&[notice.bytes(), nul].concat(), 0, size)? {
            return Ok(false);
        }
        if let Some(log) = &mut self.log {
            log.marked(notice);
        }
        Ok(true)
    }

    /// Makes `range` a hole, once it has been stored. False if the file has shrunk below `size`.
    ///
    /// Unless `is_exact`, the hole may land as much further on as a writer appends meanwhile. That
    /// form is the safer one against a truncation, but no use if someone needs every byte.
    pub fn punch(
        &self,
        file: &File,
        range: Range<u64>,
        size: u64,
        is_exact: bool,
    ) -> io::Result<bool> {
        if is_exact || self.archive.is_some() {
            return file.punch_exactly(range, size);
        }
        let latest = file.stat()?.size;
        Ok(latest >= size && file.punch_behind(range, latest)?)
    }

    /// Makes the file `notice` and `tail`, which is its own end.
    pub fn keep_tail(&mut self, leased: &Leased, notice: Notice, tail: &[u8]) -> io::Result<()> {
        if !leased.has_room_for(notice, tail) {
            return self.replace(leased, &[notice.bytes(), tail].concat());
        }
        self.store(&leased.file, leased.stat.size - tail.len() as u64)?;
        leased.keep_tail(notice, tail, |rewrite| self.rewritten(rewrite))
    }

    /// Makes the file `content`.
    pub fn replace(&mut self, leased: &Leased, content: &[u8]) -> io::Result<()> {
        self.store(&leased.file, leased.stat.size)?;
        leased.replace(content, |rewrite| self.rewritten(rewrite))
    }

    /// Stores a document. Its writer may replace it by one that differs only in the middle.
    pub fn store_document(&mut self, file: &File) -> io::Result<()> {
        let live = Live::new(file, None)?;
        match self
            .log(&live)?
            .map(|log| log.store_whole(&live))
            .transpose()?
        {
            Some(false) => Err(changed()),
            _ => Ok(()),
        }
    }

    fn rewritten(&mut self, rewrite: Rewrite) {
        if let Some(log) = &mut self.log {
            log.rewritten(rewrite);
        }
    }

    /// Stores what a killed rewrite was to keep, so that it may be dropped unfinished.
    pub fn store_interrupted(&mut self, file: &File, found: &Interrupted) -> io::Result<()> {
        let live = Live::new(file, Some(found))?;
        let stored = self
            .log(&live)?
            .map(|log| log.store_interrupted(&live, found));
        match stored.transpose()? {
            Some(false) => Err(changed()),
            _ => Ok(()),
        }
    }

    /// Finishes a killed rewrite. Over `most` appended bytes, it leaves the rest to the next cut.
    pub fn resume(&mut self, leased: &Leased, found: Interrupted, most: u64) -> io::Result<()> {
        let live = Live::new(&leased.file, Some(&found))?;
        let is_past = self.log(&live)?.is_some_and(|log| log.is_past_rewrite());
        let leaves_gap = found.has_gap() && (is_past || leased.stat.size - found.appended > most);
        if leaves_gap {
            self.store_interrupted(&leased.file, &found)?;
        } else if let Some(log) = &mut self.log {
            // Once the marker is gone, nothing else tells that the offsets have moved.
            log.sync(&live)?;
        }
        leased.resume(found, leaves_gap)
    }
}
