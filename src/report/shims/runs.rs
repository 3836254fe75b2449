//! The daemon's memory of the shims' runs.
//!
//! A busy repo-server makes thousands of runs a minute, and only a few hundred are kept. So the
//! ordinary ones soon go, and the slowest, the largest and those that failed stay for a day.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::{RunOutcome, RunReport, Subject, shorten};
use crate::display;

/// At this number the list is thinned out to the sum of the groups below, or fewer.
const MAX_RUNS: usize = 600;
const KEPT_RUNNING: usize = 200;
const KEPT_NEWEST: usize = 100;
/// For each way to be among the worst.
const KEPT_WORST: usize = 40;
const WORST_LAST: Duration = Duration::from_secs(24 * 60 * 60);
/// Of a name, a path or a URL, once it is escaped.
const MAX_TEXT: usize = 256;
/// The end of the year 9999, after which a time cannot be shown.
const MAX_MICROS: u64 = 253_402_300_799_000_000;

/// One run, as `/runs` shows it. Its texts are escaped for display.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub program: String,
    #[serde(flatten)]
    pub subject: Subject,
    pub started_at: String,
    pub seconds: f64,
    pub peak_bytes: Option<u64>,
    pub outcome: RunOutcome,
}

struct KnownRun {
    sender: SocketAddr,
    started: u64,
    run: Run,
    updated: Instant,
    /// Its sender was gone at the last check. Its last report may still be on its way.
    is_missing: bool,
    /// What it counts as if no last report comes.
    outcome_if_silent: RunOutcome,
}

/// In the order in which they were first reported.
#[derive(Default)]
pub struct Runs(Vec<KnownRun>);

impl Run {
    pub fn new(program: &str, report: &RunReport) -> Run {
        let mut subject = report.subject.clone();
        for text in subject.texts_mut() {
            *text = display::name(&text);
            shorten(text, MAX_TEXT);
        }
        let started = Duration::from_micros(report.started.min(MAX_MICROS));
        Run {
            program: display::name(program),
            subject,
            started_at: display::time(SystemTime::UNIX_EPOCH + started),
            seconds: rounded_seconds(Duration::from_micros(report.micros)),
            peak_bytes: report.peak_bytes,
            outcome: report.outcome,
        }
    }
}

fn rounded_seconds(length: Duration) -> f64 {
    length.as_micros().div_ceil(1000) as f64 / 1000.0
}

impl KnownRun {
    fn is_running(&self) -> bool {
        self.run.outcome == RunOutcome::Running
    }

    /// The run, with the time since its last report added if it still lasts.
    fn current(&self) -> Run {
        let mut run = self.run.clone();
        if self.is_running() && !self.is_missing {
            let reported = Duration::from_secs_f64(run.seconds);
            run.seconds = rounded_seconds(reported + self.updated.elapsed());
        }
        run
    }
}

impl Runs {
    /// Adds a run, or replaces what was known of it. `started` is that of its report.
    pub fn record(&mut self, sender: SocketAddr, started: u64, run: Run) {
        let entry = KnownRun {
            sender,
            started,
            run,
            updated: Instant::now(),
            is_missing: false,
            outcome_if_silent: RunOutcome::Lost,
        };
        let is_same = |known: &&mut KnownRun| known.started == started && known.sender == sender;
        if let Some(known) = self.0.iter_mut().rev().find(is_same) {
            *known = entry;
            return;
        }
        if self.0.len() >= MAX_RUNS {
            self.thin_out();
        }
        self.0.push(entry);
    }

    /// Reports were dropped, so the silence of a run that is under way proves no death.
    pub fn note_dropped_reports(&mut self) {
        for entry in &mut self.0 {
            entry.outcome_if_silent = RunOutcome::Unknown;
        }
    }

    /// Checks each run that is under way, and returns those that have ended without a report.
    pub fn find_lost(&mut self, is_alive: impl Fn(SocketAddr) -> bool) -> Vec<Run> {
        let mut lost = Vec::new();
        for entry in self.0.iter_mut().filter(|entry| entry.is_running()) {
            if entry.is_missing {
                entry.run.outcome = entry.outcome_if_silent;
                lost.push(entry.run.clone());
            } else if is_alive(entry.sender) {
                entry.run = entry.current();
                entry.updated = Instant::now();
            } else {
                entry.is_missing = true;
            }
        }
        lost
    }

    /// The age of the youngest run that is under way. One that is missing counts as new.
    pub fn youngest_running(&self) -> Option<Duration> {
        let age = |entry: &KnownRun| {
            if entry.is_missing {
                return Duration::ZERO;
            }
            Duration::from_secs_f64(entry.run.seconds)
        };
        self.0.iter().filter(|it| it.is_running()).map(age).min()
    }

    /// Newest first.
    pub fn list(&self) -> Vec<Run> {
        self.0.iter().rev().map(KnownRun::current).collect()
    }

    fn thin_out(&mut self) {
        use RunOutcome::{Failed, Killed, Lost, Stopped};
        let entries = &self.0;
        let newest_first = || (0..entries.len()).rev();
        let mut kept = Vec::from_iter(newest_first().take(KEPT_NEWEST));
        let running = newest_first().filter(|&index| entries[index].is_running());
        kept.extend(running.take(KEPT_RUNNING));

        let is_recent = |&index: &usize| entries[index].updated.elapsed() < WORST_LAST;
        let mut recent = Vec::from_iter(newest_first().filter(is_recent));
        // Each outcome has its own places, so that a flood of one cannot hide another.
        for outcome in [Failed, Stopped, Killed, Lost] {
            let has_it = |&&index: &&usize| entries[index].run.outcome == outcome;
            kept.extend(recent.iter().filter(has_it).take(KEPT_WORST));
        }
        recent.sort_by_key(|&index| Reverse(entries[index].run.peak_bytes));
        kept.extend(recent.iter().take(KEPT_WORST));
        recent.sort_by_key(|&index| Reverse((entries[index].run.seconds * 1000.0) as u64));
        kept.extend(recent.iter().take(KEPT_WORST));

        let numbered = std::mem::take(&mut self.0).into_iter().enumerate();
        let staying = numbered.filter(|(index, _)| kept.contains(index));
        self.0 = staying.map(|(_, entry)| entry).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(runs: &mut Runs, number: u64, name: &str, report: RunReport) {
        let sender = SocketAddr::from(([127, 0, 0, 1], number as u16));
        runs.record(sender, number, Run::new(name, &report));
    }

    fn ended(outcome: RunOutcome, micros: u64, peak_bytes: u64) -> RunReport {
        RunReport {
            outcome,
            micros,
            peak_bytes: Some(peak_bytes),
            ..RunReport::default()
        }
    }

    #[test]
    fn the_worst_outlast_a_flood_of_ordinary_runs_and_of_failures() {
        use RunOutcome::*;
        let mut runs = Runs::default();
        record(&mut runs, 0, "ordinary", ended(Succeeded, 1, 1));
        record(&mut runs, 1, "slow", ended(Succeeded, 9_000_000, 1));
        record(&mut runs, 2, "large", ended(Succeeded, 1, 9000));
        record(&mut runs, 3, "killed", ended(Killed, 1, 1));
        record(&mut runs, 4, "running", RunReport::default());
        for number in 5..3000 {
            let outcome = [Succeeded, Failed][number as usize % 2];
            record(&mut runs, number, "flood", ended(outcome, 5000, 5));
            assert!(runs.0.len() <= MAX_RUNS);
        }
        let names = runs.list().into_iter().map(|run| run.program);
        let names = Vec::from_iter(names.filter(|name| name != "flood"));
        assert_eq!(names, ["running", "killed", "large", "slow"]);
    }

    #[test]
    fn a_run_is_lost_only_if_no_report_follows_its_senders_end() {
        let mut runs = Runs::default();
        for (number, name) in [(1, "alive"), (2, "late"), (3, "dead")] {
            record(&mut runs, number, name, RunReport::default());
        }
        let is_alive = |sender: SocketAddr| sender.port() == 1;
        assert!(runs.find_lost(is_alive).is_empty());
        record(&mut runs, 2, "late", ended(RunOutcome::Succeeded, 1, 1));
        let lost = runs.find_lost(is_alive);
        assert!(lost.len() == 1 && lost[0].program == "dead");
        assert!(runs.find_lost(is_alive).is_empty());
    }
}
