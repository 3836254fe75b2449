//! Whether a git is at work in a repository.
//!
//! git closes some locks while it still holds them, so an open descriptor is not the only sign. A
//! git whose repository cannot be told is taken to work in any.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::sys::{Id, Process, Time, Type, if_visible};

/// Start times come in clock ticks, and file times are coarse too.
const START_TOLERANCE: Duration = Duration::from_secs(1);

/// A git that may own a file of `repository` which last changed at `changed`. With `any_age`,
/// every git in the repository counts, however young.
pub fn at_work(repository: Id, changed: Time, any_age: bool) -> io::Result<Option<Process>> {
    for process in Process::others()? {
        let name = process.short_name()?;
        let is_git = name == b"git";
        if !is_git && !name.starts_with(b"git-") {
            continue;
        }
        let Some(cwd) = if_visible(process.cwd())? else {
            continue;
        };
        let arguments = if is_git {
            process.arguments()?
        } else {
            Vec::new()
        };
        let mut places = vec![cwd.clone()];
        places.extend(process.variable("GIT_DIR")?.map(|path| cwd.join(path)));
        for argument in arguments.iter().skip(1).map(|it| it.as_bytes()) {
            let path = argument.strip_prefix(b"--git-dir=").unwrap_or(argument);
            places.push(cwd.join(OsStr::from_bytes(path)));
        }
        let started = process.started()?;
        let is_older = started.is_none_or(|started| started <= changed.plus(START_TOLERANCE));
        let is_server = arguments
            .iter()
            .any(|it| it.as_bytes().ends_with(b"daemon"));
        let may_own = match works_in(process, &places, repository)? {
            Some(works_here) => works_here && (any_age || is_older),
            None => is_git && is_older && !is_server,
        };
        if may_own {
            return Ok(Some(process));
        }
    }
    Ok(None)
}

/// Whether one of `places` leads to `repository`. `None` if they lead to no repository at all.
fn works_in(process: Process, places: &[PathBuf], repository: Id) -> io::Result<Option<bool>> {
    let mut answer = None;
    for place in places {
        if let Some(git_dir) = git_dir_above(process, place)? {
            answer = answer.max(Some(process.is_within(&git_dir, repository)?));
        }
    }
    Ok(answer)
}

/// The git directory that git would discover from `path`, as the process would spell it.
fn git_dir_above(process: Process, path: &Path) -> io::Result<Option<PathBuf>> {
    for dir in path.ancestors() {
        let has = |name| Ok::<_, io::Error>(process.look_at(&dir.join(name))?.is_some());
        let dot_git = dir.join(".git");
        match process.look_at(&dot_git)? {
            Some(stat) if stat.kind == Type::Dir => return Ok(Some(dot_git)),
            Some(stat) if stat.kind == Type::File && stat.size < 8192 => {
                let link = if_visible(std::fs::read(process.view(&dot_git)))?.unwrap_or_default();
                if let Some(target) = link.strip_prefix(b"gitdir:") {
                    return Ok(Some(dir.join(OsStr::from_bytes(target.trim_ascii()))));
                }
            }
            _ if has("HEAD")? && (has("objects")? || has("commondir")?) => {
                return Ok(Some(dir.into()));
            }
            _ => {}
        }
    }
    Ok(None)
}
