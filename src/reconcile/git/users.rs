//! Whether a git is at work in a repository.
//!
//! git closes some locks while it still holds them, so an open descriptor is not the only sign.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::sys::{Id, Process, Stat, Time, Type};

/// Start times come in clock ticks, and file times are coarse too.
const SLACK: Duration = Duration::from_secs(1);

/// A git that may own a file of `repository` which last changed at `changed`. With `any_age`,
/// every git in the repository counts, however young.
pub fn at_work(repository: Id, changed: Time, any_age: bool) -> io::Result<Option<Process>> {
    for process in Process::others()? {
        let name = process.short_name()?;
        let is_git = name == b"git";
        let Some(cwd) = (is_git || name.starts_with(b"git-"))
            .then(|| process.cwd().ok())
            .flatten()
        else {
            continue;
        };
        let arguments = if is_git {
            process.arguments()?
        } else {
            Vec::new()
        };
        let named = arguments.iter().skip(1).map(|argument| {
            OsStr::from_bytes(
                argument
                    .as_bytes()
                    .strip_prefix(b"--git-dir=")
                    .unwrap_or(argument.as_bytes()),
            )
            .into()
        });
        let places = named
            .chain(process.variable("GIT_DIR")?)
            .map(|path| cwd.join(path))
            .chain([cwd.clone()]);
        let git_dirs: Vec<PathBuf> = places
            .filter_map(|path| git_dir_above(process, &path))
            .collect();

        let is_older = process
            .started()?
            .is_none_or(|started| started <= changed.plus(SLACK));
        let is_server = arguments
            .iter()
            .any(|argument| argument.as_bytes().ends_with(b"daemon"));
        let may_own = match git_dirs.is_empty() {
            true => is_git && is_older && !is_server,
            false => {
                (any_age || is_older)
                    && git_dirs
                        .iter()
                        .any(|dir| process.finds_within(dir, repository))
            }
        };
        if may_own {
            return Ok(Some(process));
        }
    }
    Ok(None)
}

/// The git directory that git would discover from `path`, as the process would spell it.
fn git_dir_above(process: Process, path: &Path) -> Option<PathBuf> {
    let look = |path: &Path| Stat::of_path(&process.view(path)).ok();
    path.ancestors().find_map(|dir| {
        let dot_git = dir.join(".git");
        match look(&dot_git) {
            Some(stat) if stat.kind == Type::Dir => Some(dot_git),
            Some(stat) if stat.kind == Type::File && stat.size < 8192 => {
                let link = std::fs::read(process.view(&dot_git)).ok()?;
                Some(dir.join(OsStr::from_bytes(
                    link.strip_prefix(b"gitdir:")?.trim_ascii(),
                )))
            }
            _ => look(&dir.join("HEAD"))
                .and(look(&dir.join("objects")).or(look(&dir.join("commondir"))))
                .map(|_| dir.into()),
        }
    })
}
