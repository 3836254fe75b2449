//! What a shim does before and after its program.
//!
//! Steps run in the shim's own process, on its only thread, and not in a dry run. They write
//! nothing to stdout or stderr: what they have to say goes into the report. A signal that ends the
//! shim in a step does so at once, so start any helper program with `sys::tied_to_us`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitStatus;

use crate::report::shims::ShimReport;

/// What the caller asked for.
pub struct Call {
    /// The program's bare name, such as `git`.
    pub name: String,
    /// The real program. The path is absolute, so a step may change the working directory.
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

/// A run of the program that has ended.
pub struct Attempt {
    pub status: ExitStatus,
    /// Whether [`After::Retry`] will be obeyed. It is false for the second attempt, after a
    /// success, once a signal has asked the program to stop, and if the caller has seen stdout.
    pub can_retry: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Before {
    /// The program takes the place of the shim: nothing is bounded, and there is no `after`.
    Exec,
    Run,
    /// Holds the first attempt's output back, so that the caller sees only the attempt that counts.
    /// Not for a command that reads stdin, or whose caller waits for output while it runs.
    RunRetryable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum After {
    /// The caller gets this attempt's output and exit.
    Finish,
    /// This attempt's output is discarded, and the program runs once more.
    Retry,
}

pub trait Steps {
    /// Called once. The program starts in the working directory that this leaves behind.
    fn before(&mut self, call: &Call, report: &mut ShimReport) -> Before;

    /// Called after each attempt. The steps are dropped before the caller gets the last one.
    fn after(&mut self, call: &Call, attempt: &Attempt, report: &mut ShimReport) -> After;
}
