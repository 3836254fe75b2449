//! Removes a tree whole: one rename takes it from sight, and its new name says that it must go.
//!
//! Nothing here checks that a tree is unused. Nothing is synced, so a crash of the node can undo it.

use std::ffi::{CStr, CString};
use std::io;

use nix::errno::Errno;
use nix::fcntl::{RenameFlags, renameat, renameat2};

use super::{Dir, Entry, Id, Stat, Step, Walk, own_name, own_number};

const TRASH: &str = "trash";
/// Stored format 2: what was a clone, and had lost its `.git` before it got this name.
const GUTTED: &str = "trash2";

/// An entry that was renamed away, and can still be put back. It holds no descriptor, so each
/// method takes the entry as it was called before.
pub struct Trash {
    name: CString,
    keeps_new_name: bool,
}

impl Trash {
    /// Whether this entry is one that was renamed to trash and not yet deleted. The name holds its own
    /// inode number, so a stranger's file of that form is not taken for one.
    pub fn is(name: &CStr, stat: &Stat) -> bool {
        let has = |purpose| own_number(name.to_bytes(), purpose) == Some(stat.id.ino);
        has(TRASH) || has(GUTTED)
    }

    /// The rename stays within the directory, which needs no permission on the entry itself. The
    /// caller must check that what was renamed is what it saw.
    pub fn put(from: Entry, seen: &Stat) -> io::Result<Trash> {
        Trash::put_as(from, own_name(TRASH, seen.id))
    }

    /// As [`Trash::put`], under a name that does not yet say that it must go.
    pub fn put_as(from: Entry, name: CString) -> io::Result<Trash> {
        from.dir.rename(from.name, &name)?;
        Ok(Trash {
            name,
            keeps_new_name: false,
        })
    }

    /// Gives it the name which says that it must go, and that no generator can use it.
    pub fn mark_gutted(&mut self, dir: &Dir, id: Id) -> io::Result<()> {
        let name = own_name(GUTTED, id);
        dir.rename(&self.name, &name)?;
        self.name = name;
        Ok(())
    }

    /// Someone knows it by its new name, so it keeps that one if it is put back.
    pub fn keep_new_name(&mut self) {
        self.keeps_new_name = true;
    }

    /// Its new name, with its old path.
    pub fn entry<'a>(&'a self, from: Entry<'a>) -> Entry<'a> {
        Entry {
            name: &self.name,
            ..from
        }
    }

    pub fn put_back(&self, from: Entry) -> io::Result<()> {
        if self.keeps_new_name {
            return Ok(());
        }
        from.dir.rename(&self.name, from.name)
    }
}

impl Dir {
    /// Fails if the new name is taken.
    pub fn rename(&self, from: &CStr, to: &CStr) -> io::Result<()> {
        rename(self, from, self, to)
    }
}

impl Entry<'_> {
    /// Fails if the new name is taken.
    pub fn rename_to(self, to: Entry) -> io::Result<()> {
        rename(self.dir, self.name, to.dir, to.name)
    }

    /// Swaps the two atomically. Some filesystems, such as NFS, refuse with `EINVAL`.
    pub fn exchange(self, other: Entry) -> io::Result<()> {
        let flags = RenameFlags::RENAME_EXCHANGE;
        Ok(renameat2(
            self.dir, self.name, other.dir, other.name, flags,
        )?)
    }
}

fn rename(from_dir: &Dir, from: &CStr, to_dir: &Dir, to: &CStr) -> io::Result<()> {
    match renameat2(from_dir, from, to_dir, to, RenameFlags::RENAME_NOREPLACE) {
        // NFS knows no flags.
        Err(Errno::EINVAL) if to_dir.stat(to).is_err() => Ok(renameat(from_dir, from, to_dir, to)?),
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
                Step::Left => walk
                    .entry()
                    .dir
                    .remove_dir(walk.entry().name)
                    .map(|()| progress = true),
                Step::Failed(error) => Err(error),
            };
            if let Err(error) = result
                && error.kind() != io::ErrorKind::NotFound
            {
                failure.get_or_insert(error);
            }
        }
        match failure {
            // Some filesystems skip entries of a directory that shrinks while it is read.
            Some(error) if progress && error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
            // A starting repo-server seals every directory that it finds.
            Some(_) if progress && entry.dir.stat(entry.name).is_ok_and(|it| it.mode == 0) => {}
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
