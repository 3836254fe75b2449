//! How much space a root has for its oversized open logs, and which of them must give some back.
//!
//! A log's share is known only from its last look. So the sum can be a little behind the writers.

use super::job::Output;
use super::table::Excess;
use crate::sys::{Id, Space};

/// A volume is short if it has less free than this, plus twice the excess of its logs.
const LEAST_FREE: u64 = 1 << 20;

/// The room of a root, as one log finds it.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// The volume is below `MIN_FREE`, or nearly full.
    pub is_short: bool,
    /// How far the open logs may exceed their limits: `OPEN_SLACK`, or what a budget leaves.
    pub slack: u64,
    /// How far they do.
    pub excess: Excess,
    /// This log's part of that.
    pub own_excess: u64,
}

impl Room {
    /// For the log `id`, which is `excess` over its limit. If it `uses_slack`, that is noted.
    pub fn observe(cx: &Output, id: Id, excess: u64, uses_slack: bool) -> Room {
        let own_excess = if uses_slack { excess } else { 0 };
        let open_slack = cx.scope.settings.open_slack;
        let (total, slack) = cx.files.set_excess(id, own_excess, open_slack);
        Room {
            is_short: is_volume_short(cx, total.bytes.max(excess)),
            slack,
            excess: total,
            own_excess,
        }
    }

    pub fn is_exceeded(&self) -> bool {
        self.excess.bytes > self.slack
    }

    /// Whether this log must give space back. While the slack is exceeded, at least one log has
    /// more than an even share of it. The smaller ones are spared.
    pub fn needs_cut(&self, has_hole: bool) -> bool {
        let share = self.slack / self.excess.logs.max(1);
        self.is_short || (self.is_exceeded() && (has_hole || self.own_excess > share))
    }
}

/// Whether the volume is below `MIN_FREE`, or has little room for logs that are `excess` too large.
pub fn is_volume_short(cx: &Output, excess: u64) -> bool {
    let Some(space) = Space::of(cx.root).ok().filter(|space| space.size > 0) else {
        return false;
    };
    let min_free = cx.scope.settings.min_free;
    let least = min_free.map_or(0, |least| least.of(space.size));
    let is_below_min_free = space.free < least && least < space.size;
    is_below_min_free || space.free < LEAST_FREE + 2 * excess
}
