//! Mends submodules. A damaged one is removed, since `submodule update` then clones it again.

use std::cell::Cell;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use super::clone::GitClone;
use super::command::Verb;
use super::objects::{self, Checker};
use super::repository::Repository;
use super::{rebuild, refs};
use crate::report::ActionKind;

/// Completes the checkouts that a kill cut short.
pub fn finish(clone: &GitClone) -> io::Result<()> {
    each_below(&clone.repository(), &|submodule| {
        let is_begun = clone.stat(&submodule.git_dir).is_ok();
        if is_begun && clone.stat(submodule.path("index")).is_err() {
            mend_one(submodule, &|_| Ok(false))?;
        }
        Ok(())
    })
}

pub fn mend(clone: &GitClone, checker: &Checker) -> io::Result<()> {
    // A fault that a new download has too must not cost one at every failure.
    let is_allowed = rebuild::is_allowed(clone);
    let found = Cell::new(false);
    let has_bad_objects = |submodule: &Repository| {
        let is_damaged = is_allowed && checker.finds_damage(submodule)?;
        if is_damaged && !found.replace(true) {
            rebuild::count(clone)?;
        }
        Ok(is_damaged)
    };
    each_below(&clone.repository(), &|it| mend_one(it, &has_bad_objects))
}

fn mend_one(
    submodule: &Repository,
    has_bad_objects: &dyn Fn(&Repository) -> io::Result<bool>,
) -> io::Result<()> {
    let clone = submodule.clone;
    let link = submodule.work_tree.join(".git");
    if clone.stat(&link).is_ok_and(|stat| stat.is_dir()) {
        // A repository of its own, which `submodule update` did not make.
        return Ok(());
    }
    if clone.stat(&submodule.git_dir).is_ok()
        && (is_unusable(submodule)? || has_bad_objects(submodule)?)
    {
        clone.discard(&submodule.git_dir, "a damaged submodule")?;
    }
    if clone.stat(&link).is_ok() && !is_linked(submodule) {
        clone.discard(&link, "a link to no submodule")?;
    }
    let is_populated = clone.stat(&link).is_ok();
    let has_files = clone.list(&submodule.work_tree).next().is_some();
    match (is_populated, has_files) {
        (false, true) if clone.command.is_shared() => stop_recursing(clone),
        (false, true) => {
            clone.discard(&submodule.work_tree, "the files of a lost submodule")?;
            clone.make_dir(&submodule.work_tree)
        }
        (true, _) if !clone.command.is_shared() => reset_if_dirty(submodule),
        _ => Ok(()),
    }
}

/// A fetch fails at a submodule that has files but no repository, and those files may be in use.
/// It need not go there: `submodule update` fetches what it needs by itself.
fn stop_recursing(clone: &GitClone) -> io::Result<()> {
    const KEY: &str = "fetch.recurseSubmodules";
    let repository = clone.repository();
    if !repository.succeeds(&["config", "--local", KEY])?
        && repository.succeeds(&["config", KEY, "false"])?
    {
        let reason = "a lost submodule was in the way of a fetch";
        clone.mended(ActionKind::Git, ".git/config", reason, 0);
    }
    Ok(())
}

fn is_unusable(submodule: &Repository) -> io::Result<bool> {
    if !submodule.opens()? {
        return Ok(true);
    }
    objects::remove_empty(submodule)?;
    refs::mend(submodule)?;
    Ok(!submodule.succeeds(&["cat-file", "-e", "HEAD^{tree}"])? || !submodule.has_sound_index()?)
}

/// Whether the file `.git` in its working tree leads to its git directory.
fn is_linked(submodule: &Repository) -> bool {
    let clone = submodule.clone;
    let link = (clone.read(submodule.work_tree.join(".git"))).unwrap_or_default();
    link.strip_prefix(b"gitdir: ").is_some_and(|target| {
        let target = OsStr::from_bytes(target.trim_ascii_end());
        let target = clone.path.join(&submodule.work_tree).join(target);
        (target.canonicalize()).is_ok_and(|target| target == clone.path.join(&submodule.git_dir))
    })
}

/// Argo CD forces its own checkout, but not that of a submodule.
fn reset_if_dirty(submodule: &Repository) -> io::Result<()> {
    let clone = submodule.clone;
    if !matches!(clone.command.verb, Verb::SubmoduleUpdate) {
        return Ok(());
    }
    let status = ["status", "--porcelain", "--ignore-submodules"];
    let is_clean = submodule.ask(&status)?.is_some_and(|it| it.is_empty());
    if is_clean && clone.stat(submodule.path("index")).is_ok() {
        return Ok(());
    }
    if submodule.succeeds(&["reset", "--hard"])? && submodule.succeeds(&["clean", "-ffdx"])? {
        let reason = "a submodule with changed files";
        clone.mended(ActionKind::Git, &submodule.work_tree, reason, 0);
    }
    Ok(())
}

/// Visits a submodule before those that it holds.
fn each_below(
    parent: &Repository,
    visit: &dyn Fn(&Repository) -> io::Result<()>,
) -> io::Result<()> {
    for submodule in submodules_of(parent)? {
        visit(&submodule)?;
        if is_linked(&submodule) {
            each_below(&submodule, visit)?;
        }
    }
    Ok(())
}

/// `.gitmodules` is the repository's to write, so it counts only where the index agrees, and
/// never for a path that leaves the clone.
fn submodules_of<'a>(parent: &Repository<'a>) -> io::Result<Vec<Repository<'a>>> {
    let clone = parent.clone;
    if clone.stat(parent.work_tree.join(".gitmodules")).is_err() {
        return Ok(Vec::new());
    }
    let index = (parent.ask(&["ls-files", "--stage", "-z"])?).unwrap_or_default();
    let links: Vec<&[u8]> = (index.split(|&byte| byte == 0))
        .filter(|entry| entry.starts_with(b"160000 "))
        .filter_map(|entry| entry.splitn(2, |&byte| byte == b'\t').nth(1))
        .collect();
    let paths = [
        "config",
        "-z",
        "-f",
        ".gitmodules",
        "--get-regexp",
        r"\.path$",
    ];
    let paths = parent.ask(&paths)?.unwrap_or_default();
    let submodule = |entry: &[u8]| {
        let (key, path) = entry.split_at(memchr::memchr(b'\n', entry)?);
        let name = key.strip_prefix(b"submodule.")?.strip_suffix(b".path")?;
        let path = links.iter().find(|link| **link == &path[1..])?;
        let work_tree = parent.work_tree.join(plain(path)?);
        let git_dir = parent.path("modules").join(plain(name)?);
        let is_there = clone.stat(&work_tree).is_ok_and(|stat| stat.is_dir());
        is_there.then(|| Repository::new(clone, work_tree, git_dir))
    };
    Ok(paths
        .split(|&byte| byte == 0)
        .filter_map(submodule)
        .collect())
}

fn plain(path: &[u8]) -> Option<&Path> {
    let path = Path::new(OsStr::from_bytes(path));
    let is_plain = (path.components()).all(|part| matches!(part, Component::Normal(_)));
    (is_plain && !path.as_os_str().is_empty()).then_some(path)
}
