//! Passes a closure to `apply`, until each change of this duty is data.

use std::path::Path;

use super::Output;
use crate::error::Result;
pub use crate::reconcile::Applied;
use crate::reconcile::{Act, Change, apply};
use crate::report::Action;

pub type Changed = Result<Option<u64>>;
type Work<'a> = Option<Box<dyn FnOnce() -> Changed + 'a>>;

pub struct Plan<'a>(Act<()>, Work<'a>);

impl Change<Work<'_>> for () {
    fn recheck(&self, _: &mut Work) -> Result<bool> {
        Ok(true)
    }

    fn perform(&self, work: &mut Work) -> Changed {
        work.take().map_or(Ok(None), |work| work())
    }
}

impl<'a> Plan<'a> {
    pub fn new(path: &Path, action: Action, change: impl FnOnce() -> Changed + 'a) -> Plan<'a> {
        Plan(Act::new(path, action, ()), Some(Box::new(change)))
    }

    pub fn apply(mut self, cx: &Output) -> Result<Applied> {
        Ok(apply(&self.0, &mut self.1, cx.reporter))
    }
}
