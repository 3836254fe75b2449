//! `tailbound exec` and the shims: a program with bounded stdout and stderr.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use super::print::say;
use crate::config::Settings;
use crate::display;
use crate::shim::{self, Failure, find};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// A program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    words: Vec<OsString>,
}

pub fn run(settings: &Settings, options: &Options) -> ExitCode {
    let (program, arguments) = options.words.split_first().expect("a required argument");
    launch(settings, find::program(program), program, arguments)
}

pub fn shim(settings: &Settings, name: &OsStr, arguments: &[OsString]) -> ExitCode {
    launch(settings, find::behind_shim(name), name, arguments)
}

/// A program that cannot be started gives the exit codes of a shell.
fn launch(
    settings: &Settings,
    real: Option<PathBuf>,
    program: &OsStr,
    arguments: &[OsString],
) -> ExitCode {
    let (code, why) = match real.map(|real| shim::run(settings, real, program, arguments)) {
        Some(Ok(code)) => return code,
        None => (127, "it is not on PATH, other than as a shim".into()),
        Some(Err(Failure::Start(error))) if error.kind() == ErrorKind::NotFound => {
            (127, error.to_string())
        }
        Some(Err(Failure::Start(error))) => (126, error.to_string()),
        Some(Err(Failure::Relay(error))) => {
            let program = display::name(program);
            say(format!("tailbound: output of {program} was lost: {error}"));
            return ExitCode::FAILURE;
        }
    };
    let program = display::name(program);
    say(format!("tailbound: cannot run {program}: {why}"));
    ExitCode::from(code)
}
