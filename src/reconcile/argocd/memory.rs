//! What is remembered of a root's clones, since a sealed one cannot be looked into.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::Locked;
use crate::sys::{Dir, Process, Stat, Time};

/// The repo-server seals all clones at most this long before it makes its socket.
const STARTUP: Duration = Duration::from_secs(10);
/// The event of a read takes less than this to be heard.
const ECHO: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Clones {
    pub(super) states: Mutex<HashMap<CString, State>>,
    pub(super) charts: Mutex<HashMap<CString, Chart>>,
    /// The process that stood in a clone last. It is asked first, which spares a scan of `/proc`.
    pub(super) occupant: Mutex<Option<Process>>,
    /// What the volume holds of `states`. `None` until that has been read.
    pub(super) stored: Mutex<Option<Vec<u8>>>,
    pub(super) has_shims: AtomicBool,
}

#[derive(Default)]
pub(super) struct State {
    /// The inode and the time of birth. A new clone often gets the name and inode of the last.
    pub identity: (u64, Option<Time>),
    pub allocated: Option<u64>,
    pub held: Option<Held>,
    /// The change time of its last seal.
    pub sealed_at: Time,
    /// When a request last ended in it.
    pub used: Time,
    pub used_before: Time,
    pub requests: Requests,
    /// The change time that tailbound gave it by lifting its seal.
    pub lifted_at: Time,
    /// When an eviction had to be undone. Its renames are events, which must not lead to another.
    pub kept_at: Option<Instant>,
}

/// What was at the top of a clone while it was open.
#[derive(Default)]
pub(super) struct Held {
    pub dirs: HashMap<CString, Dir>,
    /// The size of each other entry.
    pub others: HashMap<CString, u64>,
}

/// The requests since a clone was last seen sealed.
#[derive(Clone, Default)]
pub(super) struct Requests {
    pub latest: Option<Request>,
    /// So many in a row have failed before that one.
    pub failed: u32,
    /// Whether a sweep has been asked to look for the cause.
    pub is_swept: bool,
    /// So many git commands in a row have failed, as the shim tells, and the last one's message.
    pub reported: Option<(u32, String)>,
}

#[derive(Clone)]
pub(super) struct Request {
    /// When it opened the clone.
    pub opened: Time,
    /// What `HEAD` held then.
    pub head: Option<Vec<u8>>,
}

/// A cached chart as it was when it was last read through.
#[derive(Clone, Copy)]
pub(super) struct Chart {
    pub stat: Stat,
    pub fault: Option<&'static str>,
    pub was_archive: bool,
    /// `None` while the reading lasts.
    pub read_at: Option<Instant>,
}

impl Clones {
    /// Calls `work` with what is known of this very clone.
    pub(super) fn with<T>(
        &self,
        name: &CStr,
        stat: &Stat,
        work: impl FnOnce(&mut State) -> T,
    ) -> T {
        let mut states = self.states.locked();
        let state = states.entry(name.into()).or_default();
        let identity = (stat.id.ino, stat.born);
        if state.identity != identity {
            *state = State {
                identity,
                ..State::default()
            };
        }
        work(state)
    }

    pub(super) fn forget_removed(&self, root: &Dir) {
        let stays =
            |name: &CStr| !(root.stat(name)).is_err_and(|it| it.kind() == ErrorKind::NotFound);
        self.states.locked().retain(|name, _| stays(name));
        self.charts.locked().retain(|name, _| stays(name));
    }

    /// Whether a shim of the repo-server has been heard from.
    pub fn has_shims(&self) -> bool {
        self.has_shims.load(Relaxed)
    }

    /// Whether a read of `path` that is heard now is our own check of a chart, and so no use of it.
    pub fn is_own_read(&self, path: &Path) -> bool {
        let name = CString::new(path.as_os_str().as_bytes()).unwrap_or_default();
        let chart = self.charts.locked().get(&name).copied();
        chart.is_some_and(|it| it.read_at.is_none_or(|at| at.elapsed() < ECHO))
    }
}

impl State {
    /// It is seen sealed. The seal that a starting repo-server puts on every clone is no use: if
    /// it were, an orphan would never grow old in a pod that restarts.
    pub fn sealed(&mut self, stat: &Stat, server_started: Time) {
        self.requests = Requests::default();
        if self.sealed_at != stat.changed {
            self.sealed_at = stat.changed;
            self.used_before = std::mem::replace(&mut self.used, stat.changed);
        }
        let startup = server_started.minus(STARTUP)..=server_started;
        if self.used == self.sealed_at && startup.contains(&self.used) && self.used_before > Time(0)
        {
            self.used = self.used_before;
        }
    }
}
