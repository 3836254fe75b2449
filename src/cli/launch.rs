//! `tailbound launch`: puts the shims first on `PATH`, and becomes a program.
//!
//! A pod can only replace its image's `PATH`. This command extends it, at the price of a change to
//! the container's command. No process stays behind, so signals and PID 1 are as without it.

use std::env;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use super::exec::cannot_run;
use super::install::IF_PRESENT_DIR;
use crate::config::{Origin, PREFIX, Settings};
use crate::error::{ErrorContext, Result};
use crate::shim::find;
use crate::sys::child;

/// What a container runtime gives to an image that has no `PATH`.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Debug, clap::Args)]
pub struct Options {
    /// A program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    words: Vec<OsString>,
}

pub fn run(settings: &Settings, options: &Options) -> Result<ExitCode> {
    let (program, arguments) = options.words.split_first().expect("a required argument");
    let path = path_with_shims().context("put tailbound's directory on PATH")?;
    let mut command = Command::new(program);
    command.args(arguments).env("PATH", path);
    // The shims read only variables, so flags are passed on as those.
    for (name, setting) in &settings.effective {
        if setting.origin == Origin::Flag {
            command.env(format!("{PREFIX}{name}"), &setting.value);
        }
    }

    let error = child::replace_with(&mut command);
    Ok(cannot_run(settings, None, program, error))
}

fn path_with_shims() -> io::Result<OsString> {
    let mut own_dir = env::current_exe()?;
    own_dir.pop();
    let mut shims = shims_of_present_programs(&own_dir);
    shims.insert(0, own_dir);
    let mut path = env::var_os("PATH").unwrap_or_default();
    if path.is_empty() {
        path = DEFAULT_PATH.into();
    }
    let mut directories = Vec::from_iter(env::split_paths(&path));
    if !directories.starts_with(&shims) {
        directories.splice(..0, shims);
    }
    env::join_paths(directories).map_err(io::Error::other)
}

/// The directories of those `--if-present` shims whose program is on `PATH`. Any other would make a
/// script's `command -v` find a program that is not there.
fn shims_of_present_programs(own_dir: &Path) -> Vec<PathBuf> {
    let mut present = Vec::new();
    let Ok(entries) = std::fs::read_dir(own_dir.join(IF_PRESENT_DIR)) else {
        return present;
    };
    for entry in entries.flatten() {
        if find::behind_shim(&entry.file_name()).is_some() {
            present.push(entry.path());
        }
    }
    present.sort();
    present
}
