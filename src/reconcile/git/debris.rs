//! Removes what a killed git left, once no git can own it any more.
//!
//! A lock that is removed under a live git can damage its repository. So a lock stays for
//! `LOCK_STALE_AFTER`, and its repository is blocked for that long.

use std::io;
use std::path::Path;

use super::layout::{is_checked_out, is_git_dir};
use super::users;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::git::{Debris, debris, may_be_debris};
use crate::reconcile::denial::explain;
use crate::reconcile::in_use;
use crate::reconcile::pass::Pass;
use crate::reconcile::removal::{self, IdleCriteria, Method};
use crate::report::{Action, ActionKind};
use crate::sys::{Dir, Entry, Stat, Step, Time, Walk, if_visible};

const PACKS: &str = "objects/pack";

/// Why no running git should own a leftover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Age {
    /// It is older than the generator's container, and so than any git that runs.
    PredatesStart,
    Stale,
}

/// `None` if a running git may well own it.
fn age(touched: Time, generator_started: Time, stale_before: Time) -> Option<Age> {
    if touched < generator_started {
        Some(Age::PredatesStart)
    } else if touched <= stale_before {
        Some(Age::Stale)
    } else {
        None
    }
}

/// Returns whether the entry has been removed.
pub fn clear(pass: &Pass, entry: Entry, stat: &Stat) -> bool {
    if !may_be_debris(entry.path, stat) {
        return false;
    }
    let Some((git_dir, kind)) = owner(pass.dir, entry.path, stat) else {
        return false;
    };
    let stale_after = pass.scope.settings.lock_stale_after;
    let started = pass.root.generator_started();
    let cutoff = pass.scope.cutoff(stale_after);
    let Some(age) = age(stat.touched(), started, cutoff) else {
        let why = "is young enough to be a running git's";
        pass.reporter.left_alone(entry.path, why);
        return false;
    };
    // A temporary file has a random name, so only a git that is older than it can own it.
    let any_git = matches!(kind, Debris::Lock | Debris::EmptyIndex) && age == Age::Stale;
    let mut git = running_git(pass.dir, git_dir, stat, any_git);
    if git == Ok(None) && any_git && kind == Debris::Lock {
        git = running_fetch(pass.dir, git_dir, cutoff).context("see whether a pack is arriving");
    }
    let git = git.map_err(|error| explain(error, stat));
    let Some(git) = pass.reporter.check(entry.path, git) else {
        return false;
    };
    if let Some(who) = git {
        let why = format!("it is old, but stays: {who} may still be working");
        pass.reporter
            .note(entry.path, Error::new(Reason::Busy, why));
        return false;
    }
    let what = kind.description();
    let why = match age {
        Age::PredatesStart => format!("{what} from before its generator's restart"),
        Age::Stale => format!(
            "{what}, unchanged for {}",
            humantime::format_duration(stale_after)
        ),
    };
    let action = Action::new(ActionKind::Git, stat.allocated, why);
    let idle = IdleCriteria::since(cutoff.max(started));
    removal::remove_one(pass, entry, stat, idle, Method::InPlace, action)
}

/// Clears the two directories of a clone where debris is most often left, without a walk of it all.
pub fn clear_top(pass: &Pass, clone: &Path) {
    let git_dir = clone.join(".git");
    for path in [&git_dir, &git_dir.join(PACKS)] {
        let mut within = path.ancestors().take_while(|&above| above != clone);
        if within.any(|above| pass.scope.is_skipped(above)) {
            continue;
        }
        // It may be sealed again at any moment. What is missed then is found at its next use.
        let _ = pass.dir.reach(path, |entry| {
            let mut walk = Walk::from(entry);
            while let Some(step) = walk.step() {
                let Step::Entry(stat) = step else { continue };
                if pass.scope.skip_reason(walk.entry(), &stat).is_some() {
                    continue;
                }
                if walk.depth() == 0 && stat.is_dir() {
                    let _ = walk.enter(&stat);
                } else {
                    clear(pass, walk.entry(), &stat);
                }
            }
        });
    }
}

/// The git directory in which git itself would make such an entry at this path.
fn owner<'a>(root: &Dir, path: &'a Path, stat: &Stat) -> Option<(&'a Path, Debris)> {
    for dir in path.ancestors().skip(1) {
        if let Some(kind) = debris(path.strip_prefix(dir).ok()?, stat)
            && is_git_dir(root, dir)
            && !is_checked_out(root, dir)
        {
            return Some((dir, kind));
        }
    }
    None
}

/// A visible git that may own the leftover. With `any_git`, also one that is younger than it.
fn running_git(root: &Dir, git_dir: &Path, stat: &Stat, any_git: bool) -> Result<Option<String>> {
    // Worktrees and submodules lie inside the git directory of the repository that they belong to.
    let git_dirs = git_dir.ancestors().filter(|it| is_git_dir(root, it));
    let repository = match root.stat_below(git_dirs.last().unwrap_or(git_dir)) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            return Err(Error::new(Reason::NotFound, "it was sealed just now"));
        }
        stat => stat.context("look at the repository")?.id,
    };
    let at_work = users::at_work(repository, stat.touched(), any_git);
    let at_work = at_work.context("see which gits are at work")?;
    Ok(at_work.map(|process| process.to_string()))
}

/// A fetch holds `shallow.lock` untouched for as long as its pack takes to arrive. A pack that has
/// grown after `since`, or is open, shows that fetch even if its process cannot be seen.
fn running_fetch(root: &Dir, git_dir: &Path, since: Time) -> io::Result<Option<String>> {
    let packs = root.reach(&git_dir.join(PACKS), |entry| entry.dir.child(entry.name));
    let Some(packs) = if_visible(packs.flatten())? else {
        return Ok(None);
    };
    let mut walk = Walk::inside(&packs);
    while let Some(step) = walk.step() {
        let stat = match step {
            Step::Entry(stat) => stat,
            Step::Failed(error) => return Err(error),
            Step::Left => continue,
        };
        if debris(&Path::new(PACKS).join(walk.path()), &stat) == Some(Debris::Temporary)
            && (stat.touched() > since || in_use::is_open(walk.entry(), &stat, root)?)
        {
            return Ok(Some("a git".into()));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leftover_is_old_if_it_is_stale_or_predates_its_generator() {
        for (touched, started, expected) in [
            (60, 0, None),
            (50, 0, Some(Age::Stale)),
            (60, 70, Some(Age::PredatesStart)),
            (70, 70, None),
        ] {
            assert_eq!(age(Time(touched), Time(started), Time(50)), expected);
        }
    }
}
