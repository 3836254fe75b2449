//! The gits at work in a clone. git closes some locks while it still holds them, so an open
//! descriptor is not the only sign of an owner.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::clone::{GitClone, POLL};
use crate::sys::{Id, Process, Stat, Users};

/// Start times come in clock ticks, and file times are coarse too.
const SLACK: Duration = Duration::from_secs(1);
/// Enough for another request's `rev-parse`, and for the helpers of a git that has just ended.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Owners {
    gits: Vec<Process>,
    users: Users,
}

impl Owners {
    pub fn scan(clone: &GitClone) -> io::Result<Owners> {
        Ok(Owners {
            gits: gits_in(clone)?,
            users: Users::scan()?,
        })
    }

    /// `stat` must be older than the scan. A git cannot own what it is too young to have made.
    pub fn may_own(&self, stat: &Stat) -> bool {
        let latest = stat.changed.plus(SLACK);
        let is_older = |git: &Process| {
            git.started()
                .ok()
                .flatten()
                .is_none_or(|started| started <= latest)
        };
        self.users.of(stat.id).is_some() || self.gits.iter().any(is_older)
    }
}

/// Waits a little for the clone's gits to end. A clone that one is changing cannot be judged.
pub fn await_quiet(clone: &GitClone) -> bool {
    let start = Instant::now();
    while !gits_in(clone).is_ok_and(|gits| gits.is_empty()) {
        if start.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep(POLL * 5);
    }
    true
}

fn gits_in(clone: &GitClone) -> io::Result<Vec<Process>> {
    let program = |pid: &str| Stat::of_path(Path::new(&format!("/proc/{pid}/exe")));
    let shim = program("self")?.id;
    let id = Stat::of_path(&clone.path)?.id;
    let mut gits = Vec::new();
    for process in Process::others()? {
        let name = process.short_name()?;
        // Another shim is called git too. The git that it has started counts by itself.
        let is_shim = || program(&process.pid.to_string()).is_ok_and(|stat| stat.id == shim);
        let is_git = name == b"git" || name.starts_with(b"git-");
        if is_git && !is_shim() && !is_transport(process) && works_in(process, clone, id) {
            gits.push(process);
        }
    }
    Ok(gits)
}

/// `git remote-https` takes no lock, and outlives a killed fetch for as long as its server hangs.
fn is_transport(git: Process) -> bool {
    let is_helper = |word: &OsString| word.as_bytes().starts_with(b"remote-");
    git.name().starts_with(b"git-remote-")
        || git
            .arguments()
            .unwrap_or_default()
            .get(1)
            .is_some_and(is_helper)
}

/// Whether its working directory, `GIT_DIR` or an argument leads into the clone, wherever its
/// container mounts the volume. For a git that we cannot look into, the clone's name is enough.
fn works_in(git: Process, clone: &GitClone, id: Id) -> bool {
    let name = clone.path.file_name().unwrap_or_default();
    let cwd = git.cwd().ok();
    let leads_there = |word: &OsString| {
        let word = word.as_bytes();
        let path = OsStr::from_bytes(word.strip_prefix(b"--git-dir=").unwrap_or(word));
        memchr::memmem::find(word, name.as_bytes()).is_some()
            && (cwd.as_ref()).is_none_or(|cwd| git.finds_within(&cwd.join(path), id))
    };
    let mut words = git.arguments().unwrap_or_default();
    words.extend(git.variable("GIT_DIR").ok().flatten());
    words.extend(cwd.clone().map(Into::into));
    words.iter().any(leads_there)
}
