//! One pass over a root that is open: a sweep, or a look at one path.
//!
//! Only code that walks, observes or applies gets a pass. A function that decides gets plain facts.
//! A pass leads to one root and to nothing above it.

use super::agenda::Agenda;
use super::output::Output;
use super::reporter::Reporter;
use super::root::Root;
use super::scope::Scope;
use crate::archive::Archive;
use crate::sys::Dir;

pub struct Pass<'a> {
    pub scope: Scope<'a>,
    pub reporter: &'a Reporter<'a>,
    pub agenda: &'a Agenda<'a>,
    /// What is remembered of the root.
    pub root: &'a Root,
    /// The root's directory. All paths are relative to it.
    pub dir: &'a Dir,
    pub(super) archive: Option<&'a Archive>,
}

impl<'a> Pass<'a> {
    /// What the log duty needs.
    pub(super) fn output(&self) -> Output<'a> {
        Output {
            scope: self.scope,
            reporter: self.reporter,
            agenda: self.agenda,
            files: &self.root.files,
            archive: self.archive,
            root: self.dir,
        }
    }
}
