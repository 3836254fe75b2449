//! The states of all large files of one root, and the sum by which its open logs exceed their
//! limits.
//!
//! A thread takes a file's state out to work on the file, and no other thread can until it is back.
//! The table has a fixed size. Files beyond it are read at each sweep, and get no `OPEN_SLACK`.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;
use std::time::Duration;

use super::pins::Pins;
use super::state::{FilePhase, FileState};
use super::unpinned::UnpinnedLogs;
use crate::Locked;
use crate::report::OutcomeKind;
use crate::sys::{Id, Stat, Time};

const MAX_STATES: usize = 16_384;
/// For the messages of all cached verdicts together.
const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// A log that we have cut is remembered this long while it is small, because its writer may come
/// back to fill in a header.
const DORMANT_TIME: Duration = Duration::from_secs(3600);
const MAX_DORMANT: usize = 512;

struct FileSlot {
    born: Option<Time>,
    /// Whether a look has asked for it since the last sweep ended.
    is_seen: bool,
    /// Its part of [`FileTable::excess`].
    excess: u64,
    /// `None` while it is taken.
    state: Option<FileState>,
}

/// How far the open logs of a root exceed their limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Excess {
    pub bytes: u64,
    pub logs: u64,
}

#[derive(Default)]
struct FileTable {
    slots: HashMap<Id, FileSlot>,
    excess: Excess,
    message_bytes: usize,
    /// What `OUTPUT_MAX_BYTES` leaves for that excess.
    budget_left: Option<u64>,
}

#[derive(Default)]
pub struct FileStates {
    table: Mutex<FileTable>,
    pub(super) pins: Pins,
    pub(super) unpinned: UnpinnedLogs,
}

/// The right to work on a file. Its state goes back when this is dropped.
pub struct Taken<'a> {
    from: &'a FileStates,
    id: Id,
    state: FileState,
}

impl FileStates {
    /// `None` while another thread has it.
    pub(super) fn take(&self, stat: &Stat) -> Option<Taken<'_>> {
        let mut table = self.table.locked();
        let slot = table.slots.entry(stat.id).or_insert_with(|| FileSlot {
            born: stat.born,
            is_seen: true,
            excess: 0,
            state: Some(FileState::default()),
        });
        slot.is_seen = true;
        let mut state = slot.state.take()?;
        // The number of an inode passes to a new file.
        let is_another_file = std::mem::replace(&mut slot.born, stat.born) != stat.born;
        table.message_bytes -= message_bytes(&state);
        if is_another_file {
            state = FileState::default();
        }
        Some(Taken {
            from: self,
            id: stat.id,
            state,
        })
    }

    pub(super) fn is_taken(&self, id: Id) -> bool {
        let table = self.table.locked();
        table
            .slots
            .get(&id)
            .is_some_and(|slot| slot.state.is_none())
    }

    /// Notes how far an open log exceeds its limit. Returns the sum for the root, and how large
    /// that may be, which is at most `slack`.
    pub(super) fn set_excess(&self, id: Id, bytes: u64, slack: u64) -> (Excess, u64) {
        let mut table = self.table.locked();
        table.set_excess(id, bytes);
        if table.slots.len() > MAX_STATES {
            return (table.excess, 0);
        }
        (table.excess, slack.min(table.budget_left.unwrap_or(slack)))
    }

    pub(super) fn clear_excess(&self, id: Id) {
        self.table.locked().set_excess(id, 0);
    }

    /// Returns true if the open logs were within the last figure, and exceed this one.
    pub(super) fn set_budget_left(&self, bytes: u64) -> bool {
        let mut table = self.table.locked();
        let before = table.budget_left.replace(bytes).unwrap_or(u64::MAX);
        bytes < table.excess.bytes && table.excess.bytes <= before
    }

    /// A sweep has ended, and has asked for every file that still matters.
    pub fn forget_unseen(&self) {
        let mut table = self.table.locked();
        let has_room = table.slots.len() < MAX_DORMANT;
        table.slots.retain(|_, slot| {
            let is_seen = std::mem::take(&mut slot.is_seen);
            let Some(state) = &mut slot.state else {
                return true;
            };
            if is_seen {
                return true;
            }
            // Its file is gone or small.
            slot.excess = 0;
            let is_recent = state
                .last_seen
                .is_some_and(|(_, at)| at.elapsed() < DORMANT_TIME);
            let Some(log) = &mut state.log else {
                return false;
            };
            log.compaction = None;
            has_room && is_recent && log.last_cut.is_some()
        });
        table.slots.shrink_to_fit();
        table.recount();
    }
}

impl FileTable {
    fn set_excess(&mut self, id: Id, bytes: u64) {
        if let Some(slot) = self.slots.get_mut(&id) {
            let before = std::mem::replace(&mut slot.excess, bytes);
            self.excess.bytes = self.excess.bytes + bytes - before;
            self.excess.logs = self.excess.logs + u64::from(bytes > 0) - u64::from(before > 0);
        }
    }

    fn recount(&mut self) {
        (self.excess, self.message_bytes) = (Excess::default(), 0);
        for slot in self.slots.values() {
            self.excess.bytes += slot.excess;
            self.excess.logs += u64::from(slot.excess > 0);
            self.message_bytes += slot.state.as_ref().map_or(0, message_bytes);
        }
    }
}

/// About how much memory a cached verdict takes.
fn message_bytes(state: &FileState) -> usize {
    let FilePhase::Settled(verdict) = &state.phase else {
        return 0;
    };
    let text = |kind: &OutcomeKind| match kind {
        OutcomeKind::Finding(error) | OutcomeKind::Note(error) | OutcomeKind::Warning(error) => {
            error.message.len() + error.cure.as_ref().map_or(0, |cure| cure.len())
        }
        OutcomeKind::Done(_) | OutcomeKind::Planned(_) => 0,
    };
    let outcomes = verdict.outcomes.iter();
    outcomes
        .map(|outcome| size_of_val(outcome) + outcome.0.len() + text(&outcome.1))
        .sum()
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        let mut table = self.from.table.locked();
        let mut state = std::mem::take(&mut self.state);
        // If we forgot a failure, each event that the attempt caused would lead to another.
        let max_states = match state.phase {
            FilePhase::Failed(_) => 2 * MAX_STATES,
            _ => MAX_STATES,
        };
        let is_empty = state.last_seen.is_none() && matches!(state.phase, FilePhase::Unknown);
        if table.slots.len() > max_states || is_empty {
            table.set_excess(self.id, 0);
            table.slots.remove(&self.id);
            return;
        }
        if table.message_bytes + message_bytes(&state) > MAX_MESSAGE_BYTES {
            state.phase = FilePhase::Unknown;
        }
        table.message_bytes += message_bytes(&state);
        if let Some(slot) = table.slots.get_mut(&self.id) {
            slot.state = Some(state);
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
    use std::time::Instant;

    use super::super::state::ChangeToken;
    use super::*;

    #[test]
    fn a_state_has_one_owner_and_outlasts_a_sweep_while_it_is_taken() {
        let (states, stat) = (FileStates::default(), Stat::of_path(".".as_ref()).unwrap());
        let mut taken = states.take(&stat).unwrap();
        taken.last_seen = Some((ChangeToken::of(&stat), Instant::now()));
        taken.log.get_or_insert_default().was_freed = true;
        assert!(states.take(&stat).is_none());
        states.forget_unseen();
        states.forget_unseen();
        drop(taken);
        assert!(states.take(&stat).unwrap().log.as_ref().unwrap().was_freed);
        let mut reborn = stat;
        reborn.born = Some(Time(1));
        assert!(states.take(&reborn).unwrap().log.is_none());
    }
}
