//! `tailbound launch`: a program with the shims first on its `PATH`.

use std::process::ExitCode;

use crate::error::{Error, Reason, Result};

#[derive(Debug, clap::Args)]
pub struct Options {}

pub fn run(_: &Options) -> Result<ExitCode> {
    Err(Error::new(Reason::BadRequest, "launch is not built yet"))
}
