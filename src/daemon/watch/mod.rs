//! Watches directories, and turns their events into queued paths.
//!
//! Events are only hints: a sweep finds whatever they miss. Each directory gets its own watch when
//! the walk comes to it. That costs more code than one recursive watch for a root, but the watches
//! stop where the walk does: at mounts, exclusions and seals.
//!
//! notify reports names and modes ([`names`]). It cannot report reads, nor change a watch while
//! events keep coming, so [`reads`] and [`writes`] use inotify directly.

mod listener;
mod names;
mod reads;
mod table;
mod writes;

use std::path::Path;
use std::sync::{Arc, Mutex};

use nix::libc;
use notify::ErrorKind;

use listener::Listener;
use names::{Notifier, WatchReply};
use table::{WatchContext, WatchTable};

use super::queue::Item;
use super::work_queues::WorkQueues;
use crate::Locked;
use crate::config::Role;
use crate::error::{Error, Reason, Result};
use crate::reconcile::Reconciler;
use crate::supervisor::Supervisor;
use crate::sys::Id;

pub struct Watches {
    shared: Arc<WatchContext>,
    /// Whoever adds or removes a watch holds this lock.
    sources: Mutex<Sources>,
}

/// Each source of events is started when it is first needed.
#[derive(Default)]
struct Sources {
    names: Option<Notifier>,
    writes: Option<Arc<Listener>>,
    reads: Option<Arc<Listener>>,
}

impl Watches {
    pub fn new(
        reconciler: Arc<Reconciler>,
        work_queues: Arc<WorkQueues>,
        supervisor: Supervisor,
    ) -> Watches {
        Watches {
            shared: Arc::new(WatchContext {
                reconciler,
                work_queues,
                supervisor,
                table: Mutex::default(),
            }),
            sources: Mutex::default(),
        }
    }

    /// Watches a directory, if `may_add`. Returns whether it had no watch before.
    pub fn add(&self, root: usize, path: &Path, id: Id, may_add: bool) -> Result<bool> {
        let (dir, table): (Item, _) = ((root, path.into()), &self.shared.table);
        if table.locked().confirm(&dir, id) {
            return Ok(false);
        }
        if !may_add && !table.locked().contains(&dir) {
            return Ok(true);
        }
        let mut sources = self.sources.locked();
        let path_bytes = self.shared.absolute(&dir).as_os_str().len();
        if !table.locked().insert(&dir, id, path_bytes) {
            return Err(limit_reached(&WatchTable::describe_limit()));
        }
        match self.watch(&mut sources, &dir) {
            Ok(WatchReply::Done) => {}
            Ok(WatchReply::TimedOut) => {
                table.locked().doubt(root, path);
                self.shared.work_queues.overflow(root..root + 1);
            }
            Err(error) => {
                self.forget(&sources, &dir);
                check_limits(error)?;
            }
        }
        Ok(true)
    }

    /// Removes the watches that the sweep of `root`, which has just ended, did not ask for.
    pub fn prune(&self, root: usize) {
        let unseen = self.shared.table.locked().take_unseen(root);
        for dir in unseen {
            let mut sources = self.sources.locked();
            let is_wanted_again = self.shared.table.locked().is_seen(&dir);
            // After a timeout it stays in the table, and the next sweep tries again.
            if !is_wanted_again
                && let Some(names) = &mut sources.names
                && !matches!(names.unwatch(&dir), Ok(WatchReply::TimedOut))
            {
                self.forget(&sources, &dir);
            }
        }
    }

    /// Listens for names everywhere, for writes in an output directory, and for reads in a cache.
    fn watch(&self, sources: &mut Sources, dir: &Item) -> notify::Result<WatchReply> {
        let (shared, root) = (&self.shared, &self.shared.reconciler.roots[dir.0]);
        let read_flags = reads::flags(&shared.reconciler.settings, &root.spec);
        if root.spec.role == Role::Output {
            let start = || Listener::start(shared.clone(), "writes", writes::listen);
            started(&mut sources.writes, start)?.watch(dir, writes::FLAGS)?;
        } else if !read_flags.is_empty() {
            let start = || Listener::start(shared.clone(), "reads", reads::listen);
            started(&mut sources.reads, start)?.watch(dir, read_flags)?;
            root.reads.listen();
        }
        started(&mut sources.names, || Notifier::start(shared.clone()))?.watch(dir)
    }

    fn forget(&self, sources: &Sources, dir: &Item) {
        for listener in sources.writes.iter().chain(&sources.reads) {
            listener.unwatch(dir);
        }
        self.shared.table.locked().remove(dir);
    }
}

/// The source in `slot`, which is started if it is not running yet.
fn started<T, E>(slot: &mut Option<T>, start: impl FnOnce() -> Result<T, E>) -> Result<&mut T, E> {
    match slot {
        Some(source) => Ok(source),
        None => Ok(slot.insert(start()?)),
    }
}

/// Fails if a limit of the kernel refused the watch. After any other error the directory is gone,
/// unreadable or too deep, and the walk reports that.
fn check_limits(error: notify::Error) -> Result<()> {
    let errno = match error.kind {
        ErrorKind::MaxFilesWatch => Some(libc::ENOSPC),
        ErrorKind::Io(error) => error.raw_os_error(),
        _ => None,
    };
    let why = match errno {
        Some(libc::ENOSPC) => "the node's limit on inotify watches is reached",
        Some(libc::EMFILE) => "the limit on inotify instances or open files is reached",
        _ => return Ok(()),
    };
    Err(limit_reached(why))
}

fn limit_reached(why: &str) -> Error {
    let why = format!("{why}, so some changes wait for the next sweep");
    Error::new(Reason::WatchLimit, why)
}
