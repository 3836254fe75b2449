//! An open regular file: reading it, and asking who else has it open.
//!
//! A lease answers that across containers, where `/proc` cannot. But while we hold one, an `open`
//! with `O_NONBLOCK` can fail, so callers take the weakest lease that answers their question.

mod holders;

use std::ffi::OsStr;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use nix::errno::Errno;
use nix::libc;
use nix::sys::statvfs::fstatvfs;
use nix::unistd::{Whence, lseek};

pub use holders::{Descriptor, Holders};

use super::{Abilities, Dir, Stat};

const PIECE: u64 = 128 << 10;
/// Fewer NULs at the end of a file count as its content.
const LEAST_PADDING: u64 = 64;

pub struct File(pub(super) std::fs::File);

/// Who else has a file open. A lease tells this across containers, where `/proc` cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenState {
    Closed,
    Readers,
    Writers,
    /// It has another owner, or its filesystem has no leases.
    Unknown(Errno),
}

impl OpenState {
    /// NFS refuses a lease on a closed file just as on an open one. So a refusal counts only on a
    /// filesystem where a lease was seen to work.
    fn if_leases_work(self, dir: &Dir) -> OpenState {
        match self {
            OpenState::Readers | OpenState::Writers if !Abilities::of(dir).leases => {
                OpenState::Unknown(Errno::EOPNOTSUPP)
            }
            users => users,
        }
    }
}

impl From<OwnedFd> for File {
    fn from(fd: OwnedFd) -> File {
        File(fd.into())
    }
}

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The last path of a deleted file, from the link to it in `/proc`.
pub fn without_deleted(link: PathBuf) -> PathBuf {
    match link.as_os_str().as_bytes().strip_suffix(b" (deleted)") {
        Some(path) => OsStr::from_bytes(path).into(),
        None => link,
    }
}

impl File {
    pub fn stat(&self) -> io::Result<Stat> {
        Stat::of(self)
    }

    /// Its absolute path now, wherever it was moved. For a deleted file, its last path.
    pub fn path(&self) -> io::Result<PathBuf> {
        let path = std::fs::read_link(format!("/proc/self/fd/{}", self.0.as_raw_fd()))?;
        if self.stat()?.links == 0 {
            return Ok(without_deleted(path));
        }
        Ok(path)
    }

    /// A number for its filesystem. Unlike the device's, it mostly outlasts a new mount.
    pub fn volume(&self) -> u64 {
        match fstatvfs(self).map(|volume| volume.filesystem_id()) {
            Ok(id @ 1..) => id,
            _ => self.stat().map_or(0, |stat| stat.id.dev),
        }
    }

    /// The free space of its filesystem, if that has a size.
    pub fn free_space(&self) -> Option<u64> {
        let volume = fstatvfs(self).ok().filter(|volume| volume.blocks() > 0)?;
        Some(volume.blocks_available() * volume.fragment_size())
    }

    /// The bytes of `range`, or as many as the file has.
    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
        let filled = self.fill(&mut bytes, range.start)?;
        bytes.truncate(filled);
        Ok(bytes)
    }

    /// Its first 64 bytes. They hold any notice with the byte behind it, or any marker.
    pub fn start(&self) -> io::Result<Vec<u8>> {
        self.read(0..64)
    }

    /// Reads from the descriptor's own offset on.
    pub fn reader(&self) -> impl io::Read {
        &self.0
    }

    fn fill(&self, buffer: &mut [u8], from: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.0.read_at(&mut buffer[filled..], from + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    /// Feeds `range` to `take` in pieces. Stops and returns false when `take` returns false.
    /// A hole counts as one piece of NULs at most, so a sparse terabyte takes no time.
    pub fn scan(&self, range: Range<u64>, mut take: impl FnMut(&[u8]) -> bool) -> io::Result<bool> {
        let (mut buffer, mut at) = (vec![0; PIECE as usize], range.start);
        while at < range.end {
            let filled = self.fill(&mut buffer[..(range.end - at).min(PIECE) as usize], at)?;
            if filled == 0 {
                break;
            }
            if !take(&buffer[..filled]) {
                return Ok(false);
            }
            at += filled as u64;
            if buffer[filled - 1] == 0 {
                at = self.data_from(at).unwrap_or(range.end);
            }
        }
        Ok(true)
    }

    /// The first offset from `offset` on that is not in a hole.
    pub fn data_from(&self, offset: u64) -> Option<u64> {
        match lseek(self, offset as i64, Whence::SeekData) {
            Ok(found) => Some(found as u64),
            Err(Errno::ENXIO) => None,
            Err(_) => Some(offset),
        }
    }

    /// Where the content ends in a file of `size` bytes, without the NULs that pad a log whose size
    /// was set in advance. Only a file that starts as text is searched.
    pub fn text_end(&self, size: u64) -> io::Result<u64> {
        let is_padding = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
        if size <= LEAST_PADDING
            || !is_padding(&self.read(size - LEAST_PADDING..size)?)
            || self.read(0..16)?.contains(&0)
        {
            return Ok(size);
        }
        let mut end = self.last_data(size).end;
        while end > 0 {
            let start = end.saturating_sub(PIECE);
            if let Some(last) = self.read(start..end)?.iter().rposition(|&byte| byte != 0) {
                return Ok(start + last as u64 + 1);
            }
            end = self.last_data(start).end;
        }
        Ok(size)
    }

    /// The last range before `size` that is not a hole.
    pub fn last_data(&self, size: u64) -> Range<u64> {
        self.data_ranges(0..size).last().unwrap_or(0..0)
    }

    /// The parts of `range` that are not holes.
    pub(super) fn data_ranges(&self, mut range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        std::iter::from_fn(move || {
            let start = self.data_from(range.start).filter(|&at| at < range.end)?;
            let hole = lseek(self, start as i64, Whence::SeekHole);
            range.start = hole.map_or(range.end, |at| (at as u64).clamp(start + 1, range.end));
            Some(start..range.start)
        })
    }

    /// Who else has it open. For a moment this blocks every other `open`.
    ///
    /// The file must be open to read only, and we must have no other descriptor on it.
    pub fn users(&self) -> OpenState {
        self.with_read_lease(|| match self.lease(libc::F_WRLCK) {
            Ok(()) => OpenState::Closed,
            Err(Errno::EAGAIN) => OpenState::Readers,
            Err(errno) => OpenState::Unknown(errno),
        })
    }

    /// As [`File::users`], for a file in `dir`.
    pub fn users_in(&self, dir: &Dir) -> OpenState {
        self.users().if_leases_work(dir)
    }

    /// As [`File::users_in`], but it never blocks a reader, and counts readers as `Closed`.
    pub fn writers_in(&self, dir: &Dir) -> OpenState {
        let writers = self.with_read_lease(|| OpenState::Closed);
        writers.if_leases_work(dir)
    }

    /// Calls `look` while no one can open the file to write.
    fn with_read_lease(&self, look: impl FnOnce() -> OpenState) -> OpenState {
        match self.lease(libc::F_RDLCK) {
            Ok(()) => {
                let users = look();
                let _ = self.lease(libc::F_UNLCK);
                users
            }
            Err(Errno::EAGAIN) => OpenState::Writers,
            Err(errno) => OpenState::Unknown(errno),
        }
    }

    pub(super) fn lease(&self, kind: i32) -> Result<(), Errno> {
        // SAFETY: F_SETLEASE takes an integer and touches no memory.
        Errno::result(unsafe { libc::fcntl(self.0.as_raw_fd(), libc::F_SETLEASE, kind) }).map(drop)
    }
}
