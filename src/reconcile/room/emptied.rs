//! The directories of an output root that its budget has emptied. They go after `STALE_AFTER`.
//!
//! A writer may count on any other empty directory, so those stay. The mark is a fixed number of
//! nanoseconds in the modification time. It needs no memory and outlasts a restart, and any new
//! entry erases it. On a filesystem with coarser times it is lost, and the directory stays.

use std::path::Path;

use crate::config::Unit;
use crate::reconcile::pass::Pass;
use crate::reconcile::removal::{self, IdleCriteria, Method};
use crate::report::{Action, ActionKind};
use crate::sys::{Entry, Stat, Time};

const SECOND: i64 = 1_000_000_000;
const MARK: i64 = 7_411_803;

fn has_budget(pass: &Pass) -> bool {
    pass.scope.settings.output_max_bytes.is_some()
}

/// The entry at `path` has gone. Marks its directory if that is empty now, and returns its size.
pub fn mark_parent(pass: &Pass, path: &Path) -> u64 {
    let parent = path.parent().unwrap_or(Path::new(""));
    if !has_budget(pass) || parent.as_os_str().is_empty() {
        return 0;
    }
    let marked = pass.dir.reach(parent, |entry| {
        let stat = entry.dir.stat(entry.name)?;
        let dir = entry.dir.open_dir(entry.name, &stat)?;
        if !dir.is_empty() {
            return Ok(0);
        }
        // The time is set back by less than a second, and never ahead.
        let time = (stat.modified.0 - MARK).div_euclid(SECOND) * SECOND + MARK;
        dir.set_modified(Time(time)).map(|()| stat.allocated)
    });
    marked.flatten().unwrap_or_else(|error| {
        let why = format!("cannot be marked as emptied: {error}");
        pass.reporter.left_alone(parent, why);
        0
    })
}

/// Returns whether the directory has gone.
pub fn remove_if_idle(pass: &Pass, entry: Entry, stat: &Stat) -> bool {
    if stat.modified.0.rem_euclid(SECOND) != MARK || !has_budget(pass) {
        return false;
    }
    if pass.scope.policy(entry.path, true).unit == Unit::Kept {
        return false;
    }
    let age = pass.scope.settings.stale_after;
    let idle = IdleCriteria::since(pass.scope.cutoff(age));
    let age = humantime::format_duration(age);
    let why = format!("a directory whose last log has gone, unchanged for {age}");
    let action = Action::new(ActionKind::Eviction, 0, why);
    let is_gone = removal::remove_one(pass, entry, stat, idle, Method::EmptyDir, action);
    if is_gone {
        mark_parent(pass, entry.path);
    }
    is_gone
}
