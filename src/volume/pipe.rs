//! The size and the content of a pipe.

use std::os::fd::{AsRawFd, BorrowedFd};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

/// Lets a fast writer run ahead of us. Does nothing to what is not a pipe.
pub fn enlarge_pipe(pipe: BorrowedFd) {
    let _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(1 << 20));
}

/// How many bytes wait in a pipe.
pub fn pipe_backlog(pipe: BorrowedFd) -> usize {
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int, and `count` outlives the call.
    unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut count) };
    count as usize
}
