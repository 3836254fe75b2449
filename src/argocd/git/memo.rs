//! What one run of the shim leaves in a clone for the next.

use std::io;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::clone::GitClone;
use crate::git;

const PATH: &str = ".git/.tailbound-memo";

/// A memo that is missing or damaged reads as the default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Memo {
    /// For when `config` is lost. A URL with credentials is not kept.
    pub origin: Option<String>,
    /// Of the last shallow fetch.
    pub depth: Option<u32>,
    /// A rebuild is due, or was cut short.
    pub damaged: bool,
    /// The working tree may hold files that the index does not know.
    pub unclean: bool,
    /// How often a failed command has had the clone mended.
    pub mends: u64,
    /// When the latest rebuilds began.
    pub rebuilds: Vec<u64>,
    /// The objects are not checked again before then.
    pub rest_until: u64,
}

/// The memo's times are seconds since 1970.
pub fn now() -> u64 {
    let since = SystemTime::UNIX_EPOCH.elapsed();
    since.unwrap_or_default().as_secs()
}

impl Memo {
    pub fn read(clone: &GitClone) -> Memo {
        serde_json::from_slice(&clone.read(PATH).unwrap_or_default()).unwrap_or_default()
    }

    pub fn update(clone: &GitClone, change: impl FnOnce(&mut Memo)) -> io::Result<()> {
        let before = Memo::read(clone);
        let mut memo = before.clone();
        change(&mut memo);
        if memo == before {
            return Ok(());
        }
        clone.write(PATH, &serde_json::to_vec(&memo)?)
    }

    /// Keeps what a rebuild needs, and damage could take away.
    pub fn note_fetch(clone: &GitClone) {
        let origin = git::origin_in(&clone.read(".git/config").unwrap_or_default());
        let _ = Memo::update(clone, |memo| {
            memo.depth = clone.command.depth.or(memo.depth);
            // Argo CD never changes a clone's origin, so a later one is a damaged one.
            if memo.origin.is_none() {
                memo.origin = origin.filter(|url| git::without_credentials(url) == *url);
            }
        });
    }

    pub fn is_named(name: &std::ffi::OsStr) -> bool {
        std::path::Path::new(PATH).file_name() == Some(name)
    }
}
