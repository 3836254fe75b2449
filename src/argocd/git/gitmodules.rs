//! What the commit says of its submodules. git reads it for us, at the price of a process.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::runner::{Abort, Git};

/// Where the index has submodules.
pub fn paths(git: &Git) -> Result<Vec<PathBuf>, Abort> {
    let index = git.ask(&["ls-files", "--stage", "-z"])?;
    if !index.succeeded {
        return Err(Abort::Other("the index cannot be read".into()));
    }
    // Each entry is "MODE ID STAGE", a tab, and the path.
    let submodule = |entry: &[u8]| {
        let mut parts = entry.strip_prefix(b"160000 ")?.splitn(2, |&it| it == b'\t');
        Some(OsStr::from_bytes(parts.nth(1)?).into())
    };
    let entries = index.stdout.split(|&byte| byte == 0);
    Ok(entries.filter_map(submodule).collect())
}

/// The name of the submodule at `path`. Of several sections for one path, git goes by the last.
pub fn name(git: &Git, path: &Path) -> Result<Option<String>, Abort> {
    let mut sections = values(git, "path")?.into_iter();
    let section = sections.rfind(|(_, value)| path == Path::new(value));
    Ok(section.map(|(name, _)| name))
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
    let updates = values(git, "update")?;
    for (name, _) in values(git, "path")? {
        let update = updates.iter().rfind(|(other, _)| *other == name);
        let is_skipped = update.is_some_and(|(_, value)| value == "none");
        let value = if is_skipped { "none" } else { "checkout" };
        git.configure(format!("submodule.{name}.update={value}"));
    }
    Ok(())
}

/// Each submodule's name with its value for `key`, in the order of the file.
fn values(git: &Git, key: &str) -> Result<Vec<(String, String)>, Abort> {
    let suffix = format!(".{key}");
    let answer = git.ask(&["config", "-z", "--file", ".gitmodules", "--list"])?;
    let value = |entry: &str| {
        let (key, value) = entry.split_once('\n')?;
        let name = key.strip_prefix("submodule.")?.strip_suffix(&suffix)?;
        Some((name.into(), value.into()))
    };
    let entries = String::from_utf8_lossy(&answer.stdout);
    Ok(entries.split('\0').filter_map(value).collect())
}
