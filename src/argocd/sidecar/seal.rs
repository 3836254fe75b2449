//! Lifts the seal of a clone in which a process stands, since all that it starts would fail there.
//!
//! The seal keeps one repository's build from reading another, so no other clone is opened. A seal
//! is never put back: that would race the repo-server's next use of the clone.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::memory::Clones;
use crate::Locked;
use crate::error::{ErrorContext, Result};
use crate::reconcile::{Pass, permissions};
use crate::report::ActionKind;
use crate::sys::{Entry, Id, Process, Stat, Trash};

pub fn open_if_needed(pass: &Pass, clones: &Clones, clone: Entry, stat: &Stat) {
    if pass.scope.settings.open_clones {
        return open(pass, clones, clone, stat, "OPEN_CLONES is set");
    }
    let occupant = occupant(clones, clone.name, stat);
    if let Some(Some(process)) = pass.reporter.check(clone.path, occupant) {
        open(
            pass,
            clones,
            clone,
            stat,
            &format!("{process} has its cwd in it"),
        );
    }
}

/// Opens each sealed clone that a process stands in. This needs no listing of the root.
pub fn open_occupied(pass: &Pass, clones: &Clones) {
    let others = Process::others().context("list processes");
    for process in pass
        .reporter
        .check(Path::new(""), others)
        .unwrap_or_default()
    {
        let cwd = process.cwd().unwrap_or_default();
        for part in cwd
            .iter()
            .filter(|it| pass.scope.policy(it.as_ref(), true).clone)
        {
            let name = CString::new(part.as_bytes()).unwrap_or_default();
            let clone = Entry {
                dir: pass.dir,
                name: &name,
                path: Path::new(part),
            };
            if let Ok(stat) = pass.dir.stat(&name)
                && stat.is_sealed()
                && pass.scope.skip_reason(clone, &stat).is_none()
                && stands_in(process, &name, stat.id)
            {
                open(
                    pass,
                    clones,
                    clone,
                    &stat,
                    &format!("{process} has its cwd in it"),
                );
            }
        }
    }
}

fn occupant(clones: &Clones, name: &CStr, stat: &Stat) -> Result<Option<Process>> {
    let mut last = clones.occupant.locked();
    if last.is_some_and(|process| stands_in(process, name, stat.id)) {
        return Ok(*last);
    }
    let mut others = Process::others().context("list processes")?.into_iter();
    let found = others.find(|&process| stands_in(process, name, stat.id));
    *last = found.or(*last);
    Ok(found)
}

fn stands_in(process: Process, name: &CStr, clone: Id) -> bool {
    let (name, cwd) = (
        OsStr::from_bytes(name.to_bytes()),
        process.cwd().unwrap_or_default(),
    );
    cwd.iter().any(|part| part == name) && process.finds_within(&cwd, clone)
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
