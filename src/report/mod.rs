//! Turns each outcome into a log line, a metric and an entry of `/status`.
//!
//! A finding is logged once, and stays open until a sweep no longer raises it. So it can outlast its
//! cause by one sweep.

mod cure;
mod ledger;
pub mod log;
mod metrics;
mod outcome;
pub mod shims;
mod status;
mod throttle;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tracing::{debug, info, warn};

use cure::cure;
use ledger::{Admission, Ledger, Record};
use metrics::Metrics;
pub use outcome::{Action, ActionKind, Outcome, OutcomeKind};
pub use status::{ActionRecord, CacheEntry, Contents, Directory, Evicted, Finding, Status};
use throttle::{Suppressed, Throttle};

use crate::config::Settings;
use crate::error::Reason;
use crate::{Locked, display};

/// A finding without a root closes once it has not been repeated for this long.
const ROOTLESS_LASTS: Duration = Duration::from_secs(60);

/// So many cuts of one file, and so many warnings, are logged in a minute. One line sums the rest.
const CUT_LINES: u32 = 3;
const WARNING_LINES: u32 = 5;

pub struct Report {
    settings: Arc<Settings>,
    ledger: Mutex<Ledger>,
    /// See [`Report::focus_on`].
    focus: OnceLock<PathBuf>,
    /// One for each root.
    contents: Mutex<Vec<Contents>>,
    /// By path.
    cuts: Mutex<Throttle>,
    /// By reason.
    warnings: Mutex<Throttle>,
    notes: Mutex<Throttle>,
    pub metrics: Metrics,
}

impl Report {
    /// The last `max_actions` actions are remembered.
    pub fn new(settings: Arc<Settings>, max_actions: usize) -> Report {
        Report {
            ledger: Mutex::new(Ledger::new(max_actions)),
            focus: OnceLock::new(),
            contents: Mutex::new(vec![Contents::default(); settings.roots.len()]),
            cuts: Mutex::new(Throttle::new(CUT_LINES)),
            warnings: Mutex::new(Throttle::new(WARNING_LINES)),
            notes: Mutex::new(Throttle::new(WARNING_LINES)),
            metrics: Metrics::new(&settings.roots),
            settings,
        }
    }

    /// From now on, only outcomes at, above or below `path` are recorded. The lists have limits,
    /// and other paths could fill them first.
    pub fn focus_on(&self, path: PathBuf) {
        self.focus.get_or_init(|| path);
    }

    pub fn record(&self, outcome: Outcome) {
        if let Some(focus) = self.focus.get()
            && !outcome.path.starts_with(focus)
            && !focus.starts_with(&outcome.path)
        {
            return;
        }
        let record = Record::new(&outcome);
        let novelty = self.ledger.locked().enter(outcome, &record);
        match novelty {
            Admission::New => self.announce(&record),
            Admission::Known => {}
            Admission::Overflow => warn!(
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
            OutcomeKind::Done(done) => {
                let (action, reason, bytes) = (done.kind.name(), &done.reason, done.bytes);
                if done.kind.is_cut() {
                    metrics.truncations.inc();
                    metrics.dropped_bytes.inc_by(bytes);
                    if !self.cuts.locked().admits(path, bytes, Instant::now()) {
                        debug!(action, path, repository, reason, bytes, "done");
                        return;
                    }
                } else if !done.kind.is_setup() {
                    metrics.repairs.with_label_values(&[action]).inc();
                    metrics.reclaimed_bytes.inc_by(bytes);
                }
                info!(action, path, repository, reason, bytes, "done");
            }
            OutcomeKind::Planned(plan) => {
                let (action, reason, bytes) = (plan.kind.name(), &plan.reason, plan.bytes);
                info!(action, path, repository, reason, bytes, "dry run");
            }
            OutcomeKind::Finding(error) => {
                let reason = error.reason.name();
                metrics.errors.with_label_values(&[reason]).inc();
                if is_logged(&self.warnings, error.reason) {
                    warn!(path, repository, reason, cure = cure(error), "{error}");
                }
            }
            OutcomeKind::Note(error) => {
                let reason = error.reason.name();
                if is_logged(&self.notes, error.reason) {
                    info!(path, repository, reason, cure = cure(error), "{error}");
                }
            }
            OutcomeKind::Warning(error) => {
                let reason = error.reason.name();
                if self.warnings.locked().admits(reason, 0, Instant::now()) {
                    warn!(path, repository, reason, cure = cure(error), "{error}");
                }
            }
        }
    }

    /// Logs one line for each sum that `take` gets from a throttle.
    fn announce_sums(&self, take: impl Fn(&mut Throttle) -> Vec<(String, Suppressed)>) {
        for (path, Suppressed { count, bytes }) in take(&mut self.cuts.locked()) {
            info!(path, count, bytes, "cut again since its last line");
        }
        let more = "more paths have this reason: tailbound status lists them";
        for (reason, Suppressed { count, .. }) in take(&mut self.warnings.locked()) {
            warn!(reason, count, "{more}");
        }
        for (reason, Suppressed { count, .. }) in take(&mut self.notes.locked()) {
            info!(reason, count, "{more}");
        }
    }

    /// The process is about to end: logs what the throttles still hold.
    pub fn flush(&self) {
        self.announce_sums(Throttle::take_all);
    }

    /// A sweep of a root begins. Pass the result to [`Report::swept`].
    pub fn sweeping(&self, root: usize) -> Instant {
        self.ledger.locked().begin(root)
    }

    /// The sweep is complete, so whatever it did not raise again is over.
    pub fn swept(&self, root: usize, began: Instant, contents: Contents) {
        self.announce_sums(|throttle| throttle.take_ended(Instant::now()));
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
        for reason in Reason::of_findings() {
            let findings = self.metrics.findings.with_label_values(&[reason.name()]);
            findings.set(ledger.count(reason) as i64);
        }
        drop(ledger);
        self.metrics.encode()
    }
}

/// Oversized files can come by the thousand, so only the first few get a line each.
fn is_logged(throttle: &Mutex<Throttle>, reason: Reason) -> bool {
    reason != Reason::Oversized || throttle.locked().admits(reason.name(), 0, Instant::now())
}
