//! Makes the submodules exactly those of the commit, and downloads one again that git cannot use.
//!
//! git takes a submodule for up to date if its `HEAD` is, whatever its files are. So every update
//! is forced, which costs a look at each file of each submodule.

use std::io;
use std::path::{Path, PathBuf};

use super::clone::GitClone;
use super::gitmodules;
use super::memo::Memo;
use super::runner::{Abort, Git};
use super::tidy::{lock_and_tidy, restore_access};
use super::tree::{ALL_SUBMODULES, TreeState};
use crate::report::ActionKind;

/// Where a submodule waits while a new copy of it is tried.
const ASIDE: &str = ".git/.tailbound-aside";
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
        state.stale_submodules = vec![ALL_SUBMODULES.into()];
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
    for path in gitmodules::paths(git)? {
        let is_stale = state.stale_submodules.iter().any(|it| path.starts_with(it));
        if is_stale && let Some(dir) = git.clone.stat(&path).ok().filter(|it| it.is_dir()) {
            restore_access(git.clone, &path, &dir);
            git.clone.empty(&path)?;
        }
    }
    state.stale_submodules.clear();
    Ok(())
}

/// Updates the submodules one by one, so that only one that fails is downloaded again.
fn repair(git: &Git) -> Result<bool, Abort> {
    let _lock = lock_and_tidy(git.clone)?;
    for path in gitmodules::paths(git)? {
        if update_one(git, &path)? {
            continue;
        }
        let Some(name) = gitmodules::name(git, &path)? else {
            return Ok(false);
        };
        let submodule = Submodule::new(git.clone, &name, path);
        if !submodule.replace(git)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn update_one(git: &Git, path: &Path) -> Result<bool, Abort> {
    let run = |words: &[&str]| {
        let mut command = git.build(words);
        command
            .env("GIT_LITERAL_PATHSPECS", "1")
            .arg("--")
            .arg(path);
        git.answer(&mut command).map(|answer| answer.succeeded)
    };
    // `sync` passes over a submodule that is not yet in the configuration.
    Ok(run(&["submodule", "init"])? && run(&SYNC)? && run(&UPDATE)?)
}

struct Submodule<'a> {
    clone: &'a GitClone<'a>,
    /// Its working tree and its repository.
    places: [PathBuf; 2],
    /// Where each of the two waits.
    asides: [PathBuf; 2],
}

impl<'a> Submodule<'a> {
    fn new(clone: &'a GitClone<'a>, name: &str, path: PathBuf) -> Submodule<'a> {
        let flat_name = name.replace('%', "%25").replace('/', "%2F");
        Submodule {
            clone,
            places: [path, format!(".git/modules/{name}").into()],
            asides: ["tree", "git"].map(|part| format!("{ASIDE}/{flat_name}.{part}").into()),
        }
    }

    /// Tries a new copy in its place. If that fails too, as in an outage, the old one comes back.
    fn replace(&self, git: &Git) -> Result<bool, Abort> {
        let (clone, [path, repository]) = (self.clone, &self.places);
        // A shim was killed here, and the old copy may be all that an outage lets us have.
        if clone.has(&self.asides[1]) {
            self.put_back()?;
            if update_one(git, path)? {
                return Ok(true);
            }
        }
        Memo::read(clone).submodule_downloads.check_limit()?;
        Memo::update(clone, |memo| memo.submodule_downloads.begin());
        let reason = "a submodule that git cannot update was made anew";
        if let Err(error) = self.set_aside() {
            clone.record(ActionKind::Git, path, reason, Err(error))?;
        }
        let updated = update_one(git, path);
        if matches!(updated, Ok(true)) {
            clone.record(ActionKind::Git, path, reason, clone.remove(ASIDE))?;
            return updated;
        }
        // git removes a clone that it could not finish.
        if !clone.has(repository) && !matches!(updated, Err(Abort::Stopped(_))) {
            Memo::update(clone, |memo| memo.submodule_downloads.cancel());
        }
        clone.record_error(path, "a submodule is put back", self.put_back());
        updated
    }

    fn set_aside(&self) -> io::Result<()> {
        self.clone.remove(ASIDE)?;
        self.clone.make_dir(ASIDE)?;
        for (place, aside) in self.places.iter().zip(&self.asides) {
            if let Ok(stat) = self.clone.stat(place) {
                restore_access(self.clone, place, &stat);
            }
            self.clone.rename(place, aside)?;
        }
        Ok(())
    }

    fn put_back(&self) -> io::Result<()> {
        for (place, aside) in self.places.iter().zip(&self.asides) {
            if self.clone.has(aside) {
                self.clone.remove(place)?;
                self.clone.rename(aside, place)?;
            }
        }
        self.clone.remove(ASIDE).map(drop)
    }
}
