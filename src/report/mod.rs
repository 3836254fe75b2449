//! Turns each outcome into a log line, a metric and an entry of `/status`.

mod cure;
mod ledger;
pub mod log;
mod metrics;
mod outcome;
pub mod shims;
mod status;

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tracing::{debug, info, warn};

use cure::cure;
use ledger::{Ledger, Novelty, Record};
use metrics::Metrics;
pub use outcome::{Action, ActionKind, Outcome, OutcomeKind};
pub use status::{ActionRecord, CacheEntry, Contents, Directory, Evicted, Finding, Status};

use crate::config::Settings;
use crate::error::Reason;
use crate::{Locked, display};

/// A finding without a root closes once it has not been repeated for this long.
const ROOTLESS_LASTS: Duration = Duration::from_secs(60);

pub struct Report {
    settings: Arc<Settings>,
    ledger: Mutex<Ledger>,
    /// One for each root.
    contents: Mutex<Vec<Contents>>,
    pub metrics: Metrics,
}

impl Report {
    /// The last `max_actions` actions are remembered.
    pub fn new(settings: Arc<Settings>, max_actions: usize) -> Report {
        Report {
            ledger: Mutex::new(Ledger::new(max_actions)),
            contents: Mutex::new(vec![Contents::default(); settings.roots.len()]),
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

    /// Keeps what is open for a path open, though the sweep under way could not look at it.
    pub fn renew(&self, root: usize, path: &Path) {
        self.ledger.locked().renew(root, path);
    }

    /// A look at one path has ended, so whatever it did not raise again since `began` is over.
    pub fn looked(&self, root: usize, path: &Path, began: Instant) {
        self.ledger.locked().end_for(root, path, began);
    }

    fn announce(&self, record: &Record) {
        let metrics = &self.metrics;
        let path = &record.path;
        let repository = record.repository.as_deref();
        match &record.kind {
            OutcomeKind::Done(Action {
                kind,
                reason,
                bytes,
            }) => {
                if matches!(kind, ActionKind::Truncate | ActionKind::Free) {
                    metrics.truncations.inc();
                    metrics.dropped_bytes.inc_by(*bytes);
                } else if !kind.is_setup() {
                    metrics.repairs.with_label_values(&[kind.name()]).inc();
                    metrics.reclaimed_bytes.inc_by(*bytes);
                }
                let action = kind.name();
                info!(action, path, repository, reason, bytes, "done");
            }
            OutcomeKind::Planned(Action {
                kind,
                reason,
                bytes,
            }) => {
                let action = kind.name();
                info!(action, path, repository, reason, bytes, "dry run");
            }
            OutcomeKind::Finding(error) => {
                let reason = error.reason.name();
                metrics.errors.with_label_values(&[reason]).inc();
                warn!(path, repository, reason, cure = cure(error), "{error}");
            }
            OutcomeKind::Note(error) => {
                let reason = error.reason.name();
                info!(path, repository, reason, cure = cure(error), "{error}");
            }
        }
    }

    /// A sweep of a root begins. Pass the result to [`Report::swept`].
    pub fn sweeping(&self, root: usize) -> Instant {
        self.ledger.locked().begin(root)
    }

    /// The sweep is complete, so whatever it did not raise again is over.
    pub fn swept(&self, root: usize, began: Instant, contents: Contents) {
        self.metrics.dir_bytes[root].set(contents.bytes as i64);
        self.contents.locked()[root] = contents;
        let mut ledger = self.ledger.locked();
        let mut closed = ledger.end(root, began);
        closed.extend(ledger.expire(ROOTLESS_LASTS));
        drop(ledger);
        for Record { path, kind, .. } in closed {
            if let OutcomeKind::Finding(error) = kind {
                debug!(path, reason = error.reason.name(), "resolved");
            }
        }
    }

    pub fn measured_volume(&self, root: usize, free: u64, size: u64) {
        self.metrics.volume_free_bytes[root].set(free as i64);
        self.metrics.volume_size_bytes[root].set(size as i64);
    }

    pub fn status(&self) -> Status {
        let settings = &self.settings;
        let contents = self.contents.locked().clone();
        let directories = contents.into_iter().enumerate();
        let directories = directories.map(|(index, contents)| Directory {
            path: display::name(&settings.roots[index].path),
            role: settings.roots[index].role,
            bytes: contents.bytes,
            volume_free_bytes: self.metrics.volume_free_bytes[index].get() as u64,
            volume_size_bytes: self.metrics.volume_size_bytes[index].get() as u64,
            entries: contents.entries,
            unlisted_entries: contents.unlisted_entries,
        });
        Status {
            directories: directories.collect(),
            dry_run: settings.dry_run,
            settings: settings.effective.clone(),
            warnings: settings.warnings.clone(),
            cwd: settings.cwd.to_string_lossy().into_owned(),
            ..self.ledger.locked().status()
        }
    }

    pub fn exposition(&self) -> String {
        self.metrics.log_lines_dropped.inc_by(log::take_dropped());
        let ledger = self.ledger.locked();
        for reason in Reason::OF_FINDINGS {
            let findings = self.metrics.findings.with_label_values(&[reason.name()]);
            findings.set(ledger.count(reason) as i64);
        }
        drop(ledger);
        self.metrics.encode()
    }
}
