//! The `git` shim: a kept clone renders what a fresh one would, and is never worse than without us.
//!
//! The caller's command runs first, on the caller's own streams. Only if it fails do we repair,
//! and we never diagnose: we throw away what git can make again, and compare the clone with an
//! empty repository. So any damage heals, at the price of a download where surgery would have done.
//!
//! For a request Argo CD runs `cat-file`; `fetch` if the commit is missing; `checkout --force`;
//! `lfs checkout`; `submodule sync` and `update`; and `clean`. It holds the repository's lock alone
//! meanwhile. If a step from the checkout on fails, it fetches the revision by name and starts
//! again with `checkout FETCH_HEAD`. Renders of one commit then share the clone, beside a `fetch`
//! and a `diff` for `manifest-generate-paths`. So a fetch never touches the working tree.

mod changes;
mod checkout;
mod clone;
mod command;
mod compare;
mod fetch;
mod gitmodules;
mod lfs;
mod memo;
mod owners;
mod replacement;
mod runner;
mod submodule_repair;
mod submodules;
mod tidy;
mod tree;

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use nix::libc::SIGTERM;

use crate::config::Settings;
use crate::git;
use crate::report::shims::{FailureCause, RunOutcome, ShimReport};
use crate::shim::steps::{Call, Repairing};
use crate::sys::Ended;
use clone::GitClone;
use command::{GitCommand, Verb};
use memo::Memo;
use runner::{Abort, Git, Lookup};
use tree::TreeState;

pub struct Shim<'a> {
    clone: GitClone<'a>,
    command: GitCommand,
    program: &'a Path,
}

impl<'a> Shim<'a> {
    /// `None` if git should simply take our place: a failure of this command needs no action, or
    /// it does not run in a clone.
    pub fn new(settings: &'a Settings, call: &'a Call) -> Option<Shim<'a>> {
        let command = GitCommand::parse(&call.arguments)?;
        let clone = GitClone::find(settings, &command.dir)?;
        let has_work = match &command.verb {
            Verb::Clean if settings.dry_run => true,
            Verb::CatFile { .. } | Verb::ReadTree if settings.dry_run => false,
            Verb::CatFile { revision } => Memo::read(&clone).miss_due.as_ref() == Some(revision),
            Verb::Clean => TreeState::read(&clone).needs_clean,
            Verb::ReadTree => TreeState::read(&clone).is_unfinished(),
            _ => true,
        };
        if !has_work || !clone.is_ours() {
            return None;
        }
        Some(Shim {
            clone,
            command,
            program: &call.program,
        })
    }

    fn run_verb(&self, git: &Git) -> Result<bool, Abort> {
        match &self.command.verb {
            verb if self.clone.is_dry_run() => observe(git, verb),
            Verb::CatFile { .. } => compare::report_miss(git),
            Verb::Fetch { revision, .. } => fetch::fetch(git, revision.as_deref()),
            Verb::Checkout { revision } => checkout::checkout(git, revision),
            Verb::LfsFetch => lfs::fetch(git),
            Verb::LfsCheckout => lfs::checkout(git),
            Verb::SubmoduleSync => submodules::sync(git),
            Verb::SubmoduleUpdate => submodules::update(git),
            Verb::Clean => checkout::clean(git),
            Verb::ReadTree => checkout::finish_for_reader(git),
            Verb::Diff { from, to } => compare::diff(git, from, to),
        }
    }

    /// A failure ends as git's own attempt did. If that succeeded, we say why the command fails.
    fn status(&self, git: &Git, outcome: &Result<bool, Abort>) -> ExitStatus {
        if matches!(outcome, Ok(true)) {
            return ExitStatus::default();
        }
        let own_failure = git.callers_status().filter(|status| !status.success());
        match (outcome, own_failure) {
            (Err(Abort::Stopped(signal)), _) => ExitStatus::from_raw(*signal as i32),
            (_, Some(status)) => status,
            (outcome, None) => {
                if let Err(abort) = outcome {
                    let _ = writeln!(io::stderr(), "tailbound: {abort}");
                }
                // git's code for a fatal error.
                ExitStatus::from_raw(128 << 8)
            }
        }
    }

    /// Tells the sidecar how the request is going. git's own words may quote credentials, so they
    /// stay out of it.
    fn report_end(
        &self,
        status: ExitStatus,
        outcome: &Result<bool, Abort>,
        report: &mut ShimReport,
    ) {
        let (clone, name) = (&self.clone, &self.command.name);
        let origin = || git::origin(&clone.dir);
        match (outcome, &self.command.verb) {
            // A request has not got through while one of its commands is still to come.
            (Ok(true), Verb::Checkout { .. }) if submodules::will_be_updated(clone) => {}
            (Ok(true), Verb::Checkout { .. } | Verb::SubmoduleUpdate | Verb::Clean) => {
                report.ended_in_clone(&clone.path, origin().as_deref(), None);
            }
            (Ok(true), _) | (Err(Abort::NotFetched(_)), _) | (_, Verb::CatFile { .. }) => {}
            (Ok(false), _) => {
                let failure = format!("git {name} failed ({status})");
                let cause = FailureCause::Other;
                report.failed_in_clone(&clone.path, origin().as_deref(), &failure, cause);
            }
            (Err(abort), _) => {
                let failure = format!("git {name} failed ({status}): {abort}");
                report.failed_in_clone(&clone.path, origin().as_deref(), &failure, abort.cause());
            }
        }
    }
}

impl Repairing for Shim<'_> {
    fn run(&self, report: &mut ShimReport) -> io::Result<(Ended, RunOutcome)> {
        let git = Git::new(&self.clone, &self.command, self.program)?;
        let outcome = match self.run_verb(&git) {
            Err(Abort::CannotStart(error)) => return Err(error),
            outcome => outcome,
        };
        let status = self.status(&git, &outcome);
        self.clone.move_repairs_to(report);
        self.report_end(status, &outcome, report);
        if let Some(result) = &mut report.clone {
            result.in_checkout = self.command.verb.is_exclusive();
        }
        let peak_bytes = git.peak_bytes();
        Ok((Ended { status, peak_bytes }, run_outcome(status, report)))
    }
}

/// A failure is routine if the report has no result for the clone.
fn run_outcome(status: ExitStatus, report: &ShimReport) -> RunOutcome {
    let cause = report.clone.as_ref().map(|result| result.cause);
    let was_stopped = cause == Some(FailureCause::Timeout) || status.signal() == Some(SIGTERM);
    let outcome = RunOutcome::of(status, was_stopped);
    if outcome == RunOutcome::Failed && status.code().is_some() && cause.is_none() {
        return RunOutcome::Missed;
    }
    outcome
}

/// A dry run: the command runs as it is, and the sidecar learns whether it failed.
fn observe(git: &Git, verb: &Verb) -> Result<bool, Abort> {
    let succeeded = git.run_for_caller(&[])?;
    if !succeeded
        && let Verb::Checkout { revision } = verb
        && git.find(revision)? == Lookup::Absent
    {
        return Err(Abort::NotFetched("the commit is"));
    }
    Ok(succeeded)
}
