//! When a path of one root is looked at again, and by which thread.
//!
//! A pass that someone waits for retries its paths itself, after its walk, so that they all wait
//! at the same time. Any other pass leaves them to the scheduler.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::scheduler::{Cost, Scheduler, Trigger};
use crate::sys::Id;

/// Of the paths that wait for a retry, each with its overhead.
const MAX_RETRY_BYTES: usize = 2 << 20;

/// Paths are relative to the root.
pub struct Agenda<'a> {
    pub trigger: Trigger,
    root: usize,
    scheduler: &'a dyn Scheduler,
    /// The paths that get another look before the pass ends, and when.
    retries: RefCell<Vec<(PathBuf, Instant)>>,
    retry_bytes: Cell<usize>,
    waiting_since: Cell<Option<Instant>>,
}

impl<'a> Agenda<'a> {
    pub(super) fn new(root: usize, trigger: Trigger, scheduler: &'a dyn Scheduler) -> Agenda<'a> {
        Agenda {
            trigger,
            root,
            scheduler,
            retries: RefCell::default(),
            retry_bytes: Cell::new(0),
            waiting_since: Cell::new(None),
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.scheduler.is_cancelled()
    }

    /// Asks for another look, which this pass does not wait for.
    pub fn later(&self, path: &Path, delay: Duration) {
        self.scheduler.later(self.root, path, delay);
    }

    /// Whether another thread would take work of this cost now.
    pub fn can_hand_off(&self, cost: Cost) -> bool {
        self.scheduler.can_hand_off(cost)
    }

    /// True if another thread takes the path from here.
    pub fn hand_off(&self, path: &Path, cost: Cost) -> bool {
        self.scheduler.hand_off(self.root, path, cost)
    }

    pub fn sweep_soon(&self) {
        self.scheduler.sweep_soon(self.root);
    }

    /// Asks for another look before this pass ends. It is refused if no one waits for the pass, if
    /// the pass has already waited for `timeout`, or if too many paths wait.
    pub fn retry(&self, path: &Path, least_delay: Duration, timeout: Duration) -> bool {
        let since = self.waiting_since.get();
        let waited = since.map_or(Duration::ZERO, |since| since.elapsed());
        let bytes = self.retry_bytes.get() + weight(path);
        if !self.trigger.is_patient() || waited >= timeout || bytes > MAX_RETRY_BYTES {
            return false;
        }
        self.retry_bytes.set(bytes);
        let backoff = waited.min(timeout - waited).min(timeout / 8);
        let due = Instant::now() + least_delay.max(backoff);
        self.retries.borrow_mut().push((path.into(), due));
        true
    }

    /// Waits until the next retries are due, and returns them. `None` if there are no more.
    pub(super) fn next_retries(&self) -> Option<Vec<PathBuf>> {
        let mut retries = self.retries.borrow_mut();
        let first = retries.iter().map(|(_, due)| *due).min()?;
        let since = self.waiting_since.get().unwrap_or_else(Instant::now);
        self.waiting_since.set(Some(since));
        self.pause(first.saturating_duration_since(Instant::now()));
        if self.is_cancelled() {
            return None;
        }
        let now = Instant::now();
        let due = retries.extract_if(.., |(_, due)| *due <= now);
        let due = Vec::from_iter(due.map(|(path, _)| path));
        self.retry_bytes
            .set(retries.iter().map(|(path, _)| weight(path)).sum());
        Some(due)
    }

    pub(super) fn pause(&self, length: Duration) {
        self.scheduler.pause(length);
    }

    /// A directory is about to be listed. True if its changes went unseen until now.
    pub fn watch(&self, path: &Path, id: Id) -> bool {
        self.scheduler.watch(self.root, path, id)
    }
}

fn weight(path: &Path) -> usize {
    path.as_os_str().len() + 64
}
