//! The daemon: three threads do the file work, and one serves HTTP and signals.
//!
//! Events, sweeps and long reads each have a thread, so that none waits behind another.

mod http;
mod queue;
mod sweeper;
mod watch;
mod work_queues;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tracing::info;

use watch::Watches;
use work_queues::WorkQueues;
use worker::{Heartbeat, Worker};

use crate::config::Settings;
use crate::error::{ErrorContext, Result};
use crate::reconcile::{Reconciler, Trigger};

const RECENT_ACTIONS: usize = 100;
/// Long enough for a rewrite to end. Anything that is cut short is finished at the next start.
const SHUTDOWN: Duration = Duration::from_secs(2);

struct Daemon {
    reconciler: Reconciler,
    work_queues: Arc<WorkQueues>,
    watches: Watches,
    /// The number of the last barrier that was passed. `None` until the first pass has ended.
    settled: tokio::sync::watch::Sender<Option<u64>>,
    heartbeats: [Heartbeat; 3],
    started: Instant,
    is_stopping: AtomicBool,
    memory_to_release: AtomicBool,
}

impl Daemon {
    fn new(settings: Settings) -> Daemon {
        let reconciler = Reconciler::new(settings, RECENT_ACTIONS);
        let work_queues = Arc::new(WorkQueues::new(
            reconciler.report.metrics.watch_overflows.clone(),
        ));
        Daemon {
            watches: Watches::new(reconciler.settings.roots.clone(), work_queues.clone()),
            reconciler,
            work_queues,
            settled: tokio::sync::watch::Sender::new(None),
            heartbeats: std::array::from_fn(|_| Heartbeat::new()),
            started: Instant::now(),
            is_stopping: AtomicBool::new(false),
            memory_to_release: AtomicBool::new(false),
        }
    }

    fn is_ready(&self) -> bool {
        self.settled.borrow().is_some()
    }

    fn is_stalled(&self) -> bool {
        self.heartbeats
            .iter()
            .any(|heartbeat| heartbeat.is_stalled(self.started.elapsed()))
    }

    async fn settle(&self) {
        let number = self.work_queues.request_barrier();
        let _ = self
            .settled
            .subscribe()
            .wait_for(|settled| *settled >= Some(number))
            .await;
    }

    fn start(self: &Arc<Self>) -> Result<Vec<JoinHandle<()>>> {
        type Work = fn(&Worker);
        let jobs: [(&str, Work); 3] = [
            ("events", |worker| {
                worker.serve(&worker.daemon.work_queues.events, Trigger::Event)
            }),
            ("long-work", |worker| {
                worker.serve(&worker.daemon.work_queues.long_work, Trigger::Handoff)
            }),
            ("sweeps", sweeper::run),
        ];
        let spawn = |(index, (name, work)): (usize, (&str, Work))| {
            let daemon = self.clone();
            let thread = std::thread::Builder::new().name(name.into());
            thread
                .spawn(move || work(&Worker::new(&daemon, &daemon.heartbeats[index])))
                .context("start a thread")
        };
        jobs.into_iter().enumerate().map(spawn).collect()
    }
}

/// Runs until SIGTERM or SIGINT.
pub fn run(settings: Settings) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context("start the runtime")?;
    runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate()).context("handle SIGTERM")?;
        let mut interrupt = signal(SignalKind::interrupt()).context("handle SIGINT")?;
        let listener = http::listen(settings.listen)?;
        info!(address = %listener.local_addr().context("listen")?, "listening");

        let daemon = Arc::new(Daemon::new(settings));
        let workers = daemon.start()?;
        tokio::select! {
            () = http::serve(listener, daemon.clone()) => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        info!("stopping");
        daemon.is_stopping.store(true, Relaxed);
        daemon.work_queues.close();
        let deadline = Instant::now() + SHUTDOWN;
        while !workers.iter().all(JoinHandle::is_finished) && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    })
}
