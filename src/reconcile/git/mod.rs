//! Git repositories below a root: what a killed git leaves in them, and what is wrong with them.
//!
//! The sidecar's image has no git, so it goes by names and a few small files. It removes debris,
//! and only reports a repository that is damaged.

mod debris;
mod layout;
mod repositories;
mod users;

pub use debris::clear_top;
pub use layout::may_be_repository;
pub use repositories::check_owner;

use super::pass::Pass;
use super::scheduler::Trigger;
use crate::sys::{Entry, Stat};

/// A walk has come to an entry. Returns whether it has been removed.
pub(super) fn reconcile(pass: &Pass, entry: Entry, stat: &Stat) -> bool {
    if pass.agenda.trigger == Trigger::Event {
        return false;
    }
    // A generator judges its own clones.
    if repositories::may_mark_one(entry, stat) && !pass.scope.spec.has_clones() {
        repositories::inspect(pass, entry, stat);
    }
    debris::clear(pass, entry, stat)
}
