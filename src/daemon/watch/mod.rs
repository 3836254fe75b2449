//! Which directories are watched. Events are hints; the sweep is the truth.
//!
//! Each directory gets a watch of its own as the walk comes to it, rather than one recursive watch
//! for a root. So the watches stop where the walk does: at mounts, exclusions and seals.

mod handler;
mod notifier;
mod reads;
mod shared;
mod table;
mod writes;

use std::path::Path;
use std::sync::{Arc, Mutex};

use nix::errno::Errno;
use nix::sys::inotify::AddWatchFlags as Flags;
use notify::{ErrorKind, EventKindMask, RecursiveMode, WatchPathConfig};

use notifier::{Answer, Change, Notifier};
use shared::{Listener, Shared};
use table::Channel;

use super::queue::Item;
use super::work_queues::WorkQueues;
use crate::Locked;
use crate::config::Role;
use crate::error::{Error, Reason, Result};
use crate::reconcile::Reconciler;
use crate::supervisor::Supervisor;
use crate::sys::Id;

/// Watches count against a limit for the whole node, and each takes memory here.
const MAX_WATCHES: usize = 16_384;

/// Each notifier and listener is started on first use.
pub struct Watches {
    shared: Arc<Shared>,
    /// For the other directories, and for output directories.
    notifiers: [Mutex<Option<Notifier>>; 2],
    /// For each channel.
    listeners: [Mutex<Option<Arc<Listener>>>; 2],
    /// For each root.
    channels: Vec<Option<Channel>>,
}

impl Watches {
    pub fn new(
        reconciler: Arc<Reconciler>,
        work_queues: Arc<WorkQueues>,
        supervisor: Supervisor,
    ) -> Watches {
        let settings = &reconciler.settings;
        let channels = settings.roots.iter().map(|root| match root.role {
            Role::Output => Some(Channel::Writes),
            _ => (settings.evicts_from(root) || root.has_clones()).then_some(Channel::Reads),
        });
        Watches {
            channels: channels.collect(),
            shared: Arc::new(Shared {
                reconciler,
                work_queues,
                supervisor,
                table: Mutex::default(),
            }),
            notifiers: Default::default(),
            listeners: Default::default(),
        }
    }

    /// Returns whether the directory had no watch. Without `may_add`, it does not get one either.
    pub fn add(&self, root: usize, path: &Path, id: Id, may_add: bool) -> Result<bool> {
        let (dir, is_root): (Item, _) = ((root, path.into()), path.as_os_str().is_empty());
        let mut table = self.shared.table.locked();
        let is_full = table.dirs.len() >= MAX_WATCHES && !is_root;
        match table.dirs.get_mut(&dir) {
            Some(watch) if watch.id == Some(id) => {
                watch.seen = true;
                return Ok(false);
            }
            None if !may_add => return Ok(true),
            None if is_full => {
                let why = format!("tailbound watches at most {MAX_WATCHES} directories");
                return Err(limit(&why));
            }
            _ => table.set(&dir, Some(id), true),
        }
        // The handler takes this lock too, on the thread that must answer us.
        drop(table);
        let config = WatchPathConfig::new(RecursiveMode::NonRecursive)
            .with_dereference_symlinks(is_root)
            .with_user_data(root as u64);
        let change = Change::Watch(self.shared.absolute(&dir), config);
        let answer = match self.watch_files(&dir) {
            Ok(()) => self.with_notifier(root, |notifier| notifier.ask(change, is_root)),
            refused => Some(refused),
        };
        let Some(answer) = answer else {
            self.shared.table.locked().set(&dir, None, true);
            self.shared.work_queues.overflow(root..root + 1);
            return Ok(true);
        };
        answer.map(|()| true).or_else(|error| {
            self.forget(&dir);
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
        })
    }

    /// A sweep of `root` has ended: drops the watches that it did not ask for.
    pub fn prune(&self, root: usize) {
        let mut table = self.shared.table.locked();
        let mut unseen: Vec<Item> = Vec::new();
        for (dir, watch) in table.dirs.iter_mut().filter(|(dir, _)| dir.0 == root) {
            if !std::mem::take(&mut watch.seen) {
                // Whoever asks for it from now on adds it anew, and so waits for the notifier.
                watch.id = None;
                unseen.push(dir.clone());
            }
        }
        drop(table);
        for dir in unseen {
            self.with_notifier(root, |notifier| {
                let is_wanted =
                    || (self.shared.table.locked().dirs.get(&dir)).is_some_and(|it| it.seen);
                let unwatch = Change::Unwatch(self.shared.absolute(&dir));
                // Without an answer it stays in the table, and the next sweep tries again.
                if !is_wanted() && notifier.ask(unwatch, false).is_some() && !is_wanted() {
                    self.forget(&dir);
                }
                None
            });
        }
    }

    fn forget(&self, dir: &Item) {
        let slot = self.channels[dir.0].map(|channel| &self.listeners[channel as usize]);
        if let Some(listener) = slot.and_then(|slot| slot.locked().clone()) {
            let _ = listener.watch(dir, Flags::empty());
        }
        self.shared.table.locked().dirs.remove(dir);
    }

    fn watch_files(&self, dir: &Item) -> notify::Result<()> {
        let Some(channel) = self.channels[dir.0] else {
            return Ok(());
        };
        let (name, flags, listen): (_, _, fn(&Listener)) = match channel {
            Channel::Writes => ("writes", writes::WRITES, writes::listen),
            Channel::Reads => ("reads", reads::flags(&self.shared, dir.0), reads::listen),
        };
        let mut slot = self.listeners[channel as usize].locked();
        let listener = match &mut *slot {
            Some(listener) => listener,
            None => slot.insert(Listener::start(self.shared.clone(), channel, name, listen)?),
        };
        listener.watch(dir, flags).map_err(|errno| match errno {
            Errno::ENOSPC => notify::Error::new(ErrorKind::MaxFilesWatch),
            errno => notify::Error::io(errno.into()),
        })?;
        if channel == Channel::Reads {
            self.shared.reconciler.roots[dir.0].reads.listen();
        }
        Ok(())
    }

    fn with_notifier(&self, root: usize, work: impl FnOnce(&mut Notifier) -> Answer) -> Answer {
        let is_output = self.channels[root] == Some(Channel::Writes);
        let mut slot = self.notifiers[usize::from(is_output)].locked();
        if slot.is_none() {
            // Opens and reads are left out, so that a look at a file does not lead to another.
            let mut kinds = EventKindMask::CREATE | EventKindMask::MODIFY_NAME;
            kinds.set(EventKindMask::MODIFY_META, !is_output);
            match Notifier::start(kinds, &self.shared) {
                Ok(notifier) => *slot = Some(notifier),
                Err(error) => return Some(Err(error)),
            }
        }
        slot.as_mut().and_then(work)
    }
}

fn limit(why: &str) -> Error {
    let why = format!("{why}, so some changes wait for the next sweep");
    Error::new(Reason::WatchLimit, why)
}
