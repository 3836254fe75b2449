//! A fetch, which alone has the credentials to replace a clone that is at fault.
//!
//! A clone is at fault if it is marked, or if the same fetch succeeds in an empty repository and
//! then still fails in the clone. That proof takes a whole download, so two cheaper steps come
//! first: whether the remote answers at all, and a second try after tidying.

use std::path::Path;
use std::time::Duration;

use super::clone::GitClone;
use super::memo::{MEMO, Memo};
use super::replacement::{self, Replacement};
use super::runner::{Abort, Git, Lookup};
use super::tidy::{lock_and_tidy, restore_access};
use crate::git;
use crate::report::ActionKind;

/// A fetch would go on into submodules at their old URLs, and read the last commit's
/// `.gitmodules`. `submodule update` fetches what it needs by itself.
const NO_SUBMODULES: &str = "--no-recurse-submodules";
/// Argo CD's callers give up after this long, whatever `ARGOCD_EXEC_TIMEOUT` is.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const CONFIG: &str = ".git/config";

pub fn fetch(git: &Git, revision: Option<&str>) -> Result<bool, Abort> {
    let clone = git.clone;
    replacement::clear_abandoned(clone);
    let mut feigned_miss = None;
    Memo::update(clone, |memo| {
        feigned_miss = memo.miss_reported.take();
        if let Some(url) = configured_origin(clone, memo) {
            memo.origin = (git::without_credentials(&url) == url).then_some(url);
        }
    });
    let feigned_miss = feigned_miss.filter(|commit| revision.is_none_or(|it| it == commit));
    // Without us there would be no lock, so a fetch that cannot get it goes on all the same.
    let lock = clone.lock_shared();
    let fetched = git.run_for_caller(&[])?;
    drop(lock);

    let memo = Memo::read(clone);
    // A request that the old clone can serve must not wait until it times out.
    let is_for_failed_commit = revision.is_some() && revision == memo.failed.as_deref();
    let can_do_without = feigned_miss.is_some() || (fetched && !is_for_failed_commit);
    if can_do_without {
        git.deadline.set(Some(git.started + time_limit() / 2));
    }
    if !fetched {
        let repaired = repair(git);
        git.deadline.set(None);
        // Without our miss, Argo CD would not have fetched, and could not have failed here.
        if let Some(commit) = feigned_miss
            && matches!(git.find(&commit)?, Lookup::Commit(_))
        {
            if repaired.is_ok_and(|fetched| !fetched) {
                let why = "its replacement could not be fetched";
                let _ = record(clone, Err(Abort::Damaged(why.into())));
            }
            return Ok(true);
        }
        return repaired;
    }
    let is_first_try = memo.rebuilds.recent() == 0;
    if memo.damaged && (is_for_failed_commit || feigned_miss.is_some() || is_first_try) {
        // An error has been recorded, and the caller's own fetch has succeeded.
        let _ = replace_marked(git);
    }
    Ok(true)
}

fn replace_marked(git: &Git) -> Result<bool, Abort> {
    let clone = git.clone;
    let _lock = lock_and_tidy(clone)?;
    // Another shim may have replaced it while we waited for the lock.
    if !Memo::read(clone).damaged {
        return Ok(true);
    }
    replace(git, &origin(clone)?)
}

fn repair(git: &Git) -> Result<bool, Abort> {
    let clone = git.clone;
    let url = origin(clone)?;
    if !replacement::remote_answers(git, &url)? {
        return Ok(false);
    }
    let _lock = lock_and_tidy(clone)?;
    let fetched = git.retry(&[NO_SUBMODULES])?;
    if !fetched {
        return replace(git, &url);
    }
    if Memo::read(clone).damaged {
        let _ = replace(git, &url);
    }
    Ok(true)
}

/// Compares the clone with a new one, and swaps them if the clone is at fault. Returns whether the
/// caller's fetch has been made.
fn replace(git: &Git, url: &str) -> Result<bool, Abort> {
    let clone = git.clone;
    let comparison = compare(git, url);
    replacement::clear(clone);
    match comparison {
        Ok(Comparison::BothFail) => Ok(false),
        Ok(Comparison::BothSucceed) => Ok(true),
        Ok(Comparison::Replaced) => record(clone, Ok(0)),
        Err(abort) => record(clone, Err(abort)),
    }
}

enum Comparison {
    BothFail,
    BothSucceed,
    Replaced,
}

fn compare(git: &Git, url: &str) -> Result<Comparison, Abort> {
    let is_marked = Memo::read(git.clone).damaged;
    let Some(replacement) = Replacement::download(git, url)? else {
        if is_marked {
            return Err(Abort::Damaged(
                "its replacement could not be fetched".into(),
            ));
        }
        return Ok(Comparison::BothFail);
    };
    if !is_marked && git.retry(&[NO_SUBMODULES])? {
        return Ok(Comparison::BothSucceed);
    }
    replacement.swap_in()?;
    Ok(Comparison::Replaced)
}

fn record(clone: &GitClone, result: Result<u64, Abort>) -> Result<bool, Abort> {
    let reason = "a damaged clone was rebuilt";
    clone.record(ActionKind::Git, ".git", reason, result)?;
    Ok(true)
}

/// The origin's URL, **with** any credentials.
fn origin(clone: &GitClone) -> Result<String, Abort> {
    for path in [".git", CONFIG, MEMO].map(Path::new) {
        if let Ok(stat) = clone.stat(path) {
            restore_access(clone, path, &stat);
        }
    }
    let memo = Memo::read(clone);
    let url = configured_origin(clone, &memo).or(memo.origin);
    url.ok_or_else(|| {
        let why = "the clone has lost the URL of its origin";
        let _ = record(clone, Err(Abort::Damaged(why.into())));
        Abort::Damaged(why.into())
    })
}

/// The URL in `config`, unless it was cut short or overwritten: such a file still parses.
fn configured_origin(clone: &GitClone, memo: &Memo) -> Option<String> {
    let config = clone.read(CONFIG);
    let url = git::origin_in(&config)?;
    let Some(kept) = memo.origin.as_ref().filter(|kept| **kept != url) else {
        return Some(url);
    };
    let is_cut = kept.starts_with(&url) && !config.ends_with(b"\n");
    let is_text = url.bytes().all(|byte| byte.is_ascii_graphic());
    (is_text && !is_cut).then_some(url)
}

/// How long Argo CD lets a command take.
fn time_limit() -> Duration {
    let setting = std::env::var("ARGOCD_EXEC_TIMEOUT").unwrap_or_default();
    let timeout = humantime::parse_duration(&setting).unwrap_or(REQUEST_TIMEOUT);
    if timeout.is_zero() {
        return REQUEST_TIMEOUT;
    }
    timeout.min(REQUEST_TIMEOUT)
}
