//! Knows whether each thread of the daemon is alive and making progress.
//!
//! It only reports, through `/healthz`, and never restarts a thread. A stuck thread may hold locks,
//! so the safe cure is that Kubernetes restarts the whole container.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::Locked;

/// A thread that is at work, and shows no progress for this long, is stuck.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
/// The state of a thread that waits for work. It is later than any time, so it never stalls.
const IDLE: u64 = u64::MAX;
const ENDED: u64 = u64::MAX - 1;

/// A thread's name and state: `IDLE`, `ENDED`, or the uptime in seconds at its last progress.
type Thread = (&'static str, Arc<AtomicU64>);

#[derive(Clone)]
pub struct Supervisor {
    started: Instant,
    threads: Arc<Mutex<Vec<Thread>>>,
}

/// A thread's signs of life. The thread owns it, so dropping it says that the thread has ended.
pub struct Heartbeat {
    started: Instant,
    state: Arc<AtomicU64>,
}

impl Supervisor {
    pub fn new() -> Supervisor {
        Supervisor {
            started: Instant::now(),
            threads: Arc::default(),
        }
    }

    /// Starts a thread that must last as long as the daemon.
    pub fn spawn(
        &self,
        name: &'static str,
        work: impl FnOnce(&Heartbeat) + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        let builder = std::thread::Builder::new().name(name.into());
        self.adopt(name, |heartbeat| builder.spawn(move || work(&heartbeat)))
    }

    /// Supervises a thread that a library starts. `start` must hand the heartbeat to that thread.
    pub fn adopt<T, E>(
        &self,
        name: &'static str,
        start: impl FnOnce(Heartbeat) -> Result<T, E>,
    ) -> Result<T, E> {
        let state = Arc::new(AtomicU64::new(IDLE));
        let started = start(Heartbeat {
            started: self.started,
            state: state.clone(),
        })?;
        self.threads.locked().push((name, state));
        Ok(started)
    }

    /// Describes the first thread that has ended or is stuck, if there is one.
    pub fn fault(&self) -> Option<String> {
        self.fault_at(self.started.elapsed())
    }

    fn fault_at(&self, uptime: Duration) -> Option<String> {
        let threads = self.threads.locked();
        threads
            .iter()
            .find_map(|(name, state)| match state.load(Relaxed) {
                ENDED => Some(format!("the {name} thread has ended")),
                last if uptime.as_secs().saturating_sub(last) > STALL_TIMEOUT.as_secs() => {
                    Some(format!("the {name} thread has stopped making progress"))
                }
                _ => None,
            })
    }
}

impl Heartbeat {
    /// Says that the thread has made progress.
    pub fn beat(&self) {
        self.state.store(self.started.elapsed().as_secs(), Relaxed);
    }

    /// Says that the thread waits for work. Until its next beat it does not count as stuck.
    pub fn rest(&self) {
        self.state.store(IDLE, Relaxed);
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.state.store(ENDED, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_returns_or_panics_is_a_fault() {
        let ends: [fn(&Heartbeat); 2] = [|_| {}, |_| panic!("on purpose")];
        for end in ends {
            let supervisor = Supervisor::new();
            let (go, wait) = std::sync::mpsc::channel::<()>();
            let thread = supervisor.spawn("one", move |heartbeat| {
                let _ = wait.recv();
                end(heartbeat);
            });
            assert_eq!(supervisor.fault(), None);
            drop(go);
            let _ = thread.unwrap().join();
            assert_eq!(supervisor.fault().unwrap(), "the one thread has ended");
        }
    }

    #[test]
    fn only_a_thread_at_work_can_stall() {
        let supervisor = Supervisor::new();
        assert!(supervisor.adopt("never", |_| Err::<(), ()>(())).is_err());
        let heartbeat = supervisor.adopt("one", Ok::<_, ()>).unwrap();
        assert_eq!(supervisor.fault_at(STALL_TIMEOUT * 9), None);
        heartbeat.beat();
        assert_eq!(supervisor.fault_at(STALL_TIMEOUT), None);
        assert!(
            supervisor
                .fault_at(STALL_TIMEOUT * 9)
                .unwrap()
                .contains("progress")
        );
        heartbeat.rest();
        assert_eq!(supervisor.fault_at(STALL_TIMEOUT * 9), None);
    }
}
