//! Learns the origin of each repository in a cache, and reports one that git cannot use.
//!
//! Such a repository is not removed: only its generator knows whether it can clone it again.

use std::path::Path;

use super::layout::is_checked_out;
use crate::error::{Error, Reason};
use crate::git::Lack;
use crate::reconcile::denial::explain;
use crate::reconcile::pass::Pass;
use crate::reconcile::reporter::Reporter;
use crate::sys::{Dir, Entry, Stat};

const CURE_DAMAGE: &str = "remove the repository, with tailbound evict if it is a cache entry, so that \
    its generator clones it again";
const CURE_OWNER: &str = "run the generator and tailbound as its owner, or chown or remove it \
    as root; fsGroup changes only its group, which git does not go by";

/// Whether this entry can be the mark of a repository, by its name alone.
pub fn may_mark_repository(entry: Entry, stat: &Stat) -> bool {
    if stat.is_dir() {
        entry.name.to_bytes().ends_with(b".git")
    } else {
        entry.name == c"config"
    }
}

/// If this entry marks a git repository, checks it.
pub fn check_marked(pass: &Pass, entry: Entry, stat: &Stat) {
    let parent = entry.path.parent().unwrap_or(Path::new(""));
    if !stat.is_dir() {
        // A git directory with a name such as `cache` or `modules/lib` shows only by its `config`.
        let is_named_git = parent.as_os_str().as_encoded_bytes().ends_with(b".git");
        if !is_named_git && !is_checked_out(pass.dir, parent) {
            check(pass, parent, parent, entry.dir, false);
        }
    } else if entry.name == c".git" {
        match entry.dir.open_dir(entry.name, stat) {
            Ok(git_dir) => check(pass, parent, entry.path, &git_dir, true),
            Err(_) => check_owner(pass.reporter, parent, stat),
        }
    } else if let Ok(dir) = entry.dir.open_dir(entry.name, stat)
        && [c"objects", c"refs"].iter().any(|it| dir.stat(it).is_ok())
        && dir.stat(c".git").is_err()
        && !is_checked_out(pass.dir, entry.path)
    {
        check(pass, entry.path, entry.path, &dir, true);
    }
}

/// `is_sure` says that its name shows it to be a git directory.
fn check(pass: &Pass, path: &Path, git_path: &Path, git_dir: &Dir, is_sure: bool) {
    let root = pass.root;
    let facts = root
        .repositories
        .facts(&root.reads, path, git_path, git_dir);
    if !is_sure && !facts.has_git_config {
        return;
    }
    let Ok(stat) = Stat::of(git_dir) else { return };
    check_owner(pass.reporter, path, &stat);
    let Some(lack) = facts.lack.filter(|lack| *lack != Lack::Origin) else {
        return;
    };
    // A linked working tree keeps these elsewhere.
    if git_dir.stat(c"commondir").is_ok() {
        return;
    }
    if stat.modified > pass.scope.cutoff(pass.scope.settings.lock_stale_after) {
        let why = "may be a repository that is still being made";
        return pass.reporter.left_alone(path, why);
    }
    let why = format!("it is {}, which git cannot use", lack.description());
    let error = Error::new(Reason::BrokenRepository, why).with_cure(CURE_DAMAGE);
    pass.reporter.finding(path, error);
}

/// tailbound runs as its generator's user, for whom git calls this "dubious ownership".
pub fn check_owner(reporter: &Reporter, path: &Path, stat: &Stat) {
    if !stat.is_ours() {
        let error = Error::new(Reason::Forbidden, "git refuses another user's repository");
        reporter.finding(path, explain(error, stat).with_cure(CURE_OWNER));
    }
}
