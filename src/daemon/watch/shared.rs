//! What the threads that listen for events need.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, InotifyEvent};

use super::table::{Channel, Table};
use crate::Locked;
use crate::daemon::queue::Item;
use crate::daemon::work_queues::WorkQueues;
use crate::reconcile::{Cost, Reconciler};
use crate::supervisor::Supervisor;
use crate::sys::is_own;

/// Waking us for each event slows a fast writer. A nap lets the next ones gather.
pub const NAP: Duration = Duration::from_millis(1);

pub struct Shared {
    pub reconciler: Arc<Reconciler>,
    pub work_queues: Arc<WorkQueues>,
    pub supervisor: Supervisor,
    pub table: Mutex<Table>,
}

impl Shared {
    pub fn absolute(&self, (root, path): &Item) -> PathBuf {
        self.reconciler.roots[*root].spec.absolute(path)
    }

    pub fn enqueue(&self, root: usize, path: &Path, delay: Duration) {
        let events = self.work_queues.of(Cost::Repair);
        let settings = &self.reconciler.settings;
        let is_ours = path.file_name().is_some_and(is_own)
            && !settings.policy(&settings.roots[root], path, true).clone;
        if !is_ours && !events.push(root, path, Instant::now() + delay) {
            self.work_queues.overflow(root..root + 1);
        }
    }

    /// Events of any root may have been lost.
    pub fn overflow(&self) {
        self.work_queues.overflow(0..self.reconciler.roots.len());
    }
}

/// An inotify instance for the files of watched directories.
pub struct Listener {
    pub shared: Arc<Shared>,
    pub inotify: Inotify,
    channel: Channel,
}

impl Listener {
    /// `listen` runs on a thread called `name`.
    pub fn start(
        shared: Arc<Shared>,
        channel: Channel,
        name: &'static str,
        listen: fn(&Listener),
    ) -> std::io::Result<Arc<Listener>> {
        let listener = Arc::new(Listener {
            shared,
            inotify: Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?,
            channel,
        });
        let own = listener.clone();
        (listener.shared.supervisor).spawn(name, move |_| listen(&own))?;
        Ok(listener)
    }

    /// Sets what a directory of the table is watched for. No flags, or a failure, end its watch.
    pub fn watch(&self, dir: &Item, flags: Flags) -> Result<(), Errno> {
        let mut how = flags | Flags::IN_ONLYDIR;
        how.set(Flags::IN_DONT_FOLLOW, !dir.1.as_os_str().is_empty());
        let mut table = self.shared.table.locked();
        let add = || self.inotify.add_watch(&self.shared.absolute(dir), how);
        let added = (!flags.is_empty() && table.dirs.contains_key(dir)).then(add);
        let new = added.and_then(Result::ok).map(|it| (self.channel, it));
        if let Some((_, old)) = table.attach(dir, new) {
            let _ = self.inotify.rm_watch(old);
        }
        added.transpose().map(drop)
    }

    /// The directory of an event, and the path that it names.
    pub fn place(&self, event: &InotifyEvent) -> Option<(Item, PathBuf)> {
        let table = self.shared.table.locked();
        let dir = table.dir_of((self.channel, event.wd))?;
        let path = dir.1.iter().chain(event.name.as_deref()).collect();
        Some((dir.clone(), path))
    }
}
