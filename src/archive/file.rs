//! Stores the start of a live file. The caller holds the file's lock, and drops bytes only after.
//!
//! A failure of the archive is never an error here: it becomes a gap and is told in the [`Tally`].
//! An error is a failure to read the file.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, symlink};
use std::path::PathBuf;

use super::cursor::{self, Cursor, Piece, Stage};
use super::log::{self, Log};
use super::{Archive, Live, Tally};
use crate::bound::Notice;
use crate::sys::{Interrupted, Rewrite};

/// Begins the name of the symlink that leads from a file's inode to its newest log.
pub const LINK: &str = ".tailbound-inode-";

pub struct FileLog<'a> {
    archive: &'a Archive,
    log: Log<'a>,
    cursor: Cursor,
    /// The link that a new log has yet to make.
    link: Option<PathBuf>,
}

impl Archive {
    fn link(&self, live: &Live) -> PathBuf {
        let name = format!("{LINK}{:x}-{}", live.file.volume(), live.stat.id.ino);
        self.settings.dir.join(name)
    }

    /// The directory and cursor of the log that the file goes on with, if any.
    pub(super) fn find(&self, live: &Live) -> io::Result<Option<(PathBuf, Cursor)>> {
        let name = match fs::read_link(self.link(live)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            target => target?.file_name().unwrap_or_default().to_owned(),
        };
        let dir = self.settings.dir.join(&name);
        let Some(mut cursor) = Cursor::load(&dir)?.filter(|_| log::started(&name).is_some()) else {
            return Ok(None);
        };
        Ok(cursor.follow(live)?.then_some((dir, cursor)))
    }

    /// The log of a file: the one it has, or a new one if it is new or was truncated.
    pub fn file(&self, live: &Live) -> io::Result<FileLog<'_>> {
        self.make_way_for(Some(&live.stat));
        let path = cursor::path_text(&live.file.path()?);
        let (dir, mut cursor, link) = match self.find(live) {
            Ok(Some((dir, cursor))) => (dir, cursor, None),
            // An archive that cannot be read cannot be written either, and that will be told.
            _ => {
                let dir = self.settings.dir.join(log::new_name(&path, ""));
                (dir, Cursor::new(live)?, Some(self.link(live)))
            }
        };
        cursor.paths.truncate(1);
        cursor.paths.push(path);
        cursor.paths.dedup();
        Ok(FileLog {
            archive: self,
            log: Log::new(self, dir),
            cursor,
            link,
        })
    }
}

impl FileLog<'_> {
    /// All of the file before this offset is stored, or given up.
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

    /// What became of the bytes since this was last asked.
    pub fn tally(&mut self) -> Tally {
        std::mem::take(&mut self.log.tally)
    }

    fn save(&mut self) -> bool {
        let saved = self.try_save();
        saved
            .inspect_err(|error| self.log.tally.failed(error))
            .is_ok()
    }

    fn try_save(&mut self) -> io::Result<()> {
        if let Some(link) = &self.link {
            // First of all, so that the file's earlier log is not taken for this one's start.
            let _ = fs::remove_file(link);
        }
        let file = self
            .log
            .open(cursor::NAME, OpenOptions::new().create(true))?;
        if let Err(error) = file.write_all_at(&self.cursor.encode()?, 0) {
            if self.link.is_some() {
                let _ = fs::remove_dir_all(&self.log.dir);
            }
            return Err(error);
        }
        if let Some(link) = &self.link {
            symlink(self.log.dir.file_name().unwrap_or_default(), link)?;
        }
        self.link = None;
        Ok(())
    }
}
