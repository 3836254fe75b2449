//! Keeps a repeated event from flooding the log.
//!
//! The first few lines of a key are logged at once. The rest of each minute are summed into one
//! line, so their details reach only `/status` and the metrics.

use std::collections::HashMap;
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(60);
/// Further keys are not throttled.
const MAX_KEYS: usize = 1024;

/// What was not logged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Suppressed {
    pub count: u64,
    pub bytes: u64,
}

struct Window {
    began: Instant,
    logged: u32,
    suppressed: Suppressed,
}

pub struct Throttle {
    lines_per_window: u32,
    windows: HashMap<String, Window>,
}

impl Throttle {
    pub fn new(lines_per_window: u32) -> Throttle {
        Throttle {
            lines_per_window,
            windows: HashMap::new(),
        }
    }

    /// Whether this event gets a line of its own. If not, it is added to its key's sum.
    pub fn admits(&mut self, key: &str, bytes: u64, now: Instant) -> bool {
        if self.windows.len() >= MAX_KEYS && !self.windows.contains_key(key) {
            return true;
        }
        let window = self.windows.entry(key.into()).or_insert(Window {
            began: now,
            logged: 0,
            suppressed: Suppressed::default(),
        });
        if window.logged < self.lines_per_window {
            window.logged += 1;
            return true;
        }
        window.suppressed.count += 1;
        window.suppressed.bytes += bytes;
        false
    }

    /// Takes the sums of the minutes that have ended. A key with a sum stays throttled.
    pub fn take_ended(&mut self, now: Instant) -> Vec<(String, Suppressed)> {
        let mut sums = Vec::new();
        self.windows.retain(|key, window| {
            if now - window.began < WINDOW {
                return true;
            }
            if window.suppressed.count == 0 {
                return false;
            }
            sums.push((key.clone(), std::mem::take(&mut window.suppressed)));
            window.began = now;
            true
        });
        sums
    }

    /// Takes every sum, at the end of the process.
    pub fn take_all(&mut self) -> Vec<(String, Suppressed)> {
        self.take_ended(Instant::now() + WINDOW)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_key_gets_one_line_a_minute_and_loses_no_bytes() {
        let (mut throttle, start) = (Throttle::new(2), Instant::now());
        let admitted = (0..5).filter(|_| throttle.admits("a", 10, start));
        assert_eq!(admitted.count(), 2);
        assert!(throttle.admits("b", 10, start));
        assert!(throttle.take_ended(start + WINDOW / 2).is_empty());
        let sum = |count, bytes| vec![("a".to_owned(), Suppressed { count, bytes })];
        assert_eq!(throttle.take_ended(start + WINDOW), sum(3, 30));
        assert!(!throttle.admits("a", 7, start + WINDOW));
        assert_eq!(throttle.take_ended(start + WINDOW * 2), sum(1, 7));
        // After a quiet minute it is news again.
        assert!(throttle.take_ended(start + WINDOW * 3).is_empty());
        assert!(throttle.admits("a", 1, start + WINDOW * 3));
    }
}
