//! Downloads a damaged clone's history again, beside the old one, and swaps it in once it is whole.
//!
//! So a rebuild that fails or is killed costs nothing, and readers never see an empty repository.
//! The working tree, the configuration, submodules and LFS objects stay where they are.

use std::io;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::statvfs;

use super::basics::{self, UNBORN_HEAD};
use super::clone::{GitClone, STAGING};
use super::memo::{Memo, now};
use super::repository::Repository;
use crate::git::is_object_id;
use crate::report::ActionKind;

/// At most so many downloads of one clone in so many seconds.
const MOST_REBUILDS: usize = 3;
const WINDOW: u64 = 600;
/// All else in `.git` goes, since a fault that no check knows by name may lie in any of it.
const KEPT: &[&str] = &["FETCH_HEAD", "HEAD", "config", "index", "lfs", "modules"];
const REPLACED_DIRS: [&str; 2] = ["objects", "refs"];
const REPLACED_FILES: [&str; 2] = ["shallow", "packed-refs"];

/// An error reads on from "the clone is damaged, and".
pub fn rebuild(clone: &GitClone) -> io::Result<()> {
    let failed = |error: io::Error| io::Error::other(format!("its rebuild failed: {error}"));
    Memo::update(clone, |memo| memo.damaged = true).map_err(failed)?;
    if !is_allowed(clone) {
        let minutes = WINDOW / 60;
        let why = format!("was rebuilt {MOST_REBUILDS} times in {minutes} minutes already");
        return Err(io::Error::other(why));
    }
    let volume = statvfs(&clone.path)?;
    let size = size_of(clone, ".git/objects");
    if volume.blocks_available() * volume.fragment_size() < size {
        return Err(io::Error::other("its volume has no room for a rebuild"));
    }

    count(clone).map_err(failed)?;
    let staging = Repository::new(clone, "", STAGING);
    let rebuilt = download(&staging).and_then(|()| swap(&staging));
    // A remote that is down has cost nothing, and must not hold up the rebuild once it is back.
    if rebuilt.is_err() && size_of(clone, staging.path("objects")) == 0 {
        let _ = Memo::update(clone, |memo| _ = memo.rebuilds.pop());
    }
    let _ = clone.remove(STAGING);
    rebuilt.map_err(failed)?;
    clone.mended(ActionKind::Git, ".git", "a damaged clone was rebuilt", 0);
    Memo::update(clone, |memo| {
        memo.damaged = false;
        memo.rest_until = 0;
        memo.mends += 1;
    })
}

fn is_recent(began: &u64) -> bool {
    now().abs_diff(*began) < WINDOW
}

/// Whether the limit leaves room for one more download, of the clone or of its submodules.
pub fn is_allowed(clone: &GitClone) -> bool {
    let rebuilds = Memo::read(clone).rebuilds;
    rebuilds.into_iter().filter(is_recent).count() < MOST_REBUILDS
}

pub fn count(clone: &GitClone) -> io::Result<()> {
    Memo::update(clone, |memo| {
        memo.rebuilds.retain(is_recent);
        memo.rebuilds.push(now());
    })
}

fn download(staging: &Repository) -> io::Result<()> {
    let clone = staging.clone;
    clone.remove(STAGING)?;
    clone.make_dir(STAGING)?;
    for name in REPLACED_DIRS {
        clone.make_dir(staging.path(name))?;
    }
    clone.write(staging.path("HEAD"), UNBORN_HEAD)?;
    // A copy would be one more file with any credentials that the URL holds.
    clone.write(staging.path("config"), b"[include]\n\tpath = ../config\n")?;

    let is_shallow = clone.stat(".git/shallow").is_ok();
    let depth = (clone.command.depth)
        .or(Memo::read(clone).depth)
        .or(is_shallow.then_some(1));
    let extent = depth.map_or("--tags".into(), |depth| format!("--depth={depth}"));
    let fetch = |commit: Option<&str>| {
        let mut arguments = vec![
            "fetch",
            "--force",
            "--no-recurse-submodules",
            &extent,
            "origin",
        ];
        arguments.extend(commit);
        staging.succeeds(&arguments)
    };
    let wanted = match clone.command.revision.as_deref() {
        Some("FETCH_HEAD") => first_commit(clone, ".git/FETCH_HEAD"),
        revision => (revision.filter(|it| is_object_id(it.as_bytes()))).map(Into::into),
    };
    // A shallow clone of Argo CD has single commits, and no branches.
    if !fetch(wanted.as_deref().filter(|_| depth.is_some()))? {
        return Err(io::Error::other("the remote could not be fetched"));
    }
    // Other requests may be rendering HEAD. Either commit may have left the remote.
    for commit in [first_commit(clone, ".git/HEAD"), wanted].iter().flatten() {
        if staging.lacks(commit)? {
            fetch(Some(commit))?;
        }
    }
    Ok(())
}

fn first_commit(clone: &GitClone, path: &str) -> Option<String> {
    let content = clone.read(path).ok()?;
    let id = content.split(u8::is_ascii_whitespace).next()?;
    is_object_id(id).then(|| String::from_utf8_lossy(id).into_owned())
}

/// Until its last step the memo says `damaged`, so a kill in between leads to another rebuild.
fn swap(staging: &Repository) -> io::Result<()> {
    let clone = staging.clone;
    let repository = clone.repository();
    for name in REPLACED_DIRS {
        clone.replace_dir(&staging.path(name), &repository.path(name))?;
    }
    for name in REPLACED_FILES {
        match clone.stat(staging.path(name)) {
            Ok(_) => clone.rename(staging.path(name), repository.path(name))?,
            Err(_) => _ = clone.remove(repository.path(name))?,
        }
    }
    for name in clone.list(".git").map(|entry| entry.file_name()) {
        let path = repository.path(&name);
        let mut known = KEPT.iter().chain(&REPLACED_DIRS).chain(&REPLACED_FILES);
        if !known.any(|known| name == *known)
            && !Memo::is_named(&name)
            && path != Path::new(STAGING)
        {
            clone.remove(path)?;
        }
    }
    match first_commit(clone, ".git/HEAD") {
        Some(head) if repository.lacks(&head)? => {
            basics::reset_head(clone, "a HEAD that the remote no longer has")
        }
        _ => Ok(()),
    }
}

/// The bytes of all files below a directory.
fn size_of(clone: &GitClone, top: impl Into<PathBuf>) -> u64 {
    let mut size = 0;
    let mut pending = vec![top.into()];
    while let Some(dir) = pending.pop() {
        for entry in clone.list(&dir) {
            match entry.metadata() {
                Ok(found) if found.is_dir() => pending.push(dir.join(entry.file_name())),
                found => size += found.map_or(0, |found| found.len()),
            }
        }
    }
    size
}
