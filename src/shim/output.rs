//! Our own stdout or stderr, as the place where a relayed stream goes.
//!
//! A write blocks for as long as the reader takes, as the program's own would. Only after a request
//! to stop is a stalled reader given up, and then it loses the rest.

use std::io::{self, Write};
use std::os::fd::BorrowedFd;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::sys::child;

/// After a signal has stopped the program, a reader that takes nothing for so long is given up.
/// Without us the program would be dead by then, so its caller may be waiting, and not reading.
const STALL_TIMEOUT_MS: u16 = 3000;
/// What a pipe that has room takes without blocking.
const PIPE_BUF: usize = 4096;

pub struct CallerStream<'a>(pub BorrowedFd<'a>);

impl CallerStream<'_> {
    fn has_room(&self, timeout: PollTimeout) -> Result<bool, Errno> {
        poll(&mut [PollFd::new(self.0, PollFlags::POLLOUT)], timeout).map(|ready| ready > 0)
    }
}

impl Write for CallerStream<'_> {
    /// A signal makes it fail with `Interrupted`, on which `write_all` calls it again.
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<usize> {
        if child::stop_signal().is_some() {
            while !self.has_room(STALL_TIMEOUT_MS.into())? {
                if child::child_has_ended() {
                    return Err(io::ErrorKind::TimedOut.into());
                }
            }
            bytes = &bytes[..bytes.len().min(PIPE_BUF)];
        }
        match nix::unistd::write(self.0, bytes) {
            // The descriptor's owner has made it non-blocking.
            Err(Errno::EAGAIN) => {
                self.has_room(PollTimeout::NONE)?;
                Err(io::ErrorKind::Interrupted.into())
            }
            written => Ok(written?),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
