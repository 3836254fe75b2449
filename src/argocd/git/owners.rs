//! Finds the gits that are at work in a clone. While there is one, nothing is repaired.
//!
//! git closes some locks while it still holds them, so we look for the processes and not for open
//! files. Only those of our own container can be seen.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::clone::{GitClone, POLL_INTERVAL};
use crate::sys::{Process, Stat};

/// Enough for another request's `rev-parse`, and for the helpers of a git that has just ended.
const QUIET_TIMEOUT: Duration = Duration::from_secs(2);

/// Waits a little for the clone's gits to end, and fails if one does not.
pub fn await_quiet(clone: &GitClone) -> io::Result<()> {
    let start = Instant::now();
    while has_git_at_work(clone)? {
        if start.elapsed() > QUIET_TIMEOUT {
            return Err(io::Error::other("another git is at work in the clone"));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

fn has_git_at_work(clone: &GitClone) -> io::Result<bool> {
    let program = |pid: &str| Stat::of_path(Path::new(&format!("/proc/{pid}/exe")));
    let shim = program("self")?.id;
    for process in Process::others()? {
        let name = process.short_name()?;
        // Another shim is called git too. The git that it has started counts by itself.
        let is_shim = || program(&process.pid.to_string()).is_ok_and(|stat| stat.id == shim);
        let is_git = name == b"git" || name.starts_with(b"git-");
        if is_git && !is_shim() && !is_transport(process)? && works_in(process, clone)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// `git remote-https` takes no lock, and outlives a killed fetch for as long as its server hangs.
fn is_transport(git: Process) -> io::Result<bool> {
    let is_helper = |word: &OsString| word.as_bytes().starts_with(b"remote-");
    Ok(git.name().starts_with(b"git-remote-") || git.arguments()?.get(1).is_some_and(is_helper))
}

/// Whether its working directory, `GIT_DIR` or an argument leads into the clone, wherever its
/// container mounts the volume. For a git that we cannot look into, the clone's name is enough.
fn works_in(git: Process, clone: &GitClone) -> io::Result<bool> {
    let name = clone.path.file_name().unwrap_or_default();
    let cwd = git.cwd().ok();
    let mut words = git.arguments()?;
    words.extend(git.variable("GIT_DIR")?);
    words.extend(cwd.clone().map(Into::into));
    for word in words.iter().map(|word| word.as_bytes()) {
        if memchr::memmem::find(word, name.as_bytes()).is_none() {
            continue;
        }
        let Some(cwd) = &cwd else {
            return Ok(true);
        };
        let path = OsStr::from_bytes(word.strip_prefix(b"--git-dir=").unwrap_or(word));
        if git.is_within(&cwd.join(path), clone.dir.id)? {
            return Ok(true);
        }
    }
    Ok(false)
}
