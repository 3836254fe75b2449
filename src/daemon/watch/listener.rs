//! One inotify instance with its thread, for the events on files that notify cannot give us.
//!
//! Reads and writes each get an instance. That costs a thread, but a flood of reads cannot push a
//! write out of the kernel's queue.

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};

use super::table::WatchContext;
use crate::Locked;
use crate::daemon::queue::Item;

/// To wake us for each event slows a fast writer. So we sleep this long and let events gather.
pub const BATCH_DELAY: Duration = Duration::from_millis(1);

pub struct Listener {
    pub shared: Arc<WatchContext>,
    pub inotify: Inotify,
    descriptors: Mutex<Descriptors>,
}

#[derive(Default)]
struct Descriptors {
    by_dir: HashMap<Item, WatchDescriptor>,
    /// A renamed directory keeps its descriptor. This holds its latest path.
    dirs: HashMap<WatchDescriptor, Item>,
}

impl Listener {
    pub fn start(
        shared: Arc<WatchContext>,
        thread_name: &'static str,
        listen: fn(&Listener),
    ) -> io::Result<Arc<Listener>> {
        let listener = Arc::new(Listener {
            shared,
            inotify: Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?,
            descriptors: Mutex::default(),
        });
        let own = listener.clone();
        let supervisor = &listener.shared.supervisor;
        supervisor.spawn(thread_name, move |_| listen(&own))?;
        Ok(listener)
    }

    /// Watches a directory for these events and no others.
    pub fn watch(&self, dir: &Item, events: AddWatchFlags) -> io::Result<()> {
        let is_root = dir.1.as_os_str().is_empty();
        let mut flags = events | AddWatchFlags::IN_ONLYDIR;
        flags.set(AddWatchFlags::IN_DONT_FOLLOW, !is_root);
        let mut descriptors = self.descriptors.locked();
        let new = self.inotify.add_watch(&self.shared.absolute(dir), flags)?;
        if descriptors.by_dir.get(dir) != Some(&new) {
            self.remove(&mut descriptors, dir);
        }
        descriptors.by_dir.insert(dir.clone(), new);
        descriptors.dirs.insert(new, dir.clone());
        Ok(())
    }

    pub fn unwatch(&self, dir: &Item) {
        self.remove(&mut self.descriptors.locked(), dir);
    }

    fn remove(&self, descriptors: &mut Descriptors, dir: &Item) {
        if let Some(old) = descriptors.by_dir.remove(dir)
            && descriptors.dirs.get(&old) == Some(dir)
        {
            descriptors.dirs.remove(&old);
            let _ = self.inotify.rm_watch(old);
        }
    }

    /// Waits until there is an event, or until the timeout.
    pub fn wait(&self, timeout: PollTimeout) {
        let readable = PollFd::new(self.inotify.as_fd(), PollFlags::POLLIN);
        let _ = poll(&mut [readable], timeout);
    }

    /// The directory of an event, and the path of the entry that it names.
    pub fn locate(&self, event: &InotifyEvent) -> Option<(Item, PathBuf)> {
        let dir = self.descriptors.locked().dirs.get(&event.wd)?.clone();
        let path = dir.1.join(event.name.as_ref()?);
        Some((dir, path))
    }
}
