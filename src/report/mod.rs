//! Turns each outcome into a log line, a metric and an entry of `/status`.

mod cure;
mod ledger;
pub mod log;
mod metrics;
mod outcome;
pub mod shims;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tracing::{debug, info, warn};

use cure::cure;
use ledger::{Ledger, Novelty, Record};
use metrics::Metrics;
pub use outcome::{Action, ActionKind, Outcome, OutcomeKind};

use crate::config::Settings;
use crate::error::Reason;
use crate::{Locked, display};

pub struct Report {
    settings: Arc<Settings>,
    ledger: Mutex<Ledger>,
    pub metrics: Metrics,
}

impl Report {
    /// The last `max_actions` actions are remembered.
    pub fn new(settings: Arc<Settings>, max_actions: usize) -> Report {
        Report {
            ledger: Mutex::new(Ledger::new(max_actions)),
            metrics: Metrics::new(&settings.roots),
            settings,
        }
    }

    pub fn record(&self, outcome: Outcome) {
        let record = Record::new(&outcome);
        let novelty = self.ledger.locked().enter(outcome, &record);
        match novelty {
            Novelty::New => self.announce(&record),
            Novelty::Known => {}
            Novelty::Overflow => warn!(
                path = record.path,
                "too many to list: from here on they are only counted"
            ),
        }
    }

    fn announce(&self, Record { path, kind, .. }: &Record) {
        let metrics = &self.metrics;
        match kind {
            OutcomeKind::Done(Action {
                kind,
                reason,
                bytes,
            }) => {
                if matches!(kind, ActionKind::Truncate | ActionKind::Free) {
                    metrics.truncations.inc();
                    metrics.dropped_bytes.inc_by(*bytes);
                } else {
                    metrics.repairs.with_label_values(&[kind.name()]).inc();
                    metrics.reclaimed_bytes.inc_by(*bytes);
                }
                info!(action = kind.name(), path, reason, bytes, "done");
            }
            OutcomeKind::Planned(Action {
                kind,
                reason,
                bytes,
            }) => {
                info!(action = kind.name(), path, reason, bytes, "dry run")
            }
            OutcomeKind::Finding(error) => {
                metrics
                    .errors
                    .with_label_values(&[error.reason.name()])
                    .inc();
                warn!(
                    path,
                    reason = error.reason.name(),
                    cure = cure(error.reason),
                    "{error}"
                );
            }
            OutcomeKind::Note(error) => info!(
                path,
                reason = error.reason.name(),
                cure = cure(error.reason),
                "{error}"
            ),
        }
    }

    /// A sweep of a root begins. Pass the result to [`Report::swept`].
    pub fn sweeping(&self, root: usize) -> u64 {
        self.ledger.locked().begin(root)
    }

    /// The sweep is complete, so whatever it did not raise again is over.
    pub fn swept(&self, root: usize, epoch: u64, allocated: u64) {
        self.metrics.dir_bytes[root].set(allocated as i64);
        let closed = self.ledger.locked().end(root, epoch);
        for Record { path, kind, .. } in closed {
            if let OutcomeKind::Finding(error) = kind {
                debug!(path, reason = error.reason.name(), "resolved");
            }
        }
    }

    pub fn status(&self) -> Value {
        let directories = self.settings.roots.iter().zip(&self.metrics.dir_bytes).map(
            |(root, bytes)| json!({ "path": display::name(&root.path), "role": root.role, "bytes": bytes.get() }),
        );
        let mut status = self.ledger.locked().to_json();
        status["directories"] = directories.collect();
        status["dryRun"] = self.settings.dry_run.into();
        status
    }

    pub fn exposition(&self) -> String {
        self.metrics.log_lines_dropped.inc_by(log::take_dropped());
        let ledger = self.ledger.locked();
        for reason in Reason::OF_FINDINGS {
            self.metrics
                .findings
                .with_label_values(&[reason.name()])
                .set(ledger.count(reason) as i64);
        }
        drop(ledger);
        self.metrics.encode()
    }
}
