//! Whether a repository has all its objects, and can read them.
//!
//! A full `fsck` would also object to commits that are merely odd, such as one with a malformed
//! date. A new download has those too, so they must not count as damage.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};

use super::clone::GitClone;
use super::memo::{Memo, now};
use super::repository::{Repository, has_error, succeeded};

/// It must leave time for a rebuild within Argo CD's 90 s.
const LONGEST_CHECK: Duration = Duration::from_secs(30);
/// A slow check rests this many times as long as it ran. While a remote is down every fetch
/// fails, and the checks of a large clone would otherwise take all its time.
const REST: u64 = 20;
const TICK_MS: u16 = 1000;
const CHECKS: [&str; 3] = [
    "fsck --connectivity-only --no-dangling --no-reflogs",
    "cat-file --batch-all-objects --unordered --batch",
    // `cat-file` streams a blob, and so overlooks bytes behind its end. A fetch does not.
    "pack-objects --all --unpacked --missing=allow-any --window=0 --compression=0 --stdout",
];

/// The checks after one failure, of the clone and its submodules. They share one limit of time.
pub struct Checker {
    /// `None` while the checks rest.
    start: Option<Instant>,
}

impl Checker {
    pub fn new(clone: &GitClone) -> Checker {
        let rest = Memo::read(clone).rest_until.saturating_sub(now());
        // A longer one comes of a clock that was set back.
        let is_resting = (1..=LONGEST_CHECK.as_secs() * REST * 2).contains(&rest);
        Checker {
            start: (!is_resting).then(Instant::now),
        }
    }

    /// False also if the checks are resting, or run out of time.
    pub fn finds_damage(&self, repository: &Repository) -> io::Result<bool> {
        let Some(start) = self.start else {
            return Ok(false);
        };
        for check in CHECKS {
            if fails(repository, &Vec::from_iter(check.split(' ')), start)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// A crash of the node leaves them. git takes one for the object, and so never fetches it again.
pub fn remove_empty(repository: &Repository) -> io::Result<()> {
    let clone = repository.clone;
    let names = clone
        .list(repository.path("objects"))
        .map(|it| it.file_name());
    for name in names.filter(|name| name.len() == 2) {
        let dir = repository.path("objects").join(name);
        if !clone.stat(&dir)?.is_dir() {
            clone.discard(&dir, "the wrong kind of file")?;
        }
        for entry in clone.list(&dir) {
            if entry
                .metadata()
                .is_ok_and(|it| it.len() == 0 || it.is_dir())
            {
                clone.discard(dir.join(entry.file_name()), "an empty git object")?;
            }
        }
    }
    Ok(())
}

fn fails(repository: &Repository, arguments: &[&str], start: Instant) -> io::Result<bool> {
    let mut git = repository.git(arguments);
    let mut git = git.stderr(Stdio::piped()).spawn()?;
    let mut pipe = git.stderr.take().expect("piped");
    let mut stderr = Vec::new();
    while !has_error(&stderr) && start.elapsed() < LONGEST_CHECK {
        if poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], TICK_MS).unwrap_or(0) > 0 {
            let mut piece = [0; 4096];
            match pipe.read(&mut piece).unwrap_or(0) {
                0 => return Ok(!succeeded(git.wait()?)?),
                length => stderr.extend(&piece[..length]),
            }
        } else {
            // Written as it goes, since a timeout may end us at any moment.
            let until = now() + start.elapsed().as_secs() * REST;
            let _ = Memo::update(repository.clone, |memo| memo.rest_until = until);
        }
    }
    git.kill()?;
    git.wait()?;
    Ok(has_error(&stderr))
}
