//! The commands that make the working tree: after them it is the commit's, and nothing else.
//!
//! Argo CD usually cleans the tree itself, and to clean it twice would double that cost. So a
//! checkout only notes what is owed, and whichever command comes next settles it.

use super::changes::Changes;
use super::memo::Memo;
use super::replacement;
use super::runner::{Abort, Git, Lookup};
use super::submodules;
use super::tidy::lock_and_tidy;
use super::tree::{self, ALL_SUBMODULES, INDEX, TreeState};

/// `git clean` says this of a directory that it must pass over, and succeeds.
const UNREADABLE: &str = "could not open directory";

pub fn checkout(git: &Git, revision: &str) -> Result<bool, Abort> {
    let clone = git.clone;
    replacement::clear_abandoned(clone);
    let mut state = TreeState::read(clone);
    if state.has_tampered_index(clone) {
        let _lock = lock_and_tidy(clone)?;
        state = TreeState::default();
        state.write(clone);
        tree::throw_away(clone, "an index that was written into")?;
    }
    let old_head = clone.head();
    let candidates = [&state.previous, &old_head, &state.commit];
    let changing = TreeState::changing_from(candidates.into_iter().find_map(Clone::clone));
    // Someone has checked out without us, or a replacement has lost that commit.
    if state.commit != old_head {
        state.commit = None;
    }
    if state.commit.as_deref() != Some(revision) {
        changing.write(clone);
    }
    let had_index = clone.has(INDEX);

    if !git.run_for_caller(&[])? {
        // That is how Argo CD learns that a pull request's commit needs a fetch of its own.
        if git.find(revision)? == Lookup::Absent {
            state.write(clone);
            return Err(Abort::NotFetched("the commit is"));
        }
        state = changing.clone();
        repair(git, revision, &changing)?;
    }

    let head = clone.head();
    let is_second_try = revision == "FETCH_HEAD";
    // The first try came as far as this commit, so a later step has failed. It may be the `clean`.
    let has_failed_later = is_second_try && head == old_head;
    if head.is_none() || head != state.commit {
        let changes = Changes::between(git, changing.previous.as_deref(), head.as_deref())?;
        let may_have_submodules = had_index || clone.has(".git/modules");
        if state.commit.is_none() && may_have_submodules {
            state.stale_submodules.insert(ALL_SUBMODULES.into());
        }
        state.stale_submodules.extend(changes.submodules);
        state.needs_clean = true;
        state.needs_submodules = true;
        // Attributes change how files are written, but git writes only the files that differ
        // themselves. Without an index, all do.
        if changes.has_attributes && had_index {
            clone.remove(INDEX)?;
            if !git.retry(&[])? {
                repair(git, revision, &changing)?;
            }
        }
    }
    if !submodules::will_be_updated(clone) {
        submodules::empty_stale(git, &mut state)?;
        state.needs_submodules = false;
    }
    // From 3.4 on, Argo CD skips its own `clean` if submodules are switched off. And for a branch
    // there is no commit under which we could note that one is owed.
    let is_ours_to_clean = !submodules::are_enabled() || head.is_none();
    if (state.needs_clean && is_ours_to_clean) || has_failed_later {
        if !clean_in_silence(git)? {
            start_again(git, "a working tree that cannot be cleaned")?;
        }
        state.needs_clean = false;
    }
    if let Some(head) = &head {
        Memo::unmark(clone, head);
    }
    state.commit = head;
    state.previous = None;
    state.is_second_try = is_second_try;
    state.note_index(clone);
    state.write(clone);
    Ok(true)
}

/// Makes a checkout succeed that has failed on a commit that is there, or marks the clone.
fn repair(git: &Git, revision: &str, changing: &TreeState) -> Result<(), Abort> {
    let clone = git.clone;
    let _lock = lock_and_tidy(clone)?;
    changing.write(clone);
    if git.retry(&[])? {
        return Ok(());
    }
    // If git fails everywhere, as with a bad option or system configuration, that proves nothing.
    let mut elsewhere = git.build(&["hash-object", "--stdin"]);
    if !git.answer(elsewhere.env("GIT_DIR", "/dev/null"))?.succeeded {
        return Err(Abort::Other("git fails outside the clone too".into()));
    }
    let commit = match git.find(revision)? {
        Lookup::Commit(commit) => commit,
        Lookup::Absent => return Err(Abort::NotFetched("the commit is")),
        Lookup::Unreadable => return Err(Memo::mark(clone, revision)),
    };
    tree::throw_away(clone, "a working tree in which a checkout fails")?;
    if git.retry(&[])? {
        return Ok(());
    }
    Err(Memo::mark(clone, &commit))
}

fn start_again(git: &Git, reason: &str) -> Result<(), Abort> {
    let _lock = lock_and_tidy(git.clone)?;
    tree::throw_away(git.clone, reason)?;
    if git.retry(&[])? {
        return Ok(());
    }
    Err(Abort::Other(
        "the working tree could not be made again".into(),
    ))
}

/// The `clean` that a checkout of another commit is owed. Any other is left to git.
///
/// If it fails, the tree cannot be thrown away here: large files and submodules would stay missing.
/// That is left to the checkout with which Argo CD answers the failure.
pub fn clean(git: &Git) -> Result<bool, Abort> {
    let (succeeded, said) = git.run_for_caller_and_listen()?;
    if !succeeded || said.contains(UNREADABLE) {
        return Err(Abort::Other("the working tree cannot be cleaned".into()));
    }
    let mut state = TreeState::read(git.clone);
    state.needs_clean = false;
    state.write(git.clone);
    Ok(true)
}

fn clean_in_silence(git: &Git) -> Result<bool, Abort> {
    let answer = git.ask(&["clean", "-ffdxq"])?;
    Ok(answer.succeeded && !answer.stderr.contains(UNREADABLE))
}

/// To compare two commits, Argo CD checks one out without its submodules and without a `clean`. A
/// render of that commit may then share the tree as it is. Each begins with a command that comes
/// here, so none is reading the tree yet, and the first one finishes it.
pub fn finish_for_reader(git: &Git) -> Result<bool, Abort> {
    let lock = git.clone.lock_patiently()?;
    let mut state = TreeState::read(git.clone);
    if state.is_unfinished() && state.commit == git.clone.head() {
        if state.needs_submodules && !submodules::finish(git, &mut state)? {
            let why = "the submodules of this commit are not checked out yet: try again";
            return Err(Abort::Other(why.into()));
        }
        if state.needs_clean && !clean_in_silence(git)? {
            let why = "the files of the last commit could not be removed: try again";
            return Err(Abort::Other(why.into()));
        }
        state.needs_clean = false;
        state.write(git.clone);
    }
    drop(lock);
    git.run_for_caller(&[])
}
