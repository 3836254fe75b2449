//! Where the duties of one root report to.
//!
//! It adds the root's path and the repository's URL, so that a duty needs to know neither. A
//! finding stays open only while each sweep raises it again.

use std::cell::Cell;
use std::fmt::Display;
use std::path::Path;

use super::agenda::Agenda;
use super::apply::{Act, Sink};
use super::decision::{Decision, Skip};
use super::denial;
use super::root::Root;
use super::scheduler::{Scheduler, Trigger};
use super::scope::Scope;
use crate::error::{Error, Reason, Result};
use crate::report::{Action, ActionKind, Outcome, OutcomeKind, Report};
use crate::sys::Time;
use crate::{Locked, display};

/// Paths are relative to the root.
pub struct Reporter<'a> {
    report: &'a Report,
    scope: Scope<'a>,
    root: &'a Root,
    trigger: Trigger,
    scheduler: &'a dyn Scheduler,
    dry_run: bool,
    has_acted: Cell<bool>,
    freed: Cell<u64>,
}

impl<'a> Reporter<'a> {
    pub(super) fn new(
        report: &'a Report,
        scope: Scope<'a>,
        trigger: Trigger,
        scheduler: &'a dyn Scheduler,
        dry_run: bool,
    ) -> Reporter<'a> {
        Reporter {
            report,
            scope,
            root: scope.root(),
            trigger,
            scheduler,
            dry_run,
            has_acted: Cell::new(false),
            freed: Cell::new(0),
        }
    }

    pub(super) fn has_acted(&self) -> bool {
        self.has_acted.get()
    }

    /// The bytes that the removals of this pass have freed.
    pub(super) fn freed(&self) -> u64 {
        self.freed.get()
    }

    /// A mode is about to be repaired. See [`denial::is_passing`].
    pub(super) fn begin_repair(&self) {
        self.root.state.locked().repaired_at = Time::now();
    }

    /// `subject` tells apart several outcomes of one kind for one path.
    pub fn record(&self, path: &Path, subject: &str, kind: OutcomeKind) {
        if let OutcomeKind::Done(action) = &kind {
            self.has_acted.set(true);
            if !action.kind.is_cut() {
                self.freed.set(self.freed.get() + action.bytes);
            }
        }
        self.report.record(Outcome {
            root: Some(self.root.index),
            path: self.root.spec.absolute(path),
            repository: self.root.repositories.url_of(path),
            subject: subject.into(),
            kind,
        });
    }

    pub fn finding(&self, path: &Path, error: Error) {
        self.record(path, "", OutcomeKind::Finding(error));
    }

    pub fn note(&self, path: &Path, error: Error) {
        self.record(path, "", OutcomeKind::Note(error));
    }

    /// Makes an error a finding, unless the entry has gone, tailbound is stopping, or its cause is
    /// a mode that is being repaired.
    pub fn error(&self, path: &Path, error: Error) {
        if error.reason == Reason::NotFound || self.scheduler.is_cancelled() {
            return;
        }
        if denial::is_passing(self.scope, path, &error) {
            self.left_alone(path, "lost its permissions just now, and gets another look");
            return self.scheduler.sweep_soon(self.root.index);
        }
        self.finding(path, error);
    }

    /// The value, or `None` once [`Reporter::error`] has had the error.
    pub fn check<T>(&self, path: &Path, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.error(path, error)).ok()
    }

    /// Says at debug level why nothing is done. `why` completes "it …".
    pub fn left_alone(&self, path: &Path, why: impl Display) {
        let path = || display::name(self.root.spec.absolute(path));
        tracing::debug!(path = path(), "left alone: it {why}");
    }

    pub fn skipped(&self, path: &Path, skip: Skip) {
        match skip {
            Skip::Because(why) => self.left_alone(path, why),
            Skip::Note(error) => self.note(path, error),
            Skip::Finding(error) => self.error(path, error),
        }
    }

    /// Keeps the findings of a path open, though this pass could not look at it. An event must not
    /// do that: it could keep open what a sweep has just found to be over.
    pub fn renew(&self, path: &Path) {
        if self.trigger != Trigger::Event {
            let path = self.root.spec.absolute(path);
            self.report.renew(self.root.index, &path);
        }
    }

    /// Counts dropped bytes that reached the archive, and those that did not.
    pub fn archived(&self, stored: u64, gap: u64) {
        self.report.metrics.archived_bytes.inc_by(stored);
        self.report.metrics.archive_gap_bytes.inc_by(gap);
    }
}

impl Sink for Reporter<'_> {
    fn done(&self, path: &Path, action: Action) {
        self.record(path, "", OutcomeKind::Done(action));
    }

    fn failed(&self, path: &Path, action: &Action, error: Error) {
        // The repair itself was refused, so no repair will end this denial.
        let is_chmod = matches!(action.kind, ActionKind::Permissions | ActionKind::Clone);
        let is_lasting = is_chmod && error.reason == Reason::Forbidden;
        // For a root that cannot be made, `NotFound` is the finding itself.
        if is_lasting || action.kind == ActionKind::Create {
            self.finding(path, error);
        } else {
            self.error(path, error);
        }
    }

    fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    fn planned(&self, path: &Path, action: Action) {
        self.record(path, "", OutcomeKind::Planned(action));
    }

    fn outdated(&self, path: &Path) {
        self.left_alone(path, "was used or changed meanwhile");
    }
}

impl<C> Decision<C> {
    /// Reports a skip, or schedules a retry or a hand-off. Returns an act, for the caller to apply.
    pub fn into_act(self, path: &Path, reporter: &Reporter, agenda: &Agenda) -> Option<Act<C>> {
        match self {
            Decision::Act(act) => return Some(act),
            Decision::Skip(skip) => reporter.skipped(path, skip),
            Decision::Retry(delay) => {
                reporter.renew(path);
                agenda.later(path, delay);
            }
            Decision::HandOff(cost) => {
                reporter.renew(path);
                // The queue has filled since the duty asked.
                if !agenda.hand_off(path, cost) {
                    agenda.sweep_soon();
                }
            }
        }
        None
    }
}
