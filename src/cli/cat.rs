//! `tailbound cat`: all of a log that is still known.

use std::path::Path;
use std::process::ExitCode;

use crate::config::Settings;
use crate::error::{Error, Reason, Result};

pub fn run(_settings: &Settings, _path: &Path) -> Result<ExitCode> {
    Err(Error::new(Reason::Unsupported, "not built yet"))
}
