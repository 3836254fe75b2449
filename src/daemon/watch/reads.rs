//! Hears which files of a cache are read, so that eviction knows what is in use. Among Argo CD's
//! charts it also hears writes, which may have damaged one.
//!
//! Events are collected only ten times a second, because to wake us costs a reader far more than
//! the event does. So a very busy reader can overflow the queue, and eviction must then wait.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use nix::poll::PollTimeout;
use nix::sys::inotify::{AddWatchFlags, InotifyEvent};

use super::listener::Listener;
use crate::config::{RootSpec, Settings};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// As many as the kernel queues by default. A busy reader cannot keep us at work for longer.
const MAX_EVENTS_PER_POLL: usize = 16_384;

/// Empty if the root needs no such watch.
pub fn flags(settings: &Settings, root: &RootSpec) -> AddWatchFlags {
    let mut flags = AddWatchFlags::empty();
    flags.set(AddWatchFlags::IN_ACCESS, settings.evicts_from(root));
    flags.set(AddWatchFlags::IN_MODIFY, root.has_clones());
    flags
}

pub fn listen(listener: &Listener) {
    let hasher = RandomState::new();
    loop {
        listener.wait(PollTimeout::NONE);
        let (mut count, mut heard) = (0, HashSet::new());
        while count < MAX_EVENTS_PER_POLL
            && let Ok(events) = listener.inotify.read_events()
        {
            count += events.len();
            for event in events {
                if heard.insert(hasher.hash_one((event.wd, event.mask, &event.name))) {
                    handle(listener, &event);
                }
            }
        }
        drop(heard);
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn handle(listener: &Listener, event: &InotifyEvent) {
    let reconciler = &listener.shared.reconciler;
    if event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) {
        reconciler.lost_reads();
        return;
    }
    // Our own sweeps list the directories.
    if event.mask.contains(AddWatchFlags::IN_ISDIR) {
        return;
    }
    let Some(((root, _), path)) = listener.locate(event) else {
        return;
    };
    if event.mask.contains(AddWatchFlags::IN_MODIFY) {
        listener.shared.enqueue(root, &path, POLL_INTERVAL);
    } else {
        reconciler.was_read(&reconciler.roots[root], &path);
    }
}
