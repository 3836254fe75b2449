//! `tailbound once`: one pass.

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use crate::config::Settings;
use crate::error::{Error, Reason, Result};
use crate::report::log;
use crate::tend::{Cause, Host, Tender};
use crate::volume;

const MAX_ACTIONS: usize = 10_000;

struct UntilSigterm(&'static AtomicBool);

impl Host for UntilSigterm {
    fn go_on(&self) -> bool {
        !self.0.load(Ordering::Relaxed)
    }
}

pub fn run(settings: Settings, json: bool, strict: bool) -> Result<ExitCode> {
    log::start(&settings, false);
    let status = pass(&Tender::new(settings, if json { MAX_ACTIONS } else { 0 }))?;
    if json {
        super::print(format!("{status}\n"))?;
    }
    Ok(ExitCode::from(u8::from(strict && has_findings(&status))))
}

/// Returns what `/status` would.
pub fn pass(tender: &Tender) -> Result<Value> {
    let host = UntilSigterm(volume::stop_on_sigterm());
    tender
        .roots
        .iter()
        .for_each(|root| tender.sweep(root, Cause::Start, &host));
    match host.go_on() {
        true => Ok(tender.report.status()),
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
