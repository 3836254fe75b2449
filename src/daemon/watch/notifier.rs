//! One notify watcher, which no one has to wait for.
//!
//! notify changes a watch only once it has read all events. While they come faster than it reads,
//! that is never. So a thread of its own does the waiting, and a walk goes on without the watch.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::time::Duration;

use notify::{Config, EventKindMask, INotifyWatcher, WatchPathConfig, Watcher};

use super::handler::Handler;
use super::shared::Shared;

const PATIENCE: Duration = Duration::from_millis(100);
/// A sealed root can be watched only in the moment that it is open, so it gets longer.
const ROOT_PATIENCE: Duration = Duration::from_secs(5);

pub enum Change {
    Watch(PathBuf, WatchPathConfig),
    Unwatch(PathBuf),
}

/// `None` if notify is too busy. It may still make the change later.
pub type Answer = Option<notify::Result<()>>;

pub struct Notifier {
    changes: Sender<Change>,
    answers: Receiver<notify::Result<()>>,
    /// The answer to the last change has not come yet.
    is_overdue: bool,
}

impl Notifier {
    pub fn start(kinds: EventKindMask, shared: &Arc<Shared>) -> notify::Result<Notifier> {
        let is_asked = Arc::new(AtomicBool::new(false));
        let is_needed = is_asked.clone();
        let config = Config::default()
            .with_follow_symlinks(false)
            .with_event_kinds(kinds);
        let mut watcher = shared.supervisor.adopt("notify", |heartbeat| {
            let mut handler = Handler::new(shared.clone(), heartbeat);
            let handle = move |event| handler.handle(event, !is_needed.load(Relaxed));
            INotifyWatcher::new(handle, config)
        })?;
        let ((changes, asked), (answer, answers)) = (channel(), channel());
        shared.supervisor.spawn("watches", move |_| {
            for change in asked {
                is_asked.store(true, Relaxed);
                // Not `update_paths`, which collects events without bound while it works.
                let result = match change {
                    Change::Watch(path, config) => watcher.watch_with(&path, config),
                    Change::Unwatch(path) => watcher.unwatch(&path),
                };
                is_asked.store(false, Relaxed);
                let _ = answer.send(result);
            }
        })?;
        Ok(Notifier {
            changes,
            answers,
            is_overdue: false,
        })
    }

    pub fn ask(&mut self, change: Change, is_root: bool) -> Answer {
        if self.is_overdue && matches!(self.answers.try_recv(), Err(TryRecvError::Empty)) {
            return None;
        }
        self.changes.send(change).ok()?;
        let answer = self
            .answers
            .recv_timeout(if is_root { ROOT_PATIENCE } else { PATIENCE })
            .ok();
        self.is_overdue = answer.is_none();
        answer
    }
}
