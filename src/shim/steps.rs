//! The command line that a shim was called with, as the code of one generator sees it.
//!
//! Steps around a program write nothing to stdout or stderr, which belong to the program. What they
//! have to say goes into the report, and so is lost if no daemon listens.

use std::ffi::OsString;
use std::path::PathBuf;

/// What the caller asked for.
pub struct Call {
    /// The program's bare name, such as `git`.
    pub name: String,
    /// The real program. The path is absolute, so a step may change the working directory.
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}
