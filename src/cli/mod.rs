//! The command line. One file is one command.

mod arguments;
mod bound;
mod client;
mod doctor;
mod exec;
mod input;
mod install;
mod once;
mod run;
mod submit;
mod wait;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::ArgMatches;

use crate::config::{Input, PREFIX, Settings};
use crate::error::{Error, ErrorContext, Reason, Result};

/// The binary's own name. Called by any other, it is a shim for the program of that name.
const NAME: &str = "tailbound";

/// Runs the command that this process was started with.
pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    if let Some((called, rest)) = arguments.split_first()
        && let Some(name) = Path::new(called)
            .file_name()
            .filter(|name| !is_own_name(name))
    {
        return exec::shim(&load(&Input::from_environment()), name, rest);
    }
    let matches = arguments::command().get_matches_from(arguments);
    let (command, matches) = matches.subcommand().unwrap_or(("run", &matches));
    dispatch(command, matches).unwrap_or_else(|error| {
        let wants_json = command == "submit"
            || matches
                .try_get_one("json")
                .is_ok_and(|json| json == Some(&true));
        match command {
            // The stdout of the other commands is a document, which an error must not pass for.
            "once" | "doctor" if wants_json => _ = print(format!("{}\n", error.status())),
            _ if wants_json => say(error.status()),
            _ => error
                .message
                .lines()
                .for_each(|line| say(format!("{NAME}: {line}"))),
        }
        ExitCode::from(error.reason.exit_code())
    })
}

fn is_own_name(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(NAME.as_bytes())
}

fn load(input: &Input) -> Settings {
    Settings::load(
        input,
        &std::env::current_dir().unwrap_or_else(|_| "/proc/self/cwd".into()),
    )
}

fn dispatch(command: &str, matches: &ArgMatches) -> Result<ExitCode> {
    let mut settings = load(&Input {
        flags: arguments::flags(matches),
        ..Input::from_environment()
    });
    let tends = matches!(command, "run" | "once" | "doctor");
    if tends && settings.roots.is_empty() && settings.problems.is_empty() {
        let names =
            format!("{PREFIX}OUTPUT_DIRS, {PREFIX}CACHE_DIRS, {PREFIX}WORK_DIRS or {PREFIX}PRESET");
        settings
            .problems
            .push(format!("no directory is configured: set {names}"));
    }
    // A bad variable in a generator's environment must not stop a deploy.
    let is_forgiven = command == "exec"
        && settings
            .problems
            .iter()
            .all(|problem| problem.starts_with(PREFIX));
    if !settings.problems.is_empty() && !is_forgiven {
        return Err(Error::new(
            Reason::InvalidSettings,
            [settings.problems, settings.warnings].concat().join("\n"),
        ));
    }
    if !tends {
        settings
            .problems
            .iter()
            .chain(&settings.warnings)
            .for_each(|line| say(format!("{NAME}: {line}")));
    }
    if !tends && command != "exec" {
        crate::volume::exit_on_sigterm();
    }
    let path = |name| matches.get_one::<PathBuf>(name).map(PathBuf::as_path);
    let words = |name| -> Vec<OsString> {
        matches
            .get_many(name)
            .into_iter()
            .flatten()
            .cloned()
            .collect()
    };
    match command {
        "once" => once::run(
            settings,
            matches.get_flag("json"),
            matches.get_flag("strict"),
        ),
        "doctor" => doctor::run(settings, matches.get_flag("json")),
        "wait" => wait::run(&settings, *matches.get_one("timeout").expect("a default")),
        "bound" => bound::run(&settings, path("FILE"), matches.get_flag("json")),
        "exec" => Ok(exec::run(&settings, &words("CMD"))),
        "install" => install::run(&settings, path("DIR").expect("required"), &words("shim")),
        "submit" => submit::run(&settings, path("FILE").expect("required"), &words("CMD")),
        _ => run::run(settings),
    }
}

/// Writes to stdout. Unlike `print!`, it does not panic if the reader has gone.
fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout();
    stdout
        .write_all(bytes.as_ref())
        .and_then(|()| stdout.flush())
        .context("write to stdout")
}

/// Writes a line to stderr.
fn say(line: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}
