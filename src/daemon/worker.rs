//! A thread that does file work, as the duties see it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::Daemon;
use super::queue::Queue;
use crate::error::{Error, Reason};
use crate::report::{Outcome, What};
use crate::tend::{Cause, Host, Root};
use crate::volume::Id;

/// A worker that shows no progress for this long is stuck.
const STALL: Duration = Duration::from_secs(120);
const IDLE: u64 = u64::MAX;

/// When a worker last made progress, in seconds since the daemon's start.
pub struct Pulse(AtomicU64);

impl Pulse {
    pub fn new() -> Pulse {
        Pulse(AtomicU64::new(IDLE))
    }

    pub fn is_stalled(&self, uptime: Duration) -> bool {
        uptime.as_secs().saturating_sub(self.0.load(Relaxed)) > STALL.as_secs()
    }
}

pub struct Worker<'a> {
    pub daemon: &'a Daemon,
    pulse: &'a Pulse,
    /// Whether it steps aside while events wait.
    pub is_polite: Cell<bool>,
    calls: Cell<u32>,
    /// After one watch was refused, the rest of a walk does not ask for more.
    may_watch: Cell<bool>,
}

impl<'a> Worker<'a> {
    pub fn new(daemon: &'a Daemon, pulse: &'a Pulse) -> Worker<'a> {
        Worker {
            daemon,
            pulse,
            is_polite: Cell::new(false),
            calls: Cell::new(0),
            may_watch: Cell::new(true),
        }
    }

    /// Works through a queue until it is closed.
    pub fn serve(&self, queue: &Queue, cause: Cause) {
        let tender = &self.daemon.tender;
        while let Some(((root, path), due)) = queue.pop() {
            let root = &tender.roots[root];
            self.guarded(root, &path, || {
                if tender.visit(root, &path, cause, self) {
                    tender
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
        self.pulse.0.store(IDLE, Relaxed);
    }

    fn beat(&self) {
        self.pulse
            .0
            .store(self.daemon.started.elapsed().as_secs(), Relaxed);
    }

    fn finding(&self, root: &Root, path: &Path, error: Error) {
        let path = root.spec.absolute(path);
        self.daemon.tender.report.record(Outcome {
            root: root.index,
            path,
            subject: String::new(),
            what: What::Finding(error),
        });
    }
}

impl Host for Worker<'_> {
    fn go_on(&self) -> bool {
        if self
            .calls
            .replace(self.calls.get().wrapping_add(1))
            .is_multiple_of(64)
        {
            self.beat();
            if self.is_polite.get() && self.daemon.inbox.events.has_work_due() {
                std::thread::sleep(Duration::from_micros(200));
            }
        }
        !self.daemon.is_stopping.load(Relaxed)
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
        if !self.daemon.inbox.events.push(root.index, path, delay) {
            self.sweep_soon(root);
        }
    }

    fn hand_off(&self, root: &Root, path: &Path) -> bool {
        self.daemon
            .inbox
            .long_work
            .push(root.index, path, Duration::ZERO)
    }

    fn sweep_soon(&self, root: &Root) {
        self.daemon.inbox.request_sweep(root.index);
    }
}
