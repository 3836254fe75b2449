//! Gives back the owner's lost permission bits, and clears the debris that no live git owns.

use std::fs::DirEntry;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::clone::{GitClone, STAGING};
use super::memo::Memo;
use super::owners::Owners;
use crate::git::{self, Debris};
use crate::report::ActionKind;
use crate::sys::{Stat, Type};

/// How much is looked at. A healthy request pays for it, so each command gets what it needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// The names and directories of `.git`, except for loose objects and logs.
    GitNames,
    /// Those, and the directories of the working tree. A checkout itself replaces a file whose
    /// mode has changed, but not in a submodule, so there the files are looked at too.
    Directories,
    /// All of `.git`.
    GitFiles,
    Everything,
}

#[derive(Default)]
pub struct Tidied {
    /// A submodule has no index, which git writes last.
    pub has_unfinished_submodule: bool,
}

struct Found {
    path: PathBuf,
    debris: Debris,
    stat: Stat,
}

/// What a directory is part of.
#[derive(Clone)]
enum Part {
    /// With the path of the nearest one.
    GitDir(PathBuf),
    WorkTree,
    SubmoduleTree,
}

struct Survey<'a> {
    clone: &'a GitClone<'a>,
    reach: Reach,
    /// Directories still to be listed.
    pending: Vec<(PathBuf, Part)>,
    found: Vec<Found>,
    submodules: Vec<PathBuf>,
}

pub fn tidy(clone: &GitClone, reach: Reach) -> Tidied {
    let mut survey = Survey {
        clone,
        reach,
        pending: vec![(".git".into(), Part::GitDir(".git".into()))],
        found: Vec::new(),
        submodules: Vec::new(),
    };
    if let Ok(stat) = clone.stat(".git") {
        restore(clone, Path::new(".git"), stat.mode, 0o700);
    }
    if matches!(reach, Reach::Directories | Reach::Everything) {
        survey.pending.push((PathBuf::new(), Part::WorkTree));
    }
    while let Some((dir, mut part)) = survey.pending.pop() {
        let entries: Vec<DirEntry> = clone.list(&dir).collect();
        let is_link = |entry: &DirEntry| {
            entry.file_name() == ".git" && entry.file_type().is_ok_and(|kind| kind.is_file())
        };
        if matches!(part, Part::WorkTree) && entries.iter().any(is_link) {
            part = Part::SubmoduleTree;
        }
        for entry in &entries {
            let _ = survey.visit(&dir, &part, entry);
        }
    }
    // Scanned after the walk, so the git that made any of these is either seen or gone.
    if !survey.found.is_empty()
        && let Ok(owners) = Owners::scan(clone)
    {
        for found in survey.found.iter().filter(|it| !owners.may_own(&it.stat)) {
            let _ = clear(clone, found, &survey.submodules);
        }
    }
    let lacks_index = |git_dir: &PathBuf| !clone.path.join(git_dir).join("index").exists();
    Tidied {
        has_unfinished_submodule: survey.submodules.iter().any(lacks_index),
    }
}

impl Survey<'_> {
    fn visit(&mut self, dir: &Path, part: &Part, entry: &DirEntry) -> io::Result<()> {
        let kind = entry.file_type()?;
        let (git_dir, has_files) = match part {
            Part::GitDir(path) => (
                Some(path),
                matches!(self.reach, Reach::GitFiles | Reach::Everything),
            ),
            Part::WorkTree => (None, self.reach == Reach::Everything),
            Part::SubmoduleTree => (None, true),
        };
        if git_dir.is_none() && !kind.is_dir() && !has_files {
            return Ok(());
        }
        let path = dir.join(entry.file_name());
        let inner = git_dir.and_then(|git_dir| path.strip_prefix(git_dir).ok());
        if let Some(debris) = inner.and_then(|inner| debris(&path, inner, kind.is_dir())) {
            let stat = self.clone.stat(&path)?;
            self.found.push(Found { path, debris, stat });
        } else if kind.is_file() && has_files {
            // git writes to its own files in place, but never to an object or the working tree.
            let is_written = inner.is_some_and(|inner| !holds_objects(inner));
            let bits = if is_written { 0o600 } else { 0o400 };
            restore(self.clone, &path, entry.metadata()?.mode(), bits);
        } else if kind.is_dir() && path != Path::new(".git") {
            if !has_files && inner.is_some_and(is_bulk) {
                return Ok(());
            }
            restore(self.clone, &path, entry.metadata()?.mode(), 0o700);
            let is_module = inner.is_some_and(|inner| inner.starts_with("modules"));
            let has = |name| self.clone.path.join(&path).join(name).is_file();
            if is_module && (has("HEAD") || has("config")) {
                self.submodules.push(path.clone());
                self.pending.push((path.clone(), Part::GitDir(path)));
            } else {
                self.pending.push((path, part.clone()));
            }
        }
        Ok(())
    }
}

/// `inner` is `path` from its git directory on.
fn debris(path: &Path, inner: &Path, is_dir: bool) -> Option<Debris> {
    // Only git writes in this directory, so even a lock that the table does not know is git's.
    if inner.as_os_str().as_bytes().ends_with(b".lock") {
        let may_be_submodule = is_dir && inner.starts_with("modules");
        (!may_be_submodule).then_some(Debris::Lock)
    } else if path == Path::new(STAGING) {
        Some(Debris::TemporaryDir)
    } else if inner.starts_with("refs") {
        None
    } else {
        git::debris_by_name(inner, if is_dir { Type::Dir } else { Type::File })
    }
}

fn holds_objects(inner: &Path) -> bool {
    inner.starts_with("objects") || inner.starts_with("lfs/objects")
}

/// A directory that grows with the repository, and holds nothing that blocks a command.
fn is_bulk(inner: &Path) -> bool {
    let is_loose = inner.starts_with("objects") && inner.as_os_str().len() == "objects/ab".len();
    is_loose || inner == Path::new("lfs/objects") || inner == Path::new("logs")
}

fn restore(clone: &GitClone, path: &Path, mode: u32, bits: u32) {
    if mode & bits == bits {
        return;
    }
    let _ = clone.change(path, |entry| {
        let held = entry.dir.pin(entry.name, &entry.dir.stat(entry.name)?)?;
        let Stat {
            mode, kind, links, ..
        } = held.stat;
        // Another name of the file may lie outside the clone.
        if (kind == Type::Dir || (kind == Type::File && links == 1)) && !held.would_lose_setgid() {
            held.chmod(mode | bits)?;
            let reason = format!("{mode:04o} to {:04o}", mode | bits);
            clone.mended(ActionKind::Permissions, path, &reason, 0);
        }
        Ok(())
    });
}

fn clear(clone: &GitClone, found: &Found, submodules: &[PathBuf]) -> io::Result<()> {
    let Found { path, debris, stat } = found;
    // A new git may have made a lock of that name since, even with the same inode number.
    let now = clone.stat(path)?;
    if (now.id, now.changed) != (stat.id, stat.changed) {
        return Ok(());
    }
    // This lock is the only sign that a checkout was cut short, so another must outlast it.
    if path.ends_with("index.lock") {
        if submodules.iter().any(|dir| Some(&**dir) == path.parent()) {
            clone.remove(path.with_file_name("index"))?;
        } else {
            let _ = Memo::update(clone, |memo| memo.unclean = true);
        }
    }
    let bytes = clone.remove(path)?;
    match debris {
        Debris::Lock => clone.mended(ActionKind::Git, path, debris.description(), bytes),
        _ => clone.tidied(ActionKind::Git, path, debris.description(), bytes),
    }
    Ok(())
}
