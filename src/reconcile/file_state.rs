//! What is remembered of each large output file, so that it is not read again while it stands still.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::Locked;
use crate::bound::Name;
use crate::error::Error;
use crate::report::OutcomeKind;
use crate::volume::{Id, Stat, Time};

/// Further files are still tended, but read at every sweep.
const MAX_STATES: usize = 16_384;
/// A file whose head was freed is remembered while it is small, in case its writer has started again.
const DORMANT: Duration = Duration::from_secs(3600);
const MAX_DORMANT: usize = 512;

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

#[derive(Clone, Default)]
pub struct FileState {
    born: Option<Time>,
    seen: bool,
    /// All that there is to say about the file as it was, under the name that it had.
    pub verdict: Option<(ChangeToken, Name, Outcomes)>,
    /// Our own attempt causes events, which must not lead to another.
    pub failed: Option<(ChangeToken, Error)>,
    /// Its size when we last left it.
    pub size: Option<u64>,
    /// Since when others have had it open.
    pub held_since: Option<Instant>,
    /// Only readers had it open at the last look.
    pub was_read: bool,
    /// When its writer should have had it to itself for long enough.
    pub rest_until: Option<Instant>,
    /// Its head was freed before.
    pub freed: bool,
    /// Its writer was seen to truncate it.
    pub restarts: bool,
}

impl FileState {
    /// What is left of its writer's rest.
    pub fn rest(&self) -> Option<Duration> {
        self.rest_until?.checked_duration_since(Instant::now())
    }
}

#[derive(Default)]
pub struct FileStates(Mutex<HashMap<Id, FileState>>);

impl FileStates {
    pub fn get(&self, stat: &Stat) -> FileState {
        let mut states = self.0.locked();
        match states
            .get_mut(&stat.id)
            .filter(|state| state.born == stat.born)
        {
            Some(state) => {
                state.seen = true;
                state.clone()
            }
            None => FileState {
                born: stat.born,
                seen: true,
                ..FileState::default()
            },
        }
    }

    pub fn put(&self, id: Id, state: FileState) {
        let mut states = self.0.locked();
        if states.len() < MAX_STATES
            || states.contains_key(&id)
            || state.failed.is_some() && states.len() < 2 * MAX_STATES
        {
            states.insert(id, state);
        }
    }

    /// A sweep has ended, and has asked for every file that still matters.
    pub fn forget_unseen(&self) {
        let mut states = self.0.locked();
        let has_room = states.len() < MAX_DORMANT;
        let may_restart = |state: &FileState| {
            state.freed
                && state
                    .rest_until
                    .is_some_and(|last| last.elapsed() < DORMANT)
        };
        states
            .retain(|_, state| std::mem::take(&mut state.seen) || (has_room && may_restart(state)));
        states.shrink_to_fit();
    }
}
