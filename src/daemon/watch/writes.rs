//! Hears of writes, closes and lost names in output directories.
//!
//! A watch for writes makes each small write about 50% slower, even if no one reads the events. So
//! the writes of a busy directory are muted for 25 ms at a time, and a sweep makes up for that.
//! Closes are never muted: a log with a hole must be rewritten as soon as it is closed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::poll::PollTimeout;
use nix::sys::inotify::{AddWatchFlags, InotifyEvent};

use super::listener::{BATCH_DELAY, Listener};
use crate::Locked;
use crate::daemon::queue::Item;
use crate::reconcile::{LOST_LOGS, WRITE_DELAY};

pub const FLAGS: AddWatchFlags = WHILE_MUTED.union(AddWatchFlags::IN_MODIFY);
const WHILE_MUTED: AddWatchFlags = NAME_LOST.union(AddWatchFlags::IN_CLOSE_WRITE);
/// A move onto a name deletes the file that had it.
const NAME_LOST: AddWatchFlags = AddWatchFlags::IN_DELETE.union(AddWatchFlags::IN_MOVE);

/// After this many events within one [`WINDOW`], a further write mutes its directory.
const BUSY_EVENTS: usize = 32;
const WINDOW: Duration = WRITE_DELAY;
/// The files that were deleted or moved within this time share one look. It is short, because a
/// deleted log keeps its space until that look lets go of it.
const NAME_LOST_DELAY: Duration = Duration::from_millis(2);

pub fn listen(listener: &Listener) {
    // Each muted directory, with the file whose write muted it.
    let mut muted: HashMap<Item, PathBuf> = HashMap::new();
    let (mut window_end, mut heard) = (Instant::now(), 0);
    loop {
        if muted.is_empty() {
            listener.wait(PollTimeout::NONE);
        } else {
            let left = window_end.saturating_duration_since(Instant::now());
            listener.wait(PollTimeout::from(left.as_millis() as u16 + 1));
        }
        if Instant::now() >= window_end {
            for (dir, written) in muted.drain() {
                unmute(listener, &dir, &written);
            }
            (window_end, heard) = (Instant::now() + WINDOW, 0);
        }

        let events = listener.inotify.read_events().unwrap_or_default();
        for event in &events {
            heard += 1;
            if let Some((dir, written)) = handle(listener, event)
                && heard > BUSY_EVENTS
                && muted.insert(dir.clone(), written).is_none()
            {
                let _ = listener.watch(&dir, WHILE_MUTED);
            }
        }
        // Many files are closed or deleted, and we keep up with them.
        let cannot_mute = events.iter().any(|it| it.mask.intersects(WHILE_MUTED));
        if heard > BUSY_EVENTS && events.len() < BUSY_EVENTS && cannot_mute {
            std::thread::sleep(BATCH_DELAY);
        }
    }
}

/// Queues a look for an event. For a write, returns its directory and its file.
fn handle(listener: &Listener, event: &InotifyEvent) -> Option<(Item, PathBuf)> {
    let shared = &listener.shared;
    if event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) {
        shared.overflow();
    }
    let (dir, path) = listener.locate(event)?;
    if event.mask.contains(AddWatchFlags::IN_MODIFY) {
        shared.enqueue(dir.0, &path, WRITE_DELAY);
        return Some((dir, path));
    }
    if event.mask.intersects(NAME_LOST) {
        shared.push(dir.0, Path::new(LOST_LOGS), NAME_LOST_DELAY);
    } else {
        shared.enqueue(dir.0, &path, Duration::ZERO);
    }
    None
}

fn unmute(listener: &Listener, dir: &Item, written: &Path) {
    let shared = &listener.shared;
    let is_wanted = shared.table.locked().contains(dir);
    if is_wanted && listener.watch(dir, FLAGS).is_err() {
        // It is gone, or has lost its permissions. The next walk that finds it asks again.
        shared.table.locked().doubt(dir.0, &dir.1);
    }
    shared.enqueue(dir.0, written, WRITE_DELAY);
    shared.work_queues.request_sweep(dir.0);
}
