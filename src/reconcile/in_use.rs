//! The questions of the removal check that work across containers: is it locked, and is it open?
//!
//! Where the filesystem gives us no lease, as on NFS, a file counts as closed, and age and `flock`
//! are the only guard. Any other failure is an error.

use std::io;
use std::path::Path;

use nix::errno::Errno;

use super::units;
use crate::sys::{Dir, Entry, File, OpenState, Stat, is_flocked, own_uid};

/// The nearest directory between `path` and `root` on which someone holds an `flock`.
pub fn locked_parent<'a>(root: &Dir, path: &'a Path) -> io::Result<Option<&'a Path>> {
    for parent in units::parents(path) {
        let dir = root.reach(parent, |entry| entry.dir.child(entry.name))??;
        if is_flocked(dir)? {
            return Ok(Some(parent));
        }
    }
    Ok(None)
}

/// `None` if someone else has a lease or an `flock` on it.
fn open_unlocked(entry: Entry, stat: &Stat) -> io::Result<Option<File>> {
    match entry.dir.pin(entry.name, stat)?.open_to_read() {
        Ok(file) if is_flocked(&file)? => Ok(None),
        Ok(file) => Ok(Some(file)),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        Err(error) => Err(error),
    }
}

pub fn is_locked(entry: Entry, stat: &Stat) -> io::Result<bool> {
    Ok(open_unlocked(entry, stat)?.is_none())
}

/// Whether a file is locked, or open in any PID namespace. `root` lies on the same filesystem.
pub fn is_open(entry: Entry, stat: &Stat, root: &Dir) -> io::Result<bool> {
    let Some(file) = open_unlocked(entry, stat)? else {
        return Ok(true);
    };
    is_in_use(file.users_in(root), stat)
}

/// As [`is_open`], but readers do not count.
pub fn is_written(entry: Entry, stat: &Stat, root: &Dir) -> io::Result<bool> {
    let Some(file) = open_unlocked(entry, stat)? else {
        return Ok(true);
    };
    is_in_use(file.writers_in(root), stat)
}

fn is_in_use(lease: OpenState, stat: &Stat) -> io::Result<bool> {
    match lease {
        OpenState::Closed => Ok(false),
        OpenState::Readers | OpenState::Writers => Ok(true),
        // Only a file's owner gets a lease. Root in a container lacks `CAP_LEASE` by default.
        OpenState::Unknown(Errno::EACCES) if stat.uid != own_uid() => Ok(false),
        // The filesystem has no leases.
        OpenState::Unknown(Errno::EINVAL | Errno::EOPNOTSUPP | Errno::ENOSYS) => Ok(false),
        OpenState::Unknown(errno) => Err(errno.into()),
    }
}
