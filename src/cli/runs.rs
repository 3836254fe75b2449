//! `tailbound runs`: the shims' recent runs.

use std::process::ExitCode;

use crate::error::{Error, Reason, Result};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

pub fn run(_: &crate::config::Settings, _: &Options) -> Result<ExitCode> {
    Err(Error::new(Reason::BadRequest, "runs is still to be built"))
}
