//! The ways of Argo CD's repo-server with its clones and cached charts.
//!
//! For each request it opens a clone to mode 0700, fetches, checks out, renders, and seals it with
//! mode 000. A request that fails before it renders leaves the clone open. A missing clone is made
//! anew, with mode 0755. At its start it opens every directory of the root, adopts those that have
//! an origin, and seals them all.

pub mod charts;
mod eviction;
mod health;
mod held;
pub mod memory;
mod seal;
mod stored;

use std::path::Path;
use std::time::{Duration, Instant};

pub use eviction::{if_idle, if_unfit};
pub use health::shim_ended;
use seal::is_sealed;

use super::context::Context;
use super::git;
use super::inventory::Usage;
use super::scheduler::{Cost, Trigger};
use crate::Locked;
use crate::error::{Error, Reason};
use crate::sys::{Dir, Entry, PathFd, Stat, Time, Type};

/// The repo-server makes it anew at each start, beside the root.
const SOCKET: &str = "reposerver-ask-pass.sock";
/// An open clone gets a look this often at most: one that is new, and one that has been measured.
const LEAST_PAUSE: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(250)];
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A sweep begins.
pub fn begin(cx: &Context, root: &Dir) {
    if cx.root.spec.has_clones() {
        note_start(cx);
        stored::load(cx, root);
        cx.root.clones.forget_removed(root);
        seal::open_occupied(cx, root);
    }
}

/// A sweep ends, which has met so many sealed clones of unknown size.
pub fn end(cx: &Context, root: &Dir, unmeasured: usize) {
    if unmeasured > 0 {
        let why = format!("the size of {unmeasured} sealed clones is not known, and not counted");
        cx.note(Path::new(""), Error::new(Reason::SizeUnknown, why));
    }
    if cx.root.spec.has_clones() {
        stored::save(cx, root);
    }
}

fn note_start(cx: &Context) {
    let socket = PathFd::at_link(&cx.root.spec.path.with_file_name(SOCKET));
    let socket = socket.ok().filter(|it| it.stat.kind == Type::Socket);
    let started = socket.map(|it| it.stat.modified);
    cx.root.state.locked().generator_started = started.filter(|it| *it <= Time::now());
}

/// A sweep has come to a clone. `walk` does the duties inside it.
pub fn reconcile(cx: &Context, entry: Entry, stat: &Stat, walk: impl FnOnce() -> Usage) -> Usage {
    git::check_owner(cx, entry.path, stat);
    if is_sealed(stat) {
        if cx.settings.open_clones {
            seal::open_if_needed(cx, entry, stat);
        }
        return sealed_usage(cx, entry, stat);
    }
    if let Ok(clone) = entry.dir.open_dir(entry.name, stat) {
        health::restore_access(cx, entry);
        held::take_hold(cx, entry, stat, &clone);
        health::report(cx, entry, stat, &clone);
    }
    let usage = walk();
    match entry.dir.stat(entry.name) {
        Ok(now) if now.id == stat.id && is_sealed(&now) => sealed_usage(cx, entry, &now),
        _ => cx.root.clones.with(entry.name, stat, |state| {
            // It may have been sealed for a moment under the walk.
            let known = state.allocated.filter(|_| usage.partial).unwrap_or(0);
            let allocated = usage.allocated.max(known);
            state.allocated = Some(allocated);
            Usage {
                allocated,
                partial: false,
                ..usage
            }
        }),
    }
}

fn sealed_usage(cx: &Context, entry: Entry, stat: &Stat) -> Usage {
    held::measure(cx, entry, stat);
    cx.root.clones.with(entry.name, stat, |state| {
        state.sealed(stat, cx.root.generator_started());
        Usage {
            allocated: state.allocated.unwrap_or(0),
            last_used: state.used,
            partial: state.allocated.is_none(),
            ..Usage::default()
        }
    })
}

/// An event named a clone, or it asked for another look.
pub fn changed(cx: &Context, entry: Entry, stat: &Stat) {
    if is_sealed(stat) {
        seal::open_if_needed(cx, entry, stat);
        let has_news = cx.root.clones.with(entry.name, stat, |state| {
            state.sealed(stat, cx.root.generator_started());
            state.held.is_some()
        });
        // The sweep measures it, and closes its findings.
        if has_news {
            cx.sweep_soon();
        }
        return;
    }
    if cx.trigger == Trigger::Handoff {
        return git::clear_top(cx, entry);
    }
    let began = Instant::now();
    let Ok(clone) = entry.dir.open_dir(entry.name, stat) else {
        return cx.left_alone(entry.path, "was sealed just now, or cannot be read");
    };
    let is_measured = held::take_hold(cx, entry, stat, &clone);
    // Its debris can be seen only now, while it is open: a sweep seldom finds it so.
    if health::note_request(cx, entry, stat, &clone) {
        note_start(cx);
        health::restore_access(cx, entry);
        if !cx.hand_off(entry.path, Cost::Long) {
            git::clear_top(cx, entry);
        }
    }
    health::report(cx, entry, stat, &clone);
    if health::needs_sweep(cx, entry, stat, &clone) {
        cx.sweep_soon();
    }
    let open_for = Time::now().since(stat.changed);
    if open_for < health::LONGEST_USE {
        let least = LEAST_PAUSE[usize::from(is_measured)].max(began.elapsed() * 9);
        cx.later(entry.path, (open_for / 8).max(least).min(LONGEST_PAUSE));
    }
}
