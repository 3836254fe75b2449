//! Hears which files of a cache are read, so that eviction knows what is in use.
//! Among Argo CD's charts it also hears writes, which may have damaged one.

use std::collections::HashSet;
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::AddWatchFlags as Flags;

use super::shared::{Listener, Shared};

/// Waking us would cost a reader far more than the event does. The kernel merges repeats meanwhile.
const NAP: Duration = Duration::from_millis(100);

pub fn flags(shared: &Shared, root: usize) -> Flags {
    let (settings, mut flags) = (&shared.reconciler.settings, Flags::empty());
    flags.set(
        Flags::IN_ACCESS,
        settings.evicts_from(&settings.roots[root]),
    );
    flags.set(Flags::IN_MODIFY, settings.roots[root].has_clones());
    flags
}

pub fn listen(listener: &Listener) {
    let reconciler = &listener.shared.reconciler;
    loop {
        let readable = PollFd::new(listener.inotify.as_fd(), PollFlags::POLLIN);
        let _ = poll(&mut [readable], PollTimeout::NONE);
        let mut heard = HashSet::new();
        // No more than the kernel queues, so that a busy reader cannot keep us at work.
        let batches = std::iter::from_fn(|| listener.inotify.read_events().ok());
        for event in batches.flatten().take(16_384) {
            // Sweeps list directories, and read these two files of a repository.
            let is_ours = event.mask.contains(Flags::IN_ISDIR)
                || (event.name.as_ref()).is_none_or(|name| name == "HEAD" || name == "config");
            if !is_ours
                && heard.insert((event.wd, event.mask, event.name.clone()))
                && let Some(((root, _), path)) = listener.place(&event)
            {
                match event.mask.contains(Flags::IN_MODIFY) {
                    true => listener.shared.enqueue(root, &path, NAP),
                    false => reconciler.was_read(&reconciler.roots[root], &path),
                }
            }
        }
        drop(heard);
        std::thread::sleep(NAP);
    }
}
