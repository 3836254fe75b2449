//! Whether someone holds an `flock` on a file or directory.
//!
//! The only way to see another container's lock is to try for it. So for that moment, someone
//! else's attempt with `LOCK_NB` can fail.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use nix::errno::Errno;
use nix::libc;

pub fn is_flocked(file: impl AsFd) -> io::Result<bool> {
    let fd = file.as_fd().as_raw_fd();
    // SAFETY: flock takes integers and touches no memory.
    let flock = |operation| Errno::result(unsafe { libc::flock(fd, operation) });
    let locked = match flock(libc::LOCK_EX | libc::LOCK_NB) {
        // NFS gives an exclusive lock only for a file that is open to write.
        Err(Errno::EBADF) => flock(libc::LOCK_SH | libc::LOCK_NB),
        locked => locked,
    };
    match locked.and_then(|_| flock(libc::LOCK_UN)) {
        Ok(_) => Ok(false),
        Err(Errno::EWOULDBLOCK) => Ok(true),
        // The filesystem has no such locks, so no one holds one.
        Err(Errno::EOPNOTSUPP | Errno::ENOSYS) => Ok(false),
        Err(errno) => Err(errno.into()),
    }
}
