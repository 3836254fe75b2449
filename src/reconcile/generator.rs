//! The seam for a generator that has its own ways with a cache.
//!
//! Its clones (`clone: true` in a rule) cannot be judged by their file times, so the generic duties
//! ask it. It only proposes removals: each still passes the one removal check.

use super::apply::Act;
use super::pass::Pass;
use super::removal::{KeepReason, Removal};
use super::room::Usage;
use crate::config::Policy;
use crate::report::Action;
use crate::report::shims::ShimReport;
use crate::sys::{Entry, Stat, Time};

/// A wish to remove an entry of a cache.
pub struct Eviction {
    /// It stays if it was used after this.
    pub unused_since: Time,
    /// A person has named this entry.
    pub is_ordered: bool,
    pub action: Action,
}

/// One for each root that has clones.
pub trait Generator: Send + Sync {
    fn begin_sweep(&self, pass: &Pass);

    fn end_sweep(&self, pass: &Pass);

    /// An event named a unit, or it asked for another look.
    fn changed(&self, pass: &Pass, entry: Entry, stat: &Stat, policy: &Policy);

    /// A sweep has come to a unit that is a file. Returns whether it was damaged, and has gone.
    fn remove_if_damaged(&self, pass: &Pass, file: Entry, stat: &Stat) -> bool;

    /// The removal of a clone that must go whatever the budget.
    fn if_broken(&self, pass: &Pass, clone: Entry, stat: &Stat) -> Option<Act<Removal>>;

    /// The removal of a clone that is not in use.
    fn if_idle(
        &self,
        pass: &Pass,
        clone: Entry,
        stat: &Stat,
        eviction: Eviction,
    ) -> Result<Act<Removal>, KeepReason>;

    /// The size and last use of a clone. `walk` does the generic duties inside it, and measures it.
    fn measure(
        &self,
        pass: &Pass,
        clone: Entry,
        stat: &Stat,
        walk: &mut dyn FnMut() -> Usage,
    ) -> Usage;

    fn shim_reported(&self, report: &ShimReport);
}
