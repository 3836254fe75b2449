//! Shares one scan of `/proc` among many files, so that their cost stays linear.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

use super::Holders;
use crate::Locked;
use crate::sys::{Stat, Time};

/// Over time, scans take one part in so many of a core.
const SHARE: u32 = 50;
/// So much processor time may be spent ahead of that share.
const BURST: Duration = Duration::from_millis(40);
/// However dear a scan is, it does not serve for longer.
const MAX_AGE: Duration = Duration::from_secs(2);
/// A file's time may be this much earlier than the write.
const TICK: Duration = Duration::from_millis(10);

struct Scan {
    holders: Arc<Holders>,
    began: Time,
    ended: Instant,
    /// When the scans so far are paid for: a leaky bucket.
    paid: Instant,
}

static LAST: Mutex<Option<Scan>> = Mutex::new(None);

impl Scan {
    /// Until the next one can be afforded.
    fn wait(&self) -> Duration {
        let owed = self.paid.saturating_duration_since(Instant::now());
        let left = MAX_AGE.saturating_sub(self.ended.elapsed());
        owed.saturating_sub(BURST * SHARE).min(left)
    }

    /// If so, it knows nothing of the file.
    fn is_older_than(&self, file: &Stat) -> bool {
        let born = file.born.filter(|&born| born <= Time::now());
        born.is_some_and(|born| self.began <= born.plus(TICK))
    }
}

impl Holders {
    /// How long to wait, so that [`Holders::of_late`] keeps to its share for a new file too.
    pub fn wait_to_see(file: &Stat) -> Option<Duration> {
        let last = LAST.locked();
        let scan = last.as_ref().filter(|scan| scan.is_older_than(file))?;
        Some(scan.wait()).filter(|wait| !wait.is_zero())
    }

    /// A scan that began after the file's last change, or else the latest that could be afforded.
    /// It is never older than the file.
    pub fn of_late(file: &Stat) -> io::Result<Arc<Holders>> {
        let (mut last, now) = (LAST.locked(), Instant::now());
        if let Some(scan) = &*last
            && scan.ended.elapsed() < MAX_AGE
            && !scan.is_older_than(file)
            && (scan.began > file.changed.plus(TICK) || !scan.wait().is_zero())
        {
            return Ok(scan.holders.clone());
        }
        let spent = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map(Duration::from);
        let (began, before) = (Time::now(), spent()?);
        let holders = Arc::new(Holders::scan()?);
        let owed = last.as_ref().map_or(now, |scan| scan.paid);
        *last = Some(Scan {
            holders: holders.clone(),
            began,
            ended: Instant::now(),
            paid: owed.clamp(now, now + BURST * SHARE) + (spent()? - before) * SHARE,
        });
        Ok(holders)
    }
}
