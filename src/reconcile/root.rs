//! A configured directory, and what is remembered of it.
//!
//! All of it is a cache: after a restart, one sweep finds the truth again.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::output::FileStates;
use super::reads::Reads;
use super::repositories::Repositories;
use crate::Locked;
use crate::config::RootSpec;
use crate::sys::{Dir, Id, PathFd, Space, Time, if_visible};

/// A generator that removes its directory to make it anew must not find ours in its way.
pub(super) const CREATE_DELAY: Duration = Duration::from_secs(2);
/// A root that had to make room is expected to fill again for so long.
const CHURN_WINDOW: Duration = Duration::from_secs(10);

/// A sealed tree that had to be renamed back is left alone for so long.
const REMOVAL_RETRY_DELAY: Duration = Duration::from_secs(60);

pub(super) struct OpenRoot {
    pub dir: Dir,
    /// False for a sealed root that was not ours to open.
    pub listable: bool,
}

/// As the last sweep left it.
#[derive(Default)]
pub(super) struct RootState {
    pub open: Option<Arc<OpenRoot>>,
    /// What its path led to.
    pub seen: Option<Id>,
    pub missing_since: Option<Instant>,
    pub space: Option<Space>,
    /// What it holds that is, or may become, tailbound's to remove.
    pub own_bytes: u64,
    generator_started: Option<Time>,
    put_back: HashMap<Id, Instant>,
    pub evicted_at: Option<Instant>,
    /// When the last repair of a mode began.
    pub repaired_at: Time,
}

pub struct Root {
    pub index: usize,
    pub spec: RootSpec,
    pub reads: Reads,
    pub(super) state: Mutex<RootState>,
    pub(super) files: FileStates,
    pub repositories: Repositories,
}

impl Root {
    pub(super) fn new(index: usize, spec: RootSpec) -> Root {
        Root {
            index,
            spec,
            reads: Reads::default(),
            state: Mutex::default(),
            files: FileStates::default(),
            repositories: Repositories::default(),
        }
    }

    pub(super) fn current(&self) -> Option<Arc<OpenRoot>> {
        self.state.locked().open.clone()
    }

    /// The directory that its path led to at the last sweep.
    pub(super) fn id(&self) -> Option<Id> {
        self.state.locked().seen
    }

    /// The operator's part of the path may lead through symlinks. A preset's part lies on the
    /// volume, where a symlink is not followed.
    pub(super) fn locate(&self) -> io::Result<PathFd> {
        if self.spec.within.as_os_str().is_empty() {
            PathFd::at(&self.spec.path)
        } else {
            PathFd::at_link(&self.spec.path)
        }
    }

    /// For a pass over another root, which may come before this one's first sweep. `None` if it is
    /// missing or closed to us.
    pub(super) fn open_anew(&self) -> io::Result<Option<Dir>> {
        if_visible(self.locate().and_then(|node| node.open_dir()))
    }

    /// The directory that its path leads to now.
    pub(super) fn id_now(&self) -> Option<Id> {
        self.locate().ok().map(|node| node.stat.id)
    }

    /// Whether it appeared, went or was replaced since the last sweep, or is due to be made again.
    pub fn has_changed(&self) -> bool {
        let id = self.id_now();
        let state = self.state.locked();
        let is_due = |since: Instant| since.elapsed() >= CREATE_DELAY;
        id != state.seen || state.missing_since.is_some_and(is_due)
    }

    /// Whether it has lately had to make room.
    pub fn is_churning(&self) -> bool {
        let evicted_at = self.state.locked().evicted_at;
        evicted_at.is_some_and(|at| at.elapsed() < CHURN_WINDOW)
    }

    /// When the generator's container last started, where that can be told. No process that
    /// wrote here before then is still alive.
    pub fn generator_started(&self) -> Time {
        self.state.locked().generator_started.unwrap_or(Time(0))
    }

    pub fn set_generator_started(&self, time: Option<Time>) {
        self.state.locked().generator_started = time;
    }

    /// A sealed tree was renamed to trash, and had to be renamed back.
    pub(super) fn note_put_back(&self, id: Id) {
        let put_back = &mut self.state.locked().put_back;
        put_back.retain(|_, at| at.elapsed() < REMOVAL_RETRY_DELAY);
        put_back.insert(id, Instant::now());
    }

    pub(super) fn was_put_back(&self, id: Id) -> bool {
        let at = self.state.locked().put_back.get(&id).copied();
        at.is_some_and(|at| at.elapsed() < REMOVAL_RETRY_DELAY)
    }
}
