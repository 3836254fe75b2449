//! Says whether a file belongs to git: it is inside a repository's own directory, or is tracked.
//!
//! The image has no git, so this reads the index itself. Whenever it cannot tell, it claims the
//! file, so a log in a damaged clone stays whole.

use std::ffi::OsStr;
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::index::{self, IndexLookup};
use crate::sys::{PathFd, Stat, Time, Type};

/// A checkout holds the index's lock while it writes. An older lock was left by a killed git.
const LONGEST_CHECKOUT: Duration = Duration::from_secs(600);

/// Why a file must be left to git.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    GitDir,
    Tracked,
    /// A checkout is under way, and the index does not list its files yet.
    Pending,
    /// It is in a working tree whose index cannot be read.
    Unknown,
}

impl Claim {
    /// Completes "it is …".
    pub fn describe(self) -> &'static str {
        match self {
            Claim::GitDir => "in git's own directory",
            Claim::Tracked => "tracked by git",
            Claim::Pending => "in a clone whose checkout has not ended",
            Claim::Unknown => "in a clone whose index cannot be read",
        }
    }
}

/// Whether the file at an absolute path is inside `.git` or a bare repository.
pub fn is_in_git_dir(path: &Path) -> bool {
    path.ancestors().skip(1).any(|dir| {
        let has = |name: &str| dir.join(name).symlink_metadata().is_ok();
        dir.ends_with(".git") || has("HEAD") && has("objects") && has("refs")
    })
}

/// Git's claim on the file at an absolute path. A repository may begin above a root.
pub fn claim(path: &Path) -> Option<Claim> {
    if is_in_git_dir(path) {
        return Some(Claim::GitDir);
    }
    path.ancestors().skip(1).find_map(|top| {
        let dot_git = PathFd::at(&top.join(".git")).ok()?;
        let claim = git_dir(top, &dot_git)
            .and_then(|git_dir| claim_of(&git_dir, path.strip_prefix(top).unwrap_or(path)));
        claim.unwrap_or(Some(Claim::Unknown))
    })
}

/// In a submodule or a linked working tree, `.git` is a file that names the directory.
fn git_dir(top: &Path, dot_git: &PathFd) -> io::Result<PathBuf> {
    if dot_git.stat.is_dir() {
        return Ok(top.join(".git"));
    }
    let mut text = Vec::new();
    open(dot_git)?.take(4096).read_to_end(&mut text)?;
    let target = text
        .strip_prefix(b"gitdir:")
        .ok_or(ErrorKind::InvalidData)?;
    top.join(OsStr::from_bytes(target.trim_ascii()))
        .canonicalize()
}

fn claim_of(git_dir: &Path, path: &Path) -> io::Result<Option<Claim>> {
    // The lock comes first, because git ends a checkout by renaming it to the index.
    let is_locked = Stat::of_path(&git_dir.join("index.lock"))
        .is_ok_and(|lock| Time::now().since(lock.changed) < LONGEST_CHECKOUT);
    let find = |index: PathFd| index::find(&mut open(&index)?, path.as_os_str().as_bytes());
    let lookup = match PathFd::at(&git_dir.join("index")) {
        // go-git and libgit2 take no lock, and write a clone's first index last.
        Err(error) if error.kind() == ErrorKind::NotFound && has_pack(git_dir) => {
            return Ok(Some(Claim::Pending));
        }
        Err(error) if error.kind() == ErrorKind::NotFound => IndexLookup::Absent,
        index => match find(index?)? {
            IndexLookup::Shared(name) => find(PathFd::at(&git_dir.join(name))?)?,
            lookup => lookup,
        },
    };
    Ok(match lookup {
        IndexLookup::Listed => Some(Claim::Tracked),
        _ if is_locked => Some(Claim::Pending),
        _ => None,
    })
}

fn has_pack(git_dir: &Path) -> bool {
    let packs = git_dir.join("objects/pack").read_dir();
    packs.is_ok_and(|mut packs| packs.next().is_some())
}

/// A FIFO would block, so only a regular file is opened.
fn open(node: &PathFd) -> io::Result<BufReader<std::fs::File>> {
    if node.stat.kind != Type::File {
        return Err(ErrorKind::InvalidData.into());
    }
    let fd = node.open_to_read()?.as_fd().try_clone_to_owned()?;
    Ok(BufReader::with_capacity(64 << 10, fd.into()))
}
