//! `tailbound run`: starts the log and the daemon.
//!
//! The log has its own thread, so a blocked stderr loses log lines and never stops the work.

use std::process::ExitCode;

use crate::config::Settings;
use crate::error::{ErrorContext, Result};
use crate::report::log;
use crate::supervisor::Supervisor;
use crate::{daemon, sys};

pub fn run(settings: Settings) -> Result<ExitCode> {
    sys::tune_memory();
    let supervisor = Supervisor::new();
    log::start_detached(&settings, &supervisor).context("start a thread")?;
    let values: Vec<String> = settings
        .effective
        .iter()
        .map(|(name, set)| format!("{name}={}", crate::display::name(&set.value)))
        .collect();
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        uid = sys::own_uid(),
        settings = values.join(" "),
        "starting"
    );
    let ended = daemon::run(settings, supervisor);
    log::flush();
    ended.map(|()| ExitCode::SUCCESS)
}
