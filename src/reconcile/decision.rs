//! What a duty has decided about one path, as data.
//!
//! A duty first observes, then calls a function that turns the facts into a [`Decision`]. That
//! function does no I/O, so a table can test it. The price is that the facts can be out of date by
//! the time of the act, so [`apply`](super::apply::apply) checks again.

use std::time::Duration;

use super::apply::Act;
use super::scheduler::Cost;
use crate::error::Error;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision<C> {
    Skip(Skip),
    /// Look again after this long.
    Retry(Duration),
    /// Let the thread that does work of this cost look at it.
    HandOff(Cost),
    Act(Act<C>),
}

/// Why nothing is done, and who needs to know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Skip {
    /// An ordinary reason, for the debug log. It completes "it …".
    Because(&'static str),
    /// Worth knowing, and no fault.
    Note(Error),
    /// A person must act.
    Finding(Error),
}

impl<C> Decision<C> {
    /// `why` completes "it …".
    pub fn skip(why: &'static str) -> Decision<C> {
        Decision::Skip(Skip::Because(why))
    }
}
