//! Which directories are watched. Events are hints; the sweep is the truth.
//!
//! Each directory gets a watch of its own as the walk comes to it, rather than one recursive watch
//! for a root. So the watches stop where the walk does: at mounts, exclusions and seals.

mod files;
mod handler;
mod notifier;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::errno::Errno;
use notify::{ErrorKind, EventKindMask, RecursiveMode, WatchPathConfig};

use files::Files;
use handler::Handler;
use notifier::{Change, Notifier};

use super::work_queues::WorkQueues;
use crate::Locked;
use crate::config::{Role, RootSpec};
use crate::error::{Error, Reason, Result};
use crate::volume::{Id, OWN_PREFIX};

/// Watches count against a limit for the whole node, and each takes memory here.
const MAX_WATCHES: usize = 16_384;
/// Waking us for each event slows a fast writer. A nap lets the next ones gather.
const NAP: Duration = Duration::from_millis(1);

struct Watch {
    /// `None` while it is in doubt which directory the watch is on, if any.
    id: Option<Id>,
    /// By the current sweep.
    seen: bool,
}

/// What the threads that listen for events need.
struct Shared {
    roots: Vec<RootSpec>,
    work_queues: Arc<WorkQueues>,
    /// The watched directories by root and relative path.
    watched: Mutex<BTreeMap<(usize, PathBuf), Watch>>,
}

impl Shared {
    fn enqueue(&self, root: usize, path: &Path, delay: Duration) {
        let is_own = path
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(OWN_PREFIX.as_bytes()));
        if !is_own && !self.work_queues.events.push(root, path, delay) {
            self.work_queues.overflow(root..root + 1);
        }
    }

    /// What is at `path` now may be another directory, even with the same inode number.
    fn doubt(&self, root: usize, path: &Path) {
        let mut watched = self.watched.locked();
        let from_here =
            watched.range_mut((Bound::Included((root, path.to_owned())), Bound::Unbounded));
        for (_, watch) in
            from_here.take_while(|((index, below), _)| *index == root && below.starts_with(path))
        {
            watch.id = None;
        }
    }
}

pub struct Watches {
    shared: Arc<Shared>,
    /// For output directories, and for the others. Each is made on first use, as `files` is.
    notifiers: [Mutex<Option<Notifier>>; 2],
    files: Mutex<Option<Arc<Files>>>,
}

impl Watches {
    pub fn new(roots: Vec<RootSpec>, work_queues: Arc<WorkQueues>) -> Watches {
        let shared = Arc::new(Shared {
            roots,
            work_queues,
            watched: Mutex::default(),
        });
        Watches {
            shared,
            notifiers: Default::default(),
            files: Mutex::default(),
        }
    }

    /// Returns whether the directory had no watch. Without `may_add`, it does not get one either.
    pub fn add(&self, root: usize, path: &Path, id: Id, may_add: bool) -> Result<bool> {
        let (key, is_root) = ((root, path.to_owned()), path.as_os_str().is_empty());
        let mut watched = self.shared.watched.locked();
        let is_full = watched.len() >= MAX_WATCHES && !is_root;
        match watched.get_mut(&key) {
            Some(watch) if watch.id == Some(id) => {
                watch.seen = true;
                return Ok(false);
            }
            None if !may_add => return Ok(true),
            None if is_full => {
                return Err(limit(&format!(
                    "tailbound watches at most {MAX_WATCHES} directories"
                )));
            }
            _ => watched.insert(
                key.clone(),
                Watch {
                    id: Some(id),
                    seen: true,
                },
            ),
        };
        // The handler takes this lock too, on the thread that must answer us.
        drop(watched);
        let config = WatchPathConfig::new(RecursiveMode::NonRecursive)
            .with_dereference_symlinks(is_root)
            .with_user_data(root as u64);
        let change = Change::Watch(self.shared.roots[root].absolute(path), config);
        let answer = match self.watch_files(root, path) {
            Ok(()) => self.with_notifier(root, |notifier| notifier.ask(change, is_root)),
            refused => Some(refused),
        };
        match answer {
            Some(Ok(())) => Ok(true),
            None => {
                self.shared.watched.locked().insert(
                    key,
                    Watch {
                        id: None,
                        seen: true,
                    },
                );
                self.shared.work_queues.overflow(root..root + 1);
                Ok(true)
            }
            Some(Err(error)) => {
                self.shared.watched.locked().remove(&key);
                self.unwatch_files(root, path);
                match error.kind {
                    ErrorKind::MaxFilesWatch => {
                        Err(limit("the node's limit on inotify watches is reached"))
                    }
                    ErrorKind::Io(error) if error.raw_os_error() == Some(nix::libc::EMFILE) => Err(
                        limit("the limit on inotify instances or open files is reached"),
                    ),
                    // It is gone, unreadable or too deep. The walk reports what matters of that.
                    _ => Ok(true),
                }
            }
        }
    }

    /// A sweep of `root` has ended: drops the watches that it did not ask for.
    pub fn prune(&self, root: usize) {
        let unseen = |(index, _): &(usize, PathBuf), watch: &mut Watch| {
            *index == root && !std::mem::take(&mut watch.seen)
        };
        let keys: Vec<_> = self
            .shared
            .watched
            .locked()
            .extract_if(.., unseen)
            .map(|(key, _)| key)
            .collect();
        for key in keys {
            let answer = self.with_notifier(root, |notifier| {
                if self.shared.watched.locked().contains_key(&key) {
                    return Some(Ok(()));
                }
                self.unwatch_files(root, &key.1);
                notifier.ask(
                    Change::Unwatch(self.shared.roots[root].absolute(&key.1)),
                    false,
                )
            });
            if answer.is_none() {
                self.shared.watched.locked().insert(
                    key,
                    Watch {
                        id: None,
                        seen: false,
                    },
                );
            }
        }
    }

    fn is_output(&self, root: usize) -> bool {
        self.shared.roots[root].role == Role::Output
    }

    fn watch_files(&self, root: usize, path: &Path) -> notify::Result<()> {
        if !self.is_output(root) {
            return Ok(());
        }
        let mut slot = self.files.locked();
        let files = match &mut *slot {
            Some(files) => files,
            None => slot.insert(Files::start(self.shared.clone())?),
        };
        files.watch(root, path).map_err(|errno| match errno {
            Errno::ENOSPC => notify::Error::new(ErrorKind::MaxFilesWatch),
            errno => notify::Error::io(errno.into()),
        })
    }

    fn unwatch_files(&self, root: usize, path: &Path) {
        self.files
            .locked()
            .iter()
            .for_each(|files| files.unwatch(root, path));
    }

    fn with_notifier(
        &self,
        root: usize,
        work: impl FnOnce(&mut Notifier) -> notifier::Answer,
    ) -> notifier::Answer {
        let is_output = self.is_output(root);
        let mut slot = self.notifiers[usize::from(is_output)].locked();
        if slot.is_none() {
            // Opens and reads are left out, so that a look at a file does not lead to another.
            let shape = EventKindMask::CREATE | EventKindMask::MODIFY_NAME;
            let handler = Handler::new(self.shared.clone());
            match Notifier::start(
                if is_output {
                    shape
                } else {
                    shape | EventKindMask::MODIFY_META
                },
                handler,
            ) {
                Ok(notifier) => *slot = Some(notifier),
                Err(error) => return Some(Err(error)),
            }
        }
        slot.as_mut().and_then(work)
    }
}

fn limit(why: &str) -> Error {
    Error::new(
        Reason::WatchLimit,
        format!("{why}, so some changes wait for the next sweep"),
    )
}
