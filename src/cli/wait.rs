//! `tailbound wait`: the barrier, for a container that has no HTTP client.
//!
//! It retries while the daemon is starting, restarting or busy. So a wrong address shows only at
//! the timeout.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use super::print::say;
use super::{client, render};
use crate::config::Settings;
use crate::error::{Error, Reason, Result};

const RETRY_INTERVAL: Duration = Duration::from_millis(50);

pub fn run(settings: &Settings, timeout: Duration, strict: bool) -> Result<ExitCode> {
    settle(settings, timeout)?;
    if !strict {
        return Ok(ExitCode::SUCCESS);
    }
    let status = client::status(settings.listen, client::TIMEOUT)?;
    status.findings.iter().map(render::finding).for_each(say);
    Ok(ExitCode::from(u8::from(status.has_findings())))
}

fn settle(settings: &Settings, timeout: Duration) -> Result<()> {
    let start = Instant::now();
    loop {
        let left = timeout
            .saturating_sub(start.elapsed())
            .max(Duration::from_millis(1));
        let Err(error) = client::get(settings.listen, "/settle", left) else {
            return Ok(());
        };
        if !matches!(
            error.reason,
            Reason::ServiceUnavailable | Reason::TooManyRequests | Reason::Timeout
        ) {
            return Err(error);
        }
        if start.elapsed() >= timeout {
            return Err(Error::new(
                Reason::Timeout,
                format!(
                    "gave up after {}: {error}",
                    humantime::format_duration(timeout)
                ),
            ));
        }
        std::thread::sleep(RETRY_INTERVAL.min(left));
    }
}
