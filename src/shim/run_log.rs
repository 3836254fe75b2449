//! Tells the daemon of one run: that it has begun, that it lasts, and how it ended.
//!
//! The first report costs every run a datagram. Without it, a run that dies with its container
//! would leave no trace.

use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant, SystemTime};

use super::steps::Call;
use crate::config::Settings;
use crate::report::shims::{Bypass, RunOutcome, RunReport, Sender, ShimReport, Subject};
use crate::sys::Ended;

/// A run that lasts is reported again after a tenth of its age, within these limits. The longer one
/// keeps a finding about bypassed shims open.
const MIN_REPEAT: Duration = Duration::from_millis(250);
const MAX_REPEAT: Duration = Duration::from_secs(20);

pub struct RunLog<'a> {
    sender: Sender,
    program: &'a str,
    subject: Subject,
    started: Instant,
    /// The same, in microseconds since 1970.
    started_micros: u64,
}

impl<'a> RunLog<'a> {
    pub fn new(settings: &Settings, call: &'a Call, subject: Subject) -> RunLog<'a> {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        RunLog {
            sender: Sender::new(settings.listen),
            program: &call.name,
            subject,
            started: Instant::now(),
            started_micros: since_1970.as_micros() as u64,
        }
    }

    /// How long to wait before the next [`RunLog::running`].
    pub fn repeat_after(&self) -> Duration {
        (self.started.elapsed() / 10).clamp(MIN_REPEAT, MAX_REPEAT)
    }

    pub fn running(&self, peak_bytes: Option<u64>, bypassed: Vec<Bypass>) {
        let run = RunReport {
            peak_bytes,
            ..self.so_far()
        };
        self.sender.send(ShimReport {
            run: Some(run),
            bypassed,
            ..ShimReport::of_more(self.program)
        });
    }

    pub fn ended(&self, mut report: ShimReport, ended: Ended, outcome: RunOutcome) {
        report.run = Some(RunReport {
            peak_bytes: Some(ended.peak_bytes),
            outcome,
            exit_code: ended.status.code(),
            signal: ended.status.signal(),
            ..self.so_far()
        });
        self.sender.send(report);
    }

    /// For a run that ends with an error of our own, and no status of the program.
    pub fn failed(&self, mut report: ShimReport) {
        report.run = Some(RunReport {
            outcome: RunOutcome::Failed,
            ..self.so_far()
        });
        self.sender.send(report);
    }

    /// Sends counts that came up after the end.
    pub fn add(&self, report: ShimReport) {
        self.sender.send(report);
    }

    fn so_far(&self) -> RunReport {
        RunReport {
            started: self.started_micros,
            micros: self.started.elapsed().as_micros() as u64,
            subject: self.subject.clone(),
            ..RunReport::default()
        }
    }
}
