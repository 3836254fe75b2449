//! Hears of writes, closes and changes of mode in output directories, at little cost to a fast writer.
//!
//! A watch for writes makes a small write half as slow again, even if no one reads the events. One for
//! closes or modes still costs a fifth. So a busy directory is muted for a moment at a time, and a sweep
//! makes up for that. notify cannot change a watch while its events keep coming, so this uses inotify.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{
    AddWatchFlags as Flags, InitFlags, Inotify, InotifyEvent, WatchDescriptor,
};

use super::{NAP, Shared};
use crate::Locked;
use crate::daemon::queue::Item;
use crate::reconcile::WRITE_DELAY;
use crate::volume::Stat;

const ALL: Flags = BUT_WRITES.union(Flags::IN_MODIFY);
const BUT_WRITES: Flags = Flags::IN_CLOSE_WRITE.union(Flags::IN_ATTRIB);
/// Past this many events in one [`MOMENT`], the writes of each directory that has another are muted.
const BUSY: u32 = 32;
const MOMENT: Duration = WRITE_DELAY;
/// A directory that has been busy for this long is muted altogether.
const LONG: Duration = Duration::from_millis(100);
/// Unless it is larger than this: to watch it again, the kernel visits each of its entries.
const SMALL_DIRECTORY: u64 = 64 << 10;

#[derive(Default)]
struct Dirs {
    /// `None` while it is muted altogether.
    watches: HashMap<Item, Option<WatchDescriptor>>,
    names: HashMap<WatchDescriptor, Item>,
}

/// A directory that is muted, or was a moment ago.
struct Busy {
    since: Instant,
    until: Instant,
    /// The file whose write muted it. `None` once it is heard again.
    written: Option<PathBuf>,
}

pub struct Files {
    shared: Arc<Shared>,
    inotify: Inotify,
    dirs: Mutex<Dirs>,
}

impl Files {
    pub fn start(shared: Arc<Shared>) -> std::io::Result<Arc<Files>> {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?;
        let files = Arc::new(Files {
            shared,
            inotify,
            dirs: Mutex::default(),
        });
        let listener = files.clone();
        std::thread::Builder::new()
            .name("files".into())
            .spawn(move || listener.listen())?;
        Ok(files)
    }

    pub fn watch(&self, root: usize, path: &Path) -> Result<(), Errno> {
        self.add(&mut self.dirs.locked(), &(root, path.into()), ALL)
    }

    pub fn unwatch(&self, root: usize, path: &Path) {
        self.remove(&mut self.dirs.locked(), &(root, path.into()));
    }

    fn add(&self, dirs: &mut Dirs, dir: &Item, mut flags: Flags) -> Result<(), Errno> {
        flags.set(Flags::IN_DONT_FOLLOW, !dir.1.as_os_str().is_empty());
        let watch = self.inotify.add_watch(
            &self.shared.roots[dir.0].absolute(&dir.1),
            flags | Flags::IN_ONLYDIR,
        )?;
        // A directory that was renamed brings its watch along.
        if let Some(former) = dirs.names.remove(&watch) {
            dirs.watches.remove(&former);
        }
        self.remove(dirs, dir);
        dirs.names.insert(watch, dir.clone());
        dirs.watches.insert(dir.clone(), Some(watch));
        Ok(())
    }

    fn remove(&self, dirs: &mut Dirs, dir: &Item) {
        if let Some(watch) = dirs.watches.remove(dir).flatten() {
            dirs.names.remove(&watch);
            let _ = self.inotify.rm_watch(watch);
        }
    }

    /// Sets what a directory that is still wanted is watched for.
    fn change(&self, dir: &Item, flags: Flags) {
        let mut dirs = self.dirs.locked();
        if dirs.watches.contains_key(dir)
            && (flags.is_empty() || self.add(&mut dirs, dir, flags).is_err())
        {
            self.remove(&mut dirs, dir);
            dirs.watches.insert(dir.clone(), None);
        }
        if flags == ALL && dirs.watches.get(dir) == Some(&None) {
            // It is gone, or has lost its permissions. The next walk that finds it asks again.
            self.shared.doubt(dir.0, &dir.1);
        }
    }

    fn listen(&self) {
        let (mut busy, mut counted_since, mut heard) =
            (HashMap::<Item, Busy>::new(), Instant::now(), 0);
        loop {
            let next = busy
                .values()
                .filter(|busy| busy.written.is_some())
                .map(|busy| busy.until)
                .min();
            let wait = next
                .map(|next| next.saturating_duration_since(Instant::now()).as_millis() as u16 + 1);
            let _ = poll(
                &mut [PollFd::new(self.inotify.as_fd(), PollFlags::POLLIN)],
                PollTimeout::from(wait),
            );
            let (now, events) = (
                Instant::now(),
                self.inotify.read_events().unwrap_or_default(),
            );
            if now - counted_since > MOMENT {
                (counted_since, heard) = (now, 0);
            }
            busy.retain(|dir, busy| {
                busy.written
                    .take_if(|_| busy.until <= now)
                    .inspect(|written| self.unmute(dir, written));
                now < busy.until + MOMENT
            });
            for event in &events {
                heard += 1;
                if let Some((dir, written)) = self.hear(event).filter(|_| heard > BUSY) {
                    let busy = busy.entry(dir.clone()).or_insert(Busy {
                        since: now,
                        until: now,
                        written: None,
                    });
                    if busy.written.is_none() {
                        (busy.until, busy.written) = (now + MOMENT, Some(written));
                        self.mute(&dir, now - busy.since);
                    }
                }
            }
            if heard > BUSY
                && events.len() < BUSY as usize
                && events.iter().any(|event| event.mask.intersects(BUT_WRITES))
            {
                std::thread::sleep(NAP);
            }
        }
    }

    /// Queues the path of an event. For a write, returns it and its directory.
    fn hear(&self, event: &InotifyEvent) -> Option<(Item, PathBuf)> {
        if event.mask.contains(Flags::IN_Q_OVERFLOW) {
            self.shared.work_queues.overflow(0..self.shared.roots.len());
        }
        let dir = self
            .dirs
            .locked()
            .names
            .get(&event.wd)
            .filter(|_| event.mask.intersects(ALL))?
            .clone();
        let path: PathBuf = dir.1.iter().chain(event.name.as_deref()).collect();
        let is_write = !event.mask.intersects(BUT_WRITES);
        self.shared.enqueue(
            dir.0,
            &path,
            if is_write {
                WRITE_DELAY
            } else {
                Duration::ZERO
            },
        );
        is_write.then_some((dir, path))
    }

    fn mute(&self, dir: &Item, busy_for: Duration) {
        let is_small = || {
            Stat::of_path(&self.shared.roots[dir.0].absolute(&dir.1))
                .is_ok_and(|dir| dir.size <= SMALL_DIRECTORY)
        };
        self.change(
            dir,
            if busy_for >= LONG && is_small() {
                Flags::empty()
            } else {
                BUT_WRITES
            },
        );
    }

    fn unmute(&self, dir: &Item, written: &Path) {
        self.change(dir, ALL);
        // It may have been closed just now, unheard.
        self.shared.enqueue(dir.0, written, WRITE_DELAY);
        self.shared.work_queues.request_sweep(dir.0);
    }
}
