//! Lifts the seal of a clone in which a process stands, since all that it starts would fail there.
//!
//! The seal keeps one repository's build from reading another, so no other clone is opened. A seal
//! is never put back: that would race the repo-server's next use of the clone.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::memory::Clones;
use crate::Locked;
use crate::error::ErrorContext;
use crate::reconcile::{Pass, permissions};
use crate::report::ActionKind;
use crate::sys::{Entry, Id, Process, Stat, Trash};

/// This clone has just been sealed, or a sweep has found it sealed.
pub fn open_if_needed(pass: &Pass, clones: &Clones, clone: Entry, stat: &Stat) {
    if pass.scope.settings.open_clones {
        return open(pass, clones, clone, stat, "OPEN_CLONES is set");
    }
    let last = *clones.occupant.locked();
    if last.is_none_or(|process| open_cwd_of(pass, clones, process) != Some(stat.id)) {
        open_occupied(pass, clones);
    }
}

/// Opens each sealed clone that a process stands in. This needs no listing of the root.
pub fn open_occupied(pass: &Pass, clones: &Clones) {
    let others = Process::others().context("list processes");
    let others = pass.reporter.check(Path::new(""), others);
    for process in others.unwrap_or_default() {
        if open_cwd_of(pass, clones, process).is_some() {
            *clones.occupant.locked() = Some(process);
        }
    }
}

/// Opens the sealed clone that holds the working directory of `process`, and says which that was.
fn open_cwd_of(pass: &Pass, clones: &Clones, process: Process) -> Option<Id> {
    let cwd = process.cwd().ok()?;
    for path in cwd.iter().map(Path::new) {
        if !pass.scope.policy(path, true).clone {
            continue;
        }
        let name = &CString::new(path.as_os_str().as_bytes()).ok()?;
        let dir = pass.dir;
        let clone = Entry { dir, name, path };
        if let Ok(stat) = dir.stat(name)
            && stat.is_sealed()
            && pass.scope.skip_reason(clone, &stat).is_none()
            && process.is_within(&cwd, stat.id).unwrap_or(false)
        {
            let why = format!("{process} has its cwd in it");
            open(pass, clones, clone, &stat, &why);
            return Some(stat.id);
        }
    }
    None
}

fn open(pass: &Pass, clones: &Clones, clone: Entry, stat: &Stat, why: &str) {
    let reporter = pass.reporter;
    if Trash::is(clone.name, stat) {
        return reporter.left_alone(clone.path, "is trash, which stays sealed");
    }
    let node = clone.dir.pin(clone.name, stat).context("open the clone");
    let Some(node) = reporter.check(clone.path, node) else {
        return;
    };
    let why = format!("{why}: ");
    permissions::repair_as(reporter, clone.path, &node, 0o700, ActionKind::Clone, &why);
    if let Ok(now) = node.restat() {
        clones.with(clone.name, stat, |state| state.lifted_at = now.changed);
    }
}
