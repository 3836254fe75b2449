//! Decides when to sweep: at the start, for a barrier, on the interval, and when events fell short.
//!
//! A barrier is a sweep that began after it was asked for. That makes it independent of events,
//! which may be late or lost, and lets one sweep answer any number of requests.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

use super::worker::Worker;
use crate::Locked;
use crate::reconcile::{Root, Scheduler, Trigger};
use crate::volume::{self, Time};

/// After a sweep comes a rest this many times its processor time: sweeps take 5% of a core at most.
const REST_FACTOR: u32 = 19;
const LEAST_REST: Duration = Duration::from_millis(200);
/// How often a root is checked for having appeared or been replaced, which no event tells.
const ROOT_CHECK: Duration = Duration::from_millis(500);

struct Sweeper<'a> {
    worker: &'a Worker<'a>,
    next_full: Instant,
    next_barrier: Instant,
    /// For each root, the earliest time for a sweep that was asked for.
    next_requested: Vec<Instant>,
}

pub fn run(worker: &Worker) {
    let (daemon, now) = (worker.daemon, Instant::now());
    let roots = &daemon.reconciler.roots;
    let mut sweeper = Sweeper {
        worker,
        next_full: now,
        next_barrier: now,
        next_requested: vec![now; roots.len()],
    };
    sweeper.barrier(Trigger::Start);
    tracing::info!("ready");
    while !worker.is_cancelled() {
        roots
            .iter()
            .filter(|root| root.has_changed())
            .for_each(|root| daemon.work_queues.request_sweep(root.index));
        let requests = daemon.work_queues.requests.locked();
        let barrier =
            (Some(requests.barrier) > *daemon.settled.borrow()).then_some(sweeper.next_barrier);
        let requested = requests
            .roots
            .iter()
            .map(|&root| (sweeper.next_requested[root], root))
            .min();
        drop(requests);

        let now = Instant::now();
        if barrier.is_some_and(|due| due <= now) {
            sweeper.barrier(Trigger::Barrier);
        } else if sweeper.next_full <= now {
            sweeper.all(Trigger::Sweep);
        } else if let Some((_, root)) = requested.filter(|(due, _)| *due <= now) {
            sweeper.one(&roots[root], Trigger::Sweep);
        } else {
            if daemon.memory_to_release.swap(false, Relaxed) {
                volume::release_memory();
            }
            let next = [barrier, requested.map(|(due, _)| due)]
                .into_iter()
                .flatten()
                .fold(sweeper.next_full, Instant::min);
            worker.rest();
            daemon.work_queues.wait((next - now).min(ROOT_CHECK));
        }
    }
}

impl Sweeper<'_> {
    fn barrier(&mut self, trigger: Trigger) {
        let daemon = self.worker.daemon;
        let number = daemon.work_queues.requests.locked().barrier;
        let cost = self.all(trigger);
        // Those workers have pulses of their own.
        self.worker.rest();
        // A walk can miss a file that is renamed under it.
        daemon.work_queues.events.drain();
        daemon.work_queues.long_work.drain();
        if !self.worker.is_cancelled() {
            daemon.settled.send_replace(Some(number));
        }
        // A flood of requests gets half a core at most.
        self.next_barrier = Instant::now() + cost;
    }

    fn all(&mut self, trigger: Trigger) -> Duration {
        let (reconciler, start) = (&self.worker.daemon.reconciler, Instant::now());
        let cost: Duration = reconciler
            .roots
            .iter()
            .map(|root| self.one(root, trigger))
            .sum();
        reconciler
            .report
            .metrics
            .sweep_duration
            .observe(start.elapsed().as_secs_f64());
        reconciler
            .report
            .metrics
            .last_sweep
            .set(Time::now().since(Time(0)).as_secs_f64());
        self.next_full =
            (start + reconciler.settings.sweep_interval).max(Instant::now() + cost * REST_FACTOR);
        cost
    }

    /// Returns the processor time that it took.
    fn one(&mut self, root: &Root, trigger: Trigger) -> Duration {
        let (daemon, start) = (self.worker.daemon, processor_time());
        let mut requests = daemon.work_queues.requests.locked();
        requests.roots.remove(&root.index);
        requests.overflowed.remove(&root.index);
        drop(requests);

        self.worker.is_polite.set(trigger == Trigger::Sweep);
        self.worker.guarded(root, Path::new(""), || {
            daemon.reconciler.sweep(root, trigger, self.worker)
        });
        if !self.worker.is_cancelled() {
            daemon.watches.prune(root.index);
        }
        daemon.memory_to_release.store(true, Relaxed);
        let cost = processor_time().saturating_sub(start);
        self.next_requested[root.index] = Instant::now() + (cost * REST_FACTOR).max(LEAST_REST);
        cost
    }
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}
