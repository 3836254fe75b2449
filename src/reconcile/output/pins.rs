//! Holds on to the inodes of logs that are being written, so that we can still reach one after it
//! was deleted or moved.
//!
//! A pin is an `O_PATH` descriptor. It disturbs no lease and no writer. But it keeps a deleted
//! file's space in use until [`lost`](super::lost) notices, and it counts against our open files.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit};

use crate::Locked;
use crate::bound::{Name, is_stream_name};
use crate::config::{Policy, Settings};
use crate::sys::{Abilities, Entry, Id, PathFd, Stat, Time};

/// All roots together use a quarter of our open files for pins, and at most 1,024.
static MAX_PINS: LazyLock<usize> = LazyLock::new(|| {
    let open_files = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft);
    (open_files / 4).min(1024) as usize
});
/// We do not know whether a small file is open, so only the latest ones are pinned.
const MAX_SMALL: usize = 128;
/// At the start, a small log that was written this recently may have a writer.
const RECENT_WRITE: Duration = Duration::from_secs(3600);
const MAX_PATH_BYTES: usize = 1024;

/// When there is no room, a pin of a lower rank gives way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PinRank {
    Small,
    Oversized,
    HasHole,
    /// It was deleted or moved, so it could never be pinned again.
    Lost,
}

#[derive(Clone)]
pub struct Pin {
    pub node: Arc<PathFd>,
    /// Where it was last seen, relative to the root.
    pub path: Arc<Path>,
    pub rank: PinRank,
    renewed: Instant,
}

#[derive(Default)]
pub struct Pins(Mutex<HashMap<Id, Pin>>);

/// Programs delete their temporary files while they use them. So a deleted file that we have never
/// seen oversized is cut only if it had the name of a log, whatever it holds.
pub fn has_log_name(path: &Path, policy: &Policy) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let is_named_log = matches!(policy.name(name), Name::Log | Name::ForcedLog);
    policy.bound && (is_named_log || is_stream_name(name) || policy.matches_include)
}

impl Pins {
    /// Whether the first pass should pin a file that is within its limit.
    pub fn wants_at_start(&self, stat: &Stat) -> bool {
        self.0.locked().len() < MAX_SMALL && Time::now().since(stat.modified) < RECENT_WRITE
    }

    /// Pins a file that is within its limit, if its name says that it is a log.
    pub fn pin_small(&self, settings: &Settings, entry: Entry, stat: &Stat, policy: &Policy) {
        if !has_log_name(entry.path, policy) {
            return;
        }
        let known = self.0.locked().get(&stat.id).map(|pin| pin.node.clone());
        if let Some(node) = known.or_else(|| entry.dir.pin(entry.name, stat).ok().map(Arc::new)) {
            self.pin_at(settings, entry, node, PinRank::Small);
        }
    }

    pub fn pin_oversized(
        &self,
        settings: &Settings,
        entry: Entry,
        node: &Arc<PathFd>,
        has_hole: bool,
    ) {
        let rank = if has_hole {
            PinRank::HasHole
        } else {
            PinRank::Oversized
        };
        self.pin_at(settings, entry, node.clone(), rank);
    }

    fn pin_at(&self, settings: &Settings, entry: Entry, node: Arc<PathFd>, rank: PinRank) {
        // Without leases we could not tell when to let go. On NFS a pin would also leave a
        // `.nfs` file behind a deletion.
        if Abilities::of(entry.dir).leases {
            self.insert(settings, entry.path, node, rank);
        }
    }

    pub fn insert(&self, settings: &Settings, path: &Path, node: Arc<PathFd>, rank: PinRank) {
        if path.as_os_str().len() > MAX_PATH_BYTES {
            return;
        }
        let mut capacity = *MAX_PINS / settings.roots.len();
        let (id, mut pins) = (node.stat.id, self.0.locked());
        if rank == PinRank::Small {
            let larger = pins
                .values()
                .filter(|pin| pin.rank > PinRank::Small)
                .count();
            capacity = capacity.min(larger + MAX_SMALL);
        }
        if pins.len() >= capacity && !pins.contains_key(&id) {
            let lowest = pins.iter().min_by_key(|(_, pin)| (pin.rank, pin.renewed));
            match lowest.map(|(id, pin)| (*id, pin.rank)) {
                Some((id, lowest)) if lowest <= rank && lowest != PinRank::Lost => pins.remove(&id),
                _ => return,
            };
        }
        let pin = Pin {
            node,
            path: path.into(),
            rank,
            renewed: Instant::now(),
        };
        pins.insert(id, pin);
    }

    pub fn unpin(&self, id: Id) {
        self.0.locked().remove(&id);
    }

    /// Keeps a pin whose file is no longer at its path, or lets it go. It does neither if the file
    /// has been pinned under a new path since `pin` was listed.
    pub fn resolve_lost(&self, pin: &Pin, keep: bool) {
        let (id, mut pins) = (pin.node.stat.id, self.0.locked());
        match pins.get_mut(&id) {
            Some(now) if now.path != pin.path => {}
            Some(now) if keep => now.rank = PinRank::Lost,
            _ => _ = pins.remove(&id),
        }
    }

    /// The pins that were last seen at `path`, or all of them.
    pub fn list(&self, path: Option<&Path>) -> Vec<Pin> {
        let is_wanted =
            |pin: &&Pin| path.is_none_or(|path| path.as_os_str() == pin.path.as_os_str());
        self.0
            .locked()
            .values()
            .filter(is_wanted)
            .cloned()
            .collect()
    }

    pub fn contains(&self, id: Id) -> bool {
        self.0.locked().contains_key(&id)
    }
}
