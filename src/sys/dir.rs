//! An open directory, and the only ways from it to its children.
//!
//! Each `open` is compared with an earlier `stat`. That costs a call, and keeps symlinks and mounts out.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Mutex;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, readlinkat};
use nix::libc;
use nix::sys::stat::{Mode, futimens};
use nix::sys::time::TimeSpec;
use nix::unistd::{AccessFlags, UnlinkatFlags, Whence, faccessat, lseek, unlinkat};

use super::names::Names;
use super::{Id, PathFd, Stat, Time, own_uid};
use crate::Locked;

pub struct Dir {
    fd: OwnedFd,
    pub id: Id,
    /// Where the descriptor stands. Several walks may share a root, each at its own place.
    position: Mutex<i64>,
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// Reading must not make an entry look used. Only an owner may ask for that.
pub(super) fn unnoticed(stat: &Stat) -> OFlag {
    if stat.uid == own_uid() {
        OFlag::O_NOATIME
    } else {
        OFlag::empty()
    }
}

impl Dir {
    pub(super) fn new(fd: OwnedFd, id: Id) -> Dir {
        Dir {
            fd,
            id,
            position: Mutex::new(0),
        }
    }

    pub fn stat(&self, name: &CStr) -> io::Result<Stat> {
        Stat::at(self.as_fd(), name)
    }

    /// Whether another filesystem, or a bind mount, covers this child.
    pub fn is_mount(&self, name: &CStr, stat: &Stat) -> bool {
        // A btrfs subvolume is no mount, but it has a device of its own.
        let other_device = stat.is_dir() && stat.id.dev != self.id.dev;
        other_device
            || stat
                .mount_root
                .unwrap_or_else(|| stat.is_dir() && self.is_bind_mount(name))
    }

    /// For kernels whose `statx` does not tell.
    fn is_bind_mount(&self, name: &CStr) -> bool {
        let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        openat(self, name, flags, Mode::empty()).is_ok_and(|fd| !self.shares_mount(&fd))
    }

    fn shares_mount(&self, other: &OwnedFd) -> bool {
        let mount = |fd: &OwnedFd| {
            let info =
                std::fs::read_to_string(format!("/proc/self/fdinfo/{}", fd.as_raw_fd())).ok()?;
            Some(
                info.lines()
                    .find(|line| line.starts_with("mnt_id:"))
                    .map(str::to_owned),
            )
        };
        mount(other).is_some_and(|theirs| mount(&self.fd) == Some(theirs))
    }

    /// Opens the child that `seen` describes, and nothing that took its place.
    fn open_checked(&self, name: &CStr, seen: &Stat, flags: OFlag) -> io::Result<(OwnedFd, Stat)> {
        let fd = match openat(
            self,
            name,
            flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC,
            Mode::empty(),
        ) {
            Err(Errno::ENOTDIR | Errno::ELOOP) => Err(Errno::ENOENT),
            opened => opened,
        }?;
        let stat = Stat::of(&fd)?;
        if stat.id != seen.id || stat.kind != seen.kind {
            Err(Errno::ENOENT.into())
        } else if stat.mount_root.unwrap_or_else(|| !self.shares_mount(&fd)) {
            Err(Errno::EXDEV.into())
        } else {
            Ok((fd, stat))
        }
    }

    pub fn open_dir(&self, name: &CStr, seen: &Stat) -> io::Result<Dir> {
        let (fd, stat) = self.open_checked(name, seen, OFlag::O_DIRECTORY | unnoticed(seen))?;
        Ok(Dir::new(fd, stat.id))
    }

    /// Looks at a child directory and opens it.
    pub fn child(&self, name: &CStr) -> io::Result<Dir> {
        self.open_dir(name, &self.stat(name)?)
    }

    /// The directory above, if it still is the one that `expected` names.
    pub(super) fn parent(&self, expected: Id) -> io::Result<Dir> {
        let stat = self.stat(c"..")?;
        let flags = OFlag::O_DIRECTORY | OFlag::O_CLOEXEC | unnoticed(&stat);
        let fd = openat(self, c"..", flags, Mode::empty())?;
        if Stat::of(&fd)?.id == expected {
            Ok(Dir::new(fd, expected))
        } else {
            Err(Errno::ENOENT.into())
        }
    }

    /// Takes hold of a child without opening it, which needs no permission and cannot block.
    pub fn pin(&self, name: &CStr, seen: &Stat) -> io::Result<PathFd> {
        let (fd, stat) = self.open_checked(name, seen, OFlag::O_PATH)?;
        Ok(PathFd::new(fd, stat))
    }

    /// Where a symlink leads. `None` for any other child.
    pub fn read_link(&self, name: &CStr) -> io::Result<Option<PathBuf>> {
        match readlinkat(self, name) {
            Err(Errno::EINVAL) => Ok(None),
            target => Ok(Some(target?.into())),
        }
    }

    pub fn set_modified(&self, time: Time) -> io::Result<()> {
        let modified = TimeSpec::from_duration(time.since(Time(0)));
        Ok(futimens(self, &TimeSpec::UTIME_OMIT, &modified)?)
    }

    pub fn unlink(&self, name: &CStr) -> io::Result<()> {
        Ok(unlinkat(self, name, UnlinkatFlags::NoRemoveDir)?)
    }

    /// Fails unless the child is an empty directory.
    pub fn remove_dir(&self, name: &CStr) -> io::Result<()> {
        Ok(unlinkat(self, name, UnlinkatFlags::RemoveDir)?)
    }

    /// Fails unless this process may add and remove entries here.
    pub fn check_writable(&self) -> io::Result<()> {
        Ok(faccessat(
            self,
            c".",
            AccessFlags::W_OK | AccessFlags::X_OK,
            AtFlags::empty(),
        )?)
    }

    /// Replaces `names` with those that follow `cursor`. False at the end.
    /// They take at most `most` bytes, which must leave room for one name.
    pub(super) fn read(
        &self,
        cursor: &mut i64,
        names: &mut Names,
        most: usize,
    ) -> io::Result<bool> {
        let mut position = self.position.locked();
        if *position != *cursor {
            *position = lseek(self, *cursor, Whence::SeekSet)?;
        }
        let mut buffer = [0_u8; 16 << 10];
        // SAFETY: the kernel writes at most the given length into `buffer`, which is no shorter.
        let filled = Errno::result(unsafe {
            libc::syscall(
                libc::SYS_getdents64,
                self.fd.as_raw_fd(),
                buffer.as_mut_ptr(),
                buffer.len().min(most),
            )
        })?;
        if let Some(offset) = names.refill(&buffer[..filled as usize])? {
            *cursor = offset;
        }
        // At the end, some filesystems move the descriptor on by themselves.
        *position = if filled > 0 { *cursor } else { -1 };
        Ok(filled > 0)
    }
}
