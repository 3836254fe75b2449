//! Removes a tree whole: one rename takes it from sight, and its new name says that it must go.

use std::ffi::{CStr, CString};
use std::io;

use nix::errno::Errno;
use nix::fcntl::{RenameFlags, renameat, renameat2};
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::{Dir, Entry, Stat, Step, Walk, own_name, own_number};

const TRASH: &str = "trash";

/// An entry that was renamed away, and can still be put back. It holds no descriptor, so each
/// method takes the entry as it was called before.
pub struct Trash {
    name: CString,
}

impl Trash {
    /// Whether this entry is one that was put away and not yet deleted. The name holds its own
    /// inode number, so a stranger's file of that form is not taken for one.
    pub fn is(name: &CStr, stat: &Stat) -> bool {
        own_number(name.to_bytes(), TRASH) == Some(stat.id.ino)
    }

    /// The rename stays within the directory, which needs no permission on the entry itself.
    pub fn put(from: Entry, seen: &Stat) -> io::Result<Trash> {
        let trash = Trash {
            name: own_name(TRASH, seen.id),
        };
        rename(from.dir, from.name, &trash.name)?;
        if from.dir.stat(&trash.name)?.id != seen.id {
            trash.put_back(from)?;
            return Err(Errno::ENOENT.into());
        }
        Ok(trash)
    }

    /// Its new name, with its old path.
    pub fn entry<'a>(&'a self, from: Entry<'a>) -> Entry<'a> {
        Entry {
            name: &self.name,
            ..from
        }
    }

    pub fn put_back(&self, from: Entry) -> io::Result<()> {
        rename(from.dir, &self.name, from.name)
    }
}

fn rename(dir: &Dir, from: &CStr, to: &CStr) -> io::Result<()> {
    match renameat2(dir, from, dir, to, RenameFlags::RENAME_NOREPLACE) {
        // NFS knows no flags.
        Err(Errno::EINVAL) if dir.stat(to).is_err() => Ok(renameat(dir, from, dir, to)?),
        result => Ok(result?),
    }
}

/// Deletes a tree until `is_cancelled`, and returns the bytes that it held.
pub fn delete(entry: Entry, mut is_cancelled: impl FnMut() -> bool) -> io::Result<u64> {
    let mut freed = 0;
    loop {
        let (mut walk, mut failure, mut progress) = (Walk::from(entry), None, false);
        while let Some(step) = walk.step() {
            if is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            let result = match step {
                Step::Entry(stat) if stat.is_dir() => open_up(walk.entry(), &stat)
                    .and_then(|()| walk.enter(&stat))
                    .map(|_| freed += stat.allocated),
                Step::Entry(stat) => walk.entry().dir.unlink(walk.entry().name).map(|()| {
                    progress = true;
                    freed += if stat.links == 1 { stat.allocated } else { 0 };
                }),
                Step::Left => unlinkat(
                    walk.entry().dir,
                    walk.entry().name,
                    UnlinkatFlags::RemoveDir,
                )
                .map(|()| progress = true)
                .map_err(io::Error::from),
                Step::Failed(error) => Err(error),
            };
            failure = failure.or(result
                .err()
                .filter(|error| error.kind() != io::ErrorKind::NotFound));
        }
        match failure {
            // Some filesystems skip entries of a directory that shrinks while it is read.
            Some(error) if progress && error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
            Some(error) => return Err(error),
            None => return Ok(freed),
        }
    }
}

/// Makes a read-only or sealed directory deletable.
fn open_up(entry: Entry, stat: &Stat) -> io::Result<()> {
    if stat.mode & 0o700 == 0o700 || !stat.is_ours() {
        return Ok(());
    }
    entry.dir.pin(entry.name, stat)?.chmod(stat.mode | 0o700)
}
