//! Downloads a submodule again that git cannot update.
//!
//! As for a clone, the proof is a comparison: its commit can be fetched into an empty repository,
//! and its update still fails afterwards. To find the one that fails, each is updated by itself,
//! which makes a failure slower by one update of all.

use std::io;
use std::path::{Path, PathBuf};

use super::clone::GitClone;
use super::gitmodules::{self, Link};
use super::memo::Memo;
use super::replacement::with_origin;
use super::runner::{Abort, Git};
use super::tidy::{lock_and_tidy, restore_access};
use crate::report::ActionKind;

/// Where a submodule waits while a new copy of it is tried.
pub const ASIDE: &str = ".git/.tailbound-aside";
/// A server that says one of these cannot send a single commit, although it may have it.
const NO_SINGLE_COMMITS: [&str; 2] = ["does not allow request", "does not support shallow"];

/// Returns whether every submodule is up to date afterwards.
pub fn repair(git: &Git) -> Result<bool, Abort> {
    let _lock = lock_and_tidy(git.clone)?;
    repair_below(git, Path::new(""))
}

fn repair_below(git: &Git, parent: &Path) -> Result<bool, Abort> {
    let mut names = gitmodules::names(git, parent)?;
    for link in gitmodules::links(git, parent)? {
        let Some(name) = names.remove(&link.path) else {
            return Ok(false);
        };
        let submodule = Submodule {
            git,
            parent,
            link,
            name,
        };
        if submodule.update(UpdateScope::WithNested)? {
            continue;
        }
        let is_repaired = if submodule.update(UpdateScope::Alone)? {
            repair_below(git, &submodule.path())?
        } else {
            submodule.replace()?
        };
        if !is_repaired {
            return Ok(false);
        }
    }
    Ok(true)
}

#[derive(PartialEq)]
enum UpdateScope {
    Alone,
    WithNested,
}

struct Submodule<'a> {
    git: &'a Git<'a>,
    parent: &'a Path,
    link: Link,
    name: String,
}

impl Submodule<'_> {
    fn path(&self) -> PathBuf {
        self.parent.join(&self.link.path)
    }

    fn update(&self, depth: UpdateScope) -> Result<bool, Abort> {
        let run = |words: &[&str], is_recursive: bool| {
            let mut command = self.git.build(words);
            command.current_dir(self.git.clone.path.join(self.parent));
            if is_recursive {
                command.arg("--recursive");
            }
            command.env("GIT_LITERAL_PATHSPECS", "1");
            let answer = self.git.answer(command.arg("--").arg(&self.link.path));
            answer.map(|answer| answer.succeeded)
        };
        let is_recursive = depth == UpdateScope::WithNested;
        // `sync` passes over a submodule that is not yet in the configuration.
        Ok(run(&["submodule", "init"], false)?
            && run(&["submodule", "sync"], is_recursive)?
            && run(&["submodule", "update", "--init", "--force"], is_recursive)?)
    }

    /// Tries a new copy in its place. If that fails, the old one comes back.
    fn replace(&self) -> Result<bool, Abort> {
        let (clone, path) = (self.git.clone, self.path());
        let places = Places::new(clone, [path.clone(), self.repository()?]);
        // A shim was killed here, and the old copy may be all that an outage lets us have.
        if places.is_aside() {
            clone.record_error(&path, "a submodule is put back", places.put_back());
            if self.update(UpdateScope::WithNested)? {
                return Ok(true);
            }
        }
        Memo::read(clone).submodule_downloads.check_limit()?;
        if !self.can_be_fetched()? {
            return Ok(false);
        }
        if self.update(UpdateScope::Alone)? {
            return self.update(UpdateScope::WithNested);
        }
        Memo::update(clone, |memo| memo.submodule_downloads.begin());
        let replaced = places.set_aside().map_err(Abort::from).and_then(|()| {
            if self.update(UpdateScope::WithNested)? {
                return Ok(clone.remove(ASIDE)?);
            }
            Err(Abort::Other("a new copy of a submodule fails too".into()))
        });
        if replaced.is_err() {
            clone.record_error(&path, "a submodule is put back", places.put_back());
        }
        let reason = "a submodule that git cannot update was made anew";
        clone.record(ActionKind::Git, path, reason, replaced)?;
        Ok(true)
    }

    /// Its git directory, or that of a former submodule which stands in its way.
    fn repository(&self) -> Result<PathBuf, Abort> {
        let clone = self.git.clone;
        let parent = self
            .git
            .ask_in(self.parent, &["rev-parse", "--absolute-git-dir"])?;
        let parent = String::from_utf8_lossy(&parent.stdout);
        let Ok(parent) = Path::new(parent.trim_end()).strip_prefix(&clone.path) else {
            return Err(Abort::Other("a submodule's repository is elsewhere".into()));
        };
        let mut repository = parent.join("modules");
        for part in Path::new(&self.name) {
            repository.push(part);
            if clone.has(repository.join("HEAD")) {
                break;
            }
        }
        Ok(repository)
    }

    /// Whether its commit can be fetched into an empty repository.
    fn can_be_fetched(&self) -> Result<bool, Abort> {
        let (git, commit) = (self.git, &self.link.commit);
        let key = format!("submodule.{}.url", self.name);
        let url = git.ask_in(self.parent, &["config", "--get", &key])?.stdout;
        let url = String::from_utf8_lossy(&url);
        git.clone.remove(ASIDE)?;
        let in_probe = || with_origin(git, url.trim_end(), &git.clone.path.join(ASIDE));
        let format = if commit.len() == 40 { "sha1" } else { "sha256" };
        let init = ["init", "--bare", "--template=", "--object-format", format];
        git.answer(in_probe().args(init))?;
        let mut fetch = in_probe();
        // The URL is the repository's word, so it gets no more protocols than git would give it.
        fetch.env("GIT_PROTOCOL_FROM_USER", "0");
        let answer = git.answer(fetch.args(["fetch", "--depth=1", "--no-tags", "origin", commit]));
        git.clone.remove(ASIDE)?;
        let answer = answer?;
        Ok(answer.succeeded
            || NO_SINGLE_COMMITS
                .iter()
                .any(|it| answer.stderr.contains(it)))
    }
}

/// A submodule's working tree and its repository, and where each waits.
struct Places<'a> {
    clone: &'a GitClone<'a>,
    places: [PathBuf; 2],
    asides: [PathBuf; 2],
}

impl<'a> Places<'a> {
    fn new(clone: &'a GitClone<'a>, places: [PathBuf; 2]) -> Places<'a> {
        let asides = places.each_ref().map(|place| {
            let flat = place
                .to_string_lossy()
                .replace('%', "%25")
                .replace('/', "%2F");
            Path::new(ASIDE).join(flat)
        });
        Places {
            clone,
            places,
            asides,
        }
    }

    fn is_aside(&self) -> bool {
        self.asides.iter().any(|aside| self.clone.has(aside))
    }

    fn set_aside(&self) -> io::Result<()> {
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
