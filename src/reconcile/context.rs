//! What every duty is given: the settings, the limits of its root, and where to report.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::root::Root;
use super::scheduler::{Cost, Scheduler, Trigger};
use super::shared::Reconciler;
use crate::config::{Policy, Role, Settings};
use crate::display;
use crate::error::{Error, Reason, Result};
use crate::report::{Outcome, OutcomeKind};
use crate::sys::{Entry, Id, Stat, Time, Type};

/// One pass over a root, or over one path of it.
pub struct Context<'a> {
    pub reconciler: &'a Reconciler,
    pub settings: &'a Settings,
    pub root: &'a Root,
    pub trigger: Trigger,
    pub scheduler: &'a dyn Scheduler,
    /// Only [`Plan`](super::plan::Plan) looks at this.
    pub dry_run: bool,
    acted: Cell<bool>,
    /// The paths that get another look before the pass ends, and when.
    retries: RefCell<Vec<(PathBuf, Instant)>>,
    waiting_since: Cell<Option<Instant>>,
}

impl<'a> Context<'a> {
    pub fn new(
        reconciler: &'a Reconciler,
        root: &'a Root,
        trigger: Trigger,
        scheduler: &'a dyn Scheduler,
    ) -> Context<'a> {
        Context {
            reconciler,
            settings: &reconciler.settings,
            root,
            trigger,
            scheduler,
            dry_run: reconciler.settings.dry_run,
            acted: Cell::new(false),
            retries: RefCell::default(),
            waiting_since: Cell::new(None),
        }
    }

    pub fn has_acted(&self) -> bool {
        self.acted.get()
    }

    pub fn outcome(&self, path: &Path, kind: OutcomeKind) -> Outcome {
        Outcome {
            repository: self.root.repository(path),
            ..Outcome::new(Some(self.root.index), self.root.spec.absolute(path), kind)
        }
    }

    pub fn record(&self, path: &Path, subject: &str, kind: OutcomeKind) {
        if matches!(kind, OutcomeKind::Done(_)) {
            self.acted.set(true);
        }
        self.reconciler.report.record(Outcome {
            subject: subject.into(),
            ..self.outcome(path, kind)
        });
    }

    pub fn finding(&self, path: &Path, error: Error) {
        self.record(path, "", OutcomeKind::Finding(error));
    }

    pub fn note(&self, path: &Path, error: Error) {
        self.record(path, "", OutcomeKind::Note(error));
    }

    /// Keeps the findings of a path open, though this pass could not look at it. An event closes
    /// none, and must not keep one from the sweep that finds it over.
    pub fn renew(&self, path: &Path) {
        if self.trigger != Trigger::Event {
            let path = self.root.spec.absolute(path);
            self.reconciler.report.renew(self.root.index, &path);
        }
    }

    /// Says at debug level why nothing is done. `why` completes "it …".
    pub fn left_alone(&self, path: &Path, why: impl std::fmt::Display) {
        let path = || display::name(self.root.spec.absolute(path));
        tracing::debug!(path = path(), "left alone: it {why}");
    }

    /// Makes a failure a finding. An entry that went away meanwhile is no failure.
    pub fn failed(&self, path: &Path, error: Error) {
        if error.reason != Reason::NotFound && !self.is_cancelled() {
            self.finding(path, error);
        }
    }

    pub fn check<T>(&self, path: &Path, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.failed(path, error)).ok()
    }

    pub fn is_cancelled(&self) -> bool {
        self.scheduler.is_cancelled()
    }

    /// Asks for another look, which this pass does not wait for.
    pub fn later(&self, path: &Path, delay: Duration) {
        self.scheduler.later(self.root.index, path, delay);
    }

    /// True if someone else takes the path from here.
    pub fn hand_off(&self, path: &Path, cost: Cost) -> bool {
        self.scheduler.hand_off(self.root.index, path, cost)
    }

    pub fn sweep_soon(&self) {
        self.scheduler.sweep_soon(self.root.index);
    }

    /// Asks for another look before this pass ends. It is refused if no one waits for the pass, or
    /// if the pass has waited for `patience`. All paths wait together, once the walk is over.
    pub fn retry(&self, path: &Path, least_delay: Duration, patience: Duration) -> bool {
        let since = self.waiting_since.get();
        let waited = since.map_or(Duration::ZERO, |since| since.elapsed());
        if !self.trigger.is_patient() || waited >= patience {
            return false;
        }
        let backoff = waited.min(patience - waited).min(patience / 8);
        let due = Instant::now() + least_delay.max(backoff);
        self.retries.borrow_mut().push((path.into(), due));
        true
    }

    /// Waits until the next retries are due, and returns them. `None` if there are no more.
    pub fn next_retries(&self) -> Option<Vec<PathBuf>> {
        let mut retries = self.retries.borrow_mut();
        let first = retries.iter().map(|(_, due)| *due).min()?;
        let since = self.waiting_since.get().unwrap_or_else(Instant::now);
        self.waiting_since.set(Some(since));
        (self.scheduler).pause(first.saturating_duration_since(Instant::now()));
        let now = Instant::now();
        let due = retries.extract_if(.., |(_, due)| *due <= now);
        Some(due.map(|(path, _)| path).collect()).filter(|_| !self.is_cancelled())
    }

    pub fn is_output(&self) -> bool {
        self.root.spec.role == Role::Output
    }

    pub fn is_excluded(&self, path: &Path) -> bool {
        self.settings.is_excluded(&self.root.spec, path)
    }

    pub fn policy(&self, path: &Path, is_dir: bool) -> Policy {
        self.settings.policy(&self.root.spec, path, is_dir)
    }

    /// What [`Context::skip_reason`] can tell from a path alone, for a directory that no walk came
    /// through.
    pub fn is_skipped(&self, path: &Path) -> bool {
        let is_archive = |dir: &Path| dir == self.root.spec.absolute(path);
        self.is_excluded(path)
            || self.is_other_root(path, None)
            || (self.settings.archive.as_ref()).is_some_and(|it| is_archive(&it.dir))
    }

    /// Why this entry is none of this root's business, if it is not. It completes "it …".
    pub fn skip_reason(&self, entry: Entry, stat: &Stat) -> Option<&'static str> {
        let is_archive = |dir: &Path| Stat::of_path(dir).is_ok_and(|it| it.id == stat.id);
        if self.is_excluded(entry.path) {
            Some("is excluded")
        } else if entry.dir.is_mount(entry.name, stat) {
            Some("is a mount")
        } else if stat.kind == Type::File {
            None
        } else if self.is_other_root(entry.path, Some(stat.id)) {
            Some("is a root of its own")
        } else if (self.settings.archive.as_ref()).is_some_and(|it| is_archive(&it.dir)) {
            Some("is the archive")
        } else {
            None
        }
    }

    /// Where roots nest, the inner one governs. It is known by its path and by its inode, because
    /// it may have been replaced just now, or be named through a symlink.
    fn is_other_root(&self, path: &Path, id: Option<Id>) -> bool {
        let roots = self.reconciler.roots.iter();
        let mut others = roots.filter(|other| other.index != self.root.index);
        others.any(|other| {
            (id.is_some() && other.id() == id)
                || other.spec.path.strip_prefix(&self.root.spec.path) == Ok(path)
        })
    }

    /// Nothing that changed after this time is `age` old.
    pub fn cutoff(&self, age: Duration) -> Time {
        self.reconciler.clock.cutoff(age)
    }
}
