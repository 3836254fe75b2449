//! What is remembered of one large output file between two looks.
//!
//! All of it is a hint. Without it a file is still bounded, but it is read again at each sweep, and
//! a log may wait longer or lose its compacted head.

use std::time::{Duration, Instant};

use super::history::LogHistory;
use crate::bound::Name;
use crate::config::Policy;
use crate::reconcile::WRITE_DELAY;
use crate::report::OutcomeKind;
use crate::sys::{OpenState, Stat, Time};

const MAX_BACK_OFF: Duration = Duration::from_millis(100);

/// Changes whenever a file's content does, unless within one tick of the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChangeToken {
    pub size: u64,
    pub modified: Time,
    changed: Time,
}

impl ChangeToken {
    pub fn of(stat: &Stat) -> ChangeToken {
        ChangeToken {
            size: stat.size,
            modified: stat.modified,
            changed: stat.changed,
        }
    }
}

/// Each with its subject.
pub type Outcomes = Vec<(String, OutcomeKind)>;

/// How the last look ended.
#[derive(Default)]
pub enum FilePhase {
    #[default]
    Unknown,
    /// Nothing more happens until the file changes.
    Settled(CachedVerdict),
    Failed(ChangeToken),
}

/// All that there is to report about a file as it was, under the name and limit that it had.
pub struct CachedVerdict {
    pub key: (ChangeToken, Name, usize),
    pub outcomes: Outcomes,
}

impl CachedVerdict {
    pub fn is_of(&self, stat: &Stat, name: Name, policy: &Policy) -> bool {
        self.key == (ChangeToken::of(stat), name, policy.max_bytes)
    }
}

/// All that the decision to leave an open log as it is depended on.
pub struct RestingLog {
    pub token: ChangeToken,
    /// Its path gives it its limit, and its pin must know where it is.
    pub path_hash: u64,
    pub has_hole: bool,
    pub excess: u64,
    pub is_volume_short: bool,
    pub needs_cut: bool,
    /// A later cut will free its excess.
    pub is_to_be_cut: bool,
}

/// Others had the file open at each look since some time.
#[derive(Clone, Copy)]
pub struct OpenSince {
    since: Instant,
    pub by: OpenState,
    /// The file's size when `by` was first seen.
    size: u64,
}

#[derive(Default)]
pub struct FileState {
    pub phase: FilePhase,
    pub held: Option<OpenSince>,
    /// The file as the last look left it, and since when it has been so.
    pub last_seen: Option<(ChangeToken, Instant)>,
    /// The next check for a close that came too early, and the delay that led to it.
    pub close_poll: Option<(Instant, Duration)>,
    /// Only for a log that was oversized.
    pub log: Option<Box<LogHistory>>,
    /// Set if a look has left it as it is, while a writer had it open.
    pub resting: Option<RestingLog>,
    /// The file as it was when its quiet moment began, and when that was.
    quiet: Option<(ChangeToken, Instant)>,
    /// Its size when it was first seen oversized and without a writer.
    size_at_first_close: Option<u64>,
    back_off_until: Option<Instant>,
}

impl FileState {
    /// Notes who else has the file open.
    pub fn note_users(&mut self, users: OpenState, stat: &Stat) {
        if users == OpenState::Closed {
            self.held = None;
            return;
        }
        if users == OpenState::Writers {
            self.quiet = None;
        }
        let held = self.held.get_or_insert(OpenSince {
            since: Instant::now(),
            by: users,
            size: stat.size,
        });
        if held.by != users {
            (held.by, held.size) = (users, stat.size);
        }
    }

    /// Notes that the file has no writer. Returns for how long it has been so, and unchanged.
    ///
    /// The file's own times cannot tell: a job may close its log long after its last write.
    pub fn note_no_writer(&mut self, stat: &Stat) -> Duration {
        let first_size = self.size_at_first_close.get_or_insert(stat.size);
        *first_size = stat.size.min(*first_size);
        let token = ChangeToken::of(stat);
        match self.quiet {
            Some((at, since)) if at == token => since.elapsed(),
            _ => {
                self.quiet = Some((token, Instant::now()));
                Duration::ZERO
            }
        }
    }

    pub fn note_rewritten(&mut self) {
        self.size_at_first_close = None;
    }

    /// Whether a writer has opened it again and added to it, while it waited to be rewritten.
    pub fn is_reopened(&self, stat: &Stat) -> bool {
        self.size_at_first_close
            .is_some_and(|size| stat.size > size)
    }

    /// Whether it has grown while only readers were seen to have it open.
    pub fn grew_under_readers(&self, stat: &Stat) -> bool {
        self.held
            .is_some_and(|held| held.by == OpenState::Readers && stat.size > held.size)
    }

    /// For how long others have been seen to have it open.
    pub fn held_for(&self) -> Option<Duration> {
        self.held.map(|held| held.since.elapsed())
    }

    pub fn has_hole(&self) -> bool {
        let last_cut = self.log.as_ref().and_then(|log| log.last_cut);
        last_cut.is_some_and(|cut| cut.has_hole)
    }

    /// Makes events wait 20 times as long as our work took: at least 25 ms, and at most 100 ms.
    pub fn back_off(&mut self, work: Duration) {
        let delay = (work * 20).clamp(WRITE_DELAY, MAX_BACK_OFF);
        self.back_off_until = Some(Instant::now() + delay);
    }

    pub fn back_off_left(&self) -> Option<Duration> {
        self.back_off_until?.checked_duration_since(Instant::now())
    }
}
