//! The daemon: three threads do the file work, and one serves HTTP and signals.
//!
//! Events, sweeps and long reads each have a thread, so that none waits behind another.

mod http;
mod inbox;
mod queue;
mod sweeper;
mod watch;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tracing::info;

use inbox::Inbox;
use watch::Watches;
use worker::{Pulse, Worker};

use crate::config::Settings;
use crate::error::{Context, Result};
use crate::tend::{Cause, Tender};

const RECENT_ACTIONS: usize = 100;
/// Long enough for a rewrite to end. Anything that is cut short is finished at the next start.
const SHUTDOWN: Duration = Duration::from_secs(2);

struct Daemon {
    tender: Tender,
    inbox: Arc<Inbox>,
    watches: Watches,
    /// The number of the last barrier that was passed. `None` until the first pass has ended.
    settled: tokio::sync::watch::Sender<Option<u64>>,
    pulses: [Pulse; 3],
    started: Instant,
    is_stopping: AtomicBool,
    memory_to_release: AtomicBool,
}

impl Daemon {
    fn new(settings: Settings) -> Daemon {
        let tender = Tender::new(settings, RECENT_ACTIONS);
        let inbox = Arc::new(Inbox::new(tender.report.metrics.watch_overflows.clone()));
        Daemon {
            watches: Watches::new(tender.settings.roots.clone(), inbox.clone()),
            tender,
            inbox,
            settled: tokio::sync::watch::Sender::new(None),
            pulses: std::array::from_fn(|_| Pulse::new()),
            started: Instant::now(),
            is_stopping: AtomicBool::new(false),
            memory_to_release: AtomicBool::new(false),
        }
    }

    fn is_ready(&self) -> bool {
        self.settled.borrow().is_some()
    }

    fn is_stalled(&self) -> bool {
        self.pulses
            .iter()
            .any(|pulse| pulse.is_stalled(self.started.elapsed()))
    }

    async fn settle(&self) {
        let number = self.inbox.request_barrier();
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
                worker.serve(&worker.daemon.inbox.events, Cause::Event)
            }),
            ("long-work", |worker| {
                worker.serve(&worker.daemon.inbox.long_work, Cause::Handoff)
            }),
            ("sweeps", sweeper::run),
        ];
        let spawn = |(index, (name, work)): (usize, (&str, Work))| {
            let daemon = self.clone();
            let thread = std::thread::Builder::new().name(name.into());
            thread
                .spawn(move || work(&Worker::new(&daemon, &daemon.pulses[index])))
                .to("start a thread")
        };
        jobs.into_iter().enumerate().map(spawn).collect()
    }
}

/// Runs until SIGTERM or SIGINT.
pub fn run(settings: Settings) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .to("start the runtime")?;
    runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate()).to("handle SIGTERM")?;
        let mut interrupt = signal(SignalKind::interrupt()).to("handle SIGINT")?;
        let listener = http::listen(settings.listen)?;
        info!(address = %listener.local_addr().to("listen")?, "listening");

        let daemon = Arc::new(Daemon::new(settings));
        let workers = daemon.start()?;
        tokio::select! {
            () = http::serve(listener, daemon.clone()) => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        info!("stopping");
        daemon.is_stopping.store(true, Relaxed);
        daemon.inbox.close();
        let deadline = Instant::now() + SHUTDOWN;
        while !workers.iter().all(JoinHandle::is_finished) && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    })
}
