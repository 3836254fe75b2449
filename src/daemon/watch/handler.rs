//! Turns notify's events into queued paths, on its thread.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use notify::event::{CreateKind, ModifyKind, RemoveKind, RenameMode};
use notify::{Event, EventKind};

use super::shared::{NAP, Shared};
use crate::Locked;
use crate::reconcile::WRITE_DELAY;
use crate::supervisor::Heartbeat;

pub struct Handler {
    shared: Arc<Shared>,
    /// When the last event had been handled.
    last: Instant,
    /// notify drops the handler when its thread ends.
    _heartbeat: Heartbeat,
}

impl Handler {
    pub fn new(shared: Arc<Shared>, heartbeat: Heartbeat) -> Handler {
        Handler {
            shared,
            last: Instant::now(),
            _heartbeat: heartbeat,
        }
    }

    pub fn handle(&mut self, event: notify::Result<Event>, may_nap: bool) {
        let (gap, roots) = (self.last.elapsed(), &self.shared.reconciler.settings.roots);
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            return self.lost();
        };
        let root = event.attrs.user_data().map(|root| root as usize);
        let path = root
            .zip(event.paths.last())
            .and_then(|(root, path)| path.strip_prefix(&roots[root].path).ok());
        if let Some((root, path)) = root.zip(path) {
            self.route(root, path, event.kind);
        }
        // Events come close together, yet we had to wait for this one.
        let is_keeping_up = (Duration::from_micros(3)..Duration::from_micros(300)).contains(&gap);
        if may_nap && is_keeping_up && event.kind == EventKind::Create(CreateKind::File) {
            std::thread::sleep(NAP);
        }
        self.last = Instant::now();
    }

    fn route(&self, root: usize, path: &Path, kind: EventKind) {
        let is_root = path.as_os_str().is_empty();
        if !is_root
            && matches!(
                kind,
                EventKind::Create(CreateKind::Folder) | EventKind::Modify(ModifyKind::Name(_))
            )
        {
            self.shared.table.locked().doubt(root, path);
        }
        let delay = match kind {
            EventKind::Modify(ModifyKind::Name(RenameMode::From | RenameMode::Both))
                if !is_root =>
            {
                return;
            }
            EventKind::Create(CreateKind::File) => WRITE_DELAY,
            EventKind::Create(_) | EventKind::Modify(_) | EventKind::Remove(RemoveKind::Other) => {
                Duration::ZERO
            }
            _ => return,
        };
        self.shared.enqueue(root, path, delay);
    }

    fn lost(&self) {
        // A root is held open, so its number cannot have passed to another directory.
        let mut table = self.shared.table.locked();
        let dirs = table.dirs.iter_mut();
        for (_, watch) in dirs.filter(|((_, path), _)| !path.as_os_str().is_empty()) {
            watch.id = None;
        }
        drop(table);
        self.shared.overflow();
    }
}
