//! Turns events into queued paths, on notify's thread.

use std::ops::Bound;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use notify::event::{AccessKind, CreateKind, ModifyKind, RemoveKind, RenameMode};
use notify::{Event, EventKind};

use super::{WRITE_DELAY, Watched, enqueue};
use crate::Locked;
use crate::config::RootSpec;
use crate::daemon::inbox::Inbox;

pub struct Handler {
    roots: Vec<RootSpec>,
    inbox: Arc<Inbox>,
    watched: Arc<Mutex<Watched>>,
    /// When the last event had been handled.
    last: Instant,
}

impl Handler {
    pub fn new(roots: Vec<RootSpec>, inbox: Arc<Inbox>, watched: Arc<Mutex<Watched>>) -> Handler {
        Handler { roots, inbox, watched, last: Instant::now() }
    }

    pub fn handle(&mut self, event: notify::Result<Event>, may_nap: bool) {
        let gap = self.last.elapsed();
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else { return self.lost() };
        let root = event.attrs.user_data().map(|root| root as usize);
        let path = root.zip(event.paths.last()).and_then(|(root, path)| path.strip_prefix(&self.roots[root].path).ok());
        if let Some((root, path)) = root.zip(path) {
            self.route(root, path, event.kind);
        }
        // Waking us for each new file slows a fast writer. If events come close together, yet we had
        // to wait for this one, a nap lets the next ones gather.
        let is_keeping_up = (Duration::from_micros(3)..Duration::from_micros(300)).contains(&gap);
        if may_nap && is_keeping_up && event.kind == EventKind::Create(CreateKind::File) {
            std::thread::sleep(Duration::from_micros(400));
        }
        self.last = Instant::now();
    }

    fn route(&self, root: usize, path: &Path, kind: EventKind) {
        if matches!(kind, EventKind::Create(CreateKind::Folder) | EventKind::Modify(ModifyKind::Name(_))) {
            self.doubt(root, path);
        }
        let delay = match kind {
            EventKind::Modify(ModifyKind::Name(RenameMode::From | RenameMode::Both))
                if !path.as_os_str().is_empty() =>
            {
                return;
            }
            EventKind::Create(CreateKind::File) => WRITE_DELAY,
            EventKind::Access(AccessKind::Close(_)) | EventKind::Create(_) | EventKind::Modify(_) => Duration::ZERO,
            EventKind::Remove(RemoveKind::Other) => Duration::ZERO,
            _ => return,
        };
        enqueue(&self.inbox, root, path, delay);
    }

    /// What is at `path` now may be another directory, even with the same inode number.
    fn doubt(&self, root: usize, path: &Path) {
        if path.as_os_str().is_empty() {
            return;
        }
        let mut watched = self.watched.locked();
        let from_here = watched.range_mut((Bound::Included((root, path.to_owned())), Bound::Unbounded));
        for (_, watch) in from_here.take_while(|((index, below), _)| *index == root && below.starts_with(path)) {
            watch.id = None;
        }
    }

    fn lost(&self) {
        // A root is held open, so its number cannot have passed to another directory.
        for (_, watch) in self.watched.locked().iter_mut().filter(|((_, path), _)| !path.as_os_str().is_empty()) {
            watch.id = None;
        }
        self.inbox.overflow(0..self.roots.len());
    }
}
