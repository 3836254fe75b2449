//! Notices a log that was deleted before we could pin it, and that is still written.
//!
//! Its writes still cause events under its old name. If `/proc` does not lead to it either, those
//! events are all that we have. We can then report it, but we do not even know its size.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::error::{Error, Reason};
use crate::{Locked, display};

/// Any deleted log can get a few late looks. This many come only from new writes.
const PROOF_LOOKS: u32 = 10;
/// After this long without a write, a log is forgotten.
const WRITER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_PATHS: usize = 64;

#[derive(Default)]
pub struct UnpinnedLogs {
    /// For each path: how many looks found it gone, and when the last one did.
    looks: Mutex<HashMap<PathBuf, (u32, Instant)>>,
    has_missed: AtomicBool,
}

impl UnpinnedLogs {
    /// An event named a log that is gone, and that has no pin.
    pub fn note_look(&self, path: &Path) {
        let mut looks = self.looks.locked();
        if looks.len() < MAX_PATHS || looks.contains_key(path) {
            let count = looks.get(path).map_or(0, |(count, _)| *count);
            looks.insert(path.into(), (PROOF_LOOKS.min(count + 1), Instant::now()));
            if count + 1 >= PROOF_LOOKS {
                self.note_miss();
            }
        }
    }

    /// A file was deleted or moved. The counts start again, so that many short-lived logs of one
    /// name do not pass for one that is still written.
    pub fn note_lost_name(&self) {
        let mut looks = self.looks.locked();
        looks.retain(|_, (count, _)| *count >= PROOF_LOOKS);
    }

    /// A new log was gone before it could be pinned, or such a log is surely still written.
    pub fn note_miss(&self) {
        self.has_missed.store(true, Relaxed);
    }

    /// Whether a miss was noted since the last call.
    pub fn take_miss(&self) -> bool {
        self.has_missed.swap(false, Relaxed)
    }

    /// The finding, if such a log is still written and `is_pinned` says that it was not found.
    pub fn finding(&self, is_pinned: impl Fn(&Path) -> bool) -> Option<Error> {
        let mut looks = self.looks.locked();
        looks.retain(|path, (_, last)| last.elapsed() < WRITER_TIMEOUT && !is_pinned(path));
        let proven = looks.iter().filter(|(_, (count, _))| *count >= PROOF_LOOKS);
        let name = display::name(proven.map(|(path, _)| path).min()?);
        let why = format!(
            "{name} was deleted before tailbound could open it, and is still written, so it \
             cannot be bounded"
        );
        let cure = "let the job keep the file while it writes it, or set shareProcessNamespace: \
                    true and run tailbound as the writer's user";
        Some(Error::new(Reason::Oversized, why).with_cure(cure))
    }
}
