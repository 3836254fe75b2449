//! What the duties need from whoever runs them.
//!
//! The defaults do all work at once on the calling thread, as `once` does. The daemon overrides them.

use std::path::Path;
use std::time::Duration;

use crate::sys::Id;

/// A file that is being written gets this long to be closed, before it is treated as open.
pub const WRITE_DELAY: Duration = Duration::from_millis(25);

/// Why a path is looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// The first sweep, which also looks for what a kill left.
    Start,
    /// A sweep that someone is waiting for.
    Barrier,
    Sweep,
    Event,
    /// Long work that was handed off. A barrier may be waiting for it.
    Handoff,
}

impl Trigger {
    /// Whether someone may be waiting for this pass. It then retries a busy path itself.
    pub(super) fn is_patient(self) -> bool {
        matches!(self, Trigger::Start | Trigger::Barrier | Trigger::Handoff)
    }
}

/// How costly a piece of work is. Each kind has its own thread, so slow work cannot delay a repair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cost {
    /// A few system calls.
    Repair,
    /// Time and memory in proportion to the limit.
    Cut,
    /// Time in proportion to a file or a tree, or many times the limit in memory.
    Long,
}

/// A root is named by its index, and paths are relative to it.
pub trait Scheduler {
    /// Called often during long work. True asks for it to be given up.
    fn is_cancelled(&self) -> bool;

    /// A pass has nothing to do until its next retry is due.
    fn pause(&self, length: Duration) {
        std::thread::sleep(length);
    }

    /// A directory is about to be listed. True if its changes went unseen until now.
    fn watch(&self, _root: usize, _path: &Path, _id: Id) -> bool {
        false
    }

    /// Asks for another look.
    fn later(&self, _root: usize, _path: &Path, _delay: Duration) {}

    /// Whether another thread does work of this cost, and has room for more.
    fn can_hand_off(&self, _cost: Cost) -> bool {
        false
    }

    /// Offers work of this cost to someone else. False means: do it now.
    fn hand_off(&self, _root: usize, _path: &Path, _cost: Cost) -> bool {
        false
    }

    /// Asks for an early sweep.
    fn sweep_soon(&self, _root: usize) {}
}
