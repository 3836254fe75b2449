//! The command line. One file is one command.

mod arguments;
mod bound;
mod cat;
mod client;
mod doctor;
mod environment;
mod evict;
mod exec;
mod inject;
mod input;
mod install;
mod launch;
mod once;
mod print;
mod render;
mod run;
mod runs;
mod status;
mod submit;
mod wait;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use arguments::{Arguments, Command};
use print::{print, print_json, say, warn};

use crate::config::{Input, Origin, PREFIX, Settings};
use crate::error::{Error, Reason, Result};
use crate::shim::find::{OWN_NAME as NAME, is_own_name};

/// Runs the command that this process was started with.
pub fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    if let Some((called, rest)) = words.split_first()
        && let Some(name) = Path::new(called).file_name()
        && !is_own_name(name)
    {
        return exec::shim(&environment::load(&environment::input()), name, rest);
    }
    let Arguments { command, flags } = arguments::parse(NAME, words);
    let input = Input {
        flags,
        ..environment::input()
    };
    let result = settings_for(&command, &input).and_then(|settings| run(&command, settings));
    result.unwrap_or_else(|error| {
        match command {
            Command::Once { json: true, .. }
            | Command::Doctor { json: true, .. }
            | Command::Status { json: true }
            | Command::Runs(runs::Options { json: true, .. }) => _ = print_json(&error.status()),
            // Their stdout is a document, which an error must not pass for.
            Command::Submit { .. } | Command::Bound(bound::Options { json: true, .. }) => {
                say(error.status())
            }
            _ => error.message.lines().for_each(warn),
        }
        ExitCode::from(error.reason.exit_code())
    })
}

/// The settings, once their problems have been refused or said.
fn settings_for(command: &Command, input: &Input) -> Result<Settings> {
    let mut settings = environment::load(input);
    if matches!(command, Command::Doctor { .. }) {
        settings = doctor::of_daemon(&settings, input).unwrap_or(settings);
    }
    let mut problems = Vec::from_iter(settings.problems.iter().map(ToString::to_string));
    let has_roots = matches!(
        command,
        Command::Run | Command::Once { .. } | Command::Doctor { .. }
    );
    if has_roots && problems.is_empty() && settings.roots.is_empty() {
        problems.push(format!(
            "no directory is configured: set {PREFIX}OUTPUT_DIRS, {PREFIX}CACHE_DIRS, \
             {PREFIX}WORK_DIRS or {PREFIX}PRESET"
        ));
    }
    // A bad variable in a generator's environment must not stop a deploy.
    let has_bad_flag = settings.problems.iter().any(|it| it.origin == Origin::Flag);
    let is_forgiven = matches!(command, Command::Exec(_) | Command::Launch(_)) && !has_bad_flag;
    if !problems.is_empty() && !is_forgiven {
        let message = [problems, settings.warnings].concat().join("\n");
        return Err(Error::new(Reason::InvalidSettings, message));
    }
    if has_roots && !settings.is_borrowed {
        settings.warnings.extend(settings.volume_warnings());
    } else if !has_roots {
        problems.iter().chain(&settings.warnings).for_each(warn);
    }
    Ok(settings)
}

fn run(command: &Command, settings: Settings) -> Result<ExitCode> {
    if !matches!(
        command,
        Command::Run | Command::Once { .. } | Command::Exec(_) | Command::Launch(_)
    ) {
        crate::sys::exit_on_sigterm();
    }
    match command {
        Command::Run => run::run(settings),
        Command::Once { json, strict } => once::run(settings, *json, *strict),
        Command::Doctor { json, path } => doctor::run(settings, *json, path.as_deref()),
        Command::Status { json } => status::run(&settings, *json),
        Command::Evict { name } => evict::run(&settings, name),
        Command::Wait { timeout, strict } => wait::run(&settings, *timeout, *strict),
        Command::Bound(options) => bound::run(&settings, options),
        Command::Cat { file } => cat::run(&settings, file),
        Command::Exec(options) => Ok(exec::run(&settings, options)),
        Command::Runs(options) => runs::run(&settings, options),
        Command::Launch(options) => launch::run(&settings, options),
        Command::Inject(options) => inject::run(&settings, options),
        Command::Install(options) => install::run(&settings, options),
        Command::Submit { file, words } => submit::run(&settings, file, words),
    }
}
