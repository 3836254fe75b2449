//! Writes to stdout and stderr.
//!
//! Unlike `print!`, nothing here panics if the reader has gone. A failed write to stdout is an
//! error. A failed write to stderr is ignored, because there is nowhere left to report it.

use std::io::Write;

use serde::Serialize;

use crate::error::{ErrorContext, Result};

pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout();
    let written = stdout.write_all(bytes.as_ref());
    let flushed = written.and_then(|()| stdout.flush());
    flushed.context("write to stdout")
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string(value).expect("keys that are strings") + "\n")
}

/// Writes a line to stderr.
pub fn say(line: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Writes a line to stderr, behind our name.
pub fn warn(message: impl std::fmt::Display) {
    say(format!("tailbound: {message}"));
}
