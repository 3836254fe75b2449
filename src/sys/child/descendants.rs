//! Ends the processes that a failed program left running.
//!
//! The keeper adopts orphans, so it only ever signals its own children, whose ids cannot be reused.
//! A process that has started a session of its own, such as `gpg-agent`, may serve other runs, and
//! is left alone.

use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getsid};

use super::reap_any;
use super::signals::is_live_child;

/// The ids of our children, eldest first.
pub const CHILDREN: &str = "/proc/thread-self/children";
/// How long they have between SIGTERM and SIGKILL. A shim among them cleans up in that time.
const TERM_TIMEOUT: Duration = Duration::from_millis(500);
/// A process that is stuck in the kernel is given up after this.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Ends every descendant in `session`, one generation after the other, and reaps it.
pub fn end_all(session: Pid) {
    let start = Instant::now();
    let mut asked = Vec::new();
    while start.elapsed() < KILL_TIMEOUT {
        let children = live_children(session);
        let mut has_reaped = false;
        while reap_any().is_some() {
            has_reaped = true;
        }
        // One that has just ended may have handed us children that the list lacks.
        if has_reaped {
            continue;
        }
        if children.is_empty() {
            return;
        }
        for child in children {
            if start.elapsed() >= TERM_TIMEOUT {
                let _ = kill(child, Signal::SIGKILL);
            } else if !asked.contains(&child) {
                let _ = kill(child, Signal::SIGTERM);
                asked.push(child);
            }
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn live_children(session: Pid) -> Vec<Pid> {
    let listed = std::fs::read_to_string(CHILDREN).unwrap_or_default();
    let ids = listed.split_whitespace().filter_map(|id| id.parse().ok());
    // Our `/proc` may be that of another PID namespace, so the kernel must confirm each one.
    ids.map(Pid::from_raw)
        .filter(|&pid| is_live_child(pid) && getsid(Some(pid)) == Ok(session))
        .collect()
}
