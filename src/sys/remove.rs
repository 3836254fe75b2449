//! Removes a tree whole: one rename takes it from sight, and its new name says that it must go.
//!
//! Nothing here checks that a tree is unused. Nothing is synced, so a crash of the node can undo it.

use std::ffi::{CStr, CString};
use std::io;

use nix::errno::Errno;
use nix::fcntl::{RenameFlags, renameat, renameat2};

use super::{Dir, Entry, Id, OWN_PREFIX, Stat, Step, Walk, own_name, own_number};

/// The names of a tree that is being deleted. Each holds the tree's own inode number, so a
/// stranger's file of that form is not taken for trash.
#[derive(Clone, Copy)]
pub enum Trash {
    Whole,
    /// Stored format 2: what was a clone, and had lost its `.git` before it got this name.
    Gutted,
}

impl Trash {
    /// Whether this entry was renamed to trash, and not yet deleted.
    pub fn is(name: &CStr, stat: &Stat) -> bool {
        let has = |kind: Trash| own_number(name.to_bytes(), kind.purpose()) == Some(stat.id.ino);
        // A sweep asks this of every entry, and the first test is the cheap one.
        name.to_bytes().starts_with(OWN_PREFIX.as_bytes())
            && (has(Trash::Whole) || has(Trash::Gutted))
    }

    pub fn name(self, id: Id) -> CString {
        own_name(self.purpose(), id)
    }

    fn purpose(self) -> &'static str {
        match self {
            Trash::Whole => "trash",
            Trash::Gutted => "trash2",
        }
    }
}

impl Dir {
    /// Fails if the new name is taken. It needs no permission on the entry itself.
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
            let is_entering = matches!(step, Step::Entry(stat) if stat.is_dir());
            let result = delete_step(&mut walk, step).map(|bytes| freed += bytes);
            progress |= result.is_ok() && !is_entering;
            if let Err(error) = result
                && error.kind() != io::ErrorKind::NotFound
            {
                failure.get_or_insert(error);
            }
        }
        match failure {
            // Some filesystems skip entries of a directory that shrinks while it is read.
            Some(error) if progress && error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
            // A generator that starts may seal every directory that it finds.
            Some(_) if progress && entry.dir.stat(entry.name).is_ok_and(|it| it.mode == 0) => {}
            Some(error) => return Err(error),
            None => return Ok(freed),
        }
    }
}

/// Enters a directory, or deletes a file or a directory that is done. Returns the bytes to count.
fn delete_step(walk: &mut Walk, step: Step) -> io::Result<u64> {
    match step {
        Step::Entry(stat) if stat.is_dir() => {
            if stat.mode & 0o700 != 0o700 && stat.is_ours() {
                let Entry { dir, name, .. } = walk.entry();
                dir.pin(name, &stat)?.chmod(stat.mode | 0o700)?;
            }
            walk.enter(&stat)?;
            Ok(stat.allocated)
        }
        Step::Entry(stat) => {
            walk.entry().dir.unlink(walk.entry().name)?;
            Ok(if stat.links == 1 { stat.allocated } else { 0 })
        }
        Step::Left => walk.entry().dir.remove_dir(walk.entry().name).map(|()| 0),
        Step::Failed(error) => Err(error),
    }
}
