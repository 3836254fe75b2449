//! The record of which directories are watched, and what the listening threads share.
//!
//! The table has a limit on both the number of watches and the length of their paths. That bounds
//! memory for any tree. Directories beyond the limit are served by sweeps alone.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::daemon::queue::Item;
use crate::daemon::work_queues::WorkQueues;
use crate::display;
use crate::reconcile::{Cost, Reconciler};
use crate::supervisor::Supervisor;
use crate::sys::{Id, is_own};

/// Watches count against a limit for the whole node.
const MAX_WATCHES: usize = 16_384;
/// notify keeps about five copies of each path.
const MAX_PATH_BYTES: usize = 2 << 20;

pub struct WatchContext {
    pub reconciler: Arc<Reconciler>,
    pub work_queues: Arc<WorkQueues>,
    pub supervisor: Supervisor,
    pub table: Mutex<WatchTable>,
}

impl WatchContext {
    pub fn absolute(&self, (root, path): &Item) -> PathBuf {
        self.reconciler.roots[*root].spec.absolute(path)
    }

    /// Asks for a look at the path of an event, unless it is one of tailbound's own files.
    pub fn enqueue(&self, root: usize, path: &Path, delay: Duration) {
        let settings = &self.reconciler.settings;
        // Argo CD can adopt a directory that has one of our names as a clone.
        let is_ours = path.file_name().is_some_and(is_own)
            && !settings.policy(&settings.roots[root], path, true).clone;
        if !is_ours {
            self.push(root, path, delay);
        }
    }

    pub fn push(&self, root: usize, path: &Path, delay: Duration) {
        let queue = self.work_queues.of(Cost::Repair);
        if !queue.push(root, path, Instant::now() + delay) {
            self.work_queues.overflow(root..root + 1);
        }
    }

    /// Events of any root may have been lost.
    pub fn overflow(&self) {
        self.work_queues.overflow(0..self.reconciler.roots.len());
    }
}

struct Watch {
    /// The directory that the watch is on. `None` if that is in doubt.
    id: Option<Id>,
    /// Whether a walk has asked for it since the last sweep ended.
    is_seen: bool,
    path_bytes: usize,
}

#[derive(Default)]
pub struct WatchTable {
    dirs: BTreeMap<Item, Watch>,
    path_bytes: usize,
}

impl WatchTable {
    pub fn describe_limit() -> String {
        let bytes = display::size(MAX_PATH_BYTES as u64);
        format!("tailbound watches at most {MAX_WATCHES} directories, with {bytes} of paths")
    }

    pub fn contains(&self, dir: &Item) -> bool {
        self.dirs.contains_key(dir)
    }

    pub fn is_seen(&self, dir: &Item) -> bool {
        self.dirs.get(dir).is_some_and(|watch| watch.is_seen)
    }

    /// Whether the watch at this path is on the directory `id`. If so, marks it as seen.
    pub fn confirm(&mut self, dir: &Item, id: Id) -> bool {
        match self.dirs.get_mut(dir) {
            Some(watch) if watch.id == Some(id) => {
                watch.is_seen = true;
                true
            }
            _ => false,
        }
    }

    /// False if the table is full. A root always finds room.
    pub fn insert(&mut self, dir: &Item, id: Id, path_bytes: usize) -> bool {
        let is_root = dir.1.as_os_str().is_empty();
        let is_full =
            self.dirs.len() >= MAX_WATCHES || self.path_bytes + path_bytes > MAX_PATH_BYTES;
        if is_full && !is_root && !self.contains(dir) {
            return false;
        }
        self.remove(dir);
        self.path_bytes += path_bytes;
        let watch = Watch {
            id: Some(id),
            is_seen: true,
            path_bytes,
        };
        self.dirs.insert(dir.clone(), watch);
        true
    }

    pub fn remove(&mut self, dir: &Item) {
        if let Some(watch) = self.dirs.remove(dir) {
            self.path_bytes -= watch.path_bytes;
        }
    }

    /// The directories of `root` that no walk has asked for since the last call.
    pub fn take_unseen(&mut self, root: usize) -> Vec<Item> {
        let mut unseen = Vec::new();
        for (dir, watch) in self.dirs.iter_mut().filter(|(dir, _)| dir.0 == root) {
            if !watch.is_seen {
                watch.id = None;
                unseen.push(dir.clone());
            }
            watch.is_seen = false;
        }
        unseen
    }

    /// Makes the next walk watch `path`, and all below it, again. Another directory may be there
    /// now, even one with the same inode number.
    pub fn doubt(&mut self, root: usize, path: &Path) {
        let from_here = (Bound::Included((root, path.into())), Bound::Unbounded);
        for ((index, below), watch) in self.dirs.range_mut(from_here) {
            if *index != root || !below.starts_with(path) {
                break;
            }
            watch.id = None;
        }
    }

    /// Doubts all but the roots. A root is held open, so no other directory can get its number.
    pub fn doubt_all(&mut self) {
        for ((_, path), watch) in &mut self.dirs {
            if !path.as_os_str().is_empty() {
                watch.id = None;
            }
        }
    }
}
