//! Keeps a cache under `CACHE_MAX_BYTES`: whole idle entries go, least recently used first.

use std::collections::BinaryHeap;
use std::ffi::{CStr, CString};
use std::path::Path;

use super::context::Context;
use super::idle::Idle;
use super::sweep::{Usage, as_path};
use super::{clones, git, removal};
use crate::config::{Policy, Role};
use crate::display;
use crate::error::{Error, Reason};
use crate::report::ActionKind;
use crate::volume::{Dir, Entry, Stat, Time};

/// So many of the oldest entries are remembered. If they are not enough, another sweep follows.
const MAX_CANDIDATES: usize = 20_000;

pub struct CacheBudget {
    limit: Option<u64>,
    allocated: u64,
    /// Sealed clones that were never seen open.
    unknown: usize,
    oldest: BinaryHeap<(Time, CString, u64)>,
}

impl CacheBudget {
    pub fn new(cx: &Context) -> CacheBudget {
        let limit = cx
            .settings
            .cache_max_bytes
            .filter(|_| cx.root.spec.role == Role::Cache);
        CacheBudget {
            limit,
            allocated: 0,
            unknown: 0,
            oldest: BinaryHeap::new(),
        }
    }

    pub fn count(&mut self, name: &CStr, policy: Policy, usage: Usage) {
        self.allocated += usage.allocated;
        self.unknown += usize::from(policy.clone && usage.partial);
        if self.limit.is_some() && policy.is_unit() {
            self.oldest
                .push((usage.last_used, name.into(), usage.allocated));
            if self.oldest.len() > MAX_CANDIDATES {
                self.oldest.pop();
            }
        }
    }

    /// Returns the bytes that remain.
    pub fn enforce(mut self, cx: &Context, dir: &Dir) -> u64 {
        let here = Path::new("");
        if self.unknown > 0 {
            let why = format!(
                "the size of {} sealed clones is not known, and not counted",
                self.unknown
            );
            cx.note(here, Error::new(Reason::SizeUnknown, why));
        }
        let Some(limit) = self.limit.filter(|&limit| self.allocated > limit) else {
            return self.allocated;
        };
        let (before, is_repository) = (self.allocated, git::is_repository(dir));
        let more_exist = self.oldest.len() == MAX_CANDIDATES;
        let why = format!(
            "least recently used, with the cache over {}",
            display::size(limit)
        );
        for (_, name, allocated) in self.oldest.into_sorted_vec() {
            if self.allocated <= limit || is_repository || cx.scheduler.is_cancelled() {
                break;
            }
            let entry = Entry {
                dir,
                name: &name,
                path: as_path(&name),
            };
            if dir
                .stat(&name)
                .is_ok_and(|stat| evict(cx, entry, &stat, allocated, &why))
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
                display::size(self.allocated),
                display::size(limit)
            );
            cx.finding(
                here,
                Error::new(Reason::OverBudget, format!("{sizes}: {why}")),
            );
            if more_exist && self.allocated < before {
                cx.scheduler.sweep_soon(cx.root);
            }
        }
        // A dry run has freed nothing.
        if cx.settings.dry_run {
            before
        } else {
            self.allocated
        }
    }
}

fn evict(cx: &Context, entry: Entry, stat: &Stat, allocated: u64, why: &str) -> bool {
    let policy = cx.policy(entry.path, stat.is_dir());
    if policy.clone && clones::is_sealed(stat) {
        return clones::evict_sealed(cx, entry, stat, allocated, why);
    }
    // An open clone is busy unless it has been left so for long.
    let age = if policy.clone {
        cx.settings.stale_after
    } else {
        cx.settings.cache_idle_after
    };
    let idle = Idle {
        reads_count: true,
        ..Idle::since(cx.cutoff(age))
    };
    (policy.is_unit() && cx.root.spec.role == crate::config::Role::Cache)
        && removal::if_idle(cx, entry, stat, policy, idle, ActionKind::Eviction, why).is_some()
}
