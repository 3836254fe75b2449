//! Which sweep is due, given how much processor time the last ones took.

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
    /// For each root, the earliest time for a sweep that was asked for, and for a hurried one.
    next_asked: Vec<[Instant; 2]>,
}

impl Schedule {
    pub fn new(roots: usize, interval: Duration, now: Instant) -> Schedule {
        Schedule {
            interval,
            next_full: now,
            next_barrier: now,
            next_asked: vec![[now; 2]; roots],
        }
    }

    pub fn next(&self, is_awaited: bool, asked: impl Iterator<Item = usize>, now: Instant) -> Next {
        let one = asked.map(|root| (self.next_asked[root][0], root)).min();
        let barrier = is_awaited.then_some((self.next_barrier, Next::Barrier));
        let one = one.map(|(due, root)| (due, Next::One(root)));
        let all = [barrier, Some((self.next_full, Next::All)), one];
        let by_rank = all.into_iter().flatten();
        let first = by_rank.clone().map(|(due, _)| due).min().unwrap_or(now);
        let due = by_rank.into_iter().find(|(due, _)| *due <= now);
        due.map_or(Next::Wait(first - now.min(first)), |(_, next)| next)
    }

    /// Shortens a root's rest.
    pub fn hurry(&mut self, root: usize) {
        self.next_asked[root][0] = self.next_asked[root][1];
    }

    pub fn swept(&mut self, root: usize, cost: Duration, now: Instant) {
        self.next_asked[root] = [
            now + (cost * REST_FACTOR).max(LEAST_REST),
            now + (cost * HURRIED_REST_FACTOR).max(LEAST_HURRIED_REST),
        ];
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
    fn dear_sweeps_rest_longer_unless_the_volume_fills() {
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
