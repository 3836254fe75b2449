//! When each entry of a cache was last read. The daemon "hears" a read as an inotify event.
//!
//! Access times cannot tell: `relatime` moves one once a day, and `noatime` never. Whenever an event
//! may have been lost, every entry counts as read at that time. That delays evictions, but no entry
//! that is in use is evicted. A "unit" here is the path of a cache entry.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use crate::Locked;
use crate::sys::Time;

/// Beyond this, the older half is forgotten.
const MAX_ENTRIES: usize = 32_768;
/// How far an access time can be behind under `relatime`.
const RELATIME: Duration = Duration::from_secs(24 * 3600);
/// The event of a read takes less than this to be heard.
const OWN_READ_WINDOW: Duration = Duration::from_millis(500);

/// Paths are kept as hashes, so that their length costs no memory.
#[derive(Default)]
pub struct Reads {
    listening_since: OnceLock<Instant>,
    heard: Mutex<Heard>,
    /// When tailbound's own read of a file ended. `None` while it lasts.
    own: Mutex<HashMap<u64, Option<Instant>>>,
}

#[derive(Default)]
struct Heard {
    /// The time of each entry's last read, and whether the current sweep has seen that entry.
    last: HashMap<u64, (Time, bool)>,
    /// Reads up to this time may be missing.
    lost_until: Time,
}

pub(super) fn hash(path: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    path.as_os_str().hash(&mut hasher);
    hasher.finish()
}

fn is_recent(ended: &Option<Instant>) -> bool {
    ended.is_none_or(|ended| ended.elapsed() < OWN_READ_WINDOW)
}

impl Reads {
    /// From now on reads are heard.
    pub fn listen(&self) {
        self.listening_since.get_or_init(Instant::now);
    }

    pub fn record(&self, unit: &Path, time: Time) {
        let mut heard = self.heard.locked();
        heard.last.insert(hash(unit), (time, true));
        if heard.last.len() > MAX_ENTRIES {
            let mut times = Vec::from_iter(heard.last.values().map(|(time, _)| *time));
            let median = *times.select_nth_unstable(MAX_ENTRIES / 2).1;
            heard.last.retain(|_, (time, _)| *time > median);
            heard.lost_until = heard.lost_until.max(median);
        }
    }

    /// Events may have been lost, so any entry may have been read just now.
    pub(super) fn record_loss(&self) {
        self.heard.locked().lost_until = Time::now();
    }

    /// Runs `read`, whose reading of the file at `path` does not count as a use.
    pub fn as_own<T>(&self, path: &Path, read: impl FnOnce() -> T) -> T {
        self.note_own(path, None);
        let result = read();
        self.note_own(path, Some(Instant::now()));
        result
    }

    fn note_own(&self, path: &Path, ended: Option<Instant>) {
        let mut own = self.own.locked();
        // Any insert makes a full table grow, even that of a key that it has.
        if own.len() == own.capacity() {
            own.retain(|_, ended| is_recent(ended));
        }
        own.insert(hash(path), ended);
    }

    pub(super) fn is_own(&self, path: &Path) -> bool {
        self.own.locked().get(&hash(path)).is_some_and(is_recent)
    }

    /// The last read that was heard. It orders the entries.
    pub(super) fn last_heard(&self, unit: &Path) -> Time {
        let mut heard = self.heard.locked();
        let Some((time, is_seen)) = heard.last.get_mut(&hash(unit)) else {
            return Time(0);
        };
        *is_seen = true;
        *time
    }

    /// The last time at which it may have been read. It guards a removal.
    pub(super) fn last_possible(&self, unit: &Path) -> Time {
        let last_heard = self.last_heard(unit);
        last_heard.max(self.heard.locked().lost_until)
    }

    /// How long it takes until reads have been heard for `length`. Zero if no one listens.
    pub(super) fn until_heard_for(&self, length: Duration) -> Duration {
        let since = self.listening_since.get();
        since.map_or(Duration::ZERO, |it| length.saturating_sub(it.elapsed()))
    }

    /// How old an entry must look before we are sure that it was unused for `age`. Soon after the
    /// daemon's start we have only access times, which can be a day behind.
    pub(super) fn sure_age(&self, age: Duration) -> Duration {
        if self.until_heard_for(age.min(RELATIME)).is_zero() {
            age
        } else {
            age + RELATIME
        }
    }

    /// A sweep has ended, and has asked for every entry that still exists.
    pub(super) fn forget_unseen(&self) {
        let mut heard = self.heard.locked();
        heard.last.retain(|_, (_, is_seen)| std::mem::take(is_seen));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_own_reads_are_forgotten_once_their_events_have_come() {
        let (reads, long_ago) = (Reads::default(), Instant::now() - OWN_READ_WINDOW);
        for number in 0..10_000 {
            reads.note_own(number.to_string().as_ref(), None);
            reads.note_own(number.to_string().as_ref(), Some(long_ago));
        }
        assert!(reads.own.locked().capacity() < 100);
    }

    #[test]
    fn no_read_is_made_older_by_a_full_table_or_a_lost_queue() {
        let (reads, count) = (Reads::default(), MAX_ENTRIES as i64 + 100);
        (1..count).for_each(|n| reads.record(n.to_string().as_ref(), Time(n)));
        assert!(reads.heard.locked().last.len() <= MAX_ENTRIES);
        assert!((1..count).all(|n| reads.last_possible(n.to_string().as_ref()) >= Time(n)));
        let before = Time::now();
        reads.record_loss();
        assert!(reads.last_possible("never read".as_ref()) >= before);
    }
}
