//! What a sweep has counted below a root, in bounded memory.
//!
//! Only the oldest and the largest entries are remembered, so a large eviction needs several walks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::{Path, PathBuf};

use crate::display;
use crate::reconcile::root::Root;
use crate::report::{CacheEntry, Contents};
use crate::sys::Time;

/// So many of the oldest are remembered by one walk. If they are not enough, another follows.
const PAGE: usize = 20_000;
/// Or fewer, if their paths are longer than this together.
const PAGE_BYTES: usize = 4 << 20;
/// An entry with a longer path is counted, and not listed.
const MAX_LISTED_PATH: usize = 4096;
/// So many of the largest entries are listed in the status.
const LISTED: usize = 200;

/// What a walk saw of one entry and all below it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub allocated: u64,
    /// The part of `allocated` that counts against no budget, such as what cuts will free.
    pub excess: u64,
    pub last_used: Time,
    /// Some of it could not be read.
    pub partial: bool,
    /// It holds a path that a rule has decided on.
    pub divided: bool,
}

impl Usage {
    pub fn add(&mut self, other: Usage) {
        self.allocated += other.allocated;
        self.excess += other.excess;
        self.last_used = self.last_used.max(other.last_used);
        self.partial |= other.partial;
        self.divided |= other.divided;
    }
}

/// A cache entry or a log, which may go to make room.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate {
    pub last_used: Time,
    pub path: PathBuf,
    pub bytes: u64,
}

/// The oldest candidates that come after those of the page before.
#[derive(Default)]
pub struct Page {
    after: Option<Candidate>,
    oldest: BinaryHeap<Candidate>,
    path_bytes: usize,
    /// The oldest that found no room. Nothing newer may join, or the next page would miss this one.
    dropped: Option<Candidate>,
}

impl Page {
    pub fn offer(&mut self, path: &Path, last_used: Time, bytes: u64) {
        let is_after = |it: &Candidate| (last_used, path) > (it.last_used, &it.path);
        if self.after.as_ref().is_none_or(is_after) && !self.dropped.as_ref().is_some_and(is_after)
        {
            self.path_bytes += path.as_os_str().len();
            let path = path.into();
            self.oldest.push(Candidate {
                last_used,
                path,
                bytes,
            });
        }
        while self.oldest.len() > PAGE || self.path_bytes > PAGE_BYTES && self.oldest.len() > 1 {
            self.dropped = self.oldest.pop();
            if let Some(dropped) = &self.dropped {
                self.path_bytes -= dropped.path.as_os_str().len();
            }
        }
    }

    /// Oldest first, and the page for the next walk if some found no room.
    pub fn turn(self) -> (Vec<Candidate>, Option<Page>) {
        let candidates = self.oldest.into_sorted_vec();
        let next = self.dropped.map(|_| Page {
            after: candidates.last().cloned(),
            ..Page::default()
        });
        (candidates, next)
    }
}

/// The largest entries of a cache.
#[derive(Default)]
pub struct LargestEntries {
    largest: BinaryHeap<Reverse<(u64, PathBuf, Time)>>,
    count: usize,
}

impl LargestEntries {
    pub fn offer(&mut self, path: &Path, usage: &Usage) {
        self.count += 1;
        let smallest = self.largest.peek().map_or(0, |Reverse((bytes, ..))| *bytes);
        let is_too_small = self.largest.len() == LISTED && usage.allocated < smallest;
        if is_too_small || path.as_os_str().len() > MAX_LISTED_PATH {
            return;
        }
        let entry = (usage.allocated, path.into(), usage.last_used);
        self.largest.push(Reverse(entry));
        if self.largest.len() > LISTED {
            self.largest.pop();
        }
    }

    pub fn remove(&mut self, path: &Path) {
        self.count = self.count.saturating_sub(1);
        let is_other = |it: &Reverse<(u64, PathBuf, Time)>| it.0.1.as_os_str() != path.as_os_str();
        if !self.largest.iter().all(is_other) {
            self.largest.retain(is_other);
        }
    }

    pub fn into_contents(self, root: &Root, bytes: u64) -> Contents {
        let entry = |Reverse((bytes, path, last_used)): Reverse<(u64, PathBuf, Time)>| CacheEntry {
            name: display::name(&path),
            repository: root.repositories.url_of(&path),
            bytes,
            last_used: display::time(last_used.to_system()),
        };
        let largest = self.largest.into_sorted_vec();
        Contents {
            bytes,
            unlisted_entries: self.count.saturating_sub(largest.len()),
            entries: largest.into_iter().map(entry).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_give_every_candidate_once_oldest_first() {
        let name = |n: usize| format!("{n:06}{}", "x".repeat(n % 7 / 6 * 2000));
        let all = Vec::from_iter((0..PAGE * 2 + 5).map(|n| (n * 7919 % 1000, name(n))));
        let (mut page, mut seen) = (Some(Page::default()), Vec::new());
        while let Some(mut this) = page {
            for (time, name) in &all {
                this.offer(name.as_ref(), Time(*time as i64), 1);
            }
            let candidates;
            (candidates, page) = this.turn();
            seen.extend(candidates);
        }
        assert_eq!(seen.len(), all.len());
        assert!(seen.is_sorted_by(|one, next| one < next));
    }
}
