//! Mends the small files of `.git`, which need no download.

use std::io;
use std::path::Path;

use super::clone::GitClone;
use super::memo::Memo;
use crate::git;
use crate::report::ActionKind;

pub const UNBORN_HEAD: &[u8] = b"ref: refs/heads/master\n";

const FILES: &[&str] = &[
    "FETCH_HEAD",
    "HEAD",
    "ORIG_HEAD",
    "config",
    "index",
    "info/exclude",
    "logs/HEAD",
    "packed-refs",
    "shallow",
];
const DIRS: &[&str] = &[
    "lfs",
    "logs",
    "logs/refs",
    "modules",
    "objects",
    "objects/info",
    "objects/pack",
    "refs",
    "refs/heads",
    "refs/remotes",
    "refs/remotes/origin",
    "refs/tags",
];

/// After this, git can open the clone.
pub fn mend(clone: &GitClone) -> io::Result<()> {
    mend_layout(clone)?;
    let is_head = |head: Vec<u8>| git::is_head(&head) && is_text(&head);
    if !clone.read(".git/HEAD").is_ok_and(is_head) {
        reset_head(clone, "a damaged HEAD")?;
    }
    if let Ok(shallow) = clone.read(".git/shallow")
        && !(shallow.split_inclusive(|&byte| byte == b'\n'))
            .all(|line| git::is_object_id(line.trim_ascii_end()))
    {
        // If the clone was shallow, its history now has a hole, for which it is rebuilt.
        clone.discard(".git/shallow", "a damaged list of shallow commits")?;
    }
    mend_config(clone)
}

fn is_text(line: &[u8]) -> bool {
    !line.trim_ascii_end().iter().any(u8::is_ascii_control)
}

/// The next checkout gives it a commit again.
pub fn reset_head(clone: &GitClone, reason: &str) -> io::Result<()> {
    clone.write(".git/HEAD", UNBORN_HEAD)?;
    clone.mended(ActionKind::Git, ".git/HEAD", reason, 0);
    Ok(())
}

fn mend_layout(clone: &GitClone) -> io::Result<()> {
    for (names, is_dir) in [(DIRS, true), (FILES, false)] {
        for path in names.iter().map(|name| Path::new(".git").join(name)) {
            // A symlink will do for git, if it leads to the right kind.
            let found = clone.path.join(&path).metadata();
            let is_right = found.is_ok_and(|it| if is_dir { it.is_dir() } else { it.is_file() });
            if !is_right && clone.stat(&path).is_ok() {
                clone.discard(&path, "the wrong kind of file")?;
            }
        }
    }
    for path in [".git/objects", ".git/refs"] {
        if clone.stat(path).is_err() {
            clone.make_dir(path)?;
            clone.mended(ActionKind::Git, path, "a missing directory of git", 0);
        }
    }
    // Only a linked worktree has one. Here it sends git elsewhere for all its files.
    if clone.stat(".git/commondir").is_ok() {
        clone.discard(".git/commondir", "a stray file of git")?;
    }
    Ok(())
}

/// Writes what Argo CD does for a new clone. `submodule update --init` and LFS add theirs again.
fn mend_config(clone: &GitClone) -> io::Result<()> {
    const PATH: &str = ".git/config";
    let repository = clone.repository();
    let old = clone.read(PATH).unwrap_or_default();
    let (named, kept) = (git::origin_in(&old), Memo::read(clone).origin);
    // A file that was cut short or overwritten in the URL still parses.
    let is_garbled = named
        .as_ref()
        .zip(kept.as_ref())
        .is_some_and(|(named, kept)| {
            let is_cut = kept.starts_with(named) && !old.ends_with(b"\n");
            named != kept && (is_cut || !named.bytes().all(|byte| byte.is_ascii_graphic()))
        });
    if !is_garbled && named.is_some() && repository.opens()? {
        return Ok(());
    }
    let url = kept.or(named).ok_or(io::ErrorKind::NotFound)?;
    let url = url.replace('\\', "\\\\").replace('"', "\\\"");
    let url = match url.contains(['#', ';']) {
        true => format!("\"{url}\""),
        false => url,
    };
    let config = format!(
        "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = {url}\n\
         \tfetch = +refs/heads/*:refs/remotes/origin/*\n"
    );
    clone.write(PATH, config.as_bytes())?;
    if !repository.opens()? {
        clone.write(PATH, &old)?;
        return Err(io::Error::other("the fault is not in the configuration"));
    }
    clone.mended(ActionKind::Git, PATH, "a damaged configuration", 0);
    Ok(())
}

/// Makes the index anew from `HEAD`. Merely removing it would not do: `ls-files` would then tell
/// another request that the repository is empty.
pub fn mend_index(clone: &GitClone) -> io::Result<()> {
    const PATH: &str = ".git/index";
    const NEW: &str = ".git/.tailbound-index.lock";
    let repository = clone.repository();
    if clone.stat(PATH).is_err() || repository.has_sound_index()? {
        return Ok(());
    }
    Memo::update(clone, |memo| memo.unclean = true)?;
    let mut read_tree = repository.git(&["read-tree", "HEAD"]);
    if (read_tree
        .env("GIT_INDEX_FILE", clone.path.join(NEW))
        .status()?)
    .success()
    {
        clone.rename(NEW, PATH)?;
    } else {
        clone.remove(PATH)?;
    }
    clone.mended(ActionKind::Git, PATH, "a damaged index", 0);
    Ok(())
}

/// git-lfs installs hooks, which Argo CD does not need. One that is damaged fails every checkout.
pub fn mend_hooks(clone: &GitClone, revision: &str) -> io::Result<()> {
    const PATH: &str = ".git/hooks/post-checkout";
    let without = ["-c", "core.hooksPath=/dev/null", "checkout", "-f", revision];
    if clone.stat(PATH).is_ok() && clone.repository().succeeds(&without)? {
        clone.discard(PATH, "a hook that fails")?;
    }
    Ok(())
}
