//! What is remembered of a root's clones, since a sealed one cannot be looked into.
//!
//! The number of clones is limited, so that memory has a ceiling. Further ones count as nothing
//! against a budget, and are otherwise treated like the rest.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, CString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::report::shims::{FailureCause, ShimReport};
use crate::sys::{Dir, Process, Stat, Time};
use crate::{Locked, display};

pub const MAX_CLONES: usize = 16_384;
/// The repo-server seals all clones at most this long before it makes its socket.
const STARTUP_WINDOW: Duration = Duration::from_secs(10);

pub struct Clones {
    pub states: Mutex<BTreeMap<CString, CloneState>>,
    /// The process that stood in a clone last. It is asked first, which spares a scan of `/proc`.
    pub occupant: Mutex<Option<Process>>,
    /// The hash of what the list on the volume holds. `None` until that has been read.
    pub stored: Mutex<Option<u64>>,
    /// From this time on, a shim's report would have been heard.
    listening_since: Time,
    /// The first write of git's in any clone since then.
    first_git_run: Mutex<Option<Time>>,
    has_shims: AtomicBool,
}

#[derive(Default)]
pub struct CloneState {
    /// The inode and the time of birth. A new clone often gets the name and inode of the last.
    pub identity: (u64, Option<Time>),
    pub allocated: Option<u64>,
    pub held: Option<Box<OpenClone>>,
    /// The change time of its last seal.
    pub sealed_at: Time,
    /// When a request last ended in it.
    pub used: Time,
    used_before: Time,
    /// The change time that tailbound gave it by lifting its seal.
    pub lifted_at: Time,
    /// How often it was seen opened since its last seal, and its change time at the last of those.
    pub openings: u32,
    opened_at: Time,
    /// Whether a sweep has been asked for since that opening.
    pub is_swept: bool,
    /// The first opening that no checkout has followed.
    pub waiting_since: Option<Time>,
    /// How many git commands the shims have reported as failed since its last seal.
    failures: u32,
    /// Their last report, if that was of a failure.
    pub failure: Option<Box<CloneFailure>>,
}

/// What was at the top of a clone while it was open.
#[derive(Default)]
pub struct OpenClone {
    pub dirs: HashMap<CString, Dir>,
    /// The size of the other entries.
    pub others: u64,
}

#[derive(Clone, Debug)]
pub struct CloneFailure {
    /// With the ones before it.
    pub count: u32,
    /// When it was reported.
    pub at: Time,
    pub message: String,
    pub cause: FailureCause,
    /// The command ran under Argo CD's exclusive lock, so no render shares the clone.
    pub in_checkout: bool,
}

/// Whether the last change to the top of a clone was the `chmod` of a request.
pub fn is_opened(stat: &Stat) -> bool {
    stat.mode & 0o777 == 0o700 && stat.changed > stat.modified
}

pub fn is_gone(root: &Dir, name: &CStr) -> bool {
    root.stat(name)
        .is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

impl Clones {
    pub fn new() -> Clones {
        Clones {
            states: Mutex::default(),
            occupant: Mutex::default(),
            stored: Mutex::default(),
            listening_since: Time::now(),
            first_git_run: Mutex::default(),
            has_shims: AtomicBool::new(false),
        }
    }

    /// Calls `work` with what is known of this very clone.
    pub fn with<T>(&self, name: &CStr, stat: &Stat, work: impl FnOnce(&mut CloneState) -> T) -> T {
        let mut states = self.states.locked();
        if states.len() >= MAX_CLONES && !states.contains_key(name) {
            return work(&mut CloneState::default());
        }
        let state = states.entry(name.into()).or_default();
        let identity = (stat.id.ino, stat.born);
        if state.identity != identity {
            *state = CloneState {
                identity,
                ..CloneState::default()
            };
        }
        work(state)
    }

    pub fn forget_removed(&self, root: &Dir) {
        self.states.locked().retain(|name, _| !is_gone(root, name));
    }

    pub fn shim_reported(&self, report: &ShimReport) {
        self.has_shims.store(true, Relaxed);
        let Some(result) = &report.clone else { return };
        let name = result.path.file_name().unwrap_or_default();
        let name = CString::new(name.as_bytes()).unwrap_or_default();
        let mut states = self.states.locked();
        let Some(state) = states.get_mut(&name) else {
            return;
        };
        let last = state.failure.take();
        if let Some(message) = &result.failure {
            state.failures = state.failures.saturating_add(1);
            let mut message = display::name(message);
            message.truncate(message.floor_char_boundary(512));
            state.failure = Some(Box::new(CloneFailure {
                count: state.failures,
                at: Time::now(),
                message,
                cause: result.cause,
                in_checkout: result.in_checkout,
            }));
        } else if last.is_none_or(|last| !last.in_checkout) {
            // A submodule that keeps failing has a good checkout before each of its failures.
            state.failures = 0;
        }
    }

    pub fn has_shims(&self) -> bool {
        self.has_shims.load(Relaxed)
    }

    /// git has written to a clone at this time.
    pub fn note_git_run(&self, time: Time) {
        if time > self.listening_since && time <= Time::now() {
            self.first_git_run.locked().get_or_insert(time);
        }
    }

    pub fn first_git_run(&self) -> Option<Time> {
        *self.first_git_run.locked()
    }
}

impl CloneState {
    /// It is seen open. Returns whether that is by another request than at the last look.
    pub fn note_opening(&mut self, stat: &Stat) -> bool {
        let is_new = self.openings == 0 || is_opened(stat) && stat.changed != self.opened_at;
        if !is_new || stat.changed == self.lifted_at {
            return false;
        }
        self.openings = self.openings.saturating_add(1);
        (self.opened_at, self.is_swept) = (stat.changed, false);
        true
    }

    /// It is seen sealed. The seal that a starting repo-server puts on every clone does not count
    /// as a use: if it did, an orphan would never grow old in a pod that restarts.
    pub fn sealed(&mut self, stat: &Stat, server_started: Time) {
        (self.openings, self.waiting_since) = (0, None);
        (self.failures, self.failure) = (0, None);
        if self.sealed_at != stat.changed {
            self.sealed_at = stat.changed;
            self.used_before = std::mem::replace(&mut self.used, stat.changed);
        }
        let startup = server_started.minus(STARTUP_WINDOW)..=server_started;
        if self.used == self.sealed_at && startup.contains(&self.used) && self.used_before > Time(0)
        {
            self.used = self.used_before;
        }
    }
}
