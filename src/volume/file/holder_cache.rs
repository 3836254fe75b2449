//! Shares one scan of `/proc` among many files, so that their cost stays linear.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

use super::Holders;
use crate::Locked;
use crate::volume::Time;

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

impl Holders {
    /// A scan that began after `written`, or else the latest that could be afforded.
    pub fn since(written: Time) -> io::Result<Arc<Holders>> {
        static LAST: Mutex<Option<Scan>> = Mutex::new(None);
        let (mut last, now) = (LAST.locked(), Instant::now());
        if let Some(scan) = &*last
            && scan.ended.elapsed() < MAX_AGE
            && (scan.began > written.plus(TICK) || scan.paid > now + BURST * SHARE)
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
