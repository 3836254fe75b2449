//! A directory that belongs to one run, and goes with it.
//!
//! The keeper removes it however the program ends. If the keeper is killed too, the directory loses
//! its lock, and the Argo CD presets let the sidecar remove it within seconds.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::unistd::mkdtemp;

use crate::sys::{self, Entry, PathFd};

/// Short, because the path of a Unix socket in it may have only 107 bytes.
const RUN_PREFIX: &str = "tailbound-run-";

pub struct TempDir {
    path: PathBuf,
    is_kept: bool,
    _lock: File,
}

impl TempDir {
    /// A directory for the program's `TMPDIR`, inside of ours.
    pub fn for_run() -> io::Result<TempDir> {
        TempDir::new(&std::path::absolute(std::env::temp_dir())?, RUN_PREFIX)
    }

    /// Whether this process is part of another shim's run.
    pub fn is_inherited() -> bool {
        let own = std::env::temp_dir();
        let name = own.file_name().unwrap_or_default();
        name.as_bytes().starts_with(RUN_PREFIX.as_bytes())
    }

    /// Its name is `prefix` and six random characters.
    pub fn new(parent: &Path, prefix: &str) -> io::Result<TempDir> {
        let path = mkdtemp(&parent.join(format!("{prefix}XXXXXX")))?;
        match File::open(&path).and_then(|dir| dir.lock_shared().map(|()| dir)) {
            Ok(lock) => Ok(TempDir {
                path,
                is_kept: false,
                _lock: lock,
            }),
            Err(error) => {
                let _ = fs::remove_dir(&path);
                Err(error)
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn remove_tree(&self) -> io::Result<()> {
        let (Some(parent), Some(name)) = (self.path.parent(), self.path.file_name()) else {
            return Ok(());
        };
        let entry = Entry {
            dir: &PathFd::at(parent)?.into_unlisted_dir(),
            name: &CString::new(name.as_bytes())?,
            path: Path::new(name),
        };
        sys::delete(entry, || false).map(drop)
    }

    /// Keeps what is in it, at the same paths, until the sidecar finds it stale. It gets a name that
    /// the presets give `STALE_AFTER`, and a link takes its place.
    pub fn keep(mut self) {
        if fs::remove_dir(&self.path).is_err() {
            let mut kept = self.path.clone().into_os_string();
            kept.push("-kept");
            if fs::rename(&self.path, &kept).is_ok()
                && std::os::unix::fs::symlink(&kept, &self.path).is_err()
            {
                let _ = fs::rename(&kept, &self.path);
            }
        }
        self.is_kept = true;
    }
}

impl Drop for TempDir {
    /// What cannot be removed is left to the sidecar, which reports why.
    fn drop(&mut self) {
        if !self.is_kept && fs::remove_dir(&self.path).is_err() {
            let _ = self.remove_tree();
        }
    }
}

/// Watches a stream for a path below a directory.
pub struct PathWatch {
    prefix: Vec<u8>,
    /// The end of the last piece, since a path may span two.
    carried: Vec<u8>,
    pub has_seen: bool,
}

impl PathWatch {
    pub fn new(dir: &Path) -> PathWatch {
        PathWatch {
            prefix: [dir.as_os_str().as_bytes(), b"/"].concat(),
            carried: Vec::new(),
            has_seen: false,
        }
    }

    pub fn push(&mut self, piece: &[u8]) {
        let length = self.prefix.len();
        let (start, rest) = piece.split_at(piece.len().min(length));
        self.carried.extend_from_slice(start);
        let has_prefix = |text: &[u8]| memchr::memmem::find(text, &self.prefix).is_some();
        self.has_seen = self.has_seen || has_prefix(&self.carried) || has_prefix(piece);
        self.carried
            .extend_from_slice(&rest[rest.len().saturating_sub(length)..]);
        self.carried
            .drain(..self.carried.len().saturating_sub(length));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_seen_however_the_stream_is_split() {
        for (text, expected) in [
            ("some words, then /tmp/run/file and more", true),
            ("some words, then /tmp/run and /tmp/runs/file", false),
        ] {
            for size in 1..=text.len() {
                let mut watch = PathWatch::new(Path::new("/tmp/run"));
                text.as_bytes().chunks(size).for_each(|it| watch.push(it));
                assert_eq!(watch.has_seen, expected, "{text}, by {size}");
            }
        }
    }
}
