//! Stops two of tailbound's threads or processes from working on one file at the same time.
//!
//! A lock on the file itself could make a generator's own lock fail. So we set a read lock on one
//! byte of the file's directory, chosen by the inode number, and then look for anyone else's lock
//! there. Read locks block no one. The price is that two claimants can see each other, and must
//! both retry.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl, openat};
use nix::libc;
use nix::sys::stat::Mode;

use super::{Dir, Id};

/// Lasts until it is dropped, or the process dies.
pub struct InodeLock {
    fd: OwnedFd,
    /// Those who change the file lock this byte, and those who read it the next.
    byte: i64,
}

impl InodeLock {
    /// The right to change a file, unless someone else is at it.
    pub fn to_change(dir: &Dir, file: Id) -> io::Result<Option<InodeLock>> {
        let lock = InodeLock::announce(dir, file, 0)?;
        if lock.sees_others(2) {
            return Ok(None);
        }
        Ok(Some(lock))
    }

    /// Prevents new changes. One may still be under way: see [`InodeLock::is_contested`].
    pub fn to_read(dir: &Dir, file: Id) -> io::Result<InodeLock> {
        InodeLock::announce(dir, file, 1)
    }

    pub fn is_contested(&self) -> bool {
        self.sees_others(1)
    }

    fn announce(dir: &Dir, file: Id, offset: i64) -> io::Result<InodeLock> {
        // A lock belongs to an open description, so each claim needs its own.
        let fd = match openat(
            dir,
            c".",
            OFlag::O_DIRECTORY | OFlag::O_CLOEXEC,
            Mode::empty(),
        ) {
            // A sealed root cannot be opened again. Sharing its description hides the claim only
            // from our own threads, and one of them alone removes entries.
            Err(Errno::EACCES) => dir.as_fd().try_clone_to_owned()?,
            opened => opened?,
        };
        let byte = (file.ino % (1 << 61)) as i64 * 2;
        // A filesystem without such locks is still served, as if by one daemon.
        let _ = fcntl(
            &fd,
            FcntlArg::F_OFD_SETLK(&range(libc::F_RDLCK, byte + offset, 1)),
        );
        Ok(InodeLock { fd, byte })
    }

    fn sees_others(&self, bytes: i64) -> bool {
        let mut lock = range(libc::F_WRLCK, self.byte, bytes);
        fcntl(&self.fd, FcntlArg::F_OFD_GETLK(&mut lock)).is_ok()
            && lock.l_type != libc::F_UNLCK as i16
    }
}

impl Drop for InodeLock {
    fn drop(&mut self) {
        // Closing does not release the lock of a shared description.
        let _ = fcntl(
            &self.fd,
            FcntlArg::F_OFD_SETLK(&range(libc::F_UNLCK, self.byte, 2)),
        );
    }
}

fn range(kind: i32, start: i64, length: i64) -> libc::flock {
    libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: start,
        l_len: length,
        l_pid: 0,
    }
}
