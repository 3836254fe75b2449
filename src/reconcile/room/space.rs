//! How full the volume of a root is, and in which order its roots make room.
//!
//! btrfs and ZFS show freed space only after their next commit. There, what tailbound has freed
//! counts as free until it shows, for a minute at most. A writer can use it up unseen meanwhile.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::config::{Role, Settings};
use crate::error::{Error, Reason};
use crate::reconcile::decision::Skip;
use crate::reconcile::reporter::Reporter;
use crate::reconcile::root::Root;
use crate::report::Report;
use crate::sys::{Dir, Space};
use crate::{Locked, display};

/// Twice the usual time between two commits of btrfs.
const CREDIT_TIMEOUT: Duration = Duration::from_secs(60);
const CURE_MIN_FREE: &str = "make the volume larger, or lower TAILBOUND_MIN_FREE";

/// Whether the state of a volume calls for a sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pressure {
    None,
    /// It is below `MIN_FREE`, or has become full or ceased to be.
    Some,
    /// It is below `MIN_FREE`, and has filled further since the last sweep.
    Rising,
}

/// For each device that shows freed space late.
#[derive(Default)]
pub struct Credits(Mutex<HashMap<u64, Credit>>);

struct Credit {
    /// Freed, and not shown yet.
    bytes: u64,
    given: Instant,
    /// The free space at the last look.
    shown: u64,
}

impl Credit {
    /// Any rise in the free space is taken to be what was freed.
    fn free(&mut self, shown: u64, now: Instant) -> u64 {
        self.bytes = self.bytes.saturating_sub(shown.saturating_sub(self.shown));
        self.shown = shown;
        if now - self.given > CREDIT_TIMEOUT {
            self.bytes = 0;
        }
        shown + self.bytes
    }
}

pub struct Volumes<'a> {
    pub settings: &'a Settings,
    pub roots: &'a [Root],
    pub report: &'a Report,
    pub credits: &'a Credits,
}

impl<'a> Volumes<'a> {
    fn measure_at(&self, root: &Root, dir: &Dir) -> Option<Space> {
        let mut space = Space::of(dir).ok()?;
        self.report
            .measured_volume(root.index, space.free, space.size);
        if space.frees_late {
            let (mut credits, now) = (self.credits.0.locked(), Instant::now());
            let credit = credits.entry(dir.id.dev).or_insert(Credit {
                bytes: 0,
                given: now,
                shown: space.free,
            });
            space.free = credit.free(space.free, now);
        }
        Some(space)
    }

    fn measure(&self, root: &Root) -> Option<Space> {
        self.measure_at(root, &root.current()?.dir)
    }

    /// So many bytes were freed below `root` since its volume was last measured.
    pub fn credit(&self, root: &Root, bytes: u64) {
        if bytes > 0
            && let Some(id) = root.id()
            && let Some(credit) = self.credits.0.locked().get_mut(&id.dev)
        {
            credit.bytes += bytes;
            credit.given = Instant::now();
        }
    }

    fn least_free(&self, space: &Space) -> Option<u64> {
        if space.size == 0 {
            return None;
        }
        Some(self.settings.min_free?.of(space.size))
    }

    fn lack(&self, space: &Space) -> u64 {
        lack(space, self.least_free(space))
    }

    /// The bytes that should leave a root for `MIN_FREE` to hold.
    pub fn shortfall(&self, root: &Root) -> u64 {
        if self.settings.min_free.is_none() || !self.may_make_room(root) {
            return 0;
        }
        self.measure(root).map_or(0, |space| self.lack(&space))
    }

    fn may_make_room(&self, root: &Root) -> bool {
        root.spec.role != Role::Output || self.settings.expires_logs()
    }

    fn on_same_volume(&self, root: &Root) -> Vec<&'a Root> {
        let device = |root: &Root| root.id_now().map(|id| id.dev);
        let own = device(root);
        self.roots.iter().filter(|it| device(it) == own).collect()
    }

    /// The roots that may make room on the volume of `root`, in their turn. What a dead run left is
    /// worth nothing, a cache can be filled again, and a log cannot.
    fn turns(&self, root: &Root) -> Vec<&'a Root> {
        let mut turns = self.on_same_volume(root);
        turns.retain(|it| self.may_make_room(it));
        turns.sort_by_key(|it| match it.spec.role {
            Role::Work => 0,
            Role::Cache => 1,
            Role::Output => 2,
        });
        turns
    }

    /// If the volume of `root` is below `MIN_FREE`, the roots whose turn comes before its own.
    pub fn first_to_make_room(&self, root: &Root) -> Vec<&'a Root> {
        if self.settings.min_free.is_none() {
            return Vec::new();
        }
        // At the start it has not been opened yet.
        let dir = root.locate().ok().map(|node| node.into_unlisted_dir());
        let space = dir.and_then(|dir| self.measure_at(root, &dir));
        if space.is_none_or(|space| self.lack(&space) == 0) {
            return Vec::new();
        }
        let mut turns = self.turns(root);
        let own = turns.iter().position(|it| it.index == root.index);
        turns.truncate(own.unwrap_or(0));
        turns
    }

    pub fn pressure(&self, root: &Root) -> Pressure {
        let swept = root.state.locked().space;
        let Some((now, swept)) = self.measure(root).zip(swept) else {
            return Pressure::None;
        };
        let is_short = |space: &Space| self.lack(space) > 0;
        if is_short(&now) && now.free < swept.free {
            Pressure::Rising
        } else if is_short(&now) || is_short(&swept) || now.is_full() != swept.is_full() {
            Pressure::Some
        } else {
            Pressure::None
        }
    }

    /// Reports a volume that is still short when a sweep has done what it could.
    pub fn report_shortage(&self, root: &Root, reporter: &Reporter) {
        let space = self.measure(root);
        root.state.locked().space = space;
        let Some(space) = space else { return };
        let least_free = self.least_free(&space);
        let mut own_bytes = None;
        let is_last = |turns: Vec<&Root>| turns.last().is_none_or(|it| it.index == root.index);
        if self.lack(&space) > 0 && is_last(self.turns(root)) {
            let roots = self.on_same_volume(root).into_iter();
            own_bytes = Some(roots.map(|it| it.state.locked().own_bytes).sum());
        }
        let Some(shortage) = shortage(&space, least_free, own_bytes) else {
            return;
        };
        // A volume that is mounted read-only often shows no free space, and has its own finding.
        let refusal = root.current().and_then(|it| it.dir.check_writable().err());
        if refusal.is_none_or(|it| it.kind() != std::io::ErrorKind::ReadOnlyFilesystem) {
            reporter.skipped(Path::new(""), shortage);
        }
    }
}

/// The bytes that are missing for `least_free`. Nothing is removed for a `MIN_FREE` that is larger than the volume.
fn lack(space: &Space, least_free: Option<u64>) -> u64 {
    match least_free {
        Some(least) if least < space.size => least.saturating_sub(space.free),
        _ => 0,
    }
}

/// What to say of a volume. `own_bytes` is what all roots hold there. It is given only for the root
/// that makes room last, so that `MIN_FREE` is reported once.
fn shortage(space: &Space, least_free: Option<u64>, own_bytes: Option<u64>) -> Option<Skip> {
    let [free, size] = [space.free, space.size].map(display::size);
    let short = |why: String| Error::new(Reason::InsufficientStorage, why);
    if space.is_out_of_inodes {
        let why = "its volume is out of inodes, so no file can be made";
        return Some(Skip::Finding(short(why.into())));
    }
    if space.is_out_of_blocks() {
        let why = format!("its volume is full: {free} of {size} is free");
        return Some(Skip::Finding(short(why)));
    }
    if least_free? >= space.size {
        let why = format!("MIN_FREE is ignored, since its whole volume is only {size}");
        return Some(Skip::Finding(short(why).with_cure(CURE_MIN_FREE)));
    }
    let (lack, own_bytes) = (lack(space, least_free), own_bytes?);
    let below = format!("its volume is below MIN_FREE with {free} of {size} free");
    if lack == 0 {
        None
    } else if lack > own_bytes {
        let why = format!("{below}, because of files that are not tailbound's to remove");
        Some(Skip::Note(short(why).with_cure("nothing, unless it fills")))
    } else {
        let why = format!("{below}, and no more may go: what is left is in use or was used last");
        Some(Skip::Finding(short(why).with_cure(CURE_MIN_FREE)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_volume_is_always_a_finding_and_a_short_one_only_if_it_is_ours() {
        const MIB: u64 = 1 << 20;
        for (free, least, own, expected) in [
            (60, Some(50), Some(10), "nothing"),
            (40, None, Some(30), "nothing"),
            (40, Some(50), Some(30), "finding"),
            (40, Some(50), None, "nothing"),
            (40, Some(50), Some(9), "note"),
            (0, Some(50), Some(0), "finding"),
            (0, None, None, "finding"),
            (90, Some(100), None, "finding"),
        ] {
            let space = Space {
                free: free * MIB,
                size: 100 * MIB,
                is_out_of_inodes: false,
                frees_late: false,
            };
            let bytes = |mebibytes: Option<u64>| mebibytes.map(|it| it * MIB);
            let said = match shortage(&space, bytes(least), bytes(own)) {
                Some(Skip::Finding(_)) => "finding",
                Some(_) => "note",
                None => "nothing",
            };
            assert_eq!(said, expected, "{free} {least:?} {own:?}");
        }
    }

    #[test]
    fn what_was_freed_counts_once_whether_or_not_it_shows() {
        let given = Instant::now();
        let mut credit = Credit {
            bytes: 30,
            given,
            shown: 100,
        };
        for (shown, expected) in [(100, 130), (90, 120), (110, 120)] {
            assert_eq!(credit.free(shown, given), expected);
        }
        assert_eq!(credit.free(110, given + CREDIT_TIMEOUT * 2), 110);
    }
}
