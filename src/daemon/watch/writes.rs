//! Hears of writes to files that stay open, without making a fast writer pay for each.
//!
//! A watch for writes costs the writer half as much again as a small write does, even if no one reads
//! the events. So a busy directory loses this watch for a moment at a time, and a sweep makes up for
//! that. notify cannot remove a watch while its events keep coming, so this uses inotify itself.

use std::collections::{HashMap, VecDeque};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};

use super::{WRITE_DELAY, absolute, enqueue};
use crate::Locked;
use crate::config::RootSpec;
use crate::daemon::inbox::Inbox;
use crate::daemon::queue::Item;

/// Past this many events in one [`MOMENT`], each directory that has another is muted for as long.
const BUSY: u32 = 32;
const MOMENT: Duration = WRITE_DELAY;

#[derive(Default)]
struct Dirs {
    /// `None` while it is muted.
    watches: HashMap<Item, Option<WatchDescriptor>>,
    names: HashMap<WatchDescriptor, Item>,
}

pub struct Writes {
    roots: Vec<RootSpec>,
    inbox: Arc<Inbox>,
    inotify: Inotify,
    dirs: Mutex<Dirs>,
}

impl Writes {
    pub fn start(roots: Vec<RootSpec>, inbox: Arc<Inbox>) -> std::io::Result<Arc<Writes>> {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?;
        let writes = Arc::new(Writes { roots, inbox, inotify, dirs: Mutex::default() });
        let listener = writes.clone();
        std::thread::Builder::new().name("writes".into()).spawn(move || listener.listen())?;
        Ok(writes)
    }

    pub fn watch(&self, root: usize, path: &Path) -> Result<(), Errno> {
        self.add(&mut self.dirs.locked(), (root, path.into()))
    }

    pub fn unwatch(&self, root: usize, path: &Path) {
        self.remove(&mut self.dirs.locked(), &(root, path.into()));
    }

    fn add(&self, dirs: &mut Dirs, dir: Item) -> Result<(), Errno> {
        let mut flags = AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_ONLYDIR;
        flags.set(AddWatchFlags::IN_DONT_FOLLOW, !dir.1.as_os_str().is_empty());
        let watch = self.inotify.add_watch(&absolute(&self.roots[dir.0], &dir.1), flags)?;
        // A directory that was renamed brings its watch along.
        if let Some(former) = dirs.names.remove(&watch) {
            dirs.watches.remove(&former);
        }
        self.remove(dirs, &dir);
        dirs.names.insert(watch, dir.clone());
        dirs.watches.insert(dir, Some(watch));
        Ok(())
    }

    fn remove(&self, dirs: &mut Dirs, dir: &Item) {
        if let Some(watch) = dirs.watches.remove(dir).flatten() {
            dirs.names.remove(&watch);
            let _ = self.inotify.rm_watch(watch);
        }
    }

    fn listen(&self) {
        let mut muted: VecDeque<(Instant, Item)> = VecDeque::new();
        let (mut since, mut heard) = (Instant::now(), 0);
        loop {
            let wait = muted.front().map(|(until, _)| until.saturating_duration_since(Instant::now()));
            let timeout = PollTimeout::from(wait.map(|wait| wait.as_millis() as u16 + 1));
            let _ = poll(&mut [PollFd::new(self.inotify.as_fd(), PollFlags::POLLIN)], timeout);
            let now = Instant::now();
            if now - since > MOMENT {
                (since, heard) = (now, 0);
            }
            for event in self.inotify.read_events().unwrap_or_default() {
                heard += 1;
                muted.extend(self.hear(&event, heard > BUSY).map(|dir| (now + MOMENT, dir)));
            }
            for (_, dir) in muted.drain(..muted.partition_point(|(until, _)| *until <= now)) {
                self.unmute(dir);
            }
        }
    }

    /// Returns the directory if it is muted now.
    fn hear(&self, event: &InotifyEvent, is_busy: bool) -> Option<Item> {
        if event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) {
            self.inbox.overflow(0..self.roots.len());
        }
        let mut dirs = self.dirs.locked();
        let (dir, name) = dirs.names.get(&event.wd).cloned().zip(event.name.as_ref())?;
        enqueue(&self.inbox, dir.0, &dir.1.join(name), WRITE_DELAY);
        is_busy.then(|| {
            self.remove(&mut dirs, &dir);
            dirs.watches.insert(dir.clone(), None);
            dir
        })
    }

    fn unmute(&self, dir: Item) {
        let (mut dirs, root) = (self.dirs.locked(), dir.0);
        if dirs.watches.get(&dir) == Some(&None) {
            // If it is gone or has lost its permissions, that is an event, which watches it anew.
            let _ = self.add(&mut dirs, dir);
        }
        self.inbox.request_sweep(root);
    }
}
