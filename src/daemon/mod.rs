//! The daemon: four threads do the file work, and one serves HTTP, signals and shims.
//!
//! Repairs, cuts, long work and sweeps each have a thread, so slow work cannot delay a repair.
//! There is only one thread of each kind, which bounds memory but uses few cores.

mod http;
mod queue;
mod routes;
mod schedule;
mod shims;
mod state;
mod sweeper;
mod watch;
mod work_queues;
mod worker;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tracing::info;

use state::Daemon;
use worker::Worker;

use crate::config::Settings;
use crate::error::{ErrorContext, Result};
use crate::reconcile::Cost;
use crate::supervisor::Supervisor;

/// Long enough for a rewrite to end. Anything that is cut short is finished at the next start.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs until SIGTERM or SIGINT.
pub fn run(settings: Settings, supervisor: Supervisor) -> Result<()> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build().context("start the runtime")?;
    runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate()).context("handle SIGTERM")?;
        let mut interrupt = signal(SignalKind::interrupt()).context("handle SIGINT")?;
        let listener = http::listen(settings.listen)?;
        let address = listener.local_addr().context("listen")?;
        let reports = shims::listen(address).await;
        info!(%address, "listening");

        let daemon = Arc::new(Daemon::new(settings, supervisor));
        let workers = start(&daemon)?;
        tokio::select! {
            () = http::serve(listener, daemon.clone()) => {}
            () = shims::serve(reports, &daemon) => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        daemon.reconciler.report.flush();
        info!("stopping");
        daemon.is_stopping.store(true, Relaxed);
        daemon.work_queues.close();
        let deadline = Instant::now() + SHUTDOWN_TIMEOUT;
        while !workers.iter().all(JoinHandle::is_finished) && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    })
}

fn start(daemon: &Arc<Daemon>) -> Result<Vec<JoinHandle<()>>> {
    type Work = fn(&Worker);
    let threads: [(&str, Cost, Work); 4] = [
        ("events", Cost::Repair, |worker| worker.serve()),
        ("cuts", Cost::Cut, |worker| worker.serve()),
        ("long-work", Cost::Long, |worker| worker.serve()),
        ("sweeps", Cost::Cut, sweeper::run),
    ];
    let spawn = |(name, max_cost, work): (&'static str, Cost, Work)| {
        let own = daemon.clone();
        let thread = daemon.supervisor.spawn(name, move |heartbeat| {
            work(&Worker::new(&own, heartbeat, max_cost));
        });
        thread.context("start a thread")
    };
    threads.into_iter().map(spawn).collect()
}
