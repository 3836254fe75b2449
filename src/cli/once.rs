//! `tailbound once`: one pass over every root.
//!
//! It hears no reads and no shims, so it knows less than a daemon about what is in use.

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use super::print::print_json;
use crate::argocd::sidecar;
use crate::config::Settings;
use crate::error::{Error, Reason, Result};
use crate::reconcile::{Reconciler, Scheduler, Trigger};
use crate::report::{Status, log};
use crate::sys;

const MAX_ACTIONS: usize = 10_000;

/// Does all work at once, on the calling thread.
pub struct UntilSigterm(&'static AtomicBool);

impl Default for UntilSigterm {
    fn default() -> UntilSigterm {
        UntilSigterm(sys::stop_on_sigterm())
    }
}

impl Scheduler for UntilSigterm {
    fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

pub fn run(settings: Settings, json: bool, strict: bool) -> Result<ExitCode> {
    log::start(&settings);
    let reconciler = sidecar::reconciler(settings, if json { MAX_ACTIONS } else { 0 });
    let status = pass(&reconciler)?;
    if json {
        print_json(&status)?;
    }
    Ok(ExitCode::from(u8::from(strict && status.has_findings())))
}

/// Returns what `/status` would.
pub fn pass(reconciler: &Reconciler) -> Result<Status> {
    let scheduler = UntilSigterm::default();
    for root in &reconciler.roots {
        reconciler.sweep(root, Trigger::Start, &scheduler);
    }
    if scheduler.is_cancelled() {
        let why = "a signal ended the pass early";
        return Err(Error::new(Reason::ServiceUnavailable, why));
    }
    reconciler.trim_archive();
    reconciler.report.flush();
    Ok(reconciler.report.status())
}
