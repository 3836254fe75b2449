//! Git repositories below a root: what a killed git leaves in them, and what is wrong with them.

mod debris;
mod layout;
mod repositories;
mod users;

pub use debris::{clear_top, is_fetching};
pub use layout::is_repository;
pub use repositories::{check_owner, forget_removed, name};

use super::context::Context;
use super::scheduler::Trigger;
use crate::sys::{Dir, Entry, Stat};

/// A walk has come to an entry. Returns whether it went.
pub fn reconcile(cx: &Context, root: &Dir, entry: Entry, stat: &Stat) -> bool {
    if cx.trigger == Trigger::Event {
        return false;
    }
    // A generator's own clones are judged by its own ways.
    if !cx.root.spec.has_clones() {
        repositories::inspect(cx, root, entry, stat);
    }
    debris::clear(cx, root, entry, stat)
}
