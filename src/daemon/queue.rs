//! The paths that wait for a look, in the order in which they are due. Each waits at most once.
//!
//! The queue has a limit on both the number of paths and their length, which bounds its memory. A
//! path that finds no room is left to a sweep.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::Locked;

const CAPACITY: usize = 4096;
const MAX_PATH_BYTES: usize = 1 << 20;

/// The index of a root, and a path relative to it.
pub type Item = (usize, Arc<Path>);

/// When it is due, and a number that tells which came first.
type Turn = (Instant, u64);

#[derive(Default)]
struct QueueState {
    turns: BTreeMap<Turn, Item>,
    waiting: HashMap<Item, Turn>,
    path_bytes: usize,
    /// The number of the last turn.
    issued: u64,
    /// The turn of the item that is being worked on.
    active: Option<Turn>,
    closed: bool,
}

impl QueueState {
    fn has_room(&self) -> bool {
        self.waiting.len() < CAPACITY && self.path_bytes < MAX_PATH_BYTES
    }

    fn first_due(&self) -> Option<Instant> {
        self.turns.keys().next().map(|(due, _)| *due)
    }

    fn has_waiting_due(&self, at: Instant) -> bool {
        self.first_due().is_some_and(|due| due <= at)
    }
}

#[derive(Default)]
pub struct Queue {
    state: Mutex<QueueState>,
    arrived: Condvar,
    finished: Condvar,
}

impl Queue {
    /// False if there is no room. A path that waits already is only ever moved forward.
    pub fn push(&self, root: usize, path: &Path, due: Instant) -> bool {
        let item: Item = (root, path.into());
        let mut state = self.state.locked();
        let turn = match state.waiting.get(&item).copied() {
            Some(turn) if turn.0 <= due => return true,
            Some(turn) => {
                state.turns.remove(&turn);
                (due, turn.1)
            }
            None if !state.has_room() => return false,
            None => {
                state.path_bytes += path.as_os_str().len();
                state.issued += 1;
                (due, state.issued)
            }
        };
        state.waiting.insert(item.clone(), turn);
        state.turns.insert(turn, item);
        if state.first_due() == Some(due) {
            self.arrived.notify_one();
        }
        true
    }

    /// Ends the last item and waits for the next, with the time that it was due. `None` once
    /// closed.
    pub fn pop(&self) -> Option<(Item, Instant)> {
        let mut state = self.state.locked();
        state.active = None;
        self.finished.notify_all();
        while !state.closed {
            let now = Instant::now();
            let wait = state
                .first_due()
                .map(|due| due.saturating_duration_since(now));
            if wait == Some(Duration::ZERO) {
                let (turn, item) = state.turns.pop_first()?;
                state.waiting.remove(&item);
                state.path_bytes -= item.1.as_os_str().len();
                state.active = Some(turn);
                return Some((item, turn.0));
            }
            state = self
                .arrived
                .wait_timeout(state, wait.unwrap_or(Duration::MAX))
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
        None
    }

    /// Waits until all that was due at the call has been worked on.
    pub fn drain(&self) {
        let (mut state, now) = (self.state.locked(), Instant::now());
        let has_work = |state: &QueueState| {
            state.has_waiting_due(now) || state.active.is_some_and(|(due, _)| due <= now)
        };
        while !state.closed && has_work(&state) {
            state = self
                .finished
                .wait(state)
                .unwrap_or_else(PoisonError::into_inner);
        }
    }

    pub fn has_room(&self) -> bool {
        self.state.locked().has_room()
    }

    pub fn has_work_due(&self) -> bool {
        self.state.locked().has_waiting_due(Instant::now())
    }

    pub fn close(&self) {
        self.state.locked().closed = true;
        self.arrived.notify_all();
        self.finished.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn pop(queue: &Queue) -> String {
        queue.pop().unwrap().0.1.display().to_string()
    }

    #[test]
    fn a_path_waits_once_and_only_moves_forward() {
        let (queue, now) = (Queue::default(), Instant::now());
        for (path, due) in [
            ("late", now + HOUR),
            ("a", now),
            ("b", now + HOUR),
            ("c", now),
        ] {
            assert!(queue.push(0, path.as_ref(), due));
        }
        queue.push(0, "b".as_ref(), now);
        queue.push(0, "a".as_ref(), now + HOUR);
        assert_eq!([(); 3].map(|()| pop(&queue)), ["a", "b", "c"]);
        assert!(!queue.has_work_due());
        queue.close();
        assert!(queue.pop().is_none());
    }

    #[test]
    fn a_full_queue_refuses_only_new_paths() {
        let (queue, now) = (Queue::default(), Instant::now());
        assert!((0..CAPACITY).all(|root| queue.push(root, "a".as_ref(), now + HOUR)));
        assert!(!queue.push(0, "new".as_ref(), now));
        assert!(queue.push(7, "a".as_ref(), now));
        assert_eq!(queue.pop().unwrap().0.0, 7);
    }

    #[test]
    fn long_paths_fill_it_sooner_and_give_their_room_back() {
        let (queue, now, path) = (Queue::default(), Instant::now(), "a".repeat(4096));
        let taken = (0..CAPACITY).take_while(|&root| queue.push(root, path.as_ref(), now));
        assert_eq!(taken.count(), 256);
        pop(&queue);
        assert!(queue.has_room());
    }

    #[test]
    fn a_drain_waits_for_the_work_in_hand_and_not_for_later_work() {
        let (queue, now) = (Queue::default(), Instant::now());
        queue.push(0, "a".as_ref(), now);
        queue.push(0, "late".as_ref(), now + HOUR);
        pop(&queue);
        let is_finished = std::sync::atomic::AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                queue.drain();
                let was_finished = is_finished.load(std::sync::atomic::Ordering::SeqCst);
                queue.close();
                assert!(was_finished);
            });
            std::thread::yield_now();
            is_finished.store(true, std::sync::atomic::Ordering::SeqCst);
            assert!(queue.pop().is_none());
        });
    }
}
