//! When each entry of a cache was last read, as the daemon heard it.
//!
//! Access times cannot tell: `relatime` moves one once a day, and `noatime` never.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use crate::Locked;
use crate::sys::Time;

/// Further entries are judged by their access times alone.
const MAX_ENTRIES: usize = 32_768;
/// How far an access time can be behind under `relatime`.
const RELATIME: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct Reads {
    listening_since: OnceLock<Instant>,
    /// When reads last went unheard.
    lost_at: Mutex<Time>,
    /// Each with whether it was recorded or asked for since the last sweep ended.
    last: Mutex<HashMap<PathBuf, (Time, bool)>>,
}

impl Reads {
    /// From now on reads are heard.
    pub fn listen(&self) {
        self.listening_since.get_or_init(Instant::now);
    }

    pub fn record(&self, unit: &Path, time: Time) {
        let mut last = self.last.locked();
        if let Some(known) = last.get_mut(unit) {
            *known = (time, true);
        } else if last.len() < MAX_ENTRIES {
            last.insert(unit.into(), (time, true));
        }
    }

    pub(super) fn record_loss(&self) {
        *self.lost_at.locked() = Time::now();
    }

    pub(super) fn last(&self, unit: &Path) -> Time {
        let heard = self.last.locked().get_mut(unit).map_or(Time(0), |known| {
            known.1 = true;
            known.0
        });
        heard.max(*self.lost_at.locked())
    }

    /// How long it takes until reads have been heard for `length`. Zero if no one listens.
    pub(super) fn until_heard_for(&self, length: Duration) -> Duration {
        let since = self.listening_since.get();
        since.map_or(Duration::ZERO, |it| length.saturating_sub(it.elapsed()))
    }

    /// How old an entry must look to have been unused for `age`, given that reads before the
    /// daemon's start may have left no trace.
    pub(super) fn sure_age(&self, age: Duration) -> Duration {
        match self.until_heard_for(age.min(RELATIME)) {
            Duration::ZERO => age,
            _ => age + RELATIME,
        }
    }

    /// A sweep has ended, and has asked for every entry that still exists.
    pub(super) fn forget_unseen(&self) {
        let mut last = self.last.locked();
        last.retain(|_, (_, is_seen)| std::mem::take(is_seen));
    }
}
