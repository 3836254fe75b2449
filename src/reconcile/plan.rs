//! What a duty wants done, and the one step that does it. A dry run differs here alone.

use std::path::{Path, PathBuf};

use super::context::Context;
use crate::error::Result;
use crate::report::{Action, OutcomeKind};

/// The bytes that a change dropped or freed. `None` if its check found things no longer as they
/// were planned for, and so it changed nothing.
pub type Changed = Result<Option<u64>>;

/// Takes the result of the action with this index.
pub type Results<'a> = &'a mut dyn FnMut(usize, Changed);

/// Actions, and the change that checks each of them again and carries it out.
#[must_use]
pub struct Plan<'a> {
    actions: Vec<(PathBuf, Action)>,
    change: Box<dyn FnOnce(Results) + 'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Applied {
    Done,
    /// A dry run would have done it.
    Planned,
    /// Someone came between the look and the change.
    Outdated,
}

impl<'a> Plan<'a> {
    pub fn new(path: &Path, action: Action, change: impl FnOnce() -> Changed + 'a) -> Plan<'a> {
        Plan::batch(vec![(path.into(), action)], |results| results(0, change()))
    }

    /// Several actions that share their checks. One that gets no result counts as outdated.
    pub fn batch(actions: Vec<(PathBuf, Action)>, change: impl FnOnce(Results) + 'a) -> Plan<'a> {
        let change = Box::new(change);
        Plan { actions, change }
    }

    /// Applies a plan of one action.
    pub fn apply(self, cx: &Context) -> Result<Applied> {
        self.apply_each(cx).remove(0)
    }

    /// Applies it, and records what was done. Failures are left to the caller.
    pub fn apply_each(self, cx: &Context) -> Vec<Result<Applied>> {
        let Plan { actions, change } = self;
        if cx.dry_run {
            let plan = |(path, action): (PathBuf, Action)| {
                cx.record(&path, "", OutcomeKind::Planned(action));
                Ok(Applied::Planned)
            };
            return actions.into_iter().map(plan).collect();
        }
        let mut applied = vec![Ok(Applied::Outdated); actions.len()];
        change(&mut |index, changed| {
            let (path, action) = &actions[index];
            match changed {
                Ok(Some(bytes)) => {
                    let done = Action::new(action.kind, bytes, &action.reason);
                    cx.record(path, "", OutcomeKind::Done(done));
                    applied[index] = Ok(Applied::Done);
                }
                Ok(None) => cx.left_alone(path, "was used or changed meanwhile"),
                Err(error) => applied[index] = Err(error),
            }
        });
        applied
    }
}
