//! All that is asked of the workers.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use prometheus::IntCounter;

use super::queue::Queue;
use crate::Locked;

#[derive(Default)]
pub struct Requests {
    /// The number of the last barrier that was asked for.
    pub barrier: u64,
    /// Roots that should be swept soon.
    pub roots: BTreeSet<usize>,
    /// Roots whose events were lost since their last sweep began.
    pub overflowed: BTreeSet<usize>,
    news: bool,
}

pub struct WorkQueues {
    pub events: Queue,
    pub long_work: Queue,
    pub requests: Mutex<Requests>,
    requested: Condvar,
    overflows: IntCounter,
}

impl WorkQueues {
    pub fn new(overflows: IntCounter) -> WorkQueues {
        WorkQueues {
            events: Queue::default(),
            long_work: Queue::default(),
            requests: Mutex::default(),
            requested: Condvar::new(),
            overflows,
        }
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
        if roots
            .clone()
            .any(|root| !requests.overflowed.contains(&root))
        {
            self.overflows.inc();
            requests.overflowed.extend(roots.clone());
            requests.roots.extend(roots);
            self.wake(&mut requests);
        }
    }

    fn wake(&self, requests: &mut Requests) {
        requests.news = true;
        self.requested.notify_one();
    }

    /// Waits for a request that came since the last call, or for `timeout`.
    pub fn wait(&self, timeout: Duration) {
        let waited =
            self.requested
                .wait_timeout_while(self.requests.locked(), timeout, |requests| !requests.news);
        waited.unwrap_or_else(PoisonError::into_inner).0.news = false;
    }

    pub fn close(&self) {
        self.events.close();
        self.long_work.close();
        self.wake(&mut self.requests.locked());
    }
}
