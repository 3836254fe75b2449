//! Keeps the archive to its size and age. It touches only files that have one of its own names.
//!
//! Processes share no counter, so each must list the whole archive. A process trims to 7/8 of the
//! limit whenever it has added 1/16, which leaves room for what it adds until it next trims.

use std::collections::BinaryHeap;
use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use super::{Archive, cursor, identity, log, segment};
use crate::Locked;

/// One survey remembers this many of the oldest files, which bounds its memory.
const BATCH: usize = 8192;

#[derive(Default)]
struct ArchiveSurvey {
    used: u64,
    /// With its time and space. At equal times, a log's cursor sorts behind its segments.
    oldest: BinaryHeap<(SystemTime, PathBuf, u64)>,
}

impl Archive {
    /// Removes what is too old, and then the oldest until the rest fits.
    pub fn trim(&self) -> io::Result<()> {
        let target = self.limit() / 8 * 7;
        *self.compressor.locked() = None;
        self.is_surveyed.store(true, Ordering::Relaxed);
        self.added.store(0, Ordering::Relaxed);
        loop {
            let ArchiveSurvey { mut used, oldest } = self.survey()?;
            let is_all = oldest.len() < BATCH;
            for (_, path, space) in oldest.into_sorted_vec() {
                if used <= target {
                    break;
                }
                remove(&path)?;
                used = used.saturating_sub(space + path.parent().map_or(0, remove_if_empty));
            }
            self.trimmed_to.store(used, Ordering::Relaxed);
            if used <= target || is_all {
                return Ok(());
            }
        }
    }

    fn survey(&self) -> io::Result<ArchiveSurvey> {
        let mut survey = ArchiveSurvey::default();
        for entry in entries(&self.settings.dir)? {
            let entry = entry?;
            let name = entry.file_name();
            if identity::is_link(&name) {
                match entry.metadata() {
                    Ok(link) if identity::is_dangling(&entry.path(), &link) => {
                        remove(&entry.path())?
                    }
                    Ok(link) if link.is_symlink() => survey.used += space(&link),
                    // A hard link takes no space of its own.
                    _ => {}
                }
            } else if log::started(&name).is_some()
                && let Ok(dir) = entry.metadata()
                && dir.is_dir()
            {
                match self.survey_log(&entry.path(), &mut survey) {
                    Ok(true) => survey.used += space(&dir),
                    Ok(false) => _ = remove_if_empty(&entry.path()),
                    // It is another user's, whose own processes trim it.
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(survey)
    }

    /// Returns whether the log is still needed.
    fn survey_log(&self, dir: &Path, survey: &mut ArchiveSurvey) -> io::Result<bool> {
        let mut has_files = false;
        let mut is_new = true;
        for entry in entries(dir)? {
            let entry = entry?;
            let name = entry.file_name();
            let is_ours =
                segment::offset(&name).is_some() || name == cursor::NAME || name == log::UNFINISHED;
            let Ok(file) = entry.metadata() else {
                continue;
            };
            if !is_ours || !file.is_file() {
                continue;
            }
            is_new = false;
            let written = file.modified()?;
            let age = written.elapsed().unwrap_or_default();
            if self.settings.max_age.is_some_and(|most| age > most) {
                remove(&entry.path())?;
                continue;
            }
            has_files = true;
            survey.used += space(&file);
            survey.oldest.push((written, entry.path(), space(&file)));
            if survey.oldest.len() > BATCH {
                survey.oldest.pop();
            }
        }
        // Whoever has just made it is about to put its first file there.
        let is_young = || {
            let made = fs::metadata(dir).and_then(|dir| dir.modified());
            made.is_ok_and(|made| made.elapsed().unwrap_or_default().as_secs() < 60)
        };
        Ok(has_files || is_new && is_young())
    }
}

/// The entries of a directory. A directory that does not exist has none.
pub fn entries(dir: &Path) -> io::Result<impl Iterator<Item = io::Result<DirEntry>> + use<>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        entries => Some(entries?),
    };
    Ok(entries.into_iter().flatten())
}

fn space(file: &Metadata) -> u64 {
    file.len().max(file.blocks() * 512)
}

/// Another process may be trimming too.
fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Returns the space that this gave back.
fn remove_if_empty(dir: &Path) -> u64 {
    let freed = fs::metadata(dir).map_or(0, |dir| space(&dir));
    fs::remove_dir(dir).map_or(0, |()| freed)
}
