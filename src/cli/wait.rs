//! `tailbound wait`: the barrier, for a container that has no HTTP client.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use super::client;
use crate::config::Settings;
use crate::error::{Error, Reason, Result};

const PAUSE: Duration = Duration::from_millis(50);

/// A daemon that is starting, restarting or crowded is waited for too.
pub fn run(settings: &Settings, timeout: Duration) -> Result<ExitCode> {
    let start = Instant::now();
    loop {
        let left = timeout
            .saturating_sub(start.elapsed())
            .max(Duration::from_millis(1));
        let Err(error) = client::get(settings.listen, "/settle", left) else {
            return Ok(ExitCode::SUCCESS);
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
        std::thread::sleep(PAUSE.min(left));
    }
}
