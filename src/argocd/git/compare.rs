//! The `diff` with which Argo CD learns whether an application's paths have changed.
//!
//! It reads history that no checkout needs, so it may be the only command to meet some damage. It
//! has no credentials, and no fetch follows its failure. So that request fails, and the next one is
//! told that the commit is missing, which has Argo CD fetch.

use super::memo::Memo;
use super::runner::{Abort, Git, Lookup};
use super::tidy::lock_and_tidy;

pub fn diff(git: &Git, from: &str, to: &str) -> Result<bool, Abort> {
    let (clone, range) = (git.clone, format!("{from}..{to}"));
    if git.run_for_caller(&[])? {
        Memo::unmark(clone, &range);
        return Ok(true);
    }
    if git.find(from)? == Lookup::Absent || git.find(to)? == Lookup::Absent {
        return Ok(false);
    }
    let _lock = lock_and_tidy(clone)?;
    if git.retry(&[])? {
        // git prints no name before it has them all, so the failed run has printed none.
        return git.run_for_caller(&[]);
    }
    let marked = Memo::mark(clone, &range);
    Memo::update(clone, |memo| {
        // Only the older commit is reported missing, since renders ask for the newer one.
        if memo.damaged && memo.rebuilds.check_limit().is_ok() {
            memo.miss_due = Some(from.into());
        }
    });
    Err(marked)
}

/// Answers `cat-file` for the commit of [`Memo::miss_due`].
pub fn report_miss(git: &Git) -> Result<bool, Abort> {
    Memo::update(git.clone, |memo| memo.miss_reported = memo.miss_due.take());
    // A memo that cannot be written would have us report the miss for ever.
    if Memo::read(git.clone).miss_due.is_some() {
        return git.run_for_caller(&[]);
    }
    Err(Abort::NotFetched("a replacement for this damaged clone is"))
}
