//! What every duty is given: the settings, the limits of its root, and the one way to act.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Cause, Host, Root, Tender};
use crate::config::Settings;
use crate::error::{Context, Error, Reason, Result};
use crate::report::{Action, Deed, Outcome, What};
use crate::volume::{Id, Place, Stat, Time, Type, Users};

pub struct Pass<'a> {
    pub tender: &'a Tender,
    pub settings: &'a Settings,
    pub root: &'a Root,
    pub cause: Cause,
    pub host: &'a dyn Host,
    acted: Cell<bool>,
    /// With the time until which it may be used again.
    users: RefCell<Option<(Rc<Users>, Instant)>>,
}

impl<'a> Pass<'a> {
    pub fn new(tender: &'a Tender, root: &'a Root, cause: Cause, host: &'a dyn Host) -> Pass<'a> {
        Pass {
            tender,
            settings: &tender.settings,
            root,
            cause,
            host,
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
                What::Planned(action)
            } else {
                What::Done(action)
            },
        );
        Ok(bytes)
    }

    pub fn has_acted(&self) -> bool {
        self.acted.get()
    }

    pub fn record(&self, path: &Path, subject: &str, what: What) {
        let outcome = Outcome {
            root: self.root.index,
            path: self.root.spec.absolute(path),
            subject: subject.into(),
            what,
        };
        self.tender.report.record(outcome);
    }

    pub fn finding(&self, path: &Path, error: Error) {
        self.record(path, "", What::Finding(error));
    }

    pub fn note(&self, path: &Path, error: Error) {
        self.record(path, "", What::Note(error));
    }

    /// Makes a failure a finding. An entry that went away meanwhile is no failure.
    pub fn failed(&self, path: &Path, error: Error) {
        if error.reason != Reason::NotFound && self.host.go_on() {
            self.finding(path, error);
        }
    }

    pub fn check<T>(&self, path: &Path, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.failed(path, error)).ok()
    }

    pub fn is_excluded(&self, path: &Path) -> bool {
        let (globs, within) = (&self.settings.exclude, self.root.spec.within);
        !globs.is_empty()
            && (globs.is_match(path)
                || (!within.is_empty()
                    && (globs.is_match(within) || globs.is_match(Path::new(within).join(path)))))
    }

    /// What [`Pass::fence`] can tell from a path alone, for a directory that no walk came through.
    pub fn is_fenced(&self, path: &Path) -> bool {
        self.is_excluded(path) || self.is_other_root(path, None)
    }

    /// Why this entry is none of this root's business, if it is not.
    pub fn fence(&self, place: Place, stat: &Stat) -> Option<&'static str> {
        if self.is_excluded(place.path) {
            Some("is excluded")
        } else if place.dir.is_mount(place.name, stat) {
            Some("is a mount")
        } else if stat.kind != Type::File && self.is_other_root(place.path, Some(stat.id)) {
            Some("is a root of its own")
        } else {
            None
        }
    }

    /// Where roots nest, the inner one governs. It is known by its path and by its inode, because
    /// it may have been replaced just now, or be named through a symlink.
    pub fn is_other_root(&self, path: &Path, id: Option<Id>) -> bool {
        let mut others = self
            .tender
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
        self.tender.clock.cutoff(age)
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
        let users = Rc::new(Users::scan().to("see what other processes hold")?);
        *cached = Some((users.clone(), Instant::now() + start.elapsed() * 4));
        Ok(users)
    }
}

pub fn action(deed: Deed, bytes: u64, reason: impl Into<String>) -> Action {
    Action {
        deed,
        reason: reason.into(),
        bytes,
    }
}
