//! Keeps the pointers of git-lfs out of a render.
//!
//! Where a large file was never fetched, git-lfs leaves its pointer in the tree, and succeeds. We
//! cannot know which files an application reads, so one missing file fails every request for that
//! commit, as it fails a fresh clone.

use super::runner::{Abort, Git};
use super::tidy::lock_and_tidy;
use super::tree::TreeState;
use crate::git::is_object_id;

/// `--all` means all refs, and a commit that was fetched by its id has none.
pub fn fetch(git: &Git) -> Result<bool, Abort> {
    if !git.run_for_caller(&[])? {
        return Ok(false);
    }
    // Only the line of a revision that was asked for has an empty second column.
    let fetched = git.clone.read_part(".git/FETCH_HEAD", |_| 0..4096);
    let fetched = String::from_utf8_lossy(&fetched);
    if let Some((commit, _)) = fetched.split_once("\t\t")
        && is_object_id(commit.as_bytes())
        && !git.ask(&["lfs", "fetch", "origin", commit])?.succeeded
    {
        let why = format!("the large files of {commit} could not be fetched");
        return Err(Abort::Other(why));
    }
    Ok(true)
}

/// Argo CD fetches large files only together with a commit that it lacks. If that step was lost,
/// as in an outage, a failure here has it fetch them.
pub fn checkout(git: &Git) -> Result<bool, Abort> {
    let (mut succeeded, mut said) = git.run_for_caller_and_listen()?;
    if !succeeded {
        let _lock = lock_and_tidy(git.clone)?;
        (succeeded, said) = git.run_for_caller_and_listen()?;
    }
    // What is still missing after that fetch is left out on purpose, as by `lfs.fetchexclude`.
    if said.contains("content not local") && !TreeState::read(git.clone).is_second_try {
        return Err(Abort::NotFetched("some large files are"));
    }
    Ok(succeeded)
}
