//! Removes what is provably idle: whole, or not at all.
//!
//! One check guards every removal here, and only its positive answer permits one. It runs several
//! times: cheaply to propose a removal, in full to decide it, and in full again once the tree has
//! been renamed to trash. So a removal is slow, and a tree that is in use costs almost nothing.

mod batch;
mod change;
mod check;
mod criteria;
mod holders;
mod loans;
mod parents;

use std::path::Path;

pub use batch::Batch;
pub use change::{Disguise, Method, Removal};
pub use criteria::{IdleCriteria, KeepReason};

use super::apply::{Act, Applied};
use super::pass::Pass;
use crate::report::{Action, ActionKind};
use crate::sys::{Entry, Stat, Type};
use check::Depth;

/// The removal of a tree that is old enough. Whether anyone holds it is asked in its [`Batch`].
pub fn propose(
    pass: &Pass,
    entry: Entry,
    stat: &Stat,
    idle: IdleCriteria,
    method: Method,
    mut action: Action,
) -> Result<Act<Removal>, KeepReason> {
    if stat.kind == Type::Socket {
        return Err(KeepReason::Recent);
    }
    let extent = check::tree(pass, entry, &idle, Depth::Age)?;
    action.bytes = extent.bytes.unwrap_or(action.bytes);
    let removal = Removal {
        path: entry.path.into(),
        seen: *stat,
        idle,
        method,
        extent,
    };
    Ok(Act::new(entry.path, action, removal))
}

/// The removal, or `None` once it has been said why the tree stays.
pub fn or_report(
    pass: &Pass,
    path: &Path,
    stat: &Stat,
    proposed: Result<Act<Removal>, KeepReason>,
) -> Option<Act<Removal>> {
    let report = |reason| batch::report(pass, path, stat, reason);
    proposed.map_err(report).ok()
}

/// Proposes and removes one entry. Returns whether it has gone.
pub fn remove_one(
    pass: &Pass,
    entry: Entry,
    stat: &Stat,
    idle: IdleCriteria,
    method: Method,
    action: Action,
) -> bool {
    let proposed = propose(pass, entry, stat, idle, method, action);
    let mut batch = Batch::default();
    if let Some(removal) = or_report(pass, entry.path, stat, proposed) {
        batch.push(removal);
    }
    let mut results = batch.remove(pass).into_iter();
    results.any(|(_, applied)| applied == Applied::Done)
}

/// Deletes what an earlier run renamed to trash. Someone may have got in just before that rename.
pub(super) fn finish_trash(pass: &Pass, entry: Entry, stat: &Stat) {
    let idle = IdleCriteria {
        is_renamed: true,
        sealed_is_idle: true,
        ..IdleCriteria::ANY_AGE
    };
    let action = Action::new(ActionKind::Recovery, 0, "its removal was interrupted");
    remove_one(pass, entry, stat, idle, Method::FinishTrash, action);
}

/// Whether a unit holds paths that have rules of their own, and so never goes whole.
pub(super) fn is_divided(pass: &Pass, entry: Entry) -> bool {
    check::tree(pass, entry, &IdleCriteria::ANY_AGE, Depth::Age) == Err(KeepReason::Divided)
}
