//! What every duty is given: the settings, the limits of its root, and the one way to act.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Reconciler, Root, Scheduler, Trigger};
use crate::config::Settings;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::report::{Action, ActionKind, Outcome, OutcomeKind};
use crate::volume::{Entry, Id, Stat, Time, Type, Users};

pub struct Context<'a> {
    pub reconciler: &'a Reconciler,
    pub settings: &'a Settings,
    pub root: &'a Root,
    pub trigger: Trigger,
    pub scheduler: &'a dyn Scheduler,
    acted: Cell<bool>,
    /// With the time until which it may be used again.
    users: RefCell<Option<(Rc<Users>, Instant)>>,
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
            acted: Cell::new(false),
            users: RefCell::new(None),
        }
    }

    /// Does `work`, unless this is a dry run, and records it. `work` returns the bytes that it
    /// really dropped or freed.
    pub fn act(
        &self,
        path: &Path,
        mut action: Action,
        work: impl FnOnce() -> Result<u64>,
    ) -> Result<u64> {
        if !self.settings.dry_run {
            action.bytes = work()?;
            self.acted.set(true);
        }
        let bytes = action.bytes;
        self.record(
            path,
            "",
            if self.settings.dry_run {
                OutcomeKind::Planned(action)
            } else {
                OutcomeKind::Done(action)
            },
        );
        Ok(bytes)
    }

    pub fn has_acted(&self) -> bool {
        self.acted.get()
    }

    pub fn record(&self, path: &Path, subject: &str, what: OutcomeKind) {
        let outcome = Outcome {
            root: self.root.index,
            path: self.root.spec.absolute(path),
            subject: subject.into(),
            kind: what,
        };
        self.reconciler.report.record(outcome);
    }

    pub fn finding(&self, path: &Path, error: Error) {
        self.record(path, "", OutcomeKind::Finding(error));
    }

    pub fn note(&self, path: &Path, error: Error) {
        self.record(path, "", OutcomeKind::Note(error));
    }

    /// Makes a failure a finding. An entry that went away meanwhile is no failure.
    pub fn failed(&self, path: &Path, error: Error) {
        if error.reason != Reason::NotFound && !self.scheduler.is_cancelled() {
            self.finding(path, error);
        }
    }

    pub fn check<T>(&self, path: &Path, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.failed(path, error)).ok()
    }

    pub fn is_excluded(&self, path: &Path) -> bool {
        self.settings.is_excluded(&self.root.spec, path)
    }

    pub fn policy(&self, path: &Path, is_dir: bool) -> crate::config::Policy {
        self.settings.policy(&self.root.spec, path, is_dir)
    }

    /// What [`Context::skip_reason`] can tell from a path alone, for a directory that no walk came through.
    pub fn is_skipped(&self, path: &Path) -> bool {
        self.is_excluded(path) || self.is_other_root(path, None)
    }

    /// Why this entry is none of this root's business, if it is not.
    pub fn skip_reason(&self, entry: Entry, stat: &Stat) -> Option<&'static str> {
        if self.is_excluded(entry.path) {
            Some("is excluded")
        } else if entry.dir.is_mount(entry.name, stat) {
            Some("is a mount")
        } else if stat.kind != Type::File && self.is_other_root(entry.path, Some(stat.id)) {
            Some("is a root of its own")
        } else {
            None
        }
    }

    /// Where roots nest, the inner one governs. It is known by its path and by its inode, because
    /// it may have been replaced just now, or be named through a symlink.
    pub fn is_other_root(&self, path: &Path, id: Option<Id>) -> bool {
        let mut others = self
            .reconciler
            .roots
            .iter()
            .filter(|other| other.index != self.root.index);
        others.any(|other| {
            (id.is_some() && other.id() == id)
                || other.spec.path.strip_prefix(&self.root.spec.path) == Ok(path)
        })
    }

    /// Nothing that changed after this time is `age` old.
    pub fn cutoff(&self, age: Duration) -> Time {
        self.reconciler.clock.cutoff(age)
    }

    /// What other processes hold. In a run of many small removals, one scan serves several.
    pub fn users(&self, fresh: bool) -> Result<Rc<Users>> {
        let mut cached = self.users.borrow_mut();
        if let Some((users, _)) = cached
            .as_ref()
            .filter(|(_, until)| !fresh && Instant::now() < *until)
        {
            return Ok(users.clone());
        }
        let start = Instant::now();
        let users = Rc::new(Users::scan().context("see what other processes hold")?);
        *cached = Some((users.clone(), Instant::now() + start.elapsed() * 4));
        Ok(users)
    }
}

pub fn action(kind: ActionKind, bytes: u64, reason: impl Into<String>) -> Action {
    Action {
        kind,
        reason: reason.into(),
        bytes,
    }
}
