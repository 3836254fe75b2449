//! The thread that sweeps: at the start, for a barrier, on the interval, when a volume fills, and
//! when events were lost.
//!
//! A barrier is a sweep that began after it was asked for. So it holds even if events are late or
//! lost, and one sweep answers any number of requests. But it takes as long as a whole pass.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

use super::schedule::{Next, Schedule};
use super::work_queues::EvictionOrder;
use super::worker::Worker;
use crate::Locked;
use crate::reconcile::{Pressure, Root, Scheduler, Trigger};
use crate::sys::{self, Time};

/// How often we check whether a root has appeared, was replaced or is full. No event says so.
const ROOT_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The same with `MIN_FREE`, whose margin must last until the next check.
const SPACE_POLL_INTERVAL: Duration = Duration::from_millis(50);

struct Sweeper<'a> {
    worker: &'a Worker<'a>,
    schedule: Schedule,
}

pub fn run(worker: &Worker) {
    let (daemon, reconciler) = (worker.daemon, &worker.daemon.reconciler);
    let (roots, settings, queues) = (&reconciler.roots, &reconciler.settings, &daemon.work_queues);
    let schedule = Schedule::new(roots.len(), settings.sweep_interval, Instant::now());
    let poll_interval = match settings.min_free {
        Some(_) => SPACE_POLL_INTERVAL,
        None => ROOT_POLL_INTERVAL,
    };
    let mut sweeper = Sweeper { worker, schedule };
    sweeper.barrier(Trigger::Start);
    tracing::info!("ready");
    while !worker.is_cancelled() {
        for root in roots {
            let pressure = reconciler.pressure(root);
            // A volume that just stays below MIN_FREE is swept over and over, so do not hurry it.
            if pressure == Pressure::Rising || pressure == Pressure::None && root.is_churning() {
                sweeper.schedule.hurry(root.index);
            }
            if pressure != Pressure::None || root.has_changed() {
                queues.requests.locked().roots.insert(root.index);
            }
        }
        let mut requests = queues.requests.locked();
        let is_awaited = Some(requests.barrier) > *daemon.settled.borrow();
        let asked = requests.roots.iter().copied();
        let next = sweeper.schedule.next(is_awaited, asked, Instant::now());
        let evictions = std::mem::take(&mut requests.evictions);
        drop(requests);

        for eviction in evictions {
            sweeper.evict(eviction);
        }
        match next {
            Next::Barrier => sweeper.barrier(Trigger::Barrier),
            Next::All => _ = sweeper.all(Trigger::Sweep),
            Next::One(root) => _ = sweeper.one(&roots[root], Trigger::Sweep),
            Next::Wait(length) => {
                if daemon.memory_to_release.swap(false, Relaxed) {
                    sys::release_memory();
                }
                worker.heartbeat.rest();
                queues.wait(length.min(poll_interval));
            }
        }
    }
}

impl Sweeper<'_> {
    fn barrier(&mut self, trigger: Trigger) {
        let daemon = self.worker.daemon;
        let number = daemon.work_queues.requests.locked().barrier;
        let cost = self.all(trigger);
        // We now wait for other threads, which have their own heartbeats.
        self.worker.heartbeat.rest();
        // The walk may have handed work off, or missed a file that was renamed meanwhile.
        daemon.work_queues.drain();
        if !self.worker.is_cancelled() {
            daemon.settled.send_replace(Some(number));
        }
        self.schedule.passed_barrier(cost, Instant::now());
    }

    fn all(&mut self, trigger: Trigger) -> Duration {
        let (reconciler, start) = (&self.worker.daemon.reconciler, Instant::now());
        reconciler.trim_archive();
        let roots = reconciler.roots.iter();
        let cost: Duration = roots.map(|root| self.one(root, trigger)).sum();
        let (metrics, now) = (&reconciler.report.metrics, Instant::now());
        metrics.sweep_duration.observe((now - start).as_secs_f64());
        metrics
            .last_sweep
            .set(Time::now().since(Time(0)).as_secs_f64());
        self.schedule.swept_all(start, cost, now);
        cost
    }

    /// Returns the processor time that it took.
    fn one(&mut self, root: &Root, trigger: Trigger) -> Duration {
        let (daemon, start) = (self.worker.daemon, processor_time());
        let mut requests = daemon.work_queues.requests.locked();
        requests.roots.remove(&root.index);
        requests.overflowed.remove(&root.index);
        drop(requests);

        self.worker.yields_to_events.set(trigger == Trigger::Sweep);
        self.worker.guarded(root.index, Path::new(""), || {
            daemon.reconciler.sweep(root, trigger, self.worker);
        });
        if !self.worker.is_cancelled() {
            daemon.watches.prune(root.index);
        }
        daemon.memory_to_release.store(true, Relaxed);
        let cost = processor_time().saturating_sub(start);
        self.schedule.swept(root.index, cost, Instant::now());
        cost
    }

    fn evict(&self, eviction: EvictionOrder) {
        self.worker.guarded(0, Path::new(""), || {
            let reconciler = &self.worker.daemon.reconciler;
            let evicted = reconciler.evict(&eviction.name, eviction.dry_run, self.worker);
            let _ = eviction.answer.send(evicted);
        });
    }
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}
