//! Makes the submodules exactly those of the commit.
//!
//! git takes a submodule for up to date if its `HEAD` is, whatever its files are. So every update
//! is forced, which costs a look at each file of each submodule.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use super::clone::GitClone;
use super::gitmodules::{self, Link};
use super::runner::{Abort, Git};
use super::submodule_repair::{ASIDE, repair};
use super::tidy::restore_access;
use super::tree::{ALL_SUBMODULES, TreeState};
use crate::report::ActionKind;

const SYNC: [&str; 3] = ["submodule", "sync", "--recursive"];
const UPDATE: [&str; 5] = ["submodule", "update", "--init", "--recursive", "--force"];
/// git copies `update = none` of a nested submodule into `config`, where it outlasts its commit.
const FORGET_UPDATE_SETTINGS: &str = r#"git config --local --name-only --get-regexp '\.update$' |
    while read -r key; do git config --unset-all "$key"; done"#;

/// Whether the repo-server, whose environment we have, checks out submodules.
pub fn are_enabled() -> bool {
    let setting = std::env::var_os("ARGOCD_GIT_MODULES_ENABLED");
    !setting.is_some_and(|it| it.eq_ignore_ascii_case("false"))
}

pub fn will_be_updated(clone: &GitClone) -> bool {
    are_enabled() && clone.has(".gitmodules")
}

pub fn sync(git: &Git) -> Result<bool, Abort> {
    if git.run_for_caller(&[])? {
        return Ok(true);
    }
    gitmodules::update_as_if_fresh(git)?;
    Ok(repair(git)? && git.retry(&[])?)
}

pub fn update(git: &Git) -> Result<bool, Abort> {
    let clone = git.clone;
    let mut state = TreeState::read(clone);
    empty_stale(git, &mut state)?;
    gitmodules::update_as_if_fresh(git)?;
    if !git.run_for_caller(&["--force"])? {
        state.needs_submodules = true;
        state.write(clone);
        if !repair(git)? || !git.retry(&["--force"])? {
            return Ok(false);
        }
    }
    if (state.needs_submodules || state.commit.is_none()) && !clean(git, &mut state)? {
        return Err(Abort::Other("a submodule could not be cleaned".into()));
    }
    if TreeState::read(clone) != state {
        state.write(clone);
    }
    clone.record_error(ASIDE, "what a killed shim left", clone.remove(ASIDE));
    Ok(true)
}

/// Does what Argo CD has left out, as far as that is possible without credentials.
pub fn finish(git: &Git, state: &mut TreeState) -> Result<bool, Abort> {
    empty_stale(git, state)?;
    gitmodules::update_as_if_fresh(git)?;
    Ok(git.ask(&SYNC)?.succeeded && git.ask(&UPDATE)?.succeeded && clean(git, state)?)
}

/// Removes untracked files, which Argo CD's own `clean` does not do inside a submodule.
fn clean(git: &Git, state: &mut TreeState) -> Result<bool, Abort> {
    let each = ["submodule", "foreach", "--recursive", "git clean -ffdxq"];
    if !git.ask(&each)?.succeeded {
        state.stale_submodules.insert(ALL_SUBMODULES.into());
        empty_stale(git, state)?;
        if !git.ask(&UPDATE)?.succeeded {
            return Ok(false);
        }
    }
    state.needs_submodules = false;
    Ok(true)
}

/// Empties the submodules that have changed, so that nothing of their last commit is left. Each
/// keeps the link to its repository, from which git fills it without a download.
pub fn empty_stale(git: &Git, state: &mut TreeState) -> Result<(), Abort> {
    if state.stale_submodules.is_empty() {
        return Ok(());
    }
    // One that git cannot enter fails its update, and is repaired then.
    if git.clone.has(".git/modules") {
        git.ask(&[
            "submodule",
            "foreach",
            "--recursive",
            FORGET_UPDATE_SETTINGS,
        ])?;
    }
    let top = Path::new("");
    let names = gitmodules::names(git, top)?;
    for Link { path, .. } in gitmodules::links(git, top)? {
        let is_stale = state.stale_submodules.iter().any(|it| path.starts_with(it));
        if is_stale && let Err(error) = empty(git.clone, &path, &names) {
            let reason = "the files of a submodule's last commit";
            git.clone
                .record(ActionKind::Git, path, reason, Err(error))?;
        }
    }
    state.stale_submodules.clear();
    Ok(())
}

fn empty(clone: &GitClone, path: &Path, names: &HashMap<PathBuf, String>) -> io::Result<()> {
    let Some(dir) = clone.stat(path).ok().filter(|it| it.is_dir()) else {
        return Ok(());
    };
    restore_access(clone, path, &dir);
    clone.empty(path)?;
    // The repository that it used has gone to another path, and the two must not share it.
    let link = clone.read(path.join(".git"));
    let is_taken = |(other, name): (&PathBuf, &String)| {
        other != path && link.ends_with(format!(".git/modules/{name}\n").as_bytes())
    };
    if names.iter().any(is_taken) {
        clone.remove(path.join(".git"))?;
    }
    Ok(())
}
