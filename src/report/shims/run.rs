//! What a shim says of one run: at its start, now and then while it lasts, and at its end.
//!
//! Each report stands alone, so a daemon that missed the earlier ones still learns all. Arguments
//! can hold secrets, so a report has none but those that name the application.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::libc;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunReport {
    /// Microseconds since 1970. With the sender's port, this identifies the run.
    pub started: u64,
    /// How long it has run.
    pub micros: u64,
    pub subject: Subject,
    pub peak_bytes: Option<u64>,
    pub outcome: RunOutcome,
    pub exit_code: Option<i32>,
    /// The signal that ended the program.
    pub signal: Option<i32>,
}

/// What a run works on, as far as that is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Subject {
    pub application: Option<String>,
    /// The application's path in its repository.
    pub path: Option<String>,
    /// A URL without credentials.
    pub repository: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RunOutcome {
    #[default]
    Running,
    Succeeded,
    /// git did not have a commit yet. That is routine, and Argo CD fetches it next.
    Missed,
    /// Its caller ended it with a signal, as at a timeout.
    Stopped,
    /// The program got a SIGKILL and the shim did not, as when the kernel runs out of memory.
    Killed,
    /// It began and never reported an end, as when its whole container dies.
    Lost,
    /// It is over, but the daemon was too slow to take all reports, and may have missed its last.
    Unknown,
    /// The program exited with an error, or crashed.
    #[serde(other)]
    Failed,
}

impl Subject {
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let texts = [&mut self.application, &mut self.path, &mut self.repository];
        texts.into_iter().flatten()
    }
}

impl RunOutcome {
    /// The values of `shim_failures_total{outcome}`.
    pub const FAILURES: [RunOutcome; 4] = [
        RunOutcome::Failed,
        RunOutcome::Stopped,
        RunOutcome::Killed,
        RunOutcome::Lost,
    ];

    /// `was_stopped` says that the caller had sent the shim a signal to stop.
    pub fn of(status: ExitStatus, was_stopped: bool) -> RunOutcome {
        if status.success() {
            RunOutcome::Succeeded
        } else if was_stopped {
            RunOutcome::Stopped
        } else if status.signal() == Some(libc::SIGKILL) {
            RunOutcome::Killed
        } else {
            RunOutcome::Failed
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            RunOutcome::Running => "running",
            RunOutcome::Succeeded => "succeeded",
            RunOutcome::Missed => "missed",
            RunOutcome::Stopped => "stopped",
            RunOutcome::Killed => "killed",
            RunOutcome::Lost => "lost",
            RunOutcome::Unknown => "unknown",
            RunOutcome::Failed => "failed",
        }
    }
}
