//! The seam through which a generator's own code takes part in the run of a program.
//!
//! Stdout and stderr belong to the program. A step writes to stderr only to say why it fails the run.
//! All else goes into the report, and so is lost if no daemon listens.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use crate::config::Settings;
use crate::error::Result;
use crate::report::shims::{RunOutcome, ShimReport, Subject};
use crate::sys::Ended;

/// What the caller asked for.
pub struct Call {
    /// The program's bare name, such as `git`.
    pub name: String,
    /// The real program. The path is absolute, so a step may change the working directory.
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

pub trait Steps {
    /// The application and repository that a run works on, as far as they can be told.
    fn subject(&self, call: &Call) -> Subject;

    /// Chooses how to run a program whose rule has `steps`, and takes those that come before it.
    fn begin<'a>(&self, settings: &'a Settings, call: &'a Call) -> Way<'a>;
}

pub enum Way<'a> {
    /// As if it had no steps.
    Plain,
    /// It has no steps, but its run is recorded.
    Recorded,
    Repairing(Box<dyn Repairing + 'a>),
    /// It leaves no temporary file, and no process if it fails.
    Contained(Box<dyn Contained>),
}

/// Runs the program itself, on the caller's streams, and perhaps again after a repair.
pub trait Repairing {
    /// It fails only if the program cannot be started.
    fn run(&self, report: &mut ShimReport) -> io::Result<(Ended, RunOutcome)>;
}

pub trait Contained {
    /// The steps that leave something to clean up. Returns the arguments for the program.
    fn start(&mut self, settings: &Settings, call: &Call) -> Vec<OsString>;

    /// The steps after a success.
    fn publish(self: Box<Self>) -> Result<()>;
}
