//! A thread that does file work, as the duties see it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::Daemon;
use super::queue::Queue;
use crate::error::{Error, Reason};
use crate::reconcile::{Root, Scheduler, Trigger};
use crate::report::{Outcome, OutcomeKind};
use crate::volume::Id;

/// A worker that shows no progress for this long is stuck.
const STALL: Duration = Duration::from_secs(120);
const IDLE: u64 = u64::MAX;

/// When a worker last made progress, in seconds since the daemon's start.
pub struct Heartbeat(AtomicU64);

impl Heartbeat {
    pub fn new() -> Heartbeat {
        Heartbeat(AtomicU64::new(IDLE))
    }

    pub fn is_stalled(&self, uptime: Duration) -> bool {
        uptime.as_secs().saturating_sub(self.0.load(Relaxed)) > STALL.as_secs()
    }
}

pub struct Worker<'a> {
    pub daemon: &'a Daemon,
    heartbeat: &'a Heartbeat,
    /// Whether it steps aside while events wait.
    pub is_polite: Cell<bool>,
    calls: Cell<u32>,
    /// After one watch was refused, the rest of a walk does not ask for more.
    may_watch: Cell<bool>,
}

impl<'a> Worker<'a> {
    pub fn new(daemon: &'a Daemon, heartbeat: &'a Heartbeat) -> Worker<'a> {
        Worker {
            daemon,
            heartbeat,
            is_polite: Cell::new(false),
            calls: Cell::new(0),
            may_watch: Cell::new(true),
        }
    }

    /// Works through a queue until it is closed.
    pub fn serve(&self, queue: &Queue, trigger: Trigger) {
        let reconciler = &self.daemon.reconciler;
        while let Some(((root, path), due)) = queue.pop() {
            let root = &reconciler.roots[root];
            self.guarded(root, &path, || {
                if reconciler.visit(root, &path, trigger, self) {
                    reconciler
                        .report
                        .metrics
                        .reaction
                        .observe(due.elapsed().as_secs_f64());
                    self.daemon.memory_to_release.store(true, Relaxed);
                }
            });
        }
    }

    /// Runs one piece of work. A bug that one path brings out is a finding, not the end.
    pub fn guarded(&self, root: &Root, path: &Path, work: impl FnOnce()) {
        self.beat();
        self.may_watch.set(true);
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            self.finding(
                root,
                path,
                Error::new(
                    Reason::InternalError,
                    "tailbound has a bug here: see the log",
                ),
            );
        }
        self.rest();
    }

    /// Until its next piece of work, it cannot be stuck.
    pub fn rest(&self) {
        self.heartbeat.0.store(IDLE, Relaxed);
    }

    fn beat(&self) {
        self.heartbeat
            .0
            .store(self.daemon.started.elapsed().as_secs(), Relaxed);
    }

    fn finding(&self, root: &Root, path: &Path, error: Error) {
        let path = root.spec.absolute(path);
        self.daemon.reconciler.report.record(Outcome {
            root: root.index,
            path,
            subject: String::new(),
            kind: OutcomeKind::Finding(error),
        });
    }
}

impl Scheduler for Worker<'_> {
    fn is_cancelled(&self) -> bool {
        if self
            .calls
            .replace(self.calls.get().wrapping_add(1))
            .is_multiple_of(64)
        {
            self.beat();
            if self.is_polite.get() && self.daemon.work_queues.events.has_work_due() {
                std::thread::sleep(Duration::from_micros(200));
            }
        }
        self.daemon.is_stopping.load(Relaxed)
    }

    fn watch(&self, root: &Root, path: &Path, id: Id) -> bool {
        self.daemon
            .watches
            .add(root.index, path, id, self.may_watch.get())
            .unwrap_or_else(|error| {
                self.may_watch.set(false);
                self.finding(root, Path::new(""), error);
                true
            })
    }

    fn later(&self, root: &Root, path: &Path, delay: Duration) {
        if !self.daemon.work_queues.events.push(root.index, path, delay) {
            self.sweep_soon(root);
        }
    }

    fn hand_off(&self, root: &Root, path: &Path) -> bool {
        self.daemon
            .work_queues
            .long_work
            .push(root.index, path, Duration::ZERO)
    }

    fn sweep_soon(&self, root: &Root) {
        self.daemon.work_queues.request_sweep(root.index);
    }
}
