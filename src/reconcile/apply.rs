//! The one place where tailbound changes a volume: check again, change, report.
//!
//! The daemon, `once`, `doctor` and the shims all come here, and a dry run differs only here. This
//! module knows nothing of any one change, so each [`Change`] must bring its own check.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::report::Action;

/// A change that a duty wants, and how it is reported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Act<C> {
    pub path: PathBuf,
    /// Its bytes are an estimate, which only a dry run reports.
    pub action: Action,
    pub change: C,
}

impl<C> Act<C> {
    pub fn new(path: &Path, action: Action, change: C) -> Act<C> {
        Act {
            path: path.into(),
            action,
            change,
        }
    }
}

/// A change as plain data. `Target` holds what it needs to be made, such as open descriptors.
pub trait Change<Target>: Sized {
    /// Whether the facts on which it was decided still hold. Only `Ok(true)` lets it go ahead.
    fn recheck(&self, target: &mut Target) -> Result<bool>;

    /// Makes the change, and returns the bytes that it dropped or freed. `None` if another process
    /// came between the check and the change, so that it was not made.
    fn perform(&self, target: &mut Target) -> Result<Option<u64>>;

    /// One answer for each act. Changes that can share a costly check override this.
    fn recheck_all(acts: &[Act<Self>], target: &mut Target) -> Vec<Result<bool>> {
        acts.iter().map(|act| act.change.recheck(target)).collect()
    }
}

/// Where [`apply`] reports to.
pub trait Sink {
    fn done(&self, path: &Path, action: Action);

    fn failed(&self, path: &Path, action: &Action, error: Error);

    fn is_dry_run(&self) -> bool;

    /// A dry run would have done it.
    fn planned(&self, _path: &Path, _action: Action) {}

    /// It was not done, because the facts had changed.
    fn outdated(&self, _path: &Path) {}
}

/// How an act ended. The sink has been told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Applied {
    Done,
    /// A dry run would have done it.
    Planned,
    /// Another process came between the look and the change.
    Outdated,
    Failed,
}

/// [`apply_all`] for one act.
pub fn apply<C: Change<T>, T>(act: &Act<C>, target: &mut T, sink: &dyn Sink) -> Applied {
    apply_all(std::slice::from_ref(act), target, sink)[0]
}

/// Checks each act again, makes those that still hold, and reports how each ended.
pub fn apply_all<C: Change<T>, T>(
    acts: &[Act<C>],
    target: &mut T,
    sink: &dyn Sink,
) -> Vec<Applied> {
    if sink.is_dry_run() {
        for act in acts {
            sink.planned(&act.path, act.action.clone());
        }
        return vec![Applied::Planned; acts.len()];
    }
    let checks = C::recheck_all(acts, target);
    let mut applied = Vec::with_capacity(acts.len());
    for (act, check) in acts.iter().zip(checks) {
        let changed = match check {
            Ok(true) => act.change.perform(target),
            Ok(false) => Ok(None),
            Err(error) => Err(error),
        };
        applied.push(report(&act.path, &act.action, changed, sink));
    }
    applied
}

fn report(path: &Path, action: &Action, changed: Result<Option<u64>>, sink: &dyn Sink) -> Applied {
    match changed {
        Ok(Some(bytes)) => {
            sink.done(path, Action::new(action.kind, bytes, &action.reason));
            Applied::Done
        }
        Ok(None) => {
            sink.outdated(path);
            Applied::Outdated
        }
        Err(error) => {
            sink.failed(path, action, error);
            Applied::Failed
        }
    }
}
