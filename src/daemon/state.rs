//! What the daemon's threads share.
//!
//! It is one struct behind one `Arc`, so any thread can reach all of it. Each part has its own
//! lock.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use super::watch::Watches;
use super::work_queues::WorkQueues;
use crate::argocd::sidecar;
use crate::config::Settings;
use crate::reconcile::Reconciler;
use crate::report::shims::Runs;
use crate::supervisor::Supervisor;

const RECENT_ACTIONS: usize = 100;

pub struct Daemon {
    pub reconciler: Arc<Reconciler>,
    pub work_queues: Arc<WorkQueues>,
    pub watches: Watches,
    pub supervisor: Supervisor,
    pub runs: Mutex<Runs>,
    /// The number of the last barrier that was passed. `None` until the first pass has ended.
    pub settled: tokio::sync::watch::Sender<Option<u64>>,
    pub is_stopping: AtomicBool,
    pub memory_to_release: AtomicBool,
}

impl Daemon {
    pub fn new(settings: Settings, supervisor: Supervisor) -> Daemon {
        let reconciler = Arc::new(sidecar::reconciler(settings, RECENT_ACTIONS));
        let overflows = reconciler.report.metrics.watch_overflows.clone();
        let work_queues = Arc::new(WorkQueues::new(overflows));
        Daemon {
            watches: Watches::new(reconciler.clone(), work_queues.clone(), supervisor.clone()),
            reconciler,
            work_queues,
            supervisor,
            runs: Mutex::default(),
            settled: tokio::sync::watch::Sender::new(None),
            is_stopping: AtomicBool::new(false),
            memory_to_release: AtomicBool::new(false),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.settled.borrow().is_some()
    }

    /// Returns once all that was written before the call has been handled.
    pub async fn settle(&self) {
        let number = self.work_queues.request_barrier();
        let mut settled = self.settled.subscribe();
        let _ = settled.wait_for(|settled| *settled >= Some(number)).await;
    }
}
