//! What one run of the shim leaves in a clone for the next: its origin, marks and rate limits.
//!
//! A memo that is missing or damaged reads as empty, and two shims may overwrite each other's
//! change. Either can only delay a repair or allow one more, so it takes no lock.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::clone::GitClone;
use super::runner::Abort;

pub const MEMO: &str = ".git/.tailbound-memo";

/// At most so many downloads in so many seconds.
const MAX_DOWNLOADS: usize = 3;
const WINDOW_SECONDS: u64 = 600;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Memo {
    /// For when `config` is lost. A URL with credentials is not kept.
    pub origin: Option<String>,
    /// The mark: the next fetch replaces the clone.
    pub damaged: bool,
    /// The commit or range whose failure set the mark. It stays until that command succeeds.
    pub failed: Option<String>,
    /// `cat-file` must report this commit as missing, once, so that Argo CD fetches.
    pub miss_due: Option<String>,
    /// It has done so, and the fetch is still to come.
    pub miss_reported: Option<String>,
    pub rebuilds: Downloads,
    pub submodule_downloads: Downloads,
}

impl Memo {
    pub fn read(clone: &GitClone) -> Memo {
        serde_json::from_slice(&clone.read(MEMO)).unwrap_or_default()
    }

    pub fn update(clone: &GitClone, change: impl FnOnce(&mut Memo)) {
        let before = Memo::read(clone);
        let mut memo = before.clone();
        change(&mut memo);
        if memo != before {
            save(clone, MEMO, &memo);
        }
    }

    /// Marks the clone, because `what` fails in it although its commits are there.
    pub fn mark(clone: &GitClone, what: &str) -> Abort {
        let memo = Memo::read(clone);
        let was_replaced = !memo.damaged && memo.rebuilds.recent() > 0;
        if was_replaced && memo.failed.as_deref() == Some(what) {
            return Abort::Other("it fails in a new clone too".into());
        }
        Memo::update(clone, |memo| {
            memo.damaged = true;
            memo.failed = Some(what.into());
        });
        Abort::Damaged("the clone is damaged, and the next fetch replaces it".into())
    }

    /// `what` has succeeded, which disproves a mark that it set.
    pub fn unmark(clone: &GitClone, what: &str) {
        Memo::update(clone, |memo| {
            if memo.failed.take_if(|failed| failed == what).is_some() {
                memo.damaged = false;
                memo.miss_due = None;
            }
        });
    }
}

/// Writes a file of ours. If that fails the file is removed, since its old content would be false.
pub fn save(clone: &GitClone, path: &str, value: &impl Serialize) {
    let write = || clone.write(path, serde_json::to_vec(value)?);
    let saved = write().or_else(|_| clone.remove(path).and_then(|_| write()));
    clone.record_error(path, "the shim's notes on a clone", saved);
}

/// When the latest downloads began, in seconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Downloads(Vec<u64>);

impl Downloads {
    pub fn recent(&self) -> usize {
        self.0.iter().filter(|began| is_recent(began)).count()
    }

    pub fn check_limit(&self) -> Result<(), Abort> {
        if self.recent() < MAX_DOWNLOADS {
            return Ok(());
        }
        let minutes = WINDOW_SECONDS / 60;
        Err(Abort::Damaged(format!(
            "a new download must wait: the limit is {MAX_DOWNLOADS} in {minutes} minutes, or one \
             that timed out"
        )))
    }

    /// A download counts from its start, so that one that is killed counts too.
    pub fn begin(&mut self) {
        self.0.retain(is_recent);
        self.0.push(now());
    }

    /// The last one received nothing, as in an outage, and must not hold up a later one.
    pub fn cancel(&mut self) {
        self.0.pop();
    }

    /// Allows no more for a whole window.
    pub fn use_up(&mut self) {
        self.0 = vec![now(); MAX_DOWNLOADS];
    }
}

fn is_recent(began: &u64) -> bool {
    now().abs_diff(*began) < WINDOW_SECONDS
}

fn now() -> u64 {
    let since = SystemTime::UNIX_EPOCH.elapsed();
    since.unwrap_or_default().as_secs()
}
