//! Turns inotify events into queued paths. Events are hints; the sweep is the truth.
//!
//! Each directory gets a watch of its own as the walk comes to it, rather than one recursive watch
//! for a root. So the watches stop where the walk does: at mounts, exclusions and seals.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use notify::event::{AccessKind, CreateKind, ModifyKind, RemoveKind, RenameMode};
use notify::{
    Config, ErrorKind, Event, EventKind, EventKindMask, INotifyWatcher, PathOp, RecursiveMode, WatchPathConfig, Watcher,
};

use super::inbox::Inbox;
use crate::Locked;
use crate::config::{Role, RootSpec};
use crate::error::{Error, Reason, Result};
use crate::volume::{Id, OWN_PREFIX};

/// Watches count against a limit for the whole node, and each takes memory here.
const MAX_WATCHES: usize = 16_384;
/// A file that is being written gets this long to be closed, before it is treated as open.
const WRITE_DELAY: Duration = Duration::from_millis(25);

/// The watched directories by root and relative path, with whether the current sweep saw each.
type Watched = BTreeMap<(usize, PathBuf), Watch>;

struct Watch {
    /// `None` once an event has put in doubt which directory the watch is on.
    id: Option<Id>,
    seen: bool,
}

pub struct Watches {
    roots: Vec<RootSpec>,
    inbox: Arc<Inbox>,
    watched: Arc<Mutex<Watched>>,
    /// For directories whose files' content matters, and for the others. Each is made on first use.
    watchers: [Mutex<Option<INotifyWatcher>>; 2],
}

impl Watches {
    pub fn new(roots: Vec<RootSpec>, inbox: Arc<Inbox>) -> Watches {
        Watches { roots, inbox, watched: Arc::default(), watchers: Default::default() }
    }

    /// Returns whether the directory had no watch. Without `may_add`, it does not get one either.
    pub fn add(&self, root: usize, path: &Path, id: Id, may_add: bool) -> Result<bool> {
        let key = (root, path.to_owned());
        let mut watched = self.watched.locked();
        let is_full = watched.len() >= MAX_WATCHES && !path.as_os_str().is_empty();
        match watched.get_mut(&key) {
            Some(watch) if watch.id == Some(id) => {
                watch.seen = true;
                return Ok(false);
            }
            None if !may_add => return Ok(true),
            None if is_full => return Err(limit(&format!("tailbound watches at most {MAX_WATCHES} directories"))),
            _ => watched.insert(key.clone(), Watch { id: Some(id), seen: true }),
        };
        // The watcher's thread takes this lock too, and must answer us.
        drop(watched);
        let config = WatchPathConfig::new(RecursiveMode::NonRecursive)
            .with_dereference_symlinks(path.as_os_str().is_empty())
            .with_user_data(root as u64);
        let added = self.with_watcher(root, |watcher| {
            watcher.update_paths(vec![PathOp::Watch(self.absolute(root, path), config)]).map_err(|error| error.source)
        });
        let Err(error) = added else { return Ok(true) };
        self.watched.locked().remove(&key);
        match error.kind {
            ErrorKind::MaxFilesWatch => Err(limit("the node's limit on inotify watches is reached")),
            ErrorKind::Io(error) if error.raw_os_error() == Some(nix::libc::EMFILE) => {
                Err(limit("the limit on inotify instances or open files is reached"))
            }
            // It is gone, unreadable or too deep. The walk reports what matters of that.
            _ => Ok(true),
        }
    }

    /// A sweep of `root` has ended: drops the watches that it did not ask for.
    pub fn prune(&self, root: usize) {
        let unseen =
            |(index, _): &(usize, PathBuf), watch: &mut Watch| *index == root && !std::mem::take(&mut watch.seen);
        let paths: Vec<PathBuf> = self.watched.locked().extract_if(.., unseen).map(|((_, path), _)| path).collect();
        for path in paths {
            let _ = self.with_watcher(root, |watcher| {
                let is_back = self.watched.locked().contains_key(&(root, path.clone()));
                if is_back { Ok(()) } else { watcher.unwatch(&self.absolute(root, &path)) }
            });
        }
    }

    fn absolute(&self, root: usize, path: &Path) -> PathBuf {
        self.roots[root].path.iter().chain(path).collect()
    }

    fn with_watcher(
        &self,
        root: usize,
        work: impl FnOnce(&mut INotifyWatcher) -> notify::Result<()>,
    ) -> notify::Result<()> {
        let is_output = self.roots[root].layout.role == Role::Output;
        let mut slot = self.watchers[usize::from(is_output)].locked();
        if slot.is_none() {
            // Opens and reads are left out, so that a look at a file does not lead to another.
            let shape = EventKindMask::CREATE | EventKindMask::MODIFY_NAME | EventKindMask::MODIFY_META;
            let content = EventKindMask::MODIFY_DATA | EventKindMask::ACCESS_CLOSE;
            let config = Config::default().with_follow_symlinks(false).with_event_kinds(if is_output {
                shape | content
            } else {
                shape
            });
            let mut handler = Handler {
                roots: self.roots.clone(),
                inbox: self.inbox.clone(),
                watched: self.watched.clone(),
                last: Instant::now(),
            };
            *slot = Some(INotifyWatcher::new(move |event| handler.handle(event), config)?);
        }
        slot.as_mut().map_or(Ok(()), work)
    }
}

fn limit(why: &str) -> Error {
    Error::new(Reason::WatchLimit, format!("{why}, so some changes wait for the next sweep"))
}

/// Runs on the watcher's thread.
struct Handler {
    roots: Vec<RootSpec>,
    inbox: Arc<Inbox>,
    watched: Arc<Mutex<Watched>>,
    /// When the last event had been handled.
    last: Instant,
}

impl Handler {
    fn handle(&mut self, event: notify::Result<Event>) {
        let gap = self.last.elapsed();
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else { return self.lost() };
        let root = event.attrs.user_data().map(|root| root as usize);
        let path = root.zip(event.paths.last()).and_then(|(root, path)| path.strip_prefix(&self.roots[root].path).ok());
        if let Some((root, path)) = root.zip(path) {
            self.route(root, path, event.kind);
        }
        // Waking us for each write costs a fast writer more than the write does. If events come
        // close together, yet we had to wait for this one, a nap lets the kernel merge the next.
        let is_keeping_up = (Duration::from_micros(3)..Duration::from_micros(300)).contains(&gap);
        if is_keeping_up
            && matches!(event.kind, EventKind::Modify(ModifyKind::Data(_)) | EventKind::Create(CreateKind::File))
        {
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
            EventKind::Modify(ModifyKind::Data(_)) | EventKind::Create(CreateKind::File) => WRITE_DELAY,
            EventKind::Access(AccessKind::Close(_)) | EventKind::Create(_) | EventKind::Modify(_) => Duration::ZERO,
            EventKind::Remove(RemoveKind::Other) => Duration::ZERO,
            _ => return,
        };
        let is_own = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(OWN_PREFIX.as_bytes()));
        if !is_own && !self.inbox.events.push(root, path, delay) {
            self.inbox.overflow(root..root + 1);
        }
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
