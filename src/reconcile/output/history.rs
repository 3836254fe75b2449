//! What is remembered of an oversized log from one cut to the next.
//!
//! It is kept in memory only. After a restart, `KEEP_FOR` counts from the file's last write, and
//! only the archive can bring back the compaction of a freed head.

use std::io;
use std::time::{Duration, Instant};

use super::followers::{Growth, RetainedRange};
use super::head::SavedCompaction;
use super::offsets::{LastCut, Sample};
use crate::sys::{File, Stat, Time};

#[derive(Default)]
pub struct LogHistory {
    /// The compaction of what was freed.
    pub compaction: Option<Box<SavedCompaction>>,
    pub last_cut: Option<LastCut>,
    pub was_freed: bool,
    /// When it was first seen to grow, on a filesystem that has no leases.
    pub first_grew: Option<Instant>,
    growth: Growth,
    /// Its end when `growth` was last updated.
    end: Option<Sample>,
}

impl LogHistory {
    /// The output that `KEEP_FOR` protects, in a log whose text ends at `size`.
    pub fn retained(
        &mut self,
        file: &File,
        stat: &Stat,
        size: u64,
        keep_for: Duration,
    ) -> io::Result<Option<RetainedRange>> {
        if let Some(end) = self.end.replace(Sample::before(file, size)?)
            && !end.holds(file)?
        {
            self.growth = Growth::default();
        }
        let written = stat.modified.min(stat.changed);
        Ok(self.growth.retained(size, written, Time::now(), keep_for))
    }

    /// It was rewritten, so all that we knew of its offsets is void.
    pub fn rewritten(&mut self, cut: LastCut) {
        *self = LogHistory {
            last_cut: Some(cut),
            was_freed: self.was_freed,
            ..LogHistory::default()
        };
    }
}
