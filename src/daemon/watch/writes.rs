//! Hears of writes, closes and changes of mode in output directories, at little cost to a writer.
//!
//! A watch for writes makes a small write half as slow again, even if no one reads the events. One
//! for closes or modes still costs a fifth. So a busy directory is muted for a moment at a time,
//! and a sweep makes up for that. notify cannot change a watch while its events keep coming, so
//! this uses inotify.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags as Flags, InotifyEvent};

use super::shared::{Listener, NAP};
use crate::Locked;
use crate::daemon::queue::Item;
use crate::reconcile::WRITE_DELAY;
use crate::sys::Stat;

pub const WRITES: Flags = BUT_WRITES.union(Flags::IN_MODIFY);
const BUT_WRITES: Flags = Flags::IN_CLOSE_WRITE.union(Flags::IN_ATTRIB);
/// Past this many events in one [`MOMENT`], the writes of each directory that has another are
/// muted.
const BUSY: usize = 32;
const MOMENT: Duration = WRITE_DELAY;
/// A directory that has been busy for this long is muted altogether.
const LONG: Duration = Duration::from_millis(100);
/// Unless it is larger than this: to watch it again, the kernel visits each of its entries.
const SMALL_DIRECTORY: u64 = 64 << 10;

/// A directory that is muted, or was a moment ago.
struct Busy {
    since: Instant,
    until: Instant,
    /// The file whose write muted it. `None` once it is heard again.
    written: Option<PathBuf>,
}

pub fn listen(listener: &Listener) {
    let mut busy: HashMap<Item, Busy> = HashMap::new();
    let (mut counted_since, mut heard) = (Instant::now(), 0);
    loop {
        let muted = busy.values().filter(|busy| busy.written.is_some());
        let wait = muted.map(|busy| busy.until.saturating_duration_since(Instant::now()));
        let wait = wait.min().map(|wait| wait.as_millis() as u16 + 1);
        let readable = PollFd::new(listener.inotify.as_fd(), PollFlags::POLLIN);
        let _ = poll(&mut [readable], PollTimeout::from(wait));
        let events = listener.inotify.read_events().unwrap_or_default();
        let now = Instant::now();
        if now - counted_since > MOMENT {
            (counted_since, heard) = (now, 0);
        }
        busy.retain(|dir, busy| {
            if let Some(written) = busy.written.take_if(|_| busy.until <= now) {
                unmute(listener, dir, &written);
            }
            now < busy.until + MOMENT
        });
        for event in &events {
            heard += 1;
            if let Some((dir, written)) = hear(listener, event).filter(|_| heard > BUSY) {
                let busy = busy.entry(dir.clone()).or_insert(Busy {
                    since: now,
                    until: now,
                    written: None,
                });
                if busy.written.is_none() {
                    (busy.until, busy.written) = (now + MOMENT, Some(written));
                    mute(listener, &dir, now - busy.since);
                }
            }
        }
        let has_more_than_writes = events.iter().any(|it| it.mask.intersects(BUT_WRITES));
        if heard > BUSY && events.len() < BUSY && has_more_than_writes {
            std::thread::sleep(NAP);
        }
    }
}

/// Queues the path of an event. For a write, returns its directory and the path.
fn hear(listener: &Listener, event: &InotifyEvent) -> Option<(Item, PathBuf)> {
    if event.mask.contains(Flags::IN_Q_OVERFLOW) {
        listener.shared.overflow();
    }
    let place = listener.place(event);
    let (dir, path) = place.filter(|_| event.mask.intersects(WRITES))?;
    let is_write = !event.mask.intersects(BUT_WRITES);
    (listener.shared).enqueue(dir.0, &path, WRITE_DELAY * u32::from(is_write));
    is_write.then_some((dir, path))
}

fn mute(listener: &Listener, dir: &Item, busy_for: Duration) {
    let stat = || Stat::of_path(&listener.shared.absolute(dir));
    let flags = match busy_for >= LONG && stat().is_ok_and(|it| it.size <= SMALL_DIRECTORY) {
        true => Flags::empty(),
        false => BUT_WRITES,
    };
    let _ = listener.watch(dir, flags);
}

fn unmute(listener: &Listener, dir: &Item, written: &Path) {
    let shared = &listener.shared;
    if listener.watch(dir, WRITES).is_err() {
        // It is gone, or has lost its permissions. The next walk that finds it asks again.
        shared.table.locked().doubt(dir.0, &dir.1);
    }
    // It may have been closed just now, unheard.
    shared.enqueue(dir.0, written, WRITE_DELAY);
    shared.work_queues.request_sweep(dir.0);
}
