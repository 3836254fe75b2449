//! One process: its names, its user, its paths, and a signal to it.
//!
//! Mount paths differ between containers, so a path is only ever resolved through the root of the
//! process that named it, and compared by device and inode.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::{Pid, SysconfVar, sysconf};

use crate::display;
use crate::sys::{Id, Stat, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
}

/// `None` for what is hidden or has ended, or lies on a filesystem that has gone.
pub fn if_visible<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use Errno::{EACCES, ELOOP, ENAMETOOLONG, ENOENT, ENOTCONN, ENOTDIR, EPERM, ESRCH, ESTALE};
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) => match error.raw_os_error().map(Errno::from_raw) {
            Some(EACCES | EPERM | ENOENT | ESRCH | ESTALE | ENOTCONN) => Ok(None),
            // What a process names need not be a path at all.
            Some(ENOTDIR | ENAMETOOLONG | ELOOP) => Ok(None),
            _ => Err(error),
        },
    }
}

/// The names in a directory of `/proc` that are numbers.
pub(super) fn numbers_in(dir: &Path) -> io::Result<Vec<u32>> {
    let mut numbers = Vec::new();
    for entry in std::fs::read_dir(dir)? {
        let name = entry?.file_name();
        numbers.extend(name.to_str().and_then(|name| name.parse::<u32>().ok()));
    }
    Ok(numbers)
}

/// The first word behind `name:` in a file such as `status`.
pub(super) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let value = |line: &'a str| line.strip_prefix(name)?.strip_prefix(':');
    text.lines().find_map(value)?.split_whitespace().next()
}

impl Process {
    /// All but this one.
    pub fn others() -> io::Result<Vec<Process>> {
        let pids = numbers_in(Path::new("/proc"))?.into_iter();
        let others = pids.filter(|&pid| pid != std::process::id());
        Ok(others.map(|pid| Process { pid }).collect())
    }

    pub(super) fn path(self, entry: &str) -> PathBuf {
        format!("/proc/{}/{entry}", self.pid).into()
    }

    /// Empty if it is out of sight.
    pub(super) fn read(self, entry: &str) -> io::Result<Vec<u8>> {
        Ok(if_visible(std::fs::read(self.path(entry)))?.unwrap_or_default())
    }

    /// The kernel's name for it, which is cut to 15 bytes.
    pub fn short_name(self) -> io::Result<Vec<u8>> {
        Ok(self.read("comm")?.trim_ascii_end().to_vec())
    }

    /// The name that it was called by, for a person.
    pub fn name(self) -> Vec<u8> {
        let arguments = self.arguments().unwrap_or_default();
        match arguments.first().and_then(|it| Path::new(it).file_name()) {
            Some(name) => name.as_bytes().to_vec(),
            None => self.short_name().unwrap_or_default(),
        }
    }

    pub fn arguments(self) -> io::Result<Vec<OsString>> {
        let all = self.read("cmdline")?;
        let arguments = all.split(|&byte| byte == 0);
        Ok(arguments.map(|it| OsStr::from_bytes(it).into()).collect())
    }

    pub fn variable(self, name: &str) -> io::Result<Option<OsString>> {
        let all = self.read("environ")?;
        let mut entries = all.split(|&byte| byte == 0);
        let value = entries.find_map(|it| it.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        Ok(value.map(|value| OsStr::from_bytes(value).into()))
    }

    /// Its effective user. `None` if it has ended.
    pub fn uid(self) -> io::Result<Option<u32>> {
        let status = self.read("status")?;
        let status = String::from_utf8_lossy(&status);
        if field(&status, "State") == Some("Z") && field(&status, "Threads") == Some("1") {
            return Ok(None);
        }
        let uids = status.lines().find_map(|line| line.strip_prefix("Uid:"));
        Ok(uids.and_then(|uids| uids.split_whitespace().nth(1)?.parse().ok()))
    }

    /// Its working directory, as it would spell it.
    pub fn cwd(self) -> io::Result<PathBuf> {
        std::fs::read_link(self.path("cwd"))
    }

    pub fn has_deleted_cwd(self) -> bool {
        Stat::of_path(&self.path("cwd")).is_ok_and(|stat| stat.links == 0)
    }

    /// The path by which we reach what it calls `path`.
    pub fn view(self, path: &Path) -> PathBuf {
        let relative = path.strip_prefix("/").unwrap_or(path);
        self.path("root").join(relative)
    }

    /// What it calls `path`. `None` if that is missing or out of sight.
    pub fn look_at(self, path: &Path) -> io::Result<Option<Stat>> {
        if_visible(Stat::of_path(&self.view(path)))
    }

    /// Whether what it calls `path` is the directory `dir`, or lies below it.
    pub fn is_within(self, path: &Path, dir: Id) -> io::Result<bool> {
        for above in path.ancestors() {
            if self.look_at(above)?.is_some_and(|stat| stat.id == dir) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `None` if it has ended.
    pub fn started(self) -> io::Result<Option<Time>> {
        let stat = self.read("stat")?;
        // Its name comes first, in parentheses, and may hold any byte.
        let Some(name_end) = memchr::memrchr(b')', &stat) else {
            return Ok(None);
        };
        let fields = String::from_utf8_lossy(&stat[name_end + 1..]);
        let ticks = fields.split_whitespace().nth(19);
        let ticks: Option<f64> = ticks.and_then(|ticks| ticks.parse().ok());
        let (Some(ticks), Some(per_second)) = (ticks, sysconf(SysconfVar::CLK_TCK)?) else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let boot = Time::now().minus(clock_gettime(ClockId::CLOCK_BOOTTIME)?.into());
        let since_boot = Duration::from_secs_f64(ticks / per_second as f64);
        Ok(Some(boot.plus(since_boot)))
    }

    /// Sends SIGTERM if `still` holds, to this process and never to one that took its number.
    pub fn terminate(self, still: impl Fn() -> bool) -> io::Result<()> {
        // SAFETY: pidfd_open takes integers, and returns a new descriptor that nothing else owns.
        let handle = unsafe {
            Errno::result(libc::syscall(libc::SYS_pidfd_open, self.pid, 0))
                .map(|fd| OwnedFd::from_raw_fd(fd as i32))
        };
        if !still() {
            return Err(Errno::ESRCH.into());
        }
        let Ok(handle) = handle else {
            return Ok(kill(Pid::from_raw(self.pid as i32), Signal::SIGTERM)?);
        };
        // SAFETY: a null `siginfo_t` is allowed, and the rest are integers.
        let sent = unsafe {
            libc::syscall(
                libc::SYS_pidfd_send_signal,
                handle.as_raw_fd(),
                libc::SIGTERM,
                0usize,
                0,
            )
        };
        Ok(Errno::result(sent).map(drop)?)
    }
}

impl std::fmt::Display for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} (pid {})", display::bytes(&self.name()), self.pid)
    }
}
