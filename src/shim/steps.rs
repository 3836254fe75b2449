//! The command line that a shim was called with, as the code of one generator sees it.
//!
//! Stdout and stderr belong to the program. A step writes to stderr only to say why it fails the run.
//! All else goes into the report, and so is lost if no daemon listens.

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
