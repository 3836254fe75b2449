//! Keeps a cache under `CACHE_MAX_BYTES`: whole idle entries go, least recently used first.

use std::collections::BinaryHeap;
use std::ffi::{CStr, CString};
use std::path::Path;

use super::idle::Idle;
use super::pass::Pass;
use super::sweep::{Usage, as_path};
use super::{clones, git, removal};
use crate::config::{Care, Role};
use crate::error::{Error, Reason};
use crate::report::Deed;
use crate::show;
use crate::volume::{Dir, Place, Stat, Time};

/// So many of the oldest entries are remembered. If they are not enough, another sweep follows.
const MAX_CANDIDATES: usize = 20_000;

pub struct Budget {
    limit: Option<u64>,
    allocated: u64,
    /// Sealed clones that were never seen open.
    unknown: usize,
    oldest: BinaryHeap<(Time, CString, u64)>,
}

impl Budget {
    pub fn new(pass: &Pass) -> Budget {
        let limit = pass
            .settings
            .cache_max_bytes
            .filter(|_| pass.root.spec.layout.role == Role::Cache);
        Budget {
            limit,
            allocated: 0,
            unknown: 0,
            oldest: BinaryHeap::new(),
        }
    }

    pub fn count(&mut self, name: &CStr, care: Care, usage: Usage) {
        self.allocated += usage.allocated;
        self.unknown += usize::from(care.clone && usage.partial);
        if self.limit.is_some() && care.evictable {
            self.oldest
                .push((usage.last_used, name.into(), usage.allocated));
            if self.oldest.len() > MAX_CANDIDATES {
                self.oldest.pop();
            }
        }
    }

    /// Returns the bytes that remain.
    pub fn enforce(mut self, pass: &Pass, dir: &Dir) -> u64 {
        let here = Path::new("");
        if self.unknown > 0 {
            let why = format!(
                "the size of {} sealed clones is not known, and not counted",
                self.unknown
            );
            pass.note(here, Error::new(Reason::SizeUnknown, why));
        }
        let Some(limit) = self.limit.filter(|&limit| self.allocated > limit) else {
            return self.allocated;
        };
        let (before, is_repository) = (self.allocated, git::is_repository(dir));
        let more_exist = self.oldest.len() == MAX_CANDIDATES;
        let why = format!(
            "least recently used, with the cache over {}",
            show::size(limit)
        );
        for (_, name, allocated) in self.oldest.into_sorted_vec() {
            if self.allocated <= limit || is_repository || !pass.host.go_on() {
                break;
            }
            let place = Place {
                dir,
                name: &name,
                path: as_path(&name),
            };
            if dir
                .stat(&name)
                .is_ok_and(|stat| evict(pass, place, &stat, allocated, &why))
            {
                self.allocated -= allocated;
            }
        }
        if self.allocated > limit {
            let why = match is_repository {
                true => "it is one git repository, and no part of it can go alone",
                false => "what is left is in use, or was used too lately",
            };
            let sizes = format!(
                "{} is over the budget of {}",
                show::size(self.allocated),
                show::size(limit)
            );
            pass.finding(
                here,
                Error::new(Reason::OverBudget, format!("{sizes}: {why}")),
            );
            if more_exist && self.allocated < before {
                pass.host.sweep_soon(pass.root);
            }
        }
        // A dry run has freed nothing.
        if pass.settings.dry_run {
            before
        } else {
            self.allocated
        }
    }
}

fn evict(pass: &Pass, place: Place, stat: &Stat, allocated: u64, why: &str) -> bool {
    let care = pass
        .root
        .spec
        .layout
        .care(place.name.to_bytes(), stat.is_dir());
    if care.clone && clones::is_sealed(stat) {
        return clones::evict_sealed(pass, place, stat, allocated, why);
    }
    // An open clone is busy unless it has been left so for long.
    let age = if care.clone {
        pass.settings.stale_after
    } else {
        pass.settings.cache_idle_after
    };
    let idle = Idle {
        reads_count: true,
        ..Idle::since(pass.cutoff(age))
    };
    care.evictable && removal::if_idle(pass, place, stat, care, idle, Deed::Eviction, why).is_some()
}
