//! What is remembered of each large output file, so that it is not read again while it stands still.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::Locked;
use crate::bound::Name;
use crate::error::Error;
use crate::report::What;
use crate::volume::{Id, Stat, Time};

/// Further files are still tended, but read at every sweep.
const MAX_MEMOS: usize = 16_384;
/// A file whose head was freed is remembered while it is small, in case its writer has started again.
const DORMANT: Duration = Duration::from_secs(3600);
const MAX_DORMANT: usize = 512;

/// Changes whenever a file's content does, unless within one tick of the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub size: u64,
    pub modified: Time,
    changed: Time,
}

impl Stamp {
    pub fn of(stat: &Stat) -> Stamp {
        Stamp {
            size: stat.size,
            modified: stat.modified,
            changed: stat.changed,
        }
    }
}

/// Each with its subject.
pub type Outcomes = Vec<(String, What)>;

#[derive(Clone, Default)]
pub struct Memo {
    born: Option<Time>,
    seen: bool,
    /// All that there is to say about the file as it was, under the name that it had.
    pub verdict: Option<(Stamp, Name, Outcomes)>,
    /// Our own attempt causes events, which must not lead to another.
    pub failed: Option<(Stamp, Error)>,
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

impl Memo {
    /// What is left of its writer's rest.
    pub fn rest(&self) -> Option<Duration> {
        self.rest_until?.checked_duration_since(Instant::now())
    }
}

#[derive(Default)]
pub struct Memos(Mutex<HashMap<Id, Memo>>);

impl Memos {
    pub fn get(&self, stat: &Stat) -> Memo {
        let mut memos = self.0.locked();
        match memos
            .get_mut(&stat.id)
            .filter(|memo| memo.born == stat.born)
        {
            Some(memo) => {
                memo.seen = true;
                memo.clone()
            }
            None => Memo {
                born: stat.born,
                seen: true,
                ..Memo::default()
            },
        }
    }

    pub fn put(&self, id: Id, memo: Memo) {
        let mut memos = self.0.locked();
        if memos.len() < MAX_MEMOS
            || memos.contains_key(&id)
            || memo.failed.is_some() && memos.len() < 2 * MAX_MEMOS
        {
            memos.insert(id, memo);
        }
    }

    /// A sweep has ended, and has asked for every file that still matters.
    pub fn forget_unseen(&self) {
        let mut memos = self.0.locked();
        let has_room = memos.len() < MAX_DORMANT;
        let may_restart = |memo: &Memo| {
            memo.freed && memo.rest_until.is_some_and(|last| last.elapsed() < DORMANT)
        };
        memos.retain(|_, memo| std::mem::take(&mut memo.seen) || (has_room && may_restart(memo)));
        memos.shrink_to_fit();
    }
}
