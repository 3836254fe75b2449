//! Which directories are watched. Events are hints; the sweep is the truth.
//!
//! Each directory gets a watch of its own as the walk comes to it, rather than one recursive watch
//! for a root. So the watches stop where the walk does: at mounts, exclusions and seals.

mod handler;
mod notifier;
mod writes;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::errno::Errno;
use notify::{ErrorKind, EventKindMask, RecursiveMode, WatchPathConfig};

use handler::Handler;
use notifier::{Change, Notifier};
use writes::Writes;

use super::inbox::Inbox;
use crate::Locked;
use crate::config::{Role, RootSpec};
use crate::error::{Error, Reason, Result};
use crate::volume::{Id, OWN_PREFIX};

/// Watches count against a limit for the whole node, and each takes memory here.
const MAX_WATCHES: usize = 16_384;
/// A file that is being written gets this long to be closed, before it is treated as open.
const WRITE_DELAY: Duration = Duration::from_millis(25);

/// The watched directories by root and relative path.
type Watched = BTreeMap<(usize, PathBuf), Watch>;

struct Watch {
    /// `None` while it is in doubt which directory the watch is on, if any.
    id: Option<Id>,
    /// By the current sweep.
    seen: bool,
}

pub struct Watches {
    roots: Vec<RootSpec>,
    inbox: Arc<Inbox>,
    watched: Arc<Mutex<Watched>>,
    /// For output directories, and for the others. Each is made on first use, as `writes` is.
    notifiers: [Mutex<Option<Notifier>>; 2],
    writes: Mutex<Option<Arc<Writes>>>,
}

impl Watches {
    pub fn new(roots: Vec<RootSpec>, inbox: Arc<Inbox>) -> Watches {
        Watches { roots, inbox, watched: Arc::default(), notifiers: Default::default(), writes: Mutex::default() }
    }

    /// Returns whether the directory had no watch. Without `may_add`, it does not get one either.
    pub fn add(&self, root: usize, path: &Path, id: Id, may_add: bool) -> Result<bool> {
        let (key, is_root) = ((root, path.to_owned()), path.as_os_str().is_empty());
        let mut watched = self.watched.locked();
        let is_full = watched.len() >= MAX_WATCHES && !is_root;
        match watched.get_mut(&key) {
            Some(watch) if watch.id == Some(id) => {
                watch.seen = true;
                return Ok(false);
            }
            None if !may_add => return Ok(true),
            None if is_full => return Err(limit(&format!("tailbound watches at most {MAX_WATCHES} directories"))),
            _ => watched.insert(key.clone(), Watch { id: Some(id), seen: true }),
        };
        // The handler takes this lock too, on the thread that must answer us.
        drop(watched);
        let config = WatchPathConfig::new(RecursiveMode::NonRecursive)
            .with_dereference_symlinks(is_root)
            .with_user_data(root as u64);
        let change = Change::Watch(absolute(&self.roots[root], path), config);
        let answer = match self.watch_writes(root, path) {
            Ok(()) => self.with_notifier(root, |notifier| notifier.ask(change, is_root)),
            refused => Some(refused),
        };
        match answer {
            Some(Ok(())) => Ok(true),
            None => {
                self.watched.locked().insert(key, Watch { id: None, seen: true });
                self.inbox.overflow(root..root + 1);
                Ok(true)
            }
            Some(Err(error)) => {
                self.watched.locked().remove(&key);
                self.unwatch_writes(root, path);
                match error.kind {
                    ErrorKind::MaxFilesWatch => Err(limit("the node's limit on inotify watches is reached")),
                    ErrorKind::Io(error) if error.raw_os_error() == Some(nix::libc::EMFILE) => {
                        Err(limit("the limit on inotify instances or open files is reached"))
                    }
                    // It is gone, unreadable or too deep. The walk reports what matters of that.
                    _ => Ok(true),
                }
            }
        }
    }

    /// A sweep of `root` has ended: drops the watches that it did not ask for.
    pub fn prune(&self, root: usize) {
        let unseen =
            |(index, _): &(usize, PathBuf), watch: &mut Watch| *index == root && !std::mem::take(&mut watch.seen);
        let keys: Vec<_> = self.watched.locked().extract_if(.., unseen).map(|(key, _)| key).collect();
        for key in keys {
            let answer = self.with_notifier(root, |notifier| {
                if self.watched.locked().contains_key(&key) {
                    return Some(Ok(()));
                }
                self.unwatch_writes(root, &key.1);
                notifier.ask(Change::Unwatch(absolute(&self.roots[root], &key.1)), false)
            });
            if answer.is_none() {
                self.watched.locked().insert(key, Watch { id: None, seen: false });
            }
        }
    }

    fn is_output(&self, root: usize) -> bool {
        self.roots[root].layout.role == Role::Output
    }

    fn watch_writes(&self, root: usize, path: &Path) -> notify::Result<()> {
        if !self.is_output(root) {
            return Ok(());
        }
        let mut slot = self.writes.locked();
        let writes = match &mut *slot {
            Some(writes) => writes,
            None => slot.insert(Writes::start(self.roots.clone(), self.inbox.clone())?),
        };
        writes.watch(root, path).map_err(|errno| match errno {
            Errno::ENOSPC => notify::Error::new(ErrorKind::MaxFilesWatch),
            errno => notify::Error::io(errno.into()),
        })
    }

    fn unwatch_writes(&self, root: usize, path: &Path) {
        self.writes.locked().iter().for_each(|writes| writes.unwatch(root, path));
    }

    fn with_notifier(&self, root: usize, work: impl FnOnce(&mut Notifier) -> notifier::Answer) -> notifier::Answer {
        let is_output = self.is_output(root);
        let mut slot = self.notifiers[usize::from(is_output)].locked();
        if slot.is_none() {
            // Opens and reads are left out, so that a look at a file does not lead to another.
            let shape = EventKindMask::CREATE | EventKindMask::MODIFY_NAME | EventKindMask::MODIFY_META;
            let handler = Handler::new(self.roots.clone(), self.inbox.clone(), self.watched.clone());
            match Notifier::start(if is_output { shape | EventKindMask::ACCESS_CLOSE } else { shape }, handler) {
                Ok(notifier) => *slot = Some(notifier),
                Err(error) => return Some(Err(error)),
            }
        }
        slot.as_mut().and_then(work)
    }
}

fn absolute(root: &RootSpec, path: &Path) -> PathBuf {
    root.path.iter().chain(path).collect()
}

fn enqueue(inbox: &Inbox, root: usize, path: &Path, delay: Duration) {
    let is_own = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(OWN_PREFIX.as_bytes()));
    if !is_own && !inbox.events.push(root, path, delay) {
        inbox.overflow(root..root + 1);
    }
}

fn limit(why: &str) -> Error {
    Error::new(Reason::WatchLimit, format!("{why}, so some changes wait for the next sweep"))
}
