//! Runs a program for `exec` or a shim, in the cheapest way that does what its rules ask.
//!
//! | Way | When | Extra processes |
//! |---|---|---|
//! | The program takes our place | Nothing is bounded, and there are no steps | 0 |
//! | It runs on the caller's streams | Its steps may repair a failure, as for git | 1 |
//! | A keeper relays its streams | Otherwise | 3 |
//!
//! The first way cannot see how the program ends, so such a run is counted and not recorded.

pub mod find;
mod keep;
mod output;
mod pipe;
mod record;
mod relay;
mod routes;
mod run_log;
pub mod steps;
mod summary;
pub mod temp_dir;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use crate::config::{ProgramPolicy, Settings, Treatment};
use crate::report::shims::{Sender, ShimReport};
use crate::sys::child;
use keep::KeptRun;
use routes::Routes;
use run_log::RunLog;
use steps::{Call, Repairing, Steps, Way};
use summary::Summary;

/// Indexes of a pair of streams.
const STDOUT: usize = 0;
const STDERR: usize = 1;

pub enum Failure {
    Start(io::Error),
    /// Its output could not be passed on.
    Relay(io::Error),
}

/// The flags of `exec`. A shim has none.
#[derive(Default)]
pub struct Flags<'a> {
    /// What stdout is, whatever the rules say.
    pub stdout: Option<Treatment>,
    pub summary: Option<&'a Path>,
}

/// Runs the program at `real` under the name `called`, and ends as it does.
pub fn run(
    settings: &Settings,
    steps: &dyn Steps,
    flags: &Flags,
    real: PathBuf,
    called: &OsStr,
    arguments: &[OsString],
) -> Result<ExitCode, Failure> {
    let name = Path::new(called).file_name().unwrap_or(called);
    let call = Call {
        name: name.to_string_lossy().into_owned(),
        program: std::path::absolute(&real).unwrap_or_else(|_| real.clone()),
        arguments: arguments.to_vec(),
    };
    let mut policy = settings.program_policy(name);
    policy.stdout = flags.stdout.unwrap_or(policy.stdout);
    let summary = flags
        .summary
        .and_then(|path| open_summary(settings, path, policy.stdout));
    if settings.dry_run || flags.summary.is_some() {
        policy.stdout = Treatment::Pass;
        policy.stderr = Treatment::Pass;
    }

    let way = match policy.steps {
        Some(_) => steps.begin(settings, &call),
        None => Way::Plain,
    };
    let (is_recorded, contained) = match way {
        Way::Repairing(repairing) if summary.is_none() => {
            let log = RunLog::new(settings, &call, steps.subject(&call));
            return run_repairing(&call, &*repairing, log);
        }
        Way::Repairing(_) | Way::Plain => (false, None),
        Way::Recorded => (true, None),
        Way::Contained(contained) => (true, Some(contained)),
    };
    // A script sees this path as its `$0`, so it stays as given unless a step may have moved us.
    let mut command = Command::new(if contained.is_some() {
        &call.program
    } else {
        &real
    });
    command.arg0(called);

    let (stdout, stderr) = (io::stdout(), io::stderr());
    let outputs = [stdout.as_fd(), stderr.as_fd()];
    let mut routes = Routes::new(&policy, outputs, summary);
    if let Some(archive) = &settings.archive {
        routes.record(archive, &call.name);
    }
    if routes.are_direct() && !is_recorded && !must_stay(&policy) {
        Sender::new(settings.listen).send(ShimReport::of_run(&call.name));
        return Err(Failure::Start(child::replace_with(command.args(arguments))));
    }
    let run = KeptRun {
        settings,
        call: &call,
        bypassed: find::bypassed(&policy.shims),
        steps,
        contained,
    };
    for bypass in &run.bypassed {
        warn(&bypass.message(&call.name));
    }
    run.run(command, routes)
}

/// Whether we stay although no stream needs us: to repeat a warning about bypassed shims, or, as a
/// container's first process, to reap what the program's children leave.
fn must_stay(policy: &ProgramPolicy) -> bool {
    !policy.shims.is_empty() || std::process::id() == 1
}

fn run_repairing(call: &Call, repairing: &dyn Repairing, log: RunLog) -> Result<ExitCode, Failure> {
    log.running(None, Vec::new());
    let mut report = ShimReport::of_run(&call.name);
    match repairing.run(&mut report) {
        Ok((ended, outcome)) => {
            log.ended(report, ended, outcome);
            Ok(child::end_as(ended.status))
        }
        Err(error) => {
            log.failed(report);
            Err(Failure::Start(error))
        }
    }
}

/// A job must not fail for its summary, so it runs without one if the file cannot be written.
fn open_summary(settings: &Settings, path: &Path, stdout: Treatment) -> Option<Summary> {
    match Summary::create(path, settings.summary_bytes, stdout) {
        Ok(summary) => Some(summary),
        Err(error) => {
            let path = crate::display::name(path);
            warn(&format!("cannot write the summary to {path}: {error}"));
            None
        }
    }
}

/// Makes `message` the whole summary, for a program that could not be started.
pub fn summarize_failure(settings: &Settings, path: &Path, message: &str) {
    if let Ok(mut summary) = Summary::create(path, settings.summary_bytes, Treatment::Pass) {
        summary.push(STDERR, format!("{message}\n").as_bytes());
        summary.write();
    }
}

fn warn(message: &str) {
    let line = format!("{}: {message}\n", find::OWN_NAME);
    let _ = io::stderr().write_all(line.as_bytes());
}
