//! Ages, guarded against a wall clock that jumps ahead.
//!
//! A jump shows only against the steady clock, so one from before the start cannot be seen.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::Locked;
use crate::sys::Time;

/// File times advance in ticks. After this long, a write surely changes them.
pub const TICK: Duration = Duration::from_millis(20);
/// A difference below this is drift, or the time between two readings.
const LEAST_JUMP: Duration = Duration::from_secs(2);
const MAX_JUMPS: usize = 64;

pub struct Clock(Mutex<Readings>);

struct Readings {
    last: (Time, Instant),
    /// When each jump was noticed, and its length.
    jumps: Vec<(Instant, Duration)>,
}

impl Clock {
    pub fn new() -> Clock {
        Clock(Mutex::new(Readings {
            last: (Time::now(), Instant::now()),
            jumps: Vec::new(),
        }))
    }

    /// The file time at and before which `age` has really passed.
    pub fn cutoff(&self, age: Duration) -> Time {
        self.0.locked().cutoff(Time::now(), Instant::now(), age)
    }
}

impl Readings {
    fn cutoff(&mut self, wall: Time, steady: Instant, age: Duration) -> Time {
        let jump = wall.since(self.last.0).saturating_sub(steady - self.last.1);
        self.last = (wall, steady);
        if jump >= LEAST_JUMP {
            let mut length = jump;
            // Merging two makes the earlier one count for longer, which only delays removals.
            if self.jumps.len() >= MAX_JUMPS {
                length += self.jumps.pop().map_or(Duration::ZERO, |(_, last)| last);
            }
            self.jumps.push((steady, length));
        }
        let within_age = self
            .jumps
            .iter()
            .filter(|(noticed, _)| steady - *noticed < age);
        wall.minus(age + within_age.map(|(_, length)| *length).sum())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_ahead_ages_nothing() {
        let (minute, hour) = (Duration::from_secs(60), Duration::from_secs(3600));
        let (written, start) = (Time(0).plus(hour * 1000), Instant::now());
        let mut clock = Readings {
            last: (written, start),
            jumps: Vec::new(),
        };
        let mut is_stale =
            |real, jump| written <= clock.cutoff(written.plus(real + jump), start + real, hour);
        assert!(!is_stale(minute, Duration::ZERO));
        assert!(!is_stale(minute * 2, hour * 24));
        assert!(!is_stale(minute * 59, hour * 24));
        assert!(is_stale(minute * 60, hour * 24));
        assert_eq!(
            clock.cutoff(written.plus(hour * 26), start + hour * 2, hour),
            written.plus(hour * 25)
        );
    }
}
