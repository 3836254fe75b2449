//! Hears of new names and changed modes, through notify.
//!
//! notify changes a watch only after it has read all pending events. In a flood of events that can
//! take for ever. So an extra thread does the waiting, and a walk goes on without the watch.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use notify::event::{CreateKind, ModifyKind, RemoveKind, RenameMode};
use notify::{
    Config, Event, EventKind, EventKindMask, INotifyWatcher, RecursiveMode, WatchPathConfig,
    Watcher,
};

use super::listener::BATCH_DELAY;
use super::table::WatchContext;
use crate::Locked;
use crate::config::Role;
use crate::daemon::queue::Item;
use crate::reconcile::WRITE_DELAY;

const ANSWER_TIMEOUT: Duration = Duration::from_millis(100);
/// A sealed root can be watched only while it is open for a moment, so we wait longer.
const ROOT_ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// Events with such gaps between them come fast, but each one still wakes us.
const BUSY_GAP: std::ops::Range<Duration> = Duration::from_micros(3)..Duration::from_micros(300);
const NEW_FILE: EventKind = EventKind::Create(CreateKind::File);

enum WatchRequest {
    Watch(PathBuf, WatchPathConfig),
    Unwatch(PathBuf),
}

pub enum WatchReply {
    Done,
    /// notify is too busy. It may still make the change later.
    TimedOut,
}

pub struct Notifier {
    shared: Arc<WatchContext>,
    requests: Sender<WatchRequest>,
    answers: Receiver<notify::Result<()>>,
    /// The answer to the last request has not come yet.
    is_overdue: bool,
}

impl Notifier {
    pub fn start(shared: Arc<WatchContext>) -> notify::Result<Notifier> {
        // Opens and reads are left out, so that our look at a file does not cause another.
        let kinds = EventKindMask::CREATE | EventKindMask::MODIFY_NAME | EventKindMask::MODIFY_META;
        let config = Config::default()
            .with_follow_symlinks(false)
            .with_event_kinds(kinds);
        let has_request = Arc::new(AtomicBool::new(false));
        let mut watcher = shared.supervisor.adopt("notify", |heartbeat| {
            let (shared, has_request) = (shared.clone(), has_request.clone());
            let mut last_handled = Instant::now();
            let handler = move |event: notify::Result<Event>| {
                // The handler owns the heartbeat: notify drops it when its thread ends.
                heartbeat.rest();
                let is_busy = BUSY_GAP.contains(&last_handled.elapsed());
                let is_new_file = matches!(&event, Ok(event) if event.kind == NEW_FILE);
                handle(&shared, event);
                if is_busy && is_new_file && !has_request.load(Relaxed) {
                    std::thread::sleep(BATCH_DELAY);
                }
                last_handled = Instant::now();
            };
            INotifyWatcher::new(handler, config)
        })?;

        let (requests, pending) = channel();
        let (answer, answers) = channel();
        shared.supervisor.spawn("watches", move |_| {
            for request in pending {
                has_request.store(true, Relaxed);
                // Not `update_paths`, which collects events without bound while it works.
                let result = match request {
                    WatchRequest::Watch(path, config) => watcher.watch_with(&path, config),
                    WatchRequest::Unwatch(path) => watcher.unwatch(&path),
                };
                has_request.store(false, Relaxed);
                let _ = answer.send(result);
            }
        })?;
        Ok(Notifier {
            shared,
            requests,
            answers,
            is_overdue: false,
        })
    }

    pub fn watch(&mut self, dir: &Item) -> notify::Result<WatchReply> {
        let is_root = dir.1.as_os_str().is_empty();
        let config = WatchPathConfig::new(RecursiveMode::NonRecursive)
            .with_dereference_symlinks(is_root)
            .with_user_data(dir.0 as u64);
        let request = WatchRequest::Watch(self.shared.absolute(dir), config);
        if is_root {
            return self.ask(request, ROOT_ANSWER_TIMEOUT);
        }
        self.ask(request, ANSWER_TIMEOUT)
    }

    pub fn unwatch(&mut self, dir: &Item) -> notify::Result<WatchReply> {
        self.ask(
            WatchRequest::Unwatch(self.shared.absolute(dir)),
            ANSWER_TIMEOUT,
        )
    }

    fn ask(&mut self, request: WatchRequest, timeout: Duration) -> notify::Result<WatchReply> {
        if self.is_overdue && self.answers.try_recv().is_err() {
            return Ok(WatchReply::TimedOut);
        }
        let _ = self.requests.send(request);
        let answer = self.answers.recv_timeout(timeout);
        self.is_overdue = answer.is_err();
        match answer {
            Ok(result) => result.map(|()| WatchReply::Done),
            Err(_) => Ok(WatchReply::TimedOut),
        }
    }
}

fn handle(shared: &WatchContext, event: notify::Result<Event>) {
    let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
        shared.table.locked().doubt_all();
        shared.overflow();
        return;
    };
    if let Some(root) = event.attrs.user_data().map(|root| root as usize)
        && let Some(path) = event.paths.last()
        && let Ok(path) = path.strip_prefix(&shared.reconciler.roots[root].spec.path)
    {
        route(shared, root, path, event.kind);
    }
}

fn route(shared: &WatchContext, root: usize, path: &Path, kind: EventKind) {
    let is_root = path.as_os_str().is_empty();
    match kind {
        // Nothing is left at the old name. The new name has an event of its own.
        EventKind::Modify(ModifyKind::Name(RenameMode::From | RenameMode::Both)) if !is_root => {
            shared.table.locked().doubt(root, path);
        }
        EventKind::Create(CreateKind::Folder) | EventKind::Modify(ModifyKind::Name(_))
            if !is_root =>
        {
            shared.table.locked().doubt(root, path);
            shared.enqueue(root, path, Duration::ZERO);
        }
        NEW_FILE => {
            let reconciler = &shared.reconciler;
            if reconciler.roots[root].spec.role == Role::Output {
                reconciler.roots[root].pin_new_log(&reconciler.settings, path);
            }
            shared.enqueue(root, path, WRITE_DELAY);
        }
        // `RemoveKind::Other` is an unmount.
        EventKind::Create(_) | EventKind::Modify(_) | EventKind::Remove(RemoveKind::Other) => {
            shared.enqueue(root, path, Duration::ZERO);
        }
        _ => {}
    }
}
