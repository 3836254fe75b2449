//! The one place where bytes leave a file. With an archive, each is stored first.
//!
//! The volume must stay bounded even if the archive fails. So such a failure stops nothing here: it
//! becomes a gap, and is counted in the tally.

use std::io;

use nix::errno::Errno;

use crate::archive::{Archive, FileLog, Live, Tally};
use crate::bound::Notice;
use crate::error::{Error, Reason};
use crate::reconcile::Agenda;
use crate::sys::{File, Interrupted, Leased, Rewrite};

/// This much is stored or read before we check again whether to go on.
pub const STEP: u64 = 4 << 20;

/// One change to one file, whose lock the caller holds.
pub struct Dropper<'a> {
    archive: Option<&'a Archive>,
    log: Option<FileLog<'a>>,
    agenda: &'a Agenda<'a>,
    tally: Tally,
}

/// The error for a file that has changed since we looked at it. The caller looks again.
pub fn changed() -> io::Error {
    Errno::EAGAIN.into()
}

impl<'a> Dropper<'a> {
    pub fn new(archive: Option<&'a Archive>, agenda: &'a Agenda<'a>) -> Self {
        Dropper {
            archive,
            log: None,
            agenda,
            tally: Tally::default(),
        }
    }

    pub fn archive(&self) -> Option<&'a Archive> {
        self.archive
    }

    pub fn is_cancelled(&self) -> bool {
        self.agenda.is_cancelled()
    }

    pub fn finish(mut self) -> Tally {
        let stored = self.log.as_mut().map(FileLog::tally);
        self.tally.add(stored.unwrap_or_default());
        self.tally
    }

    fn log(&mut self, live: &Live) -> io::Result<Option<&mut FileLog<'a>>> {
        if let Some(archive) = self.archive
            && self.log.is_none()
        {
            self.log = Some(archive.file(live)?);
        }
        Ok(self.log.as_mut())
    }

    /// Stores the file up to `upto`. Done before a lease, it keeps the lease short.
    pub fn store(&mut self, file: &File, upto: u64) -> io::Result<()> {
        if self.archive.is_none() {
            return Ok(());
        }
        let (agenda, live) = (self.agenda, Live::new(file, None)?);
        while let Some(log) = self.log(&live)? {
            let data = file.data_from(log.at()).unwrap_or(upto);
            if !log.store(&live, upto.min(data + STEP))? || agenda.is_cancelled() {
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
        // The hole begins further on, so a NUL behind the notice says that there is one.
        let nul: &[u8] = if has_hole { &[0] } else { &[] };
        if !file.mark(&[notice.bytes(), nul].concat(), 0, size)? {
            return Ok(false);
        }
        if let Some(log) = &mut self.log {
            log.marked(notice);
        }
        Ok(true)
    }

    /// To be called when the file has been stored whole and removed.
    pub fn removed(&mut self) {
        if let Some(log) = &mut self.log {
            log.close();
        }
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
        if let Some(log) = self.log(&live)?
            && !log.store_whole(&live)?
        {
            return Err(changed());
        }
        Ok(())
    }

    fn rewritten(&mut self, rewrite: Rewrite) {
        if let Some(log) = &mut self.log {
            log.rewritten(rewrite);
        }
    }

    /// Stores what a killed rewrite was to keep, so that it may be dropped unfinished.
    pub fn store_interrupted(&mut self, file: &File, found: &Interrupted) -> io::Result<()> {
        let live = Live::new(file, Some(found))?;
        if let Some(log) = self.log(&live)?
            && !log.store_interrupted(&live, found)?
        {
            return Err(changed());
        }
        Ok(())
    }

    /// Finishes a killed rewrite. If more than `most` bytes were appended, the next cut drops its
    /// gap.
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
