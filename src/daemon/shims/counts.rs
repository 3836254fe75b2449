//! Adds the shims' reports to the metrics.
//!
//! The only label that a report chooses is the program, and only a few dozen get one of their own.
//! Applications and repositories are in `/runs` and the log instead.

use std::collections::BTreeSet;

use crate::display;
use crate::reconcile::Reconciler;
use crate::report::shims::{Run, RunOutcome, ShimReport};

/// So many programs that no rule names get a label of their own. Further ones count as `other`.
const MAX_UNNAMED: usize = 32;
const MAX_LABEL: usize = 64;

pub struct RunCounts<'a> {
    reconciler: &'a Reconciler,
    labels: BTreeSet<String>,
    max_labels: usize,
}

impl<'a> RunCounts<'a> {
    pub fn new(reconciler: &'a Reconciler) -> RunCounts<'a> {
        let labels = BTreeSet::from_iter(reconciler.settings.programs().map(str::to_owned));
        let counts = RunCounts {
            reconciler,
            max_labels: labels.len() + MAX_UNNAMED,
            labels,
        };
        for label in &counts.labels {
            counts.create_series(label);
        }
        counts
    }

    pub fn add_report(&mut self, report: &ShimReport) {
        let metrics = &self.reconciler.report.metrics;
        let label = [self.label(&display::name(&report.program))];
        let runs = metrics.shim_runs.with_label_values(&label);
        runs.inc_by(report.ran.into());
        let cuts = metrics.shim_truncations.with_label_values(&label);
        cuts.inc_by(report.cuts.into());
        metrics.dropped_bytes.inc_by(report.dropped_bytes);
        metrics.archived_bytes.inc_by(report.archived_bytes);
        metrics.archive_gap_bytes.inc_by(report.gap_bytes);
    }

    /// Counts a run that is over.
    pub fn add_end(&mut self, run: &Run) {
        let metrics = &self.reconciler.report.metrics;
        let program = self.label(&run.program);
        let label = [program.as_str()];
        let seconds = metrics.shim_run_seconds.with_label_values(&label);
        seconds.observe(run.seconds);
        if let Some(bytes) = run.peak_bytes {
            let peaks = metrics.shim_peak_bytes.with_label_values(&label);
            peaks.observe(bytes as f64);
        }
        if RunOutcome::FAILURES.contains(&run.outcome) {
            let labels = [&program, run.outcome.name()];
            metrics.shim_failures.with_label_values(&labels).inc();
        }
        // Any other run was counted with its last report.
        if matches!(run.outcome, RunOutcome::Lost | RunOutcome::Unknown) {
            metrics.shim_runs.with_label_values(&label).inc();
        }
    }

    /// `program` is escaped for display.
    fn label(&mut self, program: &str) -> String {
        if !self.labels.contains(program) {
            if self.labels.len() >= self.max_labels || program.len() > MAX_LABEL {
                return "other".into();
            }
            self.labels.insert(program.into());
            self.create_series(program);
        }
        program.into()
    }

    fn create_series(&self, program: &str) {
        let metrics = &self.reconciler.report.metrics;
        metrics.shim_runs.with_label_values(&[program]);
        metrics.shim_truncations.with_label_values(&[program]);
        metrics.shim_run_seconds.with_label_values(&[program]);
        metrics.shim_peak_bytes.with_label_values(&[program]);
        for outcome in RunOutcome::FAILURES {
            let labels = [program, outcome.name()];
            metrics.shim_failures.with_label_values(&labels);
        }
    }
}
