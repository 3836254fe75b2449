//! A hold on one inode. Whatever happens to its name, what is done here is done to it alone.
//!
//! The hold is an `O_PATH` descriptor, so it needs no permission, but using it needs `/proc`.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

use super::dir::unnoticed;
use super::{Dir, File, Stat, Type, own_uid};

pub struct PathFd {
    fd: OwnedFd,
    /// As it was when the hold was taken.
    pub stat: Stat,
}

impl PathFd {
    pub(super) fn new(fd: OwnedFd, stat: Stat) -> PathFd {
        PathFd { fd, stat }
    }

    /// A path that an operator named. Symlinks on the way to it are theirs, and are followed.
    pub fn at(path: &Path) -> io::Result<PathFd> {
        PathFd::resolve(path, OFlag::empty())
    }

    /// As [`PathFd::at`], but a symlink at the end of the path is not followed.
    pub fn at_link(path: &Path) -> io::Result<PathFd> {
        PathFd::resolve(path, OFlag::O_NOFOLLOW)
    }

    fn resolve(path: &Path, flags: OFlag) -> io::Result<PathFd> {
        let fd = open(
            path,
            flags | OFlag::O_PATH | OFlag::O_CLOEXEC,
            Mode::empty(),
        )?;
        Ok(PathFd {
            stat: Stat::of(&fd)?,
            fd,
        })
    }

    /// An `O_PATH` descriptor can be changed or opened only through `/proc`.
    fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.fd.as_raw_fd())
    }

    pub fn restat(&self) -> io::Result<Stat> {
        Stat::of(&self.fd)
    }

    pub fn chmod(&self, mode: u32) -> io::Result<()> {
        std::fs::set_permissions(self.path(), std::fs::Permissions::from_mode(mode))
    }

    pub fn open_dir(&self) -> io::Result<Dir> {
        let flags = OFlag::O_DIRECTORY | OFlag::O_CLOEXEC | unnoticed(&self.stat);
        Ok(Dir::new(
            open(self.path().as_str(), flags, Mode::empty())?,
            self.stat.id,
        ))
    }

    /// A directory whose children can be reached by name, but not listed.
    pub fn into_unlisted_dir(self) -> Dir {
        Dir::new(self.fd, self.stat.id)
    }

    pub fn open_to_read(&self) -> io::Result<File> {
        self.open_file(OFlag::O_RDONLY)
    }

    /// An owner may write a read-only file: its write bit is set for the length of the `open`.
    pub fn open_to_write(&self) -> io::Result<File> {
        let mode = self.restat()?.mode;
        if mode & 0o200 != 0
            || self.stat.uid != own_uid()
            || own_uid() == 0
            || self.stat.would_lose_setgid()
        {
            return self.open_file(OFlag::O_RDWR);
        }
        self.chmod(mode | 0o200)?;
        let file = self.open_file(OFlag::O_RDWR);
        self.chmod(mode)?;
        file
    }

    /// With `O_NONBLOCK`, someone else's lease is an error instead of a wait.
    fn open_file(&self, access: OFlag) -> io::Result<File> {
        if self.stat.kind != Type::File {
            return Err(Errno::EISDIR.into());
        }
        let flags = access | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC | unnoticed(&self.stat);
        Ok(File::from(open(
            self.path().as_str(),
            flags,
            Mode::empty(),
        )?))
    }
}
