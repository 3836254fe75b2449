//! The commands and their flags.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use crate::config::{PREFIX, SPECS, units};

pub fn command() -> Command {
    let switch = |name: &'static str, help: &'static str| {
        Arg::new(name)
            .long(name)
            .action(ArgAction::SetTrue)
            .help(help)
    };
    let path = |name: &'static str, help: &'static str| {
        Arg::new(name)
            .value_parser(value_parser!(PathBuf))
            .help(help)
    };
    let program = Arg::new("CMD")
        .required(true)
        .num_args(1..)
        .value_parser(value_parser!(OsString))
        .help("A program and its arguments");
    let json = switch("json", "Print the result as JSON");
    let timeout = Arg::new("timeout")
        .long("timeout")
        .value_name("DURATION")
        .default_value("60s")
        .value_parser(units::duration);
    let shim = Arg::new("shim")
        .long("shim")
        .value_name("NAME")
        .action(ArgAction::Append)
        .value_parser(value_parser!(OsString));
    let command = |name: &'static str, about: &'static str| Command::new(name).about(about);

    command(super::NAME, "Bounds a manifest generator's output and repairs its volume")
        .version(env!("CARGO_PKG_VERSION"))
        .after_help(format!(
            "Each setting is also a variable: --max-bytes is {PREFIX}MAX_BYTES. A flag beats a variable."
        ))
        .args_override_self(true)
        .args(SPECS.iter().map(setting))
        .subcommands([
            command("run", "Watch, bound, repair and serve metrics (the default)"),
            command("once", "Make one pass, for an init container or a Job")
                .args([json.clone(), switch("strict", "Exit with 1 if there are findings")]),
            command("doctor", "Say what is wrong and what would be done, and change nothing").arg(json),
            command("wait", "Return when the daemon has handled all that was written so far")
                .arg(timeout.help("Give up after this long")),
            command("bound", "Print a bounded copy of a file or of stdin")
                .args([switch("json", "The input is a status document"), path("FILE", "Default: stdin")]),
            command("exec", "Run a program with bounded stdout and stderr").arg(program.clone().trailing_var_arg(true)),
            command("install", "Copy this binary into a directory, with shims").args([
                path("DIR", "Created if missing").required(true),
                shim.help("Called as NAME, it is `exec -- NAME`"),
            ]),
            command("submit", "Pipe a bounded document to a program; shrink and retry if it is too large")
                .args([path("FILE", "The document, or - for stdin").required(true), program.last(true)]),
        ])
}

/// Values are parsed with the variables, so that all bad ones are reported together.
fn setting(spec: &crate::config::Spec) -> Arg {
    let default = if spec.default.is_empty() {
        String::new()
    } else {
        format!(" [default: {}]", spec.default)
    };
    let flag = Arg::new(spec.name)
        .long(spec.flag())
        .global(true)
        .help_heading("Settings")
        .value_parser(value_parser!(OsString));
    match spec.value {
        "" => flag
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .help(spec.help),
        // A list that is given twice is one longer list.
        "DIRS" | "GLOBS" | "NAMES" => flag
            .value_name(spec.value)
            .action(ArgAction::Append)
            .help(spec.help),
        _ => flag
            .value_name(spec.value)
            .allow_negative_numbers(true)
            .help(format!("{}{default}", spec.help)),
    }
}

pub fn flags(matches: &ArgMatches) -> BTreeMap<&'static str, OsString> {
    let joined = |name| {
        Some(
            matches
                .get_many::<OsString>(name)?
                .cloned()
                .collect::<Vec<_>>()
                .join(",".as_ref()),
        )
    };
    SPECS
        .iter()
        .filter_map(|spec| Some((spec.name, joined(spec.name)?)))
        .collect()
}
