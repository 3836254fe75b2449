//! Finds the log that a live file belongs to.
//!
//! A link that is named by the file's filesystem and inode leads there in one step. Those numbers
//! change when a volume is attached as another device, or is copied. We then read every cursor and
//! compare its samples with the file, which is slow, but happens once for each such file.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, Metadata};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use super::cursor::{self, Cursor};
use super::{Archive, Live, log, retention, segment};
use crate::sys::Stat;

const LINK_PREFIX: &str = ".tailbound-inode-";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    /// To add to the log.
    Write,
}

pub struct FoundLog {
    pub dir: PathBuf,
    /// At its place in the file as it is now.
    pub cursor: Cursor,
    /// The link of the file's inode leads to it.
    pub is_linked: bool,
    /// The file is a copy, and its original goes on with this log. See [`Archive::fork`].
    pub is_shared: bool,
}

impl Archive {
    pub(super) fn link(&self, live: &Live) -> PathBuf {
        let (volume, inode) = (live.file.volume(), live.stat.id.ino);
        let name = format!("{LINK_PREFIX}{volume:x}-{inode}");
        self.settings.dir.join(name)
    }

    /// The log that the file continues, if any.
    pub(super) fn find(&self, live: &Live, purpose: Purpose) -> io::Result<Option<FoundLog>> {
        if let Some(name) = follow_link(&self.link(live))?
            && let dir = self.settings.dir.join(name)
            && let Some(mut cursor) = Cursor::load(&dir)?
            && cursor.born == live.born()
        {
            if !cursor.follow(live)? {
                return Ok(None);
            }
            return Ok(Some(FoundLog {
                dir,
                cursor,
                is_linked: true,
                is_shared: false,
            }));
        }
        // A log without a notice has lost nothing. A document has no notice, but is only read,
        // unless its rewrite must be finished.
        if purpose == Purpose::Write && live.notice()?.is_none() && live.interrupted.is_none() {
            return Ok(None);
        }
        self.find_by_content(live)
    }

    fn find_by_content(&self, live: &Live) -> io::Result<Option<FoundLog>> {
        let path = cursor::path_text(&live.file.path()?);
        let mut best: Option<(_, FoundLog)> = None;
        self.for_each_cursor(|dir, mut cursor| {
            let is_same_file = cursor.born.is_some() && cursor.born == live.born();
            let original = original(live, &dir, &cursor);
            if !may_be_same_log(live, &path, &cursor, original.as_ref())
                || !cursor.matches_copy(live).unwrap_or(false)
                || !cursor.follow(live).unwrap_or(false)
            {
                return;
            }
            let started = log::started(dir.as_os_str()).map(str::to_owned);
            let rank = (is_same_file, cursor.paths.last() == Some(&path), started);
            if best.as_ref().is_none_or(|(best, _)| rank > *best) {
                let found = FoundLog {
                    dir,
                    cursor,
                    is_linked: false,
                    is_shared: original.is_some(),
                };
                best = Some((rank, found));
            }
        })?;
        Ok(best.map(|(_, found)| found))
    }

    /// Gives a copy a log of its own, which starts as its original's. Segments are never changed in
    /// place, so both logs can share them. One that cannot be linked is a gap.
    pub(super) fn fork(&self, found: &mut FoundLog, path: &str) {
        let (dir, extent) = (
            self.settings.dir.join(log::new_name(path, "")),
            found.cursor.extent,
        );
        let _ = DirBuilder::new().mode(0o700).create(&dir);
        let offsets = log::segments(&found.dir).unwrap_or_default();
        for offset in offsets
            .into_iter()
            .take_while(|&offset| offset < extent.end)
        {
            let name = segment::name(offset);
            let _ = fs::hard_link(found.dir.join(&name), dir.join(name));
        }
        if extent.clone().catch_up(&dir) > 0 {
            // The original has extended it just now, with text that the copy may not have.
            let _ = fs::remove_file(dir.join(segment::name(extent.last)));
        }
        found.cursor.paths.clear();
        found.dir = dir;
    }

    /// Calls `visit` with the directory and the cursor of each log that has a readable one.
    pub(super) fn for_each_cursor(&self, mut visit: impl FnMut(PathBuf, Cursor)) -> io::Result<()> {
        for entry in retention::entries(&self.settings.dir)? {
            let dir = entry?.path();
            if Archive::is_log(&dir)
                && let Ok(Some(cursor)) = Cursor::load(&dir)
            {
                visit(dir, cursor);
            }
        }
        Ok(())
    }
}

/// The cursor's own file, if that is not `live`, is still in its place, and uses this archive.
fn original(live: &Live, dir: &Path, cursor: &Cursor) -> Option<Stat> {
    let file = Stat::of_path(cursor.paths.last()?.as_ref()).ok()?;
    let is_original = file.id != live.stat.id && file.born.map(|time| time.0) == cursor.born;
    if !is_original || Stat::of_path(&dir.join(cursor::NAME)).is_ok_and(|stat| is_copy(&stat)) {
        return None;
    }
    Some(file)
}

/// Whether the file at `path` may be the cursor's own file, or a copy of it. Two jobs can end in
/// the same text, so matching samples are not enough.
fn may_be_same_log(live: &Live, path: &str, cursor: &Cursor, original: Option<&Stat>) -> bool {
    let Some(old_path) = cursor.paths.last().map(Path::new) else {
        return false;
    };
    let has_same_name = old_path.file_name() == Path::new(path).file_name();
    // A write since the copy, or just before it, hides that it is one.
    if has_same_name && (live.size() > cursor.size || live.interrupted.is_some()) {
        return true;
    }
    if let Some(original) = original {
        return is_copy(&live.stat) && original.modified == live.stat.modified;
    }
    // On a filesystem without birth times, both are `None`, and the name must do.
    let is_same_file = cursor.born == live.born() && (cursor.born.is_some() || has_same_name);
    is_same_file || is_copy(&live.stat)
}

/// `cp -a` gives a new file an old modification time.
fn is_copy(file: &Stat) -> bool {
    file.born.is_some_and(|born| file.modified < born)
}

/// Makes `link` lead to the log in `dir`. A hard link to its cursor needs no block, as a long
/// symlink does.
pub fn make_link(dir: &Path, link: &Path) -> io::Result<()> {
    if fs::hard_link(dir.join(cursor::NAME), link).is_ok() {
        return Ok(());
    }
    // Some volumes have symlinks but no hard links.
    symlink(dir.file_name().unwrap_or_default(), link)
}

/// The name of the log that a link leads to.
fn follow_link(link: &Path) -> io::Result<Option<PathBuf>> {
    let target = match fs::read_link(link) {
        Ok(target) => target,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        // It is no symlink, so it is the cursor itself.
        Err(_) => Cursor::read(link)?
            .map(|cursor| cursor.log)
            .unwrap_or_default()
            .into(),
    };
    let name = target
        .file_name()
        .filter(|name| log::started(name).is_some());
    Ok(name.map(PathBuf::from))
}

pub fn is_link(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(LINK_PREFIX.as_bytes())
}

/// Whether the log that a link led to is gone.
pub fn is_dangling(link: &Path, metadata: &Metadata) -> bool {
    if metadata.is_symlink() {
        return matches!(link.try_exists(), Ok(false));
    }
    metadata.nlink() == 1
}
