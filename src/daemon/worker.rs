//! A thread that does file work. The duties see it as their [`Scheduler`].
//!
//! A panic in one piece of work becomes a finding and the thread goes on, so that one odd path
//! cannot take the pod down. What that work remembered of its file may be lost.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::state::Daemon;
use crate::error::{Error, Reason};
use crate::reconcile::{Cost, Scheduler, Trigger};
use crate::report::{Outcome, OutcomeKind};
use crate::supervisor::Heartbeat;
use crate::sys::Id;

pub struct Worker<'a> {
    pub daemon: &'a Daemon,
    pub heartbeat: &'a Heartbeat,
    /// Work that costs more is handed off.
    max_cost: Cost,
    /// Whether it pauses now and then while events wait for another thread.
    pub yields_to_events: Cell<bool>,
    cancel_checks: Cell<u32>,
    /// After one watch was refused, the rest of a walk does not ask for more.
    may_watch: Cell<bool>,
    /// When the event that it works on was due.
    due: Cell<Option<Instant>>,
}

impl<'a> Worker<'a> {
    pub fn new(daemon: &'a Daemon, heartbeat: &'a Heartbeat, max_cost: Cost) -> Worker<'a> {
        Worker {
            daemon,
            heartbeat,
            max_cost,
            yields_to_events: Cell::new(false),
            cancel_checks: Cell::new(0),
            may_watch: Cell::new(true),
            due: Cell::new(None),
        }
    }

    /// Works through its queue until that is closed.
    pub fn serve(&self) {
        let reconciler = &self.daemon.reconciler;
        let trigger = match self.max_cost {
            Cost::Repair | Cost::Cut => Trigger::Event,
            Cost::Long => Trigger::Handoff,
        };
        while let Some(((root, path), due)) = self.daemon.work_queues.of(self.max_cost).pop() {
            self.due.set(Some(due));
            self.guarded(root, &path, || {
                if reconciler.visit(&reconciler.roots[root], &path, trigger, self) {
                    let reaction = &reconciler.report.metrics.reaction;
                    reaction.observe(due.elapsed().as_secs_f64());
                    self.daemon.memory_to_release.store(true, Relaxed);
                }
            });
        }
    }

    /// Runs one piece of work, and turns a panic into a finding.
    pub fn guarded(&self, root: usize, path: &Path, work: impl FnOnce()) {
        self.heartbeat.beat();
        self.may_watch.set(true);
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            let why = "tailbound has a bug here: see the log";
            self.finding(root, path, Error::new(Reason::InternalError, why));
        }
        self.heartbeat.rest();
    }

    fn finding(&self, root: usize, path: &Path, error: Error) {
        let reconciler = &self.daemon.reconciler;
        let path = reconciler.roots[root].spec.absolute(path);
        let outcome = Outcome::new(Some(root), path, OutcomeKind::Finding(error));
        reconciler.report.record(outcome);
    }
}

impl Scheduler for Worker<'_> {
    fn is_cancelled(&self) -> bool {
        let cancel_checks = self
            .cancel_checks
            .replace(self.cancel_checks.get().wrapping_add(1));
        if cancel_checks.is_multiple_of(64) {
            self.heartbeat.beat();
            if self.yields_to_events.get() && self.daemon.work_queues.has_events_due() {
                std::thread::sleep(Duration::from_micros(200));
            }
        }
        self.daemon.is_stopping.load(Relaxed)
    }

    fn watch(&self, root: usize, path: &Path, id: Id) -> bool {
        let added = self
            .daemon
            .watches
            .add(root, path, id, self.may_watch.get());
        added.unwrap_or_else(|error| {
            self.may_watch.set(false);
            self.finding(root, Path::new(""), error);
            true
        })
    }

    fn later(&self, root: usize, path: &Path, delay: Duration) {
        let events = self.daemon.work_queues.of(Cost::Repair);
        if !events.push(root, path, Instant::now() + delay) {
            self.sweep_soon(root);
        }
    }

    fn can_hand_off(&self, cost: Cost) -> bool {
        cost > self.max_cost && self.daemon.work_queues.of(cost).has_room()
    }

    fn hand_off(&self, root: usize, path: &Path, cost: Cost) -> bool {
        if cost <= self.max_cost {
            return false;
        }
        let queues = &self.daemon.work_queues;
        let due = self.due.get().unwrap_or_else(Instant::now);
        if queues.of(cost).push(root, path, due) {
            return true;
        }
        // The queue is full. An event leaves the work to a sweep. A sweep must do it itself,
        // because a barrier may depend on it.
        let is_event = self.due.get().is_some();
        if is_event {
            queues.overflow(root..root + 1);
        }
        is_event
    }

    fn sweep_soon(&self, root: usize) {
        self.daemon.work_queues.request_sweep(root);
    }
}
