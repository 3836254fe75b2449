//! A configured directory, and what is remembered of it.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::argocd::memory::Clones;
use super::output::FileStates;
use super::reads::Reads;
use crate::Locked;
use crate::config::RootSpec;
use crate::sys::{Dir, Id, PathFd, Space, Time};

/// A generator that removes its directory to make it anew must not find ours in its way.
pub(super) const LEAVE_MISSING: Duration = Duration::from_secs(2);
/// A root that had to make room is expected to fill again for so long.
const CHURN: Duration = Duration::from_secs(10);

pub(super) struct Open {
    pub dir: Dir,
    /// False for a sealed root that was not ours to open.
    pub listable: bool,
}

/// As the last sweep left it.
#[derive(Default)]
pub(super) struct State {
    pub open: Option<Arc<Open>>,
    /// What its path led to.
    pub seen: Option<Id>,
    pub missing_since: Option<Instant>,
    pub space: Option<Space>,
    pub generator_started: Option<Time>,
    pub evicted_at: Option<Instant>,
}

pub struct Root {
    pub index: usize,
    pub spec: RootSpec,
    pub reads: Reads,
    pub(super) state: Mutex<State>,
    pub(super) files: FileStates,
    pub(super) clones: Clones,
    /// The URL of each clone that is known, without credentials.
    pub(super) repositories: Mutex<HashMap<PathBuf, String>>,
}

impl Root {
    pub(super) fn new(index: usize, spec: RootSpec) -> Root {
        Root {
            index,
            spec,
            reads: Reads::default(),
            state: Mutex::default(),
            files: FileStates::default(),
            clones: Clones::default(),
            repositories: Mutex::default(),
        }
    }

    pub(super) fn current(&self) -> Option<Arc<Open>> {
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

    /// The directory that its path leads to now.
    pub(super) fn id_now(&self) -> Option<Id> {
        self.locate().ok().map(|node| node.stat.id)
    }

    /// Whether it appeared, went or was replaced since the last sweep, or is due to be made again.
    pub fn has_changed(&self) -> bool {
        let id = self.id_now();
        let state = self.state.locked();
        let is_due = |since: Instant| since.elapsed() >= LEAVE_MISSING;
        id != state.seen || state.missing_since.is_some_and(is_due)
    }

    /// Whether it has lately had to make room.
    pub fn is_churning(&self) -> bool {
        let evicted_at = self.state.locked().evicted_at;
        evicted_at.is_some_and(|at| at.elapsed() < CHURN)
    }

    /// When the generator's container last started, where that can be told. No process that
    /// wrote here before then is still alive.
    pub(super) fn generator_started(&self) -> Time {
        self.state.locked().generator_started.unwrap_or(Time(0))
    }

    /// The URL of the clone that holds `path`.
    pub(super) fn repository(&self, path: &Path) -> Option<String> {
        let known = self.repositories.locked();
        path.ancestors().find_map(|above| known.get(above).cloned())
    }
}
