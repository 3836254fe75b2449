//! Frees the head of a file that a writer still has open.
//!
//! Nothing can block such a writer, and Linux cannot make a hole "only if the file was not
//! truncated". So a writer that truncates and refills its file can meet a hole that was meant for
//! its old text. Callers guard against that by never freeing the range where new text lands.

mod abilities;

use std::io;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, OFlag, fallocate};
use nix::libc;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::unistd::{SysconfVar, Whence, lseek, pipe2, sysconf, write};

pub use abilities::Abilities;

use super::File;

impl File {
    /// Makes `range` a hole. Returns false and does nothing if the file has shrunk below `size`.
    pub fn punch_unless_shrunk(&self, range: Range<u64>, size: u64) -> io::Result<bool> {
        if self.stat()?.size < size {
            return Ok(false);
        }
        self.punch(range).map(|()| true)
    }

    pub(super) fn punch(&self, range: Range<u64>) -> io::Result<()> {
        self.allocate(
            FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE,
            range,
        )
    }

    /// Takes the first `length` bytes out of the file. Safe only if every writer appends.
    pub fn collapse(&self, length: u64) -> io::Result<()> {
        self.allocate(FallocateFlags::FALLOC_FL_COLLAPSE_RANGE, 0..length)
    }

    pub(super) fn allocate(&self, how: FallocateFlags, range: Range<u64>) -> io::Result<()> {
        Ok(fallocate(
            self,
            how,
            range.start as i64,
            (range.end - range.start) as i64,
        )?)
    }

    /// How many bytes of `range` are not in a hole.
    pub fn stored(&self, range: Range<u64>) -> u64 {
        self.data_ranges(range)
            .map(|data| data.end - data.start)
            .sum()
    }

    /// Whether a hole lies in the last `keep` bytes.
    pub fn has_hole_in_tail(&self, keep: u64) -> io::Result<bool> {
        let size = self.stat()?.size;
        let hole = lseek(self, size.saturating_sub(keep) as i64, Whence::SeekHole);
        Ok(hole.is_ok_and(|hole| (hole as u64) < size) && self.stat()?.size == size)
    }

    /// Writes `notice` at `at`, unless the file has shrunk below `size`.
    ///
    /// We copy the notice into a private mapping of the file's last page, and write it from there.
    /// A truncation removes that page. The write copies under the file's lock, so it then fails.
    pub fn mark(&self, notice: &[u8], at: u64, size: u64) -> io::Result<bool> {
        let page = sysconf(SysconfVar::PAGE_SIZE)?.unwrap_or(4096) as u64;
        let offset = (size.saturating_sub(1) / page * page) as i64;
        let length = NonZeroUsize::new(notice.len()).ok_or(Errno::EINVAL)?;
        let (from, to) = pipe2(OFlag::O_CLOEXEC)?;
        write(&to, notice)?;
        // SAFETY: the mapping is new, at least `length` long, and unmapped before this block ends.
        // Only the kernel touches it, so a missing page is EFAULT and never SIGBUS.
        let written = unsafe {
            let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
            let map = mmap(None, length, access, MapFlags::MAP_PRIVATE, self, offset)?;
            let written = Errno::result(libc::read(from.as_raw_fd(), map.as_ptr(), length.get()))
                .and_then(|_| {
                    Errno::result(libc::pwrite(
                        self.0.as_raw_fd(),
                        map.as_ptr(),
                        length.get(),
                        at as i64,
                    ))
                });
            munmap(map, length.get())?;
            written
        };
        match written {
            Ok(_) => Ok(true),
            Err(Errno::EFAULT) => Ok(false),
            Err(errno) => Err(errno.into()),
        }
    }
}
