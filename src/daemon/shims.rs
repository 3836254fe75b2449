//! Takes the reports of shims: counts them, logs what went wrong, and remembers the runs.
//!
//! Any process in the pod can send a report. So all that is kept of one is bounded, and a report
//! never removes anything: at most it asks for a sweep.

mod counts;
mod log;

use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::Duration;

use tokio::net::UdpSocket;
use tokio::time::{Instant, timeout_at};

use super::state::Daemon;
use crate::Locked;
use crate::report::shims::{self, MAX_DATAGRAM, Run, RunOutcome, ShimReport};
use crate::sys::pipe::dropped_datagrams;
use counts::RunCounts;

/// A run that is under way is checked at a tenth of its age, within these limits.
const MIN_CHECK_INTERVAL: Duration = Duration::from_millis(250);
const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// By then the presets take the temporary directory of a lost run for stale.
const SWEEP_DELAY: Duration = Duration::from_millis(5500);

/// `None` if the port is taken. The volume matters more than the counts, so the daemon goes on.
pub async fn listen(http: SocketAddr) -> Option<UdpSocket> {
    let address = shims::address(http);
    let warn = |error| tracing::warn!(%address, "shims will not be counted: {error}");
    UdpSocket::bind(address).await.map_err(warn).ok()
}

/// Serves for ever.
pub async fn serve(socket: Option<UdpSocket>, daemon: &Daemon) {
    let Some(socket) = socket else {
        return std::future::pending().await;
    };
    let mut receiver = Receiver {
        daemon,
        socket: &socket,
        dropped: 0,
        counts: RunCounts::new(&daemon.reconciler),
        check_at: None,
        sweep_at: None,
    };
    let mut datagram = vec![0; MAX_DATAGRAM];
    loop {
        let receive = socket.recv_from(&mut datagram);
        // A report that waits is taken before any deadline, so that its run is not taken for lost.
        let received = match receiver.deadline() {
            Some(deadline) => timeout_at(deadline, receive).await,
            None => Ok(receive.await),
        };
        match received {
            Ok(Ok((length, sender))) => receiver.take(&datagram[..length], sender),
            Ok(Err(error)) => tracing::debug!("cannot receive a report: {error}"),
            Err(_) => receiver.meet_deadlines(),
        }
    }
}

struct Receiver<'a> {
    daemon: &'a Daemon,
    socket: &'a UdpSocket,
    /// How many reports the socket had dropped at the last check.
    dropped: u32,
    counts: RunCounts<'a>,
    /// When to look for lost runs. `None` while no run is under way.
    check_at: Option<Instant>,
    /// When to sweep for what lost runs left.
    sweep_at: Option<Instant>,
}

impl Receiver<'_> {
    fn deadline(&self) -> Option<Instant> {
        self.check_at.into_iter().chain(self.sweep_at).min()
    }

    fn take(&mut self, datagram: &[u8], sender: SocketAddr) {
        let Some(report) = ShimReport::decode(datagram) else {
            return;
        };
        let reconciler = &self.daemon.reconciler;
        self.counts.add_report(&report);
        log::outcomes(reconciler, &report);
        if let Some(reported) = &report.run {
            let run = Run::new(&report.program, reported);
            if run.outcome == RunOutcome::Running {
                self.check_within(Duration::from_micros(reported.micros));
            } else {
                self.counts.add_end(&run);
                log::failed_run(&reconciler.settings, &run, Some(reported));
            }
            let mut runs = self.daemon.runs.locked();
            runs.record(sender, reported.started, run);
        }
        reconciler.shim_reported(&report);
    }

    /// Plans a check that is soon enough for a run of this age.
    fn check_within(&mut self, age: Duration) {
        let due = Instant::now() + (age / 10).clamp(MIN_CHECK_INTERVAL, MAX_CHECK_INTERVAL);
        self.check_at = Some(self.check_at.map_or(due, |planned| planned.min(due)));
    }

    fn meet_deadlines(&mut self) {
        let now = Instant::now();
        if self.check_at.take_if(|at| *at <= now).is_some() {
            self.find_lost_runs();
        }
        if self.sweep_at.take_if(|at| *at <= now).is_some() {
            for root in 0..self.daemon.reconciler.roots.len() {
                self.daemon.work_queues.request_sweep(root);
            }
        }
    }

    fn find_lost_runs(&mut self) {
        let mut runs = self.daemon.runs.locked();
        let dropped = dropped_datagrams(self.socket.as_fd());
        if dropped != self.dropped {
            self.dropped = dropped;
            runs.note_dropped_reports();
        }
        for run in runs.find_lost(shims::is_sender_alive) {
            self.counts.add_end(&run);
            log::failed_run(&self.daemon.reconciler.settings, &run, None);
            self.sweep_at.get_or_insert(Instant::now() + SWEEP_DELAY);
        }
        if let Some(age) = runs.youngest_running() {
            self.check_within(age);
        }
    }
}
