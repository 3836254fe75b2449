//! All work that waits for a thread: queues of paths, and requests to the sweeper.
//!
//! Requests of one kind are merged, so they take little memory, and a caller cannot tell which
//! sweep served it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use prometheus::IntCounter;
use tokio::sync::oneshot;

use super::queue::Queue;
use crate::Locked;
use crate::error::Result;
use crate::reconcile::Cost;
use crate::report::Evicted;

type Answer = Result<Evicted>;

pub struct EvictionOrder {
    pub name: String,
    pub dry_run: bool,
    pub answer: oneshot::Sender<Answer>,
}

#[derive(Default)]
pub struct Requests {
    /// The number of the last barrier that was asked for.
    pub barrier: u64,
    /// Roots that should be swept soon.
    pub roots: BTreeSet<usize>,
    /// Roots whose events were lost since their last sweep began.
    pub overflowed: BTreeSet<usize>,
    pub evictions: Vec<EvictionOrder>,
    has_new_request: bool,
}

pub struct WorkQueues {
    /// One for each cost. Events enter the first, and costlier work is handed on from there.
    paths: [Queue; 3],
    pub requests: Mutex<Requests>,
    requested: Condvar,
    overflows: IntCounter,
}

impl WorkQueues {
    pub fn new(overflows: IntCounter) -> WorkQueues {
        WorkQueues {
            paths: Default::default(),
            requests: Mutex::default(),
            requested: Condvar::new(),
            overflows,
        }
    }

    pub fn of(&self, cost: Cost) -> &Queue {
        &self.paths[cost as usize]
    }

    pub fn has_events_due(&self) -> bool {
        self.of(Cost::Repair).has_work_due() || self.of(Cost::Cut).has_work_due()
    }

    /// Waits until all that was due at the call has been worked on, wherever it was handed to.
    pub fn drain(&self) {
        self.paths.iter().for_each(Queue::drain);
    }

    pub fn request_eviction(&self, name: String, dry_run: bool) -> oneshot::Receiver<Answer> {
        let (answer, receiver) = oneshot::channel();
        let mut requests = self.requests.locked();
        requests.evictions.push(EvictionOrder {
            name,
            dry_run,
            answer,
        });
        self.wake(&mut requests);
        receiver
    }

    /// Returns the number of a barrier that has not begun yet.
    pub fn request_barrier(&self) -> u64 {
        let mut requests = self.requests.locked();
        requests.barrier += 1;
        self.wake(&mut requests);
        requests.barrier
    }

    pub fn request_sweep(&self, root: usize) {
        let mut requests = self.requests.locked();
        if requests.roots.insert(root) {
            self.wake(&mut requests);
        }
    }

    /// Events were lost, so sweeps must make up for them.
    pub fn overflow(&self, roots: Range<usize>) {
        let mut requests = self.requests.locked();
        let is_known = roots
            .clone()
            .all(|root| requests.overflowed.contains(&root));
        if !is_known {
            self.overflows.inc();
            requests.overflowed.extend(roots.clone());
            requests.roots.extend(roots);
            self.wake(&mut requests);
        }
    }

    fn wake(&self, requests: &mut Requests) {
        requests.has_new_request = true;
        self.requested.notify_one();
    }

    /// Waits for a request that came since the last call, or for `timeout`.
    pub fn wait(&self, timeout: Duration) {
        let waited =
            self.requested
                .wait_timeout_while(self.requests.locked(), timeout, |requests| {
                    !requests.has_new_request
                });
        waited
            .unwrap_or_else(PoisonError::into_inner)
            .0
            .has_new_request = false;
    }

    pub fn close(&self) {
        self.paths.iter().for_each(Queue::close);
        self.wake(&mut self.requests.locked());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lost_events_count_once_for_each_sweep_and_wake_the_sweeper() {
        let overflows = IntCounter::new("overflows", "help").unwrap();
        let queues = WorkQueues::new(overflows.clone());
        queues.overflow(0..1);
        queues.overflow(0..1);
        assert_eq!(overflows.get(), 1);
        queues.overflow(0..2);
        assert_eq!(overflows.get(), 2);
        assert_eq!(queues.requests.locked().roots, [0, 1].into());
        queues.wait(Duration::MAX);
        assert!(!queues.requests.locked().has_new_request);
        assert!(queues.request_barrier() < queues.request_barrier());
    }
}
