//! What the commit says of its submodules. git reads it for us, at the price of a process.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::runner::{Abort, Git};

/// A submodule as the index has it.
pub struct Link {
    /// Relative to its parent.
    pub path: PathBuf,
    pub commit: String,
}

/// The submodules of `parent`, which is the empty path for the clone itself.
pub fn links(git: &Git, parent: &Path) -> Result<Vec<Link>, Abort> {
    let index = git.ask_in(parent, &["ls-files", "--stage", "-z"])?;
    if !index.succeeded {
        return Err(Abort::Other("the index cannot be read".into()));
    }
    // Each entry is "MODE ID STAGE", a tab, and the path.
    let link = |entry: &[u8]| {
        let mut parts = entry.strip_prefix(b"160000 ")?.splitn(2, |&it| it == b'\t');
        let (commit, _) = str::from_utf8(parts.next()?).ok()?.split_once(' ')?;
        Some(Link {
            path: OsStr::from_bytes(parts.next()?).into(),
            commit: commit.into(),
        })
    };
    let entries = index.stdout.split(|&byte| byte == 0);
    Ok(entries.filter_map(link).collect())
}

/// The name of each path. Of several sections for one path, git goes by the last.
pub fn names(git: &Git, parent: &Path) -> Result<HashMap<PathBuf, String>, Abort> {
    let sections = values(git, parent, "path")?.into_iter();
    Ok(sections.map(|(name, path)| (path.into(), name)).collect())
}

/// Has git update each submodule as it would in a fresh clone: by a checkout, or not at all.
///
/// In a kept one it would merge or rebase if `.gitmodules` says so. It would also go by the copy
/// of that setting which an earlier commit has left in `config`.
pub fn update_as_if_fresh(git: &Git) -> Result<(), Abort> {
    let has_setting = |path: &str| {
        let text = git.clone.read(path).to_ascii_lowercase();
        memchr::memmem::find(&text, b"update").is_some()
    };
    if !has_setting(".gitmodules") && !has_setting(".git/config") {
        return Ok(());
    }
    let updates = values(git, Path::new(""), "update")?;
    for name in names(git, Path::new(""))?.into_values() {
        let update = updates.iter().rfind(|(other, _)| *other == name);
        let is_skipped = update.is_some_and(|(_, value)| value == "none");
        let value = if is_skipped { "none" } else { "checkout" };
        git.configure(format!("submodule.{name}.update={value}"));
    }
    Ok(())
}

/// Each submodule's name with its value for `key`, in the order of the file.
fn values(git: &Git, parent: &Path, key: &str) -> Result<Vec<(String, String)>, Abort> {
    let suffix = format!(".{key}");
    let answer = git.ask_in(parent, &["config", "-z", "--file", ".gitmodules", "--list"])?;
    let value = |entry: &str| {
        let (key, value) = entry.split_once('\n')?;
        let name = key.strip_prefix("submodule.")?.strip_suffix(&suffix)?;
        Some((name.into(), value.into()))
    };
    let entries = String::from_utf8_lossy(&answer.stdout);
    Ok(entries.split('\0').filter_map(value).collect())
}
