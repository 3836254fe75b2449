//! The size, the content and the far end of a pipe, and the losses of a socket.
//!
//! These are hints and questions, so none of them fails: on an error they do nothing or say no.

use std::os::fd::{AsRawFd, BorrowedFd};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::fstat;

/// Lets a fast writer run ahead of us. A larger pipe is slower, since it no longer fits into the
/// processor's cache.
pub fn enlarge_pipe(pipe: BorrowedFd) {
    resize_pipe(pipe, 256 << 10);
}

/// Does nothing to what is not a pipe.
pub fn resize_pipe(pipe: BorrowedFd, bytes: i32) {
    let _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(bytes));
}

/// How many bytes wait in a pipe.
pub fn pipe_backlog(pipe: BorrowedFd) -> usize {
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int, and `count` outlives the call.
    unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut count) };
    count as usize
}

/// How many datagrams the kernel has dropped, because the queue of this socket was full.
pub fn dropped_datagrams(socket: BorrowedFd) -> u32 {
    const DROPS: usize = libc::SK_MEMINFO_DROPS as usize;
    let mut figures = [0_u32; DROPS + 1];
    let mut length = size_of_val(&figures) as libc::socklen_t;
    let (fd, start) = (socket.as_raw_fd(), figures.as_mut_ptr().cast());
    // SAFETY: it writes at most `length` bytes, and both locals outlive the call.
    unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_MEMINFO, start, &mut length) };
    figures[DROPS]
}

/// Whether both lead to one pipe, terminal or file, as after `2>&1`.
pub fn is_same_file(one: BorrowedFd, other: BorrowedFd) -> bool {
    let id = |fd| fstat(fd).ok().map(|stat| (stat.st_dev, stat.st_ino));
    id(one).is_some() && id(one) == id(other)
}

/// Whether a write is sure to fail: it was closed, is open only for reading, or has no reader left.
pub fn is_unwritable(fd: BorrowedFd) -> bool {
    let is_read_only =
        fcntl(fd, FcntlArg::F_GETFL).is_ok_and(|flags| flags & libc::O_ACCMODE == libc::O_RDONLY);
    // With no event asked for, `poll` reports only an error or a hangup.
    let mut polled = [PollFd::new(fd, PollFlags::empty())];
    super::child::was_closed(fd) || is_read_only || poll(&mut polled, PollTimeout::ZERO) == Ok(1)
}
