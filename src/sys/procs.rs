//! The other processes, as far as `/proc` shows them.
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

use super::{Id, Stat, Time};
use crate::display;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
}

/// How a process has a file open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Append,
}

/// `None` for what is hidden or has ended. Any other failure leaves the answer unknown, and a
/// caller must not take that for "unused".
pub(super) fn if_visible<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) => match error.raw_os_error().map(Errno::from_raw) {
            Some(Errno::EMFILE | Errno::ENFILE | Errno::ENOMEM) => Err(error),
            _ => Ok(None),
        },
    }
}

impl Process {
    /// All but this one.
    pub fn others() -> io::Result<Vec<Process>> {
        let mut others = Vec::new();
        for entry in std::fs::read_dir("/proc")? {
            let pid = entry?
                .file_name()
                .to_str()
                .and_then(|name| name.parse().ok());
            others.extend(
                pid.filter(|&pid| pid != std::process::id())
                    .map(|pid| Process { pid }),
            );
        }
        Ok(others)
    }

    pub(super) fn path(self, entry: &str) -> PathBuf {
        format!("/proc/{}/{entry}", self.pid).into()
    }

    /// The kernel's name for it, which is cut to 15 bytes.
    pub fn short_name(self) -> io::Result<Vec<u8>> {
        Ok(if_visible(std::fs::read(self.path("comm")))?
            .unwrap_or_default()
            .trim_ascii_end()
            .to_vec())
    }

    /// The name that it was called by.
    pub fn name(self) -> Vec<u8> {
        let called = self
            .arguments()
            .first()
            .and_then(|first| Some(Path::new(first).file_name()?.as_bytes().to_vec()));
        called
            .or_else(|| self.short_name().ok())
            .unwrap_or_default()
    }

    pub fn arguments(self) -> Vec<OsString> {
        self.strings("cmdline")
    }

    pub fn variable(self, name: &str) -> Option<OsString> {
        let value = |entry: &OsString| {
            Some(
                OsStr::from_bytes(
                    entry
                        .as_bytes()
                        .strip_prefix(name.as_bytes())?
                        .strip_prefix(b"=")?,
                )
                .into(),
            )
        };
        self.strings("environ").iter().find_map(value)
    }

    fn strings(self, entry: &str) -> Vec<OsString> {
        let bytes = std::fs::read(self.path(entry)).unwrap_or_default();
        bytes
            .split(|&byte| byte == 0)
            .map(|string| OsStr::from_bytes(string).into())
            .collect()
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
        self.path("root")
            .join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Whether what it calls `path` is the directory `dir`, or lies below it.
    pub fn finds_within(self, path: &Path, dir: Id) -> bool {
        path.ancestors()
            .any(|above| Stat::of_path(&self.view(above)).is_ok_and(|stat| stat.id == dir))
    }

    pub fn started(self) -> Option<Time> {
        let stat = std::fs::read(self.path("stat")).ok()?;
        let fields = std::str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
        let ticks: f64 = fields.split_whitespace().nth(19)?.parse().ok()?;
        let since_boot =
            Duration::from_secs_f64(ticks / sysconf(SysconfVar::CLK_TCK).ok()?? as f64);
        Some(
            Time::now()
                .minus(clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?.into())
                .plus(since_boot),
        )
    }

    /// The links to its descriptors.
    fn descriptors(self) -> io::Result<Vec<PathBuf>> {
        let entries = if_visible(std::fs::read_dir(self.path("fd")))?;
        Ok(entries
            .into_iter()
            .flatten()
            .map_while(Result::ok)
            .map(|entry| entry.path())
            .collect())
    }

    /// The links to all that it holds: descriptors, working directory and program.
    pub(super) fn holdings(self) -> io::Result<Vec<PathBuf>> {
        let mut links = self.descriptors()?;
        links.extend([self.path("cwd"), self.path("exe")]);
        Ok(links)
    }

    /// Whether it holds anything below a directory called `name`. This works for a directory that
    /// cannot be entered.
    pub fn holds_below(self, name: &OsStr) -> io::Result<bool> {
        let is_below = |link: &PathBuf| {
            std::fs::read_link(link).is_ok_and(|path| path.iter().any(|part| part == name))
        };
        Ok(self.holdings()?.iter().any(is_below))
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
