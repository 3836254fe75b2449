//! Our own stdout or stderr, as the place where a relayed stream goes.

use std::io::{self, Write};
use std::os::fd::BorrowedFd;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::sys::child;

/// An attempt that writes more than this cannot be taken back.
const MAX_HELD: usize = 1 << 20;
/// After a signal has stopped the program, a reader that takes nothing for so long is given up.
/// Without us the program would be dead by then, so its caller may be waiting, and not reading.
const PATIENCE_MS: u16 = 3000;
/// What a pipe that has room takes without blocking.
const PIPE_BUF: usize = 4096;

pub struct Output<'a> {
    pub fd: BorrowedFd<'a>,
    /// All that was written, while the attempt may still be taken back.
    pub held: Option<Vec<u8>>,
}

impl Output<'_> {
    /// Writes out what is held, and holds nothing from here on.
    pub fn commit(&mut self) -> io::Result<()> {
        let held = self.held.take().unwrap_or_default();
        self.write_all(&held)
    }

    fn has_room(&self, timeout: PollTimeout) -> Result<bool, Errno> {
        poll(&mut [PollFd::new(self.fd, PollFlags::POLLOUT)], timeout).map(|ready| ready > 0)
    }
}

impl Write for Output<'_> {
    /// A signal makes it fail with `Interrupted`, on which `write_all` calls it again.
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<usize> {
        match &mut self.held {
            Some(held) if held.len() + bytes.len() <= MAX_HELD => return held.write(bytes),
            Some(_) => self.commit()?,
            None => {}
        }
        if child::stop_signal().is_some() {
            while !self.has_room(PATIENCE_MS.into())? {
                if child::child_has_ended() {
                    return Err(io::ErrorKind::TimedOut.into());
                }
            }
            bytes = &bytes[..bytes.len().min(PIPE_BUF)];
        }
        match nix::unistd::write(self.fd, bytes) {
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
