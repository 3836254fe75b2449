//! What is remembered of a root's clones, since a sealed one cannot be looked into.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::Mutex;
use std::time::Instant;

use crate::volume::{Id, Process};

#[derive(Default)]
pub struct Clones {
    pub(super) sizes: Mutex<HashMap<CString, Size>>,
    /// When an eviction had to be undone. Its renames are events, which must not lead to another.
    pub(super) kept: Mutex<HashMap<Id, Instant>>,
    /// The process that stood in a clone last. It is asked first, which spares a scan of `/proc`.
    pub(super) occupant: Mutex<Option<Process>>,
}

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub id: Id,
    pub allocated: u64,
    /// Measuring may take a tenth of the time.
    pub rest_until: Instant,
}
