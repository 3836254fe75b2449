//! The clone that a command runs in, and the only ways in which the shim changes its files.
//!
//! Paths are relative to the working tree. Files are looked at by path, but changed through
//! [`Dir::reach`], so that no symlink or mount leads a change out of the clone.

use std::cell::{Cell, OnceCell, RefCell};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::fcntl::{OFlag, RenameFlags, openat, renameat, renameat2};
use nix::sys::stat::{Mode, mkdirat};

use super::command::Command;
use crate::argocd::clone_root;
use crate::config::{RootSpec, Settings};
use crate::report::ActionKind;
use crate::report::shims::ShimReport;
use crate::sys::{self, Dir, Entry, PathFd, Stat};

/// With one of these, git does not work on the repository of its directory alone.
const REDIRECTIONS: [&str; 5] = [
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
];
/// How long a failed command waits for another shim's check, and for its rebuild. There is a
/// limit because a stalled sidecar may be what holds the lock.
const LOCK_WAIT: Duration = Duration::from_secs(5);
const REBUILD_WAIT: Duration = Duration::from_secs(60);
/// Where a rebuild puts its copy.
pub const STAGING: &str = ".git/.tailbound-rebuild";
pub const POLL: Duration = Duration::from_millis(10);

pub struct GitClone<'a> {
    settings: &'a Settings,
    root: &'a RootSpec,
    pub path: PathBuf,
    pub dir: Dir,
    /// The real git.
    pub program: PathBuf,
    pub command: Command,
    is_ours: OnceCell<bool>,
    repairs: RefCell<Vec<(ActionKind, PathBuf, String, u64)>>,
    mended: Cell<bool>,
}

impl<'a> GitClone<'a> {
    pub fn find(settings: &'a Settings, program: &Path, command: Command) -> Option<GitClone<'a>> {
        let is_set = |name: &&str| std::env::var_os(name).is_some();
        if REDIRECTIONS.iter().any(is_set) {
            return None;
        }
        let path = Path::new(".").join(&command.dir).canonicalize().ok()?;
        let root = clone_root(settings, path.parent()?)?;
        let dir = PathFd::at(&path).ok()?.open_dir().ok()?;
        dir.stat(c".git").ok().filter(Stat::is_dir)?;
        Some(GitClone {
            settings,
            root,
            path,
            dir,
            program: program.into(),
            command,
            is_ours: OnceCell::new(),
            repairs: RefCell::default(),
            mended: Cell::new(false),
        })
    }

    /// Whether the rules let it be repaired. Compiling them takes longer than all else that a
    /// healthy command needs, so this is asked only before a change.
    pub fn is_ours(&self) -> bool {
        *self.is_ours.get_or_init(|| {
            let policy = self.settings.policy(self.root, self.name(), true);
            policy.clone && policy.git && !self.settings.is_excluded(self.root, self.name())
        })
    }

    fn name(&self) -> &Path {
        Path::new(self.path.file_name().unwrap_or_default())
    }

    /// Keeps other shims from repairing the clone, and the sidecar from removing it.
    pub fn lock(&self, patience: Duration) -> Option<File> {
        let lock = File::open(&self.path).ok()?;
        let start = Instant::now();
        // A filesystem without locks is still served.
        while let Err(std::fs::TryLockError::WouldBlock) = lock.try_lock() {
            if start.elapsed() >= patience {
                return None;
            }
            std::thread::sleep(POLL);
        }
        Some(lock)
    }

    pub fn await_lock(&self) -> Option<File> {
        let is_rebuilding = || self.path.join(STAGING).exists();
        (self.lock(LOCK_WAIT)).or_else(|| is_rebuilding().then(|| self.lock(REBUILD_WAIT))?)
    }

    /// Does not follow a symlink at the end of `path`, or anywhere else.
    pub fn stat(&self, path: impl AsRef<Path>) -> io::Result<Stat> {
        (self.dir).reach(path.as_ref(), |entry| entry.dir.stat(entry.name))?
    }

    /// Refuses what is no regular file, since opening a FIFO would block.
    pub fn read(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        self.dir.reach(path.as_ref(), |entry| {
            let stat = entry.dir.stat(entry.name)?;
            let file = entry.dir.pin(entry.name, &stat)?.open_to_read()?;
            file.read(0..stat.size)
        })?
    }

    /// The names in a directory. None if it cannot be read.
    pub fn list(
        &self,
        path: impl AsRef<Path>,
    ) -> impl Iterator<Item = std::fs::DirEntry> + 'static {
        let entries = std::fs::read_dir(self.path.join(path));
        entries.into_iter().flatten().map_while(Result::ok)
    }

    pub fn change<T>(
        &self,
        path: impl AsRef<Path>,
        change: impl FnOnce(Entry) -> io::Result<T>,
    ) -> io::Result<T> {
        let path = path.as_ref();
        let from_root = self.name().join(path);
        let is_excluded = |above: &Path| self.settings.is_excluded(self.root, above);
        if !self.is_ours() || from_root.ancestors().any(is_excluded) {
            return Err(io::Error::other("the rules exclude it"));
        }
        self.dir.reach(path, change)?
    }

    /// Removes a file or a tree, if it is there, and returns the bytes that it held.
    pub fn remove(&self, path: impl AsRef<Path>) -> io::Result<u64> {
        match self.change(path, |entry| sys::delete(entry, || false)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
            removed => removed,
        }
    }

    pub fn make_dir(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let mode = Mode::from_bits_truncate(0o777);
        self.change(path, |entry| Ok(mkdirat(entry.dir, entry.name, mode)?))
    }

    /// Replaces a file as git does, through its lock: a kill leaves only ordinary debris.
    pub fn write(&self, path: impl AsRef<Path>, content: &[u8]) -> io::Result<()> {
        let lock = path.as_ref().with_added_extension("lock");
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let mode = Mode::from_bits_truncate(0o666);
        let file = self.change(&lock, |entry| {
            Ok(openat(entry.dir, entry.name, flags, mode)?)
        })?;
        let written = File::from(file).write_all(content);
        (written.and_then(|()| self.rename(&lock, path))).inspect_err(|_| _ = self.remove(&lock))
    }

    pub fn rename(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
        self.change(from, |from| {
            self.change(to, |to| Ok(renameat(from.dir, from.name, to.dir, to.name)?))
        })
    }

    /// Puts the directory `from` in the place of `to`, with no moment at which `to` is missing.
    pub fn replace_dir(&self, from: &Path, to: &Path) -> io::Result<()> {
        let exchanged = self.change(from, |from| {
            self.change(to, |to| {
                let (old, new) = (from.dir.as_fd(), to.dir.as_fd());
                Ok(renameat2(
                    old,
                    from.name,
                    new,
                    to.name,
                    RenameFlags::RENAME_EXCHANGE,
                )?)
            })
        });
        match exchanged {
            // NFS knows no flags.
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                self.remove(to)?;
                self.rename(from, to)
            }
            exchanged => exchanged,
        }
    }

    /// Records a repair that cannot make a failed command succeed.
    pub fn tidied(&self, kind: ActionKind, path: impl AsRef<Path>, reason: &str, bytes: u64) {
        let path = self.path.join(path);
        (self.repairs.borrow_mut()).push((kind, path, reason.into(), bytes));
    }

    /// Records a repair after which a failed command is worth running again.
    pub fn mended(&self, kind: ActionKind, path: impl AsRef<Path>, reason: &str, bytes: u64) {
        self.tidied(kind, path, reason, bytes);
        self.mended.set(true);
    }

    /// Removes something that is damaged, and records that.
    pub fn discard(&self, path: impl AsRef<Path>, reason: &str) -> io::Result<()> {
        let bytes = self.remove(&path)?;
        self.mended(ActionKind::Git, path, reason, bytes);
        Ok(())
    }

    pub fn is_mended(&self) -> bool {
        self.mended.get()
    }

    pub fn forget_mended(&self) {
        self.mended.set(false);
    }

    pub fn report_repairs(&self, report: &mut ShimReport) {
        for (kind, path, reason, bytes) in self.repairs.take() {
            report.repaired(kind, &path, &reason, bytes);
        }
    }
}
