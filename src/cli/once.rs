//! `tailbound once`: one pass.

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use crate::config::Settings;
use crate::error::{Error, Reason, Result};
use crate::reconcile::{Reconciler, Scheduler, Trigger};
use crate::report::log;
use crate::volume;

const MAX_ACTIONS: usize = 10_000;

struct UntilSigterm(&'static AtomicBool);

impl Scheduler for UntilSigterm {
    fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

pub fn run(settings: Settings, json: bool, strict: bool) -> Result<ExitCode> {
    log::start(&settings, false);
    let status = pass(&Reconciler::new(
        settings,
        if json { MAX_ACTIONS } else { 0 },
    ))?;
    if json {
        super::print(format!("{status}\n"))?;
    }
    Ok(ExitCode::from(u8::from(strict && has_findings(&status))))
}

/// Returns what `/status` would.
pub fn pass(reconciler: &Reconciler) -> Result<Value> {
    let host = UntilSigterm(volume::stop_on_sigterm());
    reconciler
        .roots
        .iter()
        .for_each(|root| reconciler.sweep(root, Trigger::Start, &host));
    match !host.is_cancelled() {
        true => Ok(reconciler.report.status()),
        false => Err(Error::new(
            Reason::ServiceUnavailable,
            "a signal ended the pass early",
        )),
    }
}

pub fn has_findings(status: &Value) -> bool {
    status["findings"]
        .as_array()
        .is_some_and(|findings| !findings.is_empty())
}
