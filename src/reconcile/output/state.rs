//! What is remembered of each large output file, so that it is not read again while it stands
//! still.
//!
//! A thread takes a file's state out to work on the file, and no other can until it is back.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::tracked::Tracked;
use crate::Locked;
use crate::bound::Name;
use crate::config::Policy;
use crate::report::OutcomeKind;
use crate::sys::{Id, OpenState, Stat, Time};

/// Further files are still bounded, but read at every sweep.
const MAX_STATES: usize = 16_384;
/// A file whose head was freed is remembered while it is small, in case its writer has started
/// again.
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

/// Where the last look left a file.
#[derive(Default)]
pub enum Phase {
    #[default]
    Unknown,
    /// Nothing more happens until it changes.
    Settled(Verdict),
    /// Others have it open.
    Held(Held),
    /// The look failed, and left it so.
    Failed(ChangeToken),
}

/// All that there is to say about a file as it was, under the name and limit that it had.
pub struct Verdict {
    pub key: (ChangeToken, Name, usize),
    pub outcomes: Outcomes,
}

impl Verdict {
    pub fn is_of(&self, stat: &Stat, name: Name, policy: &Policy) -> bool {
        self.key == (ChangeToken::of(stat), name, policy.max_bytes)
    }
}

#[derive(Clone, Copy)]
pub struct Held {
    pub since: Instant,
    pub by: OpenState,
    /// While it stays so and a writer has it open, there is nothing to do.
    pub done_at: Option<ChangeToken>,
}

#[derive(Default)]
pub struct FileState {
    pub phase: Phase,
    /// As we last left it, and since when it has been so.
    pub left: Option<(ChangeToken, Instant)>,
    /// When its writer should have had it to itself for long enough.
    pub rest_until: Option<Instant>,
    /// Only for a log that was oversized.
    pub log: Option<Box<Tracked>>,
}

impl FileState {
    /// What is left of its writer's rest.
    pub fn rest(&self) -> Option<Duration> {
        self.rest_until?.checked_duration_since(Instant::now())
    }

    /// For how long others have been seen to have it open.
    pub fn held_for(&self) -> Option<Duration> {
        match &self.phase {
            Phase::Held(held) => Some(held.since.elapsed()),
            _ => None,
        }
    }

    /// Only readers had it open at the last look.
    pub fn was_read(&self) -> bool {
        matches!(&self.phase, Phase::Held(held) if held.by == OpenState::Readers)
    }

    fn may_restart(&self) -> bool {
        self.log
            .as_ref()
            .is_some_and(|log| log.freed || log.left.is_some())
            && self.rest_until.is_some_and(|it| it.elapsed() < DORMANT)
    }
}

struct Slot {
    born: Option<Time>,
    /// Since the last sweep ended.
    seen: bool,
    /// `None` while it is taken.
    state: Option<FileState>,
}

#[derive(Default)]
pub struct FileStates(Mutex<HashMap<Id, Slot>>);

/// The right to work on a file. Its state goes back when this is dropped.
pub struct Taken<'a> {
    from: &'a FileStates,
    id: Id,
    state: FileState,
}

impl FileStates {
    /// `None` while another thread has it.
    pub fn take(&self, stat: &Stat) -> Option<Taken<'_>> {
        let mut slots = self.0.locked();
        let slot = slots.entry(stat.id).or_insert_with(|| Slot {
            born: stat.born,
            seen: true,
            state: Some(FileState::default()),
        });
        slot.seen = true;
        let state = slot.state.take()?;
        // The number of an inode passes to a new file.
        let is_same = std::mem::replace(&mut slot.born, stat.born) == stat.born;
        Some(Taken {
            from: self,
            id: stat.id,
            state: if is_same { state } else { FileState::default() },
        })
    }

    /// A sweep has ended, and has asked for every file that still matters.
    pub fn forget_unseen(&self) {
        let mut slots = self.0.locked();
        let has_room = slots.len() < MAX_DORMANT;
        let unseen = slots.values_mut().filter(|slot| !slot.seen);
        for log in unseen.filter_map(|slot| slot.state.as_mut()?.log.as_mut()) {
            // Its file is gone or small, and other files need the memory.
            log.head = None;
        }
        let is_kept = |state: &FileState| has_room && state.may_restart();
        slots.retain(|_, it| std::mem::take(&mut it.seen) || it.state.as_ref().is_none_or(is_kept));
        slots.shrink_to_fit();
    }
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        let mut slots = self.from.0.locked();
        // A failure that is forgotten is tried again at each of its own events.
        let room = match self.state.phase {
            Phase::Failed(_) => 2 * MAX_STATES,
            _ => MAX_STATES,
        };
        let is_empty = self.state.left.is_none() && matches!(self.state.phase, Phase::Unknown);
        if slots.len() > room || is_empty {
            slots.remove(&self.id);
        } else if let Some(slot) = slots.get_mut(&self.id) {
            slot.state = Some(std::mem::take(&mut self.state));
        }
    }
}

impl Deref for Taken<'_> {
    type Target = FileState;

    fn deref(&self) -> &FileState {
        &self.state
    }
}

impl DerefMut for Taken<'_> {
    fn deref_mut(&mut self) -> &mut FileState {
        &mut self.state
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_has_one_owner_and_outlasts_a_sweep_while_it_is_taken() {
        let (states, stat) = (FileStates::default(), Stat::of_path(".".as_ref()).unwrap());
        let mut taken = states.take(&stat).unwrap();
        taken.left = Some((ChangeToken::of(&stat), Instant::now()));
        taken.log.get_or_insert_default().restarts = true;
        assert!(states.take(&stat).is_none());
        states.forget_unseen();
        states.forget_unseen();
        drop(taken);
        assert!(states.take(&stat).unwrap().log.as_ref().unwrap().restarts);
        let mut reborn = stat;
        reborn.born = Some(Time(1));
        assert!(states.take(&reborn).unwrap().log.is_none());
    }
}
