//! Frees the head of a file that a writer still has open.
//!
//! Nothing holds such a writer back, and it may truncate the file and start again between our look
//! and our action. So each action is put in a form that the kernel refuses if the file has shrunk.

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

use super::{File, Stat};

/// The argument of `FS_IOC_UNRESVSP64`.
#[repr(C)]
#[derive(Default)]
struct Space {
    kind: i16,
    whence: i16,
    start: i64,
    length: i64,
    unused: [i32; 6],
}

mod ioctl {
    nix::ioctl_write_ptr!(unreserve, b'X', 43, super::Space);
}

impl File {
    /// The whole blocks past `skip` that can go while `keep` bytes and some slack stay. The slack
    /// holds the notice after a collapse, and gives a later rewrite room to start on a full volume.
    pub fn spare_head(&self, stat: &Stat, skip: u64, keep: u64) -> Range<u64> {
        let end = stat.size.saturating_sub(keep + 2 * stat.block) / stat.block * stat.block;
        self.data_from(skip.max(1).next_multiple_of(stat.block))
            .unwrap_or(end)
            .min(end)..end
    }

    /// Makes `range` a hole. `size` is the size that the range was worked out from.
    ///
    /// The range is given from the end of the file, so it moves with a writer's appends and is
    /// refused after a truncation. Returns false if it was.
    pub fn punch_behind(&self, range: Range<u64>, size: u64) -> io::Result<bool> {
        let space = Space {
            whence: libc::SEEK_END as i16,
            start: range.start as i64 - size as i64,
            length: (range.end - range.start) as i64,
            ..Space::default()
        };
        // SAFETY: `space` has the layout of the kernel's `space_resv` and outlives the call.
        match unsafe { ioctl::unreserve(self.0.as_raw_fd(), &space) } {
            Ok(_) => Ok(true),
            Err(Errno::EINVAL) => Ok(false),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Makes exactly `range` a hole, unless the file has shrunk below `size`. Unlike
    /// [`File::punch_behind`] it never frees more, but a truncation may come after its check.
    pub fn punch_exactly(&self, range: Range<u64>, size: u64) -> io::Result<bool> {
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
        let (mut at, mut stored) = (range.start, 0);
        while let Some(data) = self.data_from(at).filter(|&data| data < range.end) {
            at = lseek(self, data as i64, Whence::SeekHole).map_or(range.end, |hole| hole as u64);
            at = at.clamp(data + 1, range.end);
            stored += at - data;
        }
        stored
    }

    /// Where the last stretch of data before `size` starts.
    pub fn after_last_hole(&self, size: u64) -> u64 {
        let mut data = 0;
        while let Ok(hole) = lseek(self, data as i64, Whence::SeekHole)
            && let Some(next) = self.data_from(hole as u64)
            && (data + 1..size).contains(&next)
        {
            data = next;
        }
        data
    }

    /// Whether a hole lies in the last `keep` bytes.
    pub fn has_hole_in_tail(&self, keep: u64) -> io::Result<bool> {
        let size = self.stat()?.size;
        let hole = lseek(self, size.saturating_sub(keep) as i64, Whence::SeekHole);
        Ok(hole.is_ok_and(|hole| (hole as u64) < size) && self.stat()?.size == size)
    }

    /// Writes `notice` at `at`, unless the file has shrunk below `size`.
    ///
    /// The notice is written out of a private mapping of the file's last page. A truncation takes
    /// that page away, and the write, which copies under the file's lock, then fails.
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
