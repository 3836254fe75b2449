//! The commands and their flags.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, FromArgMatches, Subcommand, value_parser};

use super::{bound, exec, inject, install, launch, runs};
use crate::config::{PREFIX, SPECS, Shape, Spec, Topic, units};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Watch, bound, repair and serve metrics (the default)
    Run,
    /// Make one pass, for an init container or a Job
    Once {
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
        /// Exit with 1 if there are findings
        #[arg(long)]
        strict: bool,
    },
    /// Say what is wrong and what would be done, and change nothing
    Doctor {
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
        /// Explain this one path: what it is taken for, and by which rule
        path: Option<PathBuf>,
    },
    /// Print what the running daemon knows
    Status {
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Return when the daemon has handled all that was written so far
    Wait {
        /// Give up after this long
        #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = units::duration)]
        timeout: Duration,
        /// Exit with 1 if a finding is open
        #[arg(long)]
        strict: bool,
    },
    /// Have the daemon remove one idle cache entry
    Evict {
        /// The entry's name or path, or its repository's URL
        name: String,
    },
    /// Print a bounded copy of a file or of stdin
    Bound(bound::Options),
    /// Print all of a log that is still known: the archive, then the live part
    Cat {
        /// A log in an output directory
        file: PathBuf,
    },
    /// Run a program with bounded stdout and stderr
    Exec(exec::Options),
    /// Print the shims' recent runs
    Runs(runs::Options),
    /// Put the shims first on PATH, and run a program
    Launch(launch::Options),
    /// Print manifests with tailbound added to each generator, or taken out
    Inject(inject::Options),
    /// Copy this binary into a directory, with shims
    Install(install::Options),
    /// Pipe a bounded document to a program; shrink and retry if it is too large
    Submit {
        /// The document, or - for stdin
        file: PathBuf,
        /// A program and its arguments
        #[arg(required = true, last = true, value_name = "CMD")]
        words: Vec<OsString>,
    },
}

/// Whether a command's `--help` shows a setting. Every command accepts them all.
fn matters(command: &str, spec: &Spec) -> bool {
    use Topic::*;
    let topics: &[Topic] = match command {
        "run" | "doctor" => &[Volume, Text, Documents, Archive, Daemon, Address, DryRun],
        "once" => &[Volume, Text, Documents, Archive, DryRun],
        "status" | "wait" | "runs" => &[Address],
        "evict" => &[Address, DryRun],
        "bound" => &[Text, Documents],
        "cat" => &[Archive],
        "exec" => &[Text, Programs, Archive, Address, DryRun],
        "submit" => &[Text, Documents, Archive, DryRun],
        "launch" | "inject" => &[],
        _ => &[DryRun],
    };
    topics.contains(&spec.topic)
}

pub struct Arguments {
    pub command: Command,
    /// By the name of the setting. They are parsed with the variables, so that all bad values are
    /// reported together.
    pub flags: BTreeMap<&'static str, OsString>,
}

/// Exits for `--help`, `--version` and bad usage.
pub fn parse(name: &'static str, words: Vec<OsString>) -> Arguments {
    let top = clap::Command::new(name)
        .version(env!("CARGO_PKG_VERSION"))
        .args_override_self(true)
        .args(SPECS.iter().map(flag));
    // Each command has flags of its own: a global one would replace those before the command.
    let top = Command::augment_subcommands(top).mut_subcommands(|it| it.defer(with_settings));
    let matches = top
        .about("Bounds a manifest generator's output and repairs its volume")
        .after_help(format!(
            "Each setting is also a variable: --max-bytes is {PREFIX}MAX_BYTES. A flag beats a \
             variable."
        ))
        .get_matches_from(words);
    let mut command = Command::Run;
    let mut levels = vec![&matches];
    if let Some((_, after_command)) = matches.subcommand() {
        command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        levels.push(after_command);
    }
    let given = |spec: &Spec| Some((spec.name, value(spec, &levels)?));
    let flags = SPECS.iter().filter_map(given).collect();
    Arguments { command, flags }
}

/// clap calls this only for the command that is run, which saves most of the time of a start.
fn with_settings(command: clap::Command) -> clap::Command {
    let shown = |spec: &Spec| flag(spec).hide(!matters(command.get_name(), spec));
    let flags = Vec::from_iter(SPECS.iter().map(shown));
    command.args(flags)
}

fn flag(spec: &Spec) -> Arg {
    let flag = Arg::new(spec.name)
        .long(spec.flag())
        .help_heading("Settings")
        .help(spec.help)
        .value_parser(value_parser!(OsString));
    match spec.shape {
        Shape::Switch => flag
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true"),
        Shape::List(name) => flag.value_name(name).action(ArgAction::Append),
        // A list in YAML starts with a hyphen.
        Shape::Text => flag
            .value_name("TEXT")
            .allow_hyphen_values(true)
            .action(ArgAction::Append),
        Shape::One(name) => {
            let flag = flag.value_name(name).allow_negative_numbers(true);
            match spec.default {
                "" => flag,
                default => flag.help(format!("{} [default: {default}]", spec.help)),
            }
        }
    }
}

/// A list that is given twice is one longer list. Of any other flag, the last counts.
fn value(spec: &Spec, levels: &[&ArgMatches]) -> Option<OsString> {
    let given = levels.iter().filter_map(|level| level.get_many(spec.name));
    let mut values: Vec<OsString> = given.flatten().cloned().collect();
    match spec.shape {
        _ if values.is_empty() => None,
        Shape::List(_) => Some(values.join(",".as_ref())),
        Shape::Text => Some(values.join("\n---\n".as_ref())),
        Shape::Switch | Shape::One(_) => values.pop(),
    }
}
