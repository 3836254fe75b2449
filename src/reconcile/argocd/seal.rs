//! The seal keeps one repository's build from reading another, so it is lifted only for a clone
//! that a process stands in. It is never put back: that would race the generator's next use.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::Locked;
use crate::error::{ErrorContext, Result};
use crate::reconcile::context::Context;
use crate::reconcile::permissions;
use crate::report::ActionKind;
use crate::sys::{Dir, Entry, Id, Process, Stat, Trash};

/// The generator's own mode for a clone in use.
pub const OPEN: u32 = 0o700;

pub fn is_sealed(stat: &Stat) -> bool {
    stat.is_dir() && stat.mode & 0o777 == 0
}

pub fn open_if_needed(cx: &Context, entry: Entry, stat: &Stat) {
    if cx.settings.open_clones {
        open(cx, entry, stat, "OPEN_CLONES is set");
    } else if let Some(Some(process)) = cx.check(entry.path, occupant(cx, entry.name, stat)) {
        open(cx, entry, stat, &format!("{process} has its cwd in it"));
    }
}

/// Opens each sealed clone that a process stands in. This needs no listing of the root.
pub fn open_occupied(cx: &Context, dir: &Dir) {
    let others = cx.check(Path::new(""), Process::others().context("list processes"));
    for process in others.unwrap_or_default() {
        let cwd = process.cwd().unwrap_or_default();
        let clones = cwd.iter().filter(|it| cx.policy(it.as_ref(), true).clone);
        for name in clones.filter_map(|part| CString::new(part.as_bytes()).ok()) {
            let entry = Entry {
                dir,
                name: &name,
                path: Path::new(OsStr::from_bytes(name.to_bytes())),
            };
            let Ok(stat) = dir.stat(&name) else { continue };
            if is_sealed(&stat)
                && cx.skip_reason(entry, &stat).is_none()
                && stands_in(process, &name, stat.id)
            {
                open(cx, entry, &stat, &format!("{process} has its cwd in it"));
            }
        }
    }
}

fn occupant(cx: &Context, name: &CStr, stat: &Stat) -> Result<Option<Process>> {
    let mut last = cx.root.clones.occupant.locked();
    if last.is_some_and(|process| stands_in(process, name, stat.id)) {
        return Ok(*last);
    }
    let mut others = Process::others().context("list processes")?.into_iter();
    let found = others.find(|&process| stands_in(process, name, stat.id));
    *last = found.or(*last);
    Ok(found)
}

fn stands_in(process: Process, name: &CStr, clone: Id) -> bool {
    let name = OsStr::from_bytes(name.to_bytes());
    process
        .cwd()
        .is_ok_and(|cwd| cwd.iter().any(|part| part == name) && process.finds_within(&cwd, clone))
}

fn open(cx: &Context, entry: Entry, stat: &Stat, why: &str) {
    if Trash::is(entry.name, stat) {
        return cx.left_alone(entry.path, "is trash, which stays sealed");
    }
    let node = entry.dir.pin(entry.name, stat).context("open the clone");
    let opened = node.and_then(|node| {
        let why = format!("{why}: ");
        permissions::plan(entry.path, &node, OPEN, ActionKind::Clone, &why)?.apply(cx)?;
        node.restat().context("look at the clone")
    });
    if let Some(now) = cx.check(entry.path, opened) {
        (cx.root.clones).with(entry.name, stat, |state| state.lifted_at = now.changed);
    }
}
