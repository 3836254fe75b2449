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

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use nix::libc;
use notify::ErrorKind;

use listener::Listener;
use names::{Answer, Notifier};
use table::{Shared, Table};

use super::queue::Item;
use super::work_queues::WorkQueues;
use crate::Locked;
use crate::config::Role;
use crate::error::{Error, Reason, Result};
use crate::reconcile::Reconciler;
use crate::supervisor::Supervisor;
use crate::sys::Id;

/// Each of the three sources of events is started when it is first needed.
pub struct Watches {
    shared: Arc<Shared>,
    names: Mutex<Option<Notifier>>,
    writes: Mutex<Option<Arc<Listener>>>,
    reads: Mutex<Option<Arc<Listener>>>,
}

impl Watches {
    pub fn new(
        reconciler: Arc<Reconciler>,
        work_queues: Arc<WorkQueues>,
        supervisor: Supervisor,
    ) -> Watches {
        Watches {
            shared: Arc::new(Shared {
                reconciler,
                work_queues,
                supervisor,
                table: Mutex::default(),
            }),
            names: Mutex::default(),
            writes: Mutex::default(),
            reads: Mutex::default(),
        }
    }

    /// Watches a directory, if `may_add`. Returns whether it had no watch before.
    pub fn add(&self, root: usize, path: &Path, id: Id, may_add: bool) -> Result<bool> {
        let dir: Item = (root, path.into());
        let mut table = self.shared.table.locked();
        if table.confirm(&dir, id) {
            return Ok(false);
        }
        if !may_add && !table.contains(&dir) {
            return Ok(true);
        }
        if !table.insert(&dir, id, self.shared.absolute(&dir).as_os_str().len()) {
            return Err(limit_reached(&Table::describe_limit()));
        }
        // notify's thread takes this lock too, and we are about to wait for that thread.
        drop(table);

        let answer = match self.watch_files(&dir) {
            Ok(()) => self.with_notifier(|notifier| notifier.watch(&dir)),
            Err(error) => Answer::Done(Err(notify::Error::io(error))),
        };
        match answer {
            Answer::Done(Ok(())) => {}
            Answer::Done(Err(error)) => {
                self.forget(&dir);
                check_limits(error)?;
            }
            Answer::TimedOut => {
                self.shared.table.locked().doubt(root, path);
                self.shared.work_queues.overflow(root..root + 1);
            }
        }
        Ok(true)
    }

    /// Removes the watches that the sweep of `root`, which has just ended, did not ask for.
    pub fn prune(&self, root: usize) {
        let unseen = self.shared.table.locked().take_unseen(root);
        for dir in unseen {
            // Another thread may ask for the watch again at any time. It then waits for the
            // notifier, so it adds the watch after we have removed it.
            let is_wanted = || self.shared.table.locked().is_seen(&dir);
            let mut slot = self.names.locked();
            let Some(notifier) = slot.as_mut() else {
                return;
            };
            // After a timeout it stays in the table, and the next sweep tries again.
            if !is_wanted() && matches!(notifier.unwatch(&dir), Answer::Done(_)) && !is_wanted() {
                self.forget(&dir);
            }
        }
    }

    fn forget(&self, dir: &Item) {
        for slot in [&self.writes, &self.reads] {
            if let Some(listener) = &*slot.locked() {
                listener.unwatch(dir);
            }
        }
        self.shared.table.locked().remove(dir);
    }

    /// Listens for writes in an output directory, and for reads in a cache.
    fn watch_files(&self, dir: &Item) -> io::Result<()> {
        let root = &self.shared.reconciler.roots[dir.0];
        if root.spec.role == Role::Output {
            let listener = self.listener(&self.writes, "writes", writes::listen)?;
            return listener.watch(dir, writes::FLAGS);
        }
        let flags = reads::flags(&self.shared.reconciler.settings, &root.spec);
        if !flags.is_empty() {
            let listener = self.listener(&self.reads, "reads", reads::listen)?;
            listener.watch(dir, flags)?;
            root.reads.listen();
        }
        Ok(())
    }

    fn listener(
        &self,
        slot: &Mutex<Option<Arc<Listener>>>,
        thread_name: &'static str,
        listen: fn(&Listener),
    ) -> io::Result<Arc<Listener>> {
        let mut slot = slot.locked();
        if let Some(listener) = &*slot {
            return Ok(listener.clone());
        }
        let listener = Listener::start(self.shared.clone(), thread_name, listen)?;
        Ok(slot.insert(listener).clone())
    }

    fn with_notifier(&self, work: impl FnOnce(&mut Notifier) -> Answer) -> Answer {
        let mut slot = self.names.locked();
        if let Some(notifier) = &mut *slot {
            return work(notifier);
        }
        match Notifier::start(self.shared.clone()) {
            Ok(notifier) => work(slot.insert(notifier)),
            Err(error) => Answer::Done(Err(error)),
        }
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
