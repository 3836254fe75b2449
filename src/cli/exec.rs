//! `tailbound exec` and the shims: a program with bounded stdout and stderr.
//!
//! The exit code is the program's, so our own failures cannot have the usual codes. They have those
//! of a shell.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::bound::TreatAsFlag;
use super::print::{say, warn};
use crate::argocd::ShimSteps;
use crate::config::{Settings, Treatment};
use crate::display;
use crate::shim::{self, Failure, Flags, find};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Say what the program's stdout is, so that it is not judged by its content
    #[arg(long, value_enum, value_name = "KIND")]
    treat_as: Option<TreatAsFlag>,
    /// Pass both streams on whole, and keep their compacted end in FILE
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
    /// A program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    words: Vec<OsString>,
}

pub fn run(settings: &Settings, options: &Options) -> ExitCode {
    let (program, arguments) = options.words.split_first().expect("a required argument");
    let flags = Flags {
        stdout: options.treat_as.map(|kind| match kind {
            TreatAsFlag::Log => Treatment::Log,
            TreatAsFlag::Data => Treatment::Pass,
        }),
        summary: options.summary.as_deref(),
    };
    start(settings, &flags, find::program(program), program, arguments)
}

pub fn shim(settings: &Settings, name: &OsStr, arguments: &[OsString]) -> ExitCode {
    let real = find::behind_shim(name);
    start(settings, &Flags::default(), real, name, arguments)
}

fn start(
    settings: &Settings,
    flags: &Flags,
    real: Option<PathBuf>,
    program: &OsStr,
    arguments: &[OsString],
) -> ExitCode {
    let Some(real) = real else {
        let why = "it is not on PATH, other than as a shim";
        let error = io::Error::new(ErrorKind::NotFound, why);
        return cannot_run(settings, flags.summary, program, error);
    };
    match shim::run(settings, &ShimSteps, flags, real, program, arguments) {
        Ok(code) => code,
        Err(Failure::Start(error)) => cannot_run(settings, flags.summary, program, error),
        Err(Failure::Relay(error)) => {
            let program = display::name(program);
            warn(format!("output of {program} was lost: {error}"));
            ExitCode::FAILURE
        }
    }
}

/// Says why a program did not start, also in the `summary`, and returns a shell's exit code for it.
pub fn cannot_run(
    settings: &Settings,
    summary: Option<&Path>,
    program: &OsStr,
    error: io::Error,
) -> ExitCode {
    let message = format!("tailbound: cannot run {}: {error}", display::name(program));
    if let Some(path) = summary {
        shim::summarize_failure(settings, path, &message);
    }
    say(message);
    match error.kind() {
        ErrorKind::NotFound => ExitCode::from(127),
        _ => ExitCode::from(126),
    }
}
