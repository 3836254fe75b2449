//! The repairs that need no download: lost permission bits in `.git`, and what a killed git left.
//!
//! They take a walk over all of `.git`, so they are made only after a command has failed. Debris
//! that fails no command is left to the sidecar.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::clone::GitClone;
use super::owners::await_quiet;
use crate::git::{self, Debris};
use crate::reconcile::Operation;
use crate::report::ActionKind;
use crate::sys::{Stat, Type};

/// Takes the clone for a repair, and tidies it. The repair may go on while it holds the result.
pub fn lock_and_tidy(clone: &GitClone) -> io::Result<File> {
    try_lock_and_tidy(clone).inspect_err(|error| {
        let reason = "the clone is taken for a repair";
        let _ = clone.record(ActionKind::Git, ".git", reason, Err(error));
    })
}

fn try_lock_and_tidy(clone: &GitClone) -> io::Result<File> {
    let lock = clone.lock()?;
    await_quiet(clone)?;
    let debris = survey(clone)?;
    // A git that began during the walk may own what the walk has found.
    if !debris.is_empty() {
        await_quiet(clone)?;
    }
    for (path, debris) in debris {
        let removed = clone.remove(&path);
        // Each error is reported, and the command may succeed all the same.
        let _ = clone.record(ActionKind::Git, path, debris.description(), removed);
    }
    Ok(lock)
}

/// Gives the owner back the permission bits that git needs on one path.
pub fn restore_access(clone: &GitClone, path: &Path, stat: &Stat) {
    let is_object = path.iter().any(|name| name == "objects");
    let bits = match stat.kind {
        Type::Dir => 0o700,
        // Another name of the file may lie outside the clone.
        Type::File if stat.links > 1 => return,
        Type::File if is_object => 0o400,
        Type::File => 0o600,
        _ => return,
    };
    if stat.mode & bits != bits {
        let reason = format!("{:04o} to {:04o}", stat.mode, stat.mode | bits);
        let restored = clone.change(path, Operation::AddMode(bits));
        let _ = clone.record(ActionKind::Permissions, path, &reason, restored);
    }
}

/// Restores permissions on its way through `.git`, and returns the debris that it finds.
fn survey(clone: &GitClone) -> io::Result<Vec<(PathBuf, Debris)>> {
    let top = PathBuf::from(".git");
    restore_access(clone, &top, &clone.stat(&top)?);
    let mut found = Vec::new();
    // Each directory that is still to be listed, with the nearest git directory.
    let mut pending = vec![(top.clone(), top)];
    while let Some((dir, mut git_dir)) = pending.pop() {
        let paths = clone.list(&dir).unwrap_or_default();
        let is_below_modules = dir.starts_with(git_dir.join("modules"));
        if is_below_modules && paths.iter().any(|path| path.ends_with("HEAD")) {
            git_dir = dir;
        }
        for path in paths {
            let Ok(stat) = clone.stat(&path) else {
                continue;
            };
            if let Some(debris) = debris(path.strip_prefix(&git_dir).unwrap_or(&path), &stat) {
                found.push((path, debris));
                continue;
            }
            restore_access(clone, &path, &stat);
            if stat.is_dir() {
                pending.push((path, git_dir.clone()));
            }
        }
    }
    Ok(found)
}

/// `path` is relative to its git directory.
fn debris(path: &Path, stat: &Stat) -> Option<Debris> {
    // Only git writes here, so a lock is git's even if the table does not know its name.
    let may_be_submodule = stat.is_dir() && path.starts_with("modules");
    if path.extension().is_some_and(|it| it == "lock") && !may_be_submodule {
        return Some(Debris::Lock);
    }
    git::debris(path, stat)
}
