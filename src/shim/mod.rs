//! Runs a program for `exec` or a shim: finds it, relays its streams, and takes steps around it.

pub mod find;
mod output;
mod pipe;
mod record;
mod relay;
mod routes;
pub mod steps;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;

use crate::argocd;
use crate::config::{self, ProgramPolicy, Settings, Treatment};
use crate::report::shims::{REPEAT_BYPASS, ShimReport};
use crate::sys::child;
use relay::Relay;
use routes::Routes;
use steps::{After, Attempt, Before, Call};

pub enum Failure {
    Start(io::Error),
    /// Its output could not be passed on.
    Relay(io::Error),
}

/// Runs the program at `real` under the name `called`, and ends as it does.
pub fn run(
    settings: &Settings,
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
    if settings.dry_run {
        policy.stdout = Treatment::Pass;
        policy.stderr = Treatment::Pass;
        policy.steps = None;
    }
    let mut steps = policy.steps.and_then(|steps| match steps {
        config::Steps::Argocd => argocd::steps(settings, &call),
    });
    let mut report = ShimReport::of_run(&call.name);
    let before = steps.as_mut().map(|steps| steps.before(&call, &mut report));
    // A script sees this path as its `$0`, so it stays as given unless a step may have moved us.
    let program = if steps.is_some() {
        &call.program
    } else {
        &real
    };
    let command = || {
        let mut command = Command::new(program);
        command.arg0(called).args(arguments);
        command
    };
    let replace = |report: &ShimReport| {
        report.send(settings.listen);
        Err(Failure::Start(child::replace_with(&mut command())))
    };
    if before == Some(Before::Exec) {
        return replace(&report);
    }
    let mut retryable = before == Some(Before::RunRetryable);

    let stdout = io::stdout();
    let stderr = io::stderr();
    loop {
        let mut routes = Routes::new(&policy, [stdout.as_fd(), stderr.as_fd()], retryable);
        if let Some(archive) = &settings.archive {
            routes.record(archive, &call.name);
        }
        // As a container's first process we stay, to reap what the program's children leave.
        let is_init = std::process::id() == 1;
        if routes.are_direct() && steps.is_none() && policy.shims.is_empty() && !is_init {
            return replace(&report);
        }
        let bypass = bypass_report(&call, &policy);
        let mut relay = Relay::start(command(), routes).map_err(Failure::Start)?;
        let status = wait(settings, &mut relay, bypass).map_err(Failure::Relay)?;

        let can_retry = !status.success() && relay.can_be_taken_back();
        let attempt = Attempt { status, can_retry };
        let after = steps.as_mut().map(|steps| {
            child::with_last_words(relay.held(), || steps.after(&call, &attempt, &mut report))
        });
        if can_retry && after == Some(After::Retry) {
            retryable = false;
            continue;
        }
        // They may hold a lock, which a copy of us that lingers must not keep.
        drop(steps);
        return relay
            .finish(status, report, settings.listen)
            .map_err(Failure::Relay);
    }
}

/// Checks that the programs which this one calls have their shims, and warns of any that has not.
fn bypass_report(call: &Call, policy: &ProgramPolicy) -> Option<ShimReport> {
    let bypassed = find::bypassed(&policy.shims);
    for bypass in &bypassed {
        let warning = format!("{}: {}\n", find::OWN_NAME, bypass.message(&call.name));
        let _ = io::stderr().write_all(warning.as_bytes());
    }
    (!bypassed.is_empty()).then(|| ShimReport {
        bypassed,
        ..ShimReport::of_more(&call.name)
    })
}

/// Repeats `reminder` while the program runs, since the daemon may start later, or again.
fn wait(
    settings: &Settings,
    relay: &mut Relay,
    reminder: Option<ShimReport>,
) -> io::Result<ExitStatus> {
    let interval: Option<Duration> = reminder.as_ref().map(|_| REPEAT_BYPASS);
    loop {
        if let Some(reminder) = &reminder {
            reminder.send(settings.listen);
        }
        if let Some(status) = relay.wait(interval)? {
            return Ok(status);
        }
    }
}
