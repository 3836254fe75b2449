//! Downloads a new `.git` beside the old one, and swaps it in once it is whole.
//!
//! So a download that fails or is killed costs nothing, and other requests render on. The price is
//! room for a second copy of the objects.

use std::io;
use std::path::{Path, PathBuf};
use std::process;

use super::clone::{GitClone, STAGING, TREE_STATE};
use super::command::Verb;
use super::memo::{MEMO, Memo};
use super::runner::{Abort, Git, Lookup};
use super::tree::INDEX;
use crate::git::is_object_id;
use crate::reconcile::Operation;
use crate::sys::Space;

/// A directory cannot be exchanged with the one that holds it, so it stops here on its way.
const BESIDE_GIT: &str = ".tailbound-git";
/// What a fetch does not bring, and an outage would make impossible to get again.
const KEPT_DIRS: [&str; 2] = ["lfs", "modules"];
/// The URL reaches git in this variable, so that its credentials reach no file or command line.
const URL_VARIABLE: &str = "ORIGIN_URL_FOR_REPLACEMENT";
const REFSPEC: &str = "+refs/heads/*:refs/remotes/origin/*";
/// So many of the last commits that were checked out are copied from the old clone.
const RECENT_COMMITS: usize = 20;
/// They are looked for in so much of the end of the reflog, which is about 4,000 checkouts.
const REFLOG_BYTES: u64 = 1 << 20;

/// Whether the remote accepts the caller's credentials. The clone has no part in the answer.
pub fn remote_answers(git: &Git, url: &str) -> Result<bool, Abort> {
    let mut command = with_origin(git, url, Path::new("/dev/null"));
    Ok(git
        .answer(command.args(["ls-remote", "origin", "HEAD"]))?
        .succeeded)
}

/// A git in the repository `git_dir`, whose origin is `url`.
///
/// It gets no refspec: outside a repository, git 2.47's HTTP helper crashes on one.
pub fn with_origin(git: &Git, url: &str, git_dir: &Path) -> process::Command {
    let origin = format!("remote.origin.url={URL_VARIABLE}");
    let mut command = git.build(&["--config-env", &origin]);
    command.args(["-c", "gc.auto=0", "-c", "maintenance.auto=false"]);
    command.env(URL_VARIABLE, url).env("GIT_DIR", git_dir);
    command
}

/// Clears up after a shim that was killed in a replacement, unless that one is still at work.
pub fn clear_abandoned(clone: &GitClone) {
    if (clone.has(STAGING) || is_beside_git(clone))
        && let Ok(_lock) = clone.try_lock()
    {
        clear(clone);
    }
}

/// Whether [`BESIDE_GIT`] is a repository of ours, and not something that a commit has brought.
/// The old `.git` and the new one share the memo's inode.
fn is_beside_git(clone: &GitClone) -> bool {
    let Ok(beside) = clone.stat(Path::new(BESIDE_GIT).join(file_name(MEMO))) else {
        return false;
    };
    clone.stat(MEMO).is_ok_and(|memo| memo.id == beside.id)
}

/// Removes what is left of a replacement or of the old clone, also after a kill. The caller holds
/// the lock.
pub fn clear(clone: &GitClone) {
    let clear = || {
        if is_beside_git(clone) {
            clone.rename(BESIDE_GIT, STAGING)?;
        }
        for name in KEPT_DIRS {
            if !clone.has(in_git(name)) && clone.has(staged(name)) {
                clone.rename(staged(name), in_git(name))?;
            }
        }
        clone.remove(STAGING)
    };
    clone.record_error(STAGING, "what is left of a rebuild", clear());
}

/// A new repository in which the caller's fetch has succeeded.
pub struct Replacement<'a> {
    git: &'a Git<'a>,
    url: &'a str,
}

impl<'a> Replacement<'a> {
    /// Makes the caller's fetch in an empty repository. `None` if it fails there.
    pub fn download(git: &'a Git<'a>, url: &'a str) -> Result<Option<Replacement<'a>>, Abort> {
        let clone = git.clone;
        clear(clone);
        Memo::read(clone).rebuilds.check_limit()?;
        if Space::of(&clone.dir)?.free < size_of(clone, in_git("objects")) {
            return Err(Abort::Other(
                "the volume has no room for a second copy".into(),
            ));
        }
        Memo::update(clone, |memo| memo.rebuilds.begin());
        let replacement = Replacement { git, url };
        let fetched = replacement.fetch();
        let has_received = size_of(clone, staged("objects")) > 0;
        Memo::update(clone, |memo| match fetched {
            // It is too large for the timeout, and each try keeps all other requests waiting.
            Err(Abort::Stopped(_)) if has_received => memo.rebuilds.use_up(),
            Ok(false) if !has_received => memo.rebuilds.cancel(),
            _ => {}
        });
        Ok(fetched?.then_some(replacement))
    }

    fn command(&self) -> process::Command {
        let staging = self.git.clone.path.join(STAGING);
        let mut command = with_origin(self.git, self.url, &staging);
        command.args(["-c", &format!("remote.origin.fetch={REFSPEC}")]);
        command.current_dir(staging);
        command
    }

    fn succeeds(&self, words: &[impl AsRef<std::ffi::OsStr>]) -> Result<bool, Abort> {
        Ok(self.git.answer(self.command().args(words))?.succeeded)
    }

    fn fetch(&self) -> Result<bool, Abort> {
        let clone = self.git.clone;
        for dir in [STAGING.into(), staged("objects"), staged("refs")] {
            clone.make_dir(dir)?;
        }
        clone.write(staged("HEAD"), b"ref: refs/heads/master\n".into())?;
        clone.write(staged("config"), self.core_config().into())?;
        if !self.succeeds(&self.git.command.words)? {
            return Ok(false);
        }
        // A full clone has every branch, whichever one commit was asked for.
        if let Verb::Fetch {
            revision: Some(_),
            depth: None,
        } = self.git.command.verb
        {
            return self.succeeds(&["fetch", "origin", "--tags", "--no-write-fetch-head"]);
        }
        Ok(true)
    }

    fn core_config(&self) -> &'static str {
        let config = self.git.clone.read(in_git("config")).to_ascii_lowercase();
        if String::from_utf8_lossy(&config).contains("objectformat = sha256") {
            return "[core]\n\tbare = false\n\trepositoryformatversion = 1\n\
                    [extensions]\n\tobjectformat = sha256\n";
        }
        "[core]\n\tbare = false\n"
    }

    /// Gives it all that requests may still need of the old clone, and puts it in that one's place.
    pub fn swap_in(self) -> Result<(), Abort> {
        let clone = self.git.clone;
        for commit in recent_commits(clone) {
            self.copy_commit(&commit, clone.path.join(".git"))?;
        }
        // Other requests may be rendering this commit.
        if let Some(head) = clone.head()
            && self.copy_commit(&head, "origin".into())?
        {
            clone.write(staged("HEAD"), format!("{head}\n").into())?;
        }
        let (core, url) = (self.core_config(), quote(self.url));
        let config = format!("{core}[remote \"origin\"]\n\turl = {url}\n\tfetch = {REFSPEC}\n");
        clone.write(staged("config"), config.into())?;
        // Without an index, `ls-files` would tell another request that the repository is empty.
        for path in [INDEX, TREE_STATE, MEMO] {
            if clone.stat(path).is_ok_and(|stat| !stat.is_dir()) {
                let link = clone.path.join(staged(file_name(path)));
                std::fs::hard_link(clone.path.join(path), link)?;
            }
        }
        for name in KEPT_DIRS {
            if clone.stat(in_git(name)).is_ok_and(|stat| stat.is_dir()) {
                clone.rename(in_git(name), staged(name))?;
            }
        }
        exchange(clone)?;
        clear(clone);
        Memo::update(clone, |memo| {
            memo.damaged = false;
            memo.miss_due = None;
        });
        Ok(())
    }

    /// Fetches one commit, unless it is there, and says whether it is there afterwards. git checks
    /// each object that it receives, so no damage is copied.
    fn copy_commit(&self, commit: &str, from: PathBuf) -> Result<bool, Abort> {
        if let Lookup::Commit(_) = self.git.look_up(&mut self.command(), commit)? {
            return Ok(true);
        }
        let mut fetch = self.command();
        // As one pack, so that a copy that fails leaves no commit without its files.
        fetch.args([
            "-c",
            "fetch.unpackLimit=1",
            "-c",
            "protocol.file.allow=always",
        ]);
        fetch.args(["fetch", "--no-tags", "--no-write-fetch-head"]);
        if let Verb::Fetch {
            depth: Some(depth), ..
        } = self.git.command.verb
        {
            fetch.arg(format!("--depth={depth}"));
        }
        Ok(self.git.answer(fetch.arg(from).arg(commit))?.succeeded)
    }
}

fn exchange(clone: &GitClone) -> io::Result<()> {
    clone.remove(BESIDE_GIT)?;
    clone.rename(STAGING, BESIDE_GIT)?;
    let exchange = Operation::Exchange(".git".into());
    if clone.change(BESIDE_GIT, exchange).is_ok() {
        return clone.rename(BESIDE_GIT, STAGING);
    }
    // NFS cannot exchange. After a kill between these two, Argo CD clones again.
    clone.rename(".git", Path::new(BESIDE_GIT).join(file_name(STAGING)))?;
    clone.rename(BESIDE_GIT, ".git")
}

/// The commits that were last checked out. Some may have left the remote, or came by no branch.
fn recent_commits(clone: &GitClone) -> Vec<String> {
    // The reflog grows with each checkout of another commit.
    let end = |size: u64| size.saturating_sub(REFLOG_BYTES)..size;
    let reflog = clone.read_part(in_git("logs/HEAD"), end);
    let reflog = String::from_utf8_lossy(&reflog);
    let mut commits = Vec::from_iter(clone.head());
    for line in reflog.lines().rev() {
        let commit = line.split(' ').nth(1).unwrap_or_default().to_owned();
        if is_object_id(commit.as_bytes()) && !commits.contains(&commit) {
            commits.push(commit);
        }
        if commits.len() == RECENT_COMMITS {
            break;
        }
    }
    commits
}

/// As a value of git's configuration. go-git, which Argo CD reads it with, writes it the same way.
fn quote(value: &str) -> String {
    if !value.contains(['\\', '"', '#', ';']) {
        return value.into();
    }
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}

fn file_name(path: &str) -> &str {
    path.trim_start_matches(".git/")
}

fn in_git(name: &str) -> PathBuf {
    Path::new(".git").join(name)
}

fn staged(name: &str) -> PathBuf {
    Path::new(STAGING).join(name)
}

/// The bytes of all files below a directory.
fn size_of(clone: &GitClone, top: PathBuf) -> u64 {
    let mut size = 0;
    let mut pending = vec![top];
    while let Some(path) = pending.pop() {
        match clone.stat(&path) {
            Ok(stat) if stat.is_dir() => pending.extend(clone.list(path).unwrap_or_default()),
            Ok(stat) => size += stat.size,
            Err(_) => {}
        }
    }
    size
}
