//! Keeps the archive to its size and age. Only what has one of the archive's own names is touched.
//!
//! Processes share no counter. Each trims to seven eighths of the limit whenever it has added a
//! sixteenth, which leaves room for what it adds until it next looks.

use std::collections::BinaryHeap;
use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use super::file::LINK;
use super::{Archive, cursor, log, segment};
use crate::Locked;

/// So many of the oldest files are remembered in one look, which bounds its memory.
const BATCH: usize = 8192;

#[derive(Default)]
struct Survey {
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
            let Survey { mut used, oldest } = self.survey()?;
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

    fn survey(&self) -> io::Result<Survey> {
        let mut survey = Survey::default();
        for entry in entries(&self.settings.dir)? {
            let entry = entry?;
            let name = entry.file_name();
            if name.as_encoded_bytes().starts_with(LINK.as_bytes()) {
                match entry.path().try_exists() {
                    Ok(false) => remove(&entry.path())?,
                    _ => survey.used += entry.metadata().map_or(0, |link| space(&link)),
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
    fn survey_log(&self, dir: &Path, survey: &mut Survey) -> io::Result<bool> {
        let mut has_files = false;
        let mut is_new = true;
        for entry in entries(dir)? {
            let entry = entry?;
            let name = entry.file_name();
            let is_ours =
                segment::offset(&name).is_some() || name == cursor::NAME || name == log::UNFINISHED;
            let Some(file) = entry.metadata().ok().filter(|it| is_ours && it.is_file()) else {
                continue;
            };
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

/// None, if the directory does not exist.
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
