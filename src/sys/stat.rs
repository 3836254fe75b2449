//! What the kernel knows of a file.
//!
//! It comes from `statx`, which also gives the time of birth and marks mounts. That needs Linux 4.11.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use nix::NixPath;
use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;
use nix::libc;
use nix::unistd::{Gid, getegid, getgroups};

pub fn own_uid() -> u32 {
    static UID: LazyLock<u32> = LazyLock::new(|| nix::unistd::geteuid().as_raw());
    *UID
}

/// Which file this is, whatever its path in this container or another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id {
    pub dev: u64,
    pub ino: u64,
}

/// Nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

impl Time {
    pub fn now() -> Time {
        Time(0).plus(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    pub fn plus(self, span: Duration) -> Time {
        Time(
            self.0
                .saturating_add(span.as_nanos().try_into().unwrap_or(i64::MAX)),
        )
    }

    pub fn minus(self, span: Duration) -> Time {
        Time(
            self.0
                .saturating_sub(span.as_nanos().try_into().unwrap_or(i64::MAX)),
        )
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    pub fn to_system(self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.since(Time(0))
    }

    fn of(time: libc::statx_timestamp) -> Time {
        Time(
            time.tv_sec
                .saturating_mul(1_000_000_000)
                .saturating_add(time.tv_nsec.into()),
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    File,
    Dir,
    Socket,
    /// A symlink, FIFO or device. None is ever opened.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    pub id: Id,
    pub kind: Type,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub links: u32,
    pub size: u64,
    pub allocated: u64,
    pub block: u64,
    pub accessed: Time,
    pub modified: Time,
    pub changed: Time,
    pub born: Option<Time>,
    /// Unknown before Linux 5.8.
    pub(super) mount_root: Option<bool>,
}

impl Stat {
    /// Follows symlinks: for roots and `/proc`.
    pub fn of_path(path: &Path) -> io::Result<Stat> {
        path.with_nix_path(|path| statx(AT_FDCWD, path, 0))?
    }

    pub fn of(fd: impl AsFd) -> io::Result<Stat> {
        statx(fd.as_fd(), c"", libc::AT_EMPTY_PATH)
    }

    pub(super) fn at(dir: BorrowedFd, name: &CStr) -> io::Result<Stat> {
        statx(dir, name, libc::AT_SYMLINK_NOFOLLOW)
    }

    pub fn is_dir(&self) -> bool {
        self.kind == Type::Dir
    }

    /// Whether it is a directory with no permission bits at all.
    pub fn is_sealed(&self) -> bool {
        self.is_dir() && self.mode & 0o777 == 0
    }

    /// Whether `chmod` would drop its setgid bit, as it does for a caller outside the group.
    pub fn would_lose_setgid(&self) -> bool {
        static GROUPS: LazyLock<Vec<Gid>> =
            LazyLock::new(|| [getgroups().unwrap_or_default(), vec![getegid()]].concat());
        self.mode & libc::S_ISGID != 0
            && own_uid() != 0
            && !GROUPS.contains(&Gid::from_raw(self.gid))
    }

    /// One of this user's, for tables of decisions.
    #[cfg(test)]
    pub fn example(kind: Type) -> Stat {
        let own = Stat::of(tempfile::tempfile().unwrap()).unwrap();
        Stat {
            kind,
            links: 1,
            ..own
        }
    }

    pub fn is_ours(&self) -> bool {
        self.uid == own_uid() || own_uid() == 0
    }

    /// The last sign of change. Archives and `cp -p` set `modified` back, but not `changed`.
    pub fn touched(&self) -> Time {
        self.modified.max(self.changed)
    }

    /// Whether its change time may tell of another tree. Making or removing a hard link renews it
    /// under every name, and a read-only file, such as a git object, may have had other names.
    pub fn may_share_times(&self) -> bool {
        self.kind == Type::File && (self.links > 1 || self.mode & 0o222 == 0)
    }

    /// Its part of the space in use, which hard links share.
    pub fn share(&self) -> u64 {
        if self.is_dir() || self.links <= 1 {
            self.allocated
        } else {
            self.allocated / u64::from(self.links)
        }
    }
}

fn statx(dir: BorrowedFd, name: &CStr, flags: i32) -> io::Result<Stat> {
    // Older releases of gVisor refuse this flag. They have no automounts either.
    static NO_AUTOMOUNT: LazyLock<i32> =
        LazyLock::new(|| match statx_with(AT_FDCWD, c"/", libc::AT_NO_AUTOMOUNT) {
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => 0,
            _ => libc::AT_NO_AUTOMOUNT,
        });
    statx_with(dir, name, flags | *NO_AUTOMOUNT)
}

fn statx_with(dir: BorrowedFd, name: &CStr, flags: i32) -> io::Result<Stat> {
    let mask = libc::STATX_BASIC_STATS | libc::STATX_BTIME;
    // Not libc's function: the standard library refers to it weakly, LTO makes every reference
    // weak, and a static binary then calls a null pointer.
    // SAFETY: `statx` is plain data, `name` ends in NUL, and both outlive the call.
    let raw = unsafe {
        let mut filled: libc::statx = std::mem::zeroed();
        Errno::result(libc::syscall(
            libc::SYS_statx,
            dir.as_raw_fd(),
            name.as_ptr(),
            flags,
            mask,
            &raw mut filled,
        ))?;
        filled
    };
    let (mut born, mut mount_root) = (None, None);
    if raw.stx_mask & libc::STATX_BTIME != 0 {
        born = Some(Time::of(raw.stx_btime));
    }
    let mount_flag = libc::STATX_ATTR_MOUNT_ROOT as u64;
    if raw.stx_attributes_mask & mount_flag != 0 {
        mount_root = Some(raw.stx_attributes & mount_flag != 0);
    }
    Ok(Stat {
        id: Id {
            dev: libc::makedev(raw.stx_dev_major, raw.stx_dev_minor),
            ino: raw.stx_ino,
        },
        kind: match u32::from(raw.stx_mode) & libc::S_IFMT {
            libc::S_IFREG => Type::File,
            libc::S_IFDIR => Type::Dir,
            libc::S_IFSOCK => Type::Socket,
            _ => Type::Other,
        },
        mode: u32::from(raw.stx_mode) & 0o7777,
        uid: raw.stx_uid,
        gid: raw.stx_gid,
        links: raw.stx_nlink,
        size: raw.stx_size,
        allocated: raw.stx_blocks * 512,
        block: u64::from(raw.stx_blksize).clamp(512, 64 << 10),
        accessed: Time::of(raw.stx_atime),
        modified: Time::of(raw.stx_mtime),
        changed: Time::of(raw.stx_ctime),
        born,
        mount_root,
    })
}
