//! Decides which sweep is due, from the processor time that the last ones took.
//!
//! Sweeps may use only a share of one core. So on a huge tree they come later than
//! `SWEEP_INTERVAL`.

use std::time::{Duration, Instant};

/// After a sweep comes a rest this many times its processor time: sweeps take 5% of a core at most.
const REST_FACTOR: u32 = 19;
const LEAST_REST: Duration = Duration::from_millis(200);
/// While a volume fills below `MIN_FREE` or a root outgrows its budget, they take a fifth.
const HURRIED_REST_FACTOR: u32 = 4;
const LEAST_HURRIED_REST: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Barrier,
    All,
    One(usize),
    Wait(Duration),
}

pub struct Schedule {
    interval: Duration,
    next_full: Instant,
    next_barrier: Instant,
    /// One for each root.
    earliest: Vec<Earliest>,
}

/// When a root may next have a sweep that was asked for.
#[derive(Clone, Copy)]
struct Earliest {
    normal: Instant,
    hurried: Instant,
}

impl Schedule {
    pub fn new(roots: usize, interval: Duration, now: Instant) -> Schedule {
        Schedule {
            interval,
            next_full: now,
            next_barrier: now,
            earliest: vec![
                Earliest {
                    normal: now,
                    hurried: now
                };
                roots
            ],
        }
    }

    /// A barrier goes first, then the full sweep, then a root that was asked for.
    pub fn next(&self, is_awaited: bool, asked: impl Iterator<Item = usize>, now: Instant) -> Next {
        let mut candidates = Vec::new();
        if is_awaited {
            candidates.push((self.next_barrier, Next::Barrier));
        }
        candidates.push((self.next_full, Next::All));
        if let Some((due, root)) = asked.map(|root| (self.earliest[root].normal, root)).min() {
            candidates.push((due, Next::One(root)));
        }
        let mut first_due = self.next_full;
        for (due, next) in candidates {
            if due <= now {
                return next;
            }
            first_due = first_due.min(due);
        }
        Next::Wait(first_due - now)
    }

    /// Shortens a root's rest.
    pub fn hurry(&mut self, root: usize) {
        self.earliest[root].normal = self.earliest[root].hurried;
    }

    pub fn swept(&mut self, root: usize, cost: Duration, now: Instant) {
        self.earliest[root] = Earliest {
            normal: now + (cost * REST_FACTOR).max(LEAST_REST),
            hurried: now + (cost * HURRIED_REST_FACTOR).max(LEAST_HURRIED_REST),
        };
    }

    pub fn swept_all(&mut self, start: Instant, cost: Duration, now: Instant) {
        self.next_full = (start + self.interval).max(now + cost * REST_FACTOR);
    }

    /// A flood of requests gets half a core at most.
    pub fn passed_barrier(&mut self, cost: Duration, now: Instant) {
        self.next_barrier = now + cost;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_barrier_goes_first_and_a_flood_of_them_rests() {
        let now = Instant::now();
        let mut schedule = Schedule::new(1, SECOND * 30, now);
        assert_eq!(schedule.next(true, 0..1, now), Next::Barrier);
        assert_eq!(schedule.next(false, 0..1, now), Next::All);
        schedule.swept_all(now, SECOND, now);
        schedule.passed_barrier(SECOND, now);
        assert_eq!(schedule.next(true, 0..0, now), Next::Wait(SECOND));
        assert_eq!(schedule.next(true, 0..1, now), Next::One(0));
        assert_eq!(schedule.next(false, 0..0, now), Next::Wait(SECOND * 30));
    }

    #[test]
    fn costly_sweeps_rest_longer_unless_the_volume_fills() {
        let now = Instant::now();
        let mut schedule = Schedule::new(2, SECOND * 30, now);
        schedule.swept_all(now, SECOND * 2, now);
        assert_eq!(schedule.next(false, 0..0, now), Next::Wait(SECOND * 38));
        schedule.swept(0, SECOND, now);
        schedule.swept(1, Duration::ZERO, now);
        assert_eq!(schedule.next(false, 0..1, now), Next::Wait(SECOND * 19));
        assert_eq!(schedule.next(false, 0..2, now + LEAST_REST), Next::One(1));
        schedule.hurry(0);
        assert_eq!(schedule.next(false, 0..1, now), Next::Wait(SECOND * 4));
    }
}
