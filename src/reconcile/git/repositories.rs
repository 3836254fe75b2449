//! Learns the origin of each repository in a cache, and reports one that git cannot use.

use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::layout::is_checked_out;
use crate::error::{Error, Reason};
use crate::git::{self, Lack};
use crate::reconcile::context::Context;
use crate::reconcile::permissions::explain;
use crate::sys::{Dir, Entry, Stat, Type};
use crate::{Locked, display};

/// Further repositories are known by their paths alone.
const MAX_NAMED: usize = 32_768;
const MAX_URL: usize = 512;

const REMOVE: &str = "remove the repository, with tailbound evict if it is a cache entry, so that \
    its generator clones it again";
const CHANGE_OWNER: &str = "run the generator and tailbound as its owner, or chown or remove it \
    as root; fsGroup changes only its group, which git does not go by";

/// Looks at the repository that this entry gives away, if it gives one away.
pub fn inspect(cx: &Context, root: &Dir, entry: Entry, stat: &Stat) {
    let is_named_git = |path: &Path| path.as_os_str().as_bytes().ends_with(b".git");
    let parent = entry.path.parent().unwrap_or(Path::new(""));
    if stat.is_dir() && entry.name == c".git" {
        if let Ok(git_dir) = entry.dir.open_dir(entry.name, stat) {
            check(cx, parent, &git_dir);
        } else {
            check_owner(cx, parent, stat);
        }
    } else if stat.is_dir() && is_named_git(entry.path) {
        if let Ok(dir) = entry.dir.open_dir(entry.name, stat)
            && [c"objects", c"refs"].iter().any(|it| dir.stat(it).is_ok())
            && dir.stat(c".git").is_err()
            && !is_checked_out(root, entry.path)
        {
            check(cx, entry.path, &dir);
        }
    } else if stat.kind == Type::File
        && entry.name == c"config"
        && !is_named_git(parent)
        && !is_checked_out(root, parent)
        && git::read_small(entry.dir, entry.name).is_ok_and(|it| is_git_config(&it))
    {
        check(cx, parent, entry.dir);
    }
}

/// Every git writes this key into a new repository. A user's own configuration has none.
fn is_git_config(content: &[u8]) -> bool {
    content.starts_with(b"[core]\n") && memchr::memmem::find(content, b"\n\tbare = ").is_some()
}

fn check(cx: &Context, path: &Path, git_dir: &Dir) {
    let config = git::read_small(git_dir, c"config").unwrap_or_default();
    if let Some(url) = git::origin_in(&config) {
        name(cx, path, &url);
    }
    let Ok(stat) = Stat::of(git_dir) else { return };
    check_owner(cx, path, &stat);
    let Some(lack) = git::lack_in(git_dir).filter(|lack| *lack != Lack::Origin) else {
        return;
    };
    // A linked working tree keeps these elsewhere.
    if git_dir.stat(c"commondir").is_ok() {
        return;
    }
    if stat.modified > cx.cutoff(cx.settings.lock_stale_after) {
        return cx.left_alone(path, "may be a repository that is still being made");
    }
    let why = format!("it is {}, which git cannot use", lack.description());
    let error = Error::new(Reason::BrokenRepository, why).with_cure(REMOVE);
    cx.finding(path, error);
}

/// tailbound runs as its generator's user, for whom git calls this "dubious ownership".
pub fn check_owner(cx: &Context, path: &Path, stat: &Stat) {
    if !stat.is_ours() {
        let error = Error::new(Reason::Forbidden, "git refuses another user's repository");
        cx.finding(path, explain(error, stat).with_cure(CHANGE_OWNER));
    }
}

/// From now on, all that is said of the repository at `path` names its origin.
pub fn name(cx: &Context, path: &Path, url: &str) {
    let mut url = display::name(git::without_credentials(url));
    url.truncate(url.floor_char_boundary(MAX_URL));
    let mut known = cx.root.repositories.locked();
    if known.len() < MAX_NAMED {
        known.insert(path.into(), url);
    }
}

/// A sweep begins. A name lasts until then, since a removal is logged when its path has gone.
pub fn forget_removed(cx: &Context, root: &Dir) {
    let paths = Vec::from_iter(cx.root.repositories.locked().keys().cloned());
    for path in paths {
        if (root.stat_below(&path)).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            cx.root.repositories.locked().remove(&path);
        }
    }
}
