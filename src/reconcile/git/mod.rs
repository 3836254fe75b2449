//! Git repositories below a root: what a killed git leaves in them, and what is wrong with them.
//!
//! The sidecar's image has no git, so it goes by names and a few small files. It removes debris,
//! and only reports a repository that is damaged.

mod debris;
mod inspect;
mod layout;
mod users;

pub use debris::clear_top;
pub use inspect::check_owner;
pub use layout::may_be_repository;

use super::pass::Pass;
use super::scheduler::Trigger;
use crate::sys::{Entry, Stat};

/// A walk has come to an entry. Returns whether it has been removed.
pub(super) fn reconcile(pass: &Pass, entry: Entry, stat: &Stat) -> bool {
    if pass.agenda.trigger == Trigger::Event {
        return false;
    }
    // A generator judges its own clones.
    if inspect::may_mark_repository(entry, stat) && !pass.scope.spec.has_clones() {
        inspect::check_marked(pass, entry, stat);
    }
    debris::clear(pass, entry, stat)
}
