//! One run under a keeper, from the fork to the last cleanup.
//!
//! The caller waits for all of it, even for the removal of a large temporary directory. A process
//! that did the work later would stay a zombie in a container without an init.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};

use super::relay::Relay;
use super::routes::Routes;
use super::run_log::RunLog;
use super::steps::{Call, Contained, Steps};
use super::temp_dir::TempDir;
use super::{Failure, warn};
use crate::config::Settings;
use crate::report::shims::{Bypass, RunOutcome, ShimReport};
use crate::sys::Ended;
use crate::sys::child::{self, Keeper};

pub struct KeptRun<'a> {
    pub settings: &'a Settings,
    pub call: &'a Call,
    /// Programs that this one would run without their shim.
    pub bypassed: Vec<Bypass>,
    pub steps: &'a dyn Steps,
    pub contained: Option<Box<dyn Contained>>,
}

impl KeptRun<'_> {
    /// `command` has no arguments yet.
    pub fn run(mut self, mut command: Command, mut routes: Routes) -> Result<ExitCode, Failure> {
        let keeper = Keeper::fork().map_err(Failure::Start)?;
        let mut temp_dir = None;
        if let Some(contained) = &mut self.contained {
            keeper.adopt_orphans();
            routes.keeps_stderr = true;
            command.args(contained.start(self.settings, self.call));
            // On a full or read-only volume the program may still succeed, so it runs without one.
            temp_dir = TempDir::for_run().ok();
        } else {
            command.args(&self.call.arguments);
        }
        if let Some(dir) = &temp_dir {
            command.env("TMPDIR", dir.path());
            routes.watch_for_paths_in(dir.path());
        }
        let log = RunLog::new(self.settings, self.call, self.steps.subject(self.call));
        log.running(None, self.bypassed.clone());
        let mut report = ShimReport::of_run(&self.call.name);
        let mut relay = match Relay::start(keeper, command, routes) {
            Ok(relay) => relay,
            Err(error) => {
                log.failed(report);
                return Err(Failure::Start(error));
            }
        };
        let exit = loop {
            match relay.wait(log.repeat_after()).map_err(Failure::Relay)? {
                Some(exit) => break exit,
                None => log.running(relay.program.peak_bytes(), self.bypassed.clone()),
            }
        };
        if !exit.status.success() {
            child::await_notices();
        }
        let was_stopped = child::stop_signal().is_some();
        let is_contained = self.contained.is_some();
        let status = self.end_contained(&relay, exit.status, was_stopped);
        relay.collect_rest().map_err(Failure::Relay)?;
        relay.account(&mut report);
        let mut outcome = RunOutcome::of(status, was_stopped);
        if was_stopped && is_contained {
            // helm may finish in spite of a SIGTERM, but Argo CD has failed the request by then.
            outcome = RunOutcome::Stopped;
        }
        log.ended(report, Ended { status, ..exit }, outcome);

        relay.let_go_of_outputs();
        match temp_dir {
            Some(dir) if outcome == RunOutcome::Succeeded && relay.stdout_names_a_path() => {
                dir.keep();
            }
            unneeded => drop(unneeded),
        }
        // Without us, whatever the program left running could go on writing.
        let must_relay = relay.is_open() && !(was_stopped && is_contained);
        if must_relay && child::detach().is_ok_and(|is_copy| is_copy) {
            relay.relay_to_end().map_err(Failure::Relay)?;
            let mut late = ShimReport::of_more(&self.call.name);
            relay.account(&mut late);
            log.add(late);
            return Ok(ExitCode::SUCCESS);
        }
        relay.end_as(status)
    }

    /// Takes the last steps of a contained run, and returns the status that the caller gets.
    fn end_contained(
        &mut self,
        relay: &Relay,
        status: ExitStatus,
        was_stopped: bool,
    ) -> ExitStatus {
        let Some(contained) = self.contained.take() else {
            return status;
        };
        if was_stopped || !status.success() {
            // They would go on writing to the temporary directory, or make it anew.
            relay.program.end_descendants();
        }
        if status.success()
            && let Err(error) = contained.publish()
        {
            warn(&error.message);
            return ExitStatus::from_raw(1 << 8);
        }
        status
    }
}
