//! The clone that a command runs in, and the only ways in which the shim changes its files.
//!
//! Paths are relative to the working tree. Each is followed one name at a time, which costs a few
//! system calls, so that no symlink or mount leads a change out of the clone.

use std::cell::RefCell;
use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::fcntl::{OFlag, openat};
use nix::libc::{EBADF, ENOLCK, ENOSYS, EOPNOTSUPP};
use nix::sys::stat::{Mode, mkdirat};

use crate::argocd::clone_root;
use crate::config::{RootSpec, Settings};
use crate::error::{Error, Reason};
use crate::git;
use crate::reconcile::{Act, FileChange, Operation, Sink, apply};
use crate::report::shims::ShimReport;
use crate::report::{Action, ActionKind};
use crate::sys::{Dir, Entry, PathFd, Stat};

/// The file of [`TreeState`](super::tree::TreeState).
pub const TREE_STATE: &str = ".git/.tailbound-tree";
/// Where a replacement for `.git` is downloaded.
pub const STAGING: &str = ".git/.tailbound-rebuild";
pub const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// With one of these, git does not work on the repository of its directory alone.
const REDIRECTIONS: [&str; 5] = [
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
];
/// A wait for the lock has an end, because a stalled sidecar may be what holds it.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
/// The same, while another shim is known to be downloading.
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(60);

pub struct GitClone<'a> {
    settings: &'a Settings,
    root: &'a RootSpec,
    pub path: PathBuf,
    pub dir: Dir,
    /// It carries only the repairs, done and failed.
    repairs: RefCell<ShimReport>,
}

impl<'a> GitClone<'a> {
    /// The repository whose working tree is `dir`, if that is a child of a root of clones.
    pub fn find(settings: &'a Settings, dir: &Path) -> Option<GitClone<'a>> {
        let is_set = |name: &&str| std::env::var_os(name).is_some();
        if REDIRECTIONS.iter().any(is_set) {
            return None;
        }
        let mut path = std::env::current_dir().ok()?;
        if !dir.as_os_str().is_empty() {
            path = dir.canonicalize().ok()?;
        }
        let root = clone_root(settings, path.parent()?)?;
        let dir = PathFd::at(&path).ok()?.open_dir().ok()?;
        dir.stat(c".git").ok().filter(Stat::is_dir)?;
        Some(GitClone {
            settings,
            root,
            path,
            dir,
            repairs: RefCell::default(),
        })
    }

    /// Whether it is a clone of Argo CD's that the rules let us repair.
    pub fn is_ours(&self) -> bool {
        let settings = self.settings;
        if settings.is_excluded(self.root, self.name()) {
            return false;
        }
        // To compile the rules costs more than all else in a healthy run. The preset's have said
        // yes before if our file is there, and only the operator's can change.
        if !settings.is_set("RULES") && !settings.is_set("RULES_FILE") && self.has(TREE_STATE) {
            return true;
        }
        let policy = settings.policy(self.root, self.name(), true);
        policy.clone && policy.git
    }

    pub fn is_dry_run(&self) -> bool {
        self.settings.dry_run
    }

    fn name(&self) -> &Path {
        Path::new(self.path.file_name().unwrap_or_default())
    }

    /// Keeps out other shims' fetches and repairs, and the sidecar's removals.
    pub fn lock(&self) -> io::Result<File> {
        self.lock_with(File::try_lock, LOCK_TIMEOUT)
    }

    /// The same, for a caller that cannot go on without it.
    pub fn lock_patiently(&self) -> io::Result<File> {
        self.lock_with(File::try_lock, DOWNLOAD_TIMEOUT)
    }

    /// The same, without a wait.
    pub fn try_lock(&self) -> io::Result<File> {
        self.lock_with(File::try_lock, Duration::ZERO)
    }

    /// Keeps out repairs, but not other fetches.
    pub fn lock_shared(&self) -> io::Result<File> {
        self.lock_with(File::try_lock_shared, LOCK_TIMEOUT)
    }

    fn lock_with(
        &self,
        try_lock: fn(&File) -> Result<(), TryLockError>,
        mut timeout: Duration,
    ) -> io::Result<File> {
        let (lock, start) = (File::open(&self.path)?, Instant::now());
        loop {
            match try_lock(&lock) {
                Ok(()) => return Ok(lock),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => match error.raw_os_error() {
                    // The filesystem has no locks for directories, as NFS has not.
                    Some(EBADF | ENOLCK | ENOSYS | EOPNOTSUPP) => return Ok(lock),
                    _ => return Err(error),
                },
            }
            if !timeout.is_zero() && self.has(STAGING) {
                timeout = DOWNLOAD_TIMEOUT;
            }
            if start.elapsed() >= timeout {
                return Err(io::Error::other("another process has locked the clone"));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    pub fn stat(&self, path: impl AsRef<Path>) -> io::Result<Stat> {
        self.dir.stat_below(path.as_ref())
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.stat(path).is_ok()
    }

    /// The content of a small file. It is empty if the file cannot be read.
    pub fn read(&self, path: impl AsRef<Path>) -> Vec<u8> {
        let read = |entry: Entry| git::read_small(entry.dir, entry.name);
        let content = self.dir.reach(path.as_ref(), read).flatten();
        content.unwrap_or_default()
    }

    /// The same for a part of a file of any size. `part` is given that size.
    pub fn read_part(&self, path: impl AsRef<Path>, part: fn(u64) -> Range<u64>) -> Vec<u8> {
        let read = |entry: Entry| {
            let stat = entry.dir.stat(entry.name)?;
            let file = entry.dir.pin(entry.name, &stat)?.open_to_read()?;
            file.read(part(stat.size))
        };
        let content = self.dir.reach(path.as_ref(), read).flatten();
        content.unwrap_or_default()
    }

    /// The commit that `HEAD` names. Argo CD always leaves it detached.
    pub fn head(&self) -> Option<String> {
        let head = String::from_utf8(self.read(".git/HEAD")).ok()?;
        let id = head.trim_end();
        git::is_object_id(id.as_bytes()).then(|| id.into())
    }

    /// The paths in a directory. Whoever changes one goes through [`GitClone::change`].
    pub fn list(&self, path: impl AsRef<Path>) -> io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for entry in std::fs::read_dir(self.path.join(&path))? {
            paths.push(path.as_ref().join(entry?.file_name()));
        }
        Ok(paths)
    }

    /// Writes a file of our own with one system call, so that a kill cannot leave half of it, and
    /// in place, so that a full volume does not stop it. It is padded with newlines to its old size.
    pub fn write(&self, path: impl AsRef<Path>, mut content: Vec<u8>) -> io::Result<()> {
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
        let (flags, mode) = (flags | OFlag::O_CLOEXEC, Mode::from_bits_truncate(0o644));
        let open = |entry: Entry| openat(entry.dir, entry.name, flags, mode);
        let file = File::from(self.dir.reach(path.as_ref(), open)??);
        let found = file.metadata()?;
        if !found.is_file() || found.nlink() > 1 {
            return Err(io::Error::other("it is no file of ours"));
        }
        content.resize(content.len().max(found.len() as usize), b'\n');
        file.write_all_at(&content, 0)
    }

    pub fn make_dir(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let mode = Mode::from_bits_truncate(0o755);
        let make = |entry: Entry| mkdirat(entry.dir, entry.name, mode);
        Ok(self.dir.reach(path.as_ref(), make)??)
    }

    /// Makes one change, unless the path is gone, and returns the bytes that it freed. A repair
    /// may be many changes, so it is reported by [`GitClone::record`].
    pub fn change(&self, path: impl AsRef<Path>, operation: Operation) -> io::Result<u64> {
        let path = path.as_ref();
        let from_root = self.name().join(path);
        let is_excluded = |above: &Path| self.settings.is_excluded(self.root, above);
        if from_root.ancestors().any(is_excluded) {
            return Err(io::Error::other("TAILBOUND_EXCLUDE names it"));
        }
        let seen = match self.stat(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(0),
            seen => seen?,
        };
        let action = Action::new(ActionKind::Git, 0, "");
        let act = Act::new(path, action, FileChange::new(path, &seen, operation));
        let result = ChangeResult(RefCell::new(Err(io::Error::other("it changed meanwhile"))));
        apply(&act, &mut &self.dir, &result);
        result.0.into_inner()
    }

    pub fn remove(&self, path: impl AsRef<Path>) -> io::Result<u64> {
        self.change(path, Operation::Remove)
    }

    pub fn rename(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
        self.change(from, Operation::Rename(to.as_ref().into()))?;
        Ok(())
    }

    /// Removes all that is in a directory, but for its `.git`.
    pub fn empty(&self, dir: impl AsRef<Path>) -> io::Result<u64> {
        let mut freed = 0;
        for path in self.list(dir)? {
            if !path.ends_with(".git") {
                freed += self.remove(path)?;
            }
        }
        Ok(freed)
    }

    /// Has the sidecar log and count a repair that freed so many bytes, or its error.
    pub fn record<E: std::fmt::Display>(
        &self,
        kind: ActionKind,
        path: impl AsRef<Path>,
        reason: &str,
        result: Result<u64, E>,
    ) -> Result<(), E> {
        let path: PathBuf = self.path.join(path).components().collect();
        let mut repairs = self.repairs.borrow_mut();
        match &result {
            Ok(bytes) => repairs.repaired(kind, &path, reason, *bytes),
            Err(error) => repairs.repair_failed(kind, &path, reason, error),
        }
        result.map(drop)
    }

    /// For housekeeping, which is no repair: only an error is logged and counted.
    pub fn record_error<T>(&self, path: impl AsRef<Path>, reason: &str, result: io::Result<T>) {
        if let Err(error) = result {
            let _ = self.record(ActionKind::Git, path, reason, Err(error));
        }
    }

    pub fn move_repairs_to(&self, report: &mut ShimReport) {
        report.repairs.append(&mut self.repairs.take().repairs);
    }
}

/// Takes the result of one change from [`apply`].
struct ChangeResult(RefCell<io::Result<u64>>);

impl Sink for ChangeResult {
    fn done(&self, _: &Path, action: Action) {
        *self.0.borrow_mut() = Ok(action.bytes);
    }

    fn failed(&self, _: &Path, _: &Action, error: Error) {
        let kind = match error.reason {
            Reason::InsufficientStorage => ErrorKind::StorageFull,
            _ => ErrorKind::Other,
        };
        *self.0.borrow_mut() = Err(io::Error::new(kind, error.message));
    }

    /// A dry run only observes, and does not come here: what a repair does depends on its last step.
    fn is_dry_run(&self) -> bool {
        false
    }
}
