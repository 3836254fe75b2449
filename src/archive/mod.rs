//! Keeps dropped bytes, compressed. It knows nothing of why they were dropped.
//!
//! A *log* is one file from its creation or truncation on, or one stream of one command. Each has a
//! directory of zstd *segments*, which are named by their offset in the log. A file's log also has
//! a *cursor*, which says where in the live file the archive ends.
//!
//! Every change is one rename or one small write. So a kill leaves nothing to repair, and no
//! process waits for another. The price is that processes share no counter, and can briefly pass
//! the size limit. This is a stored format, described in `docs/formats.md`.

mod cursor;
mod file;
mod identity;
mod live;
mod log;
mod read;
mod recording;
mod retention;
mod segment;
#[cfg(test)]
mod tests;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use nix::sys::statvfs::statvfs;
use zstd::bulk::Compressor;

pub use file::FileLog;
pub use live::Live;
pub use read::{LivePart, LogPrinter};
pub use recording::Recording;

use crate::config::ArchiveSettings;
use crate::error::Error;
use crate::sys::Stat;

pub struct Archive {
    settings: ArchiveSettings,
    /// `max_bytes`, or less on a volume that it shares.
    limit: AtomicU64,
    is_surveyed: AtomicBool,
    /// The space in use after the last trim.
    trimmed_to: AtomicU64,
    /// What this process has added since.
    added: AtomicU64,
    /// To make a compressor costs a megabyte of page faults, so it is kept until the next trim.
    compressor: Mutex<Option<Compressor<'static>>>,
}

/// What became of the bytes that were offered.
#[derive(Debug, Default)]
pub struct Tally {
    pub archived: u64,
    pub gap: u64,
    /// The first failure.
    pub error: Option<Error>,
}

impl Archive {
    /// Touches nothing: directories are made when there is something to store.
    pub fn new(settings: &ArchiveSettings) -> Archive {
        Archive {
            settings: settings.clone(),
            limit: AtomicU64::new(settings.max_bytes),
            is_surveyed: AtomicBool::new(false),
            trimmed_to: AtomicU64::new(0),
            added: AtomicU64::new(0),
            compressor: Mutex::new(None),
        }
    }

    /// The space in use, but for what other processes have added since the last trim.
    pub fn size(&self) -> u64 {
        self.trimmed_to.load(Ordering::Relaxed) + self.added.load(Ordering::Relaxed)
    }

    /// Lowers the limit to half of the room on a shared volume, so that writers find space. `log`
    /// is about to be cut, so its space counts as room.
    fn fit_limit_to_volume(&self, log: Option<&Stat>) {
        let existing = |dir| Some((dir, Stat::of_path(dir).ok()?.id.dev));
        let Some((dir, device)) = self.settings.dir.ancestors().find_map(existing) else {
            return;
        };
        let log = log.filter(|log| log.id.dev == device);
        let is_mount = dir == self.settings.dir
            && Stat::of_path(&dir.join("..")).is_ok_and(|above| above.id.dev != device);
        if (log.is_some() || !is_mount)
            && let Ok(volume) = statvfs(dir)
            && volume.blocks() > 0
        {
            let free = volume.blocks_available() * volume.fragment_size();
            if free / 2 < self.settings.max_bytes && !self.is_surveyed.load(Ordering::Relaxed) {
                // What it holds already is part of the room.
                let _ = self.trim();
            }
            let room = self.size() + log.map_or(0, |log| log.allocated) + free;
            let limit = self.settings.max_bytes.min(room / 2);
            self.limit.store(limit, Ordering::Relaxed);
        }
    }

    fn limit(&self) -> u64 {
        self.limit.load(Ordering::Relaxed)
    }

    /// Space is given back in steps of this size, and no one write adds more.
    fn step(&self) -> u64 {
        self.limit() / 16
    }

    /// How much text is compressed at once. Beyond 1 MiB it takes more memory and saves nothing.
    fn piece(&self) -> u64 {
        self.step().clamp(16 << 10, 1 << 20)
    }

    fn grew(&self, bytes: u64) {
        if self.added.fetch_add(bytes, Ordering::Relaxed) + bytes >= self.step() {
            // A failure shows at the next sweep, which trims again.
            let _ = self.trim();
        }
    }
}

impl Tally {
    pub fn add(&mut self, other: Tally) {
        self.archived += other.archived;
        self.gap += other.gap;
        self.error = self.error.take().or(other.error);
    }

    fn failed(&mut self, error: &std::io::Error) {
        self.error
            .get_or_insert_with(|| Error::io("write to the archive", error));
    }
}
