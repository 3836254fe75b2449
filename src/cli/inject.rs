//! `tailbound inject`: manifests with tailbound added or taken out.

use std::process::ExitCode;

use crate::error::{Error, Reason, Result};

#[derive(Debug, clap::Args)]
pub struct Options {}

pub fn run(_: &Options) -> Result<ExitCode> {
    Err(Error::new(Reason::BadRequest, "inject is not built yet"))
}
