//! Stores the start of a live file. The caller holds the file's lock, and drops bytes only after.
//!
//! The volume must stay bounded even if the archive fails. So such a failure is no error here: it
//! becomes a gap, and is counted in the [`Tally`]. An error means that the file could not be read.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::cursor::{self, Cursor, Piece, Stage};
use super::identity::{self, Purpose};
use super::log::{self, Log};
use super::{Archive, Live, Tally, segment};
use crate::bound::Notice;
use crate::sys::{Interrupted, Rewrite};

pub struct FileLog<'a> {
    archive: &'a Archive,
    log: Log<'a>,
    cursor: Cursor,
    /// The name in the archive that leads from the file's inode to this log.
    link: PathBuf,
    is_linked: bool,
    /// Nothing of this log is on the disk yet.
    is_new: bool,
}

impl Archive {
    /// The log of a file: the one it has, or a new one if it is new or was truncated.
    pub fn file(&self, live: &Live) -> io::Result<FileLog<'_>> {
        self.fit_limit_to_volume(Some(&live.stat));
        let path = cursor::path_text(&live.file.path()?);
        // An archive that cannot be read cannot be written either, and that will be reported.
        let mut found = self.find(live, Purpose::Write).unwrap_or_default();
        if let Some(found) = &mut found
            && found.is_shared
        {
            self.fork(found, &path);
        }
        let is_new = found.is_none();
        let is_linked = found.as_ref().is_some_and(|found| found.is_linked);
        let (dir, mut cursor) = match found {
            Some(found) => (found.dir, found.cursor),
            None => {
                let dir = self.settings.dir.join(log::new_name(&path, ""));
                (dir, Cursor::new(live)?)
            }
        };
        cursor.log = dir.file_name().unwrap_or_default().to_string_lossy().into();
        cursor.born = live.born();
        cursor.paths.truncate(1);
        cursor.paths.push(path);
        cursor.paths.dedup();
        Ok(FileLog {
            archive: self,
            log: Log::new(self, dir),
            cursor,
            link: self.link(live),
            is_linked,
            is_new,
        })
    }
}

impl FileLog<'_> {
    /// All of the file before this offset is stored, or is a gap.
    pub fn at(&self) -> u64 {
        self.cursor.at
    }

    /// Stores the file up to the offset `upto`. False if it is no longer the text that it was.
    pub fn store(&mut self, live: &Live, upto: u64) -> io::Result<bool> {
        if live.interrupted.is_none() {
            self.cursor.stage = Stage::Before;
        }
        let view = self.cursor.view(live);
        if !self.cursor.holds(&view)? {
            return Ok(false);
        }
        self.cursor.sample(&view)?;
        let mut is_working = self.save();
        while self.cursor.at < upto {
            if !self.cursor.skip_removed(&view)? {
                if !is_working {
                    return self.give_up(live, upto).map(|()| true);
                }
                match self.cursor.peek(&view, upto, self.archive.piece())? {
                    Piece::Hole(length) => self.cursor.pass(length),
                    // A writer may have truncated and refilled it while it was read.
                    Piece::Text(text) if text.is_empty() || !self.cursor.holds(&view)? => {
                        return Ok(false);
                    }
                    Piece::Text(text) => {
                        is_working = self.log.append(&mut self.cursor.extent, &text);
                        self.cursor.at += text.len() as u64;
                    }
                }
            }
            self.cursor.sample_seam(&view)?;
            is_working &= self.save();
        }
        Ok(true)
    }

    /// Stores all of a file that its writer may replace by a similar one, such as a document.
    pub fn store_whole(&mut self, live: &Live) -> io::Result<bool> {
        let is_same = self.store(live, live.size())?;
        if is_same {
            self.cursor.sample_whole(live)?;
            self.save();
        }
        Ok(is_same)
    }

    /// Stores what a killed rewrite was to keep, so that it may be dropped without being finished.
    pub fn store_interrupted(&mut self, live: &Live, found: &Interrupted) -> io::Result<bool> {
        if self.cursor.stage == Stage::Past {
            return Ok(true);
        }
        let length = found.rewrite().len();
        if !self.store(live, length)? {
            return Ok(false);
        }
        self.cursor.at = self.cursor.at - length + found.appended;
        self.cursor.stage = Stage::Past;
        self.sync(live).map(|()| true)
    }

    /// Whether [`FileLog::store_interrupted`] was called for the rewrite that the file is in.
    pub fn is_past_rewrite(&self) -> bool {
        self.cursor.stage == Stage::Past
    }

    /// Leaves a gap up to the offset `upto`.
    pub fn give_up(&mut self, live: &Live, upto: u64) -> io::Result<()> {
        let length = upto.saturating_sub(self.cursor.at);
        self.cursor.pass(length);
        self.log.tally.gap += length;
        self.sync(live)
    }

    /// To be called when `notice` has been written over the file's start.
    pub fn marked(&mut self, notice: Notice) {
        if self.cursor.starts_with(notice.bytes()).is_ok() {
            self.save();
        }
    }

    /// Notes the file as it is now.
    pub fn sync(&mut self, live: &Live) -> io::Result<()> {
        self.cursor.sample(&self.cursor.view(live))?;
        self.save();
        Ok(())
    }

    /// To be called while the file has the marker of this rewrite. Across a kill, the marker then
    /// tells whether the cursor counts in the old offsets or in the new.
    pub fn rewritten(&mut self, rewrite: Rewrite) {
        if self.cursor.rewritten(rewrite).is_ok() {
            self.save();
        }
    }

    /// To be called when the file has been stored whole and removed. The log will not grow again,
    /// so its link goes, and if it is small, its cursor and its segment become one file.
    pub fn close(&mut self) {
        let _ = fs::remove_file(&self.link);
        if self.cursor.extent.last == 0
            && let Ok(json) = serde_json::to_vec(&self.cursor)
            && self.log.prepend(&segment::skippable(&json)).is_ok()
        {
            let _ = fs::remove_file(self.log.dir.join(cursor::NAME));
        }
    }

    /// What became of the bytes since this was last asked.
    pub fn tally(&mut self) -> Tally {
        std::mem::take(&mut self.log.tally)
    }

    /// Returns whether the cursor was saved.
    fn save(&mut self) -> bool {
        let Err(error) = self.try_save() else {
            return true;
        };
        self.log.tally.failed(&error);
        false
    }

    fn try_save(&mut self) -> io::Result<()> {
        if !self.is_linked {
            // First of all, so that the file's earlier log is not taken for this one's start.
            let _ = fs::remove_file(&self.link);
        }
        let file = self
            .log
            .open(cursor::NAME, OpenOptions::new().create(true))?;
        if let Err(error) = file.write_all_at(&self.cursor.encode()?, 0) {
            if self.is_new {
                let _ = fs::remove_dir_all(&self.log.dir);
            }
            return Err(error);
        }
        if !self.is_linked {
            identity::make_link(&self.log.dir, &self.link)?;
        }
        (self.is_new, self.is_linked) = (false, true);
        Ok(())
    }
}
