//! Gives lost permission bits back. No bit is ever taken away.

use std::path::Path;

use super::apply::Change;
use super::context::Context;
use super::plan::{Applied, Plan};
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::report::{Action, ActionKind};
use crate::sys::{Entry, PathFd, Stat, Type, own_uid};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repair {
    NotNeeded,
    Made,
    /// It failed, or this is a dry run.
    Outstanding,
}

pub fn reconcile(cx: &Context, entry: Entry, stat: &Stat) -> Repair {
    let wanted = match stat.kind {
        Type::Dir => cx.settings.dir_mode,
        Type::File => cx.settings.file_mode,
        Type::Socket | Type::Other => 0,
    };
    if stat.mode & wanted == wanted {
        return Repair::NotNeeded;
    }
    let node = entry.dir.pin(entry.name, stat).context("open it");
    cx.check(entry.path, node)
        .map_or(Repair::Outstanding, |node| {
            repair(cx, entry.path, &node, wanted)
        })
}

/// Adds the `wanted` bits.
pub fn repair(cx: &Context, path: &Path, node: &PathFd, wanted: u32) -> Repair {
    if node.stat.mode & wanted == wanted {
        return Repair::Made;
    }
    let plan = plan(path, node, wanted, ActionKind::Permissions, "");
    match cx.check(path, plan.and_then(|plan| plan.apply(cx))) {
        Some(Applied::Done | Applied::Outdated) => Repair::Made,
        Some(Applied::Planned) | None => Repair::Outstanding,
    }
}

/// The plan to add the `wanted` bits, or why they cannot be added. `why` begins its reason.
pub fn plan<'a>(
    path: &Path,
    node: &'a PathFd,
    wanted: u32,
    kind: ActionKind,
    why: &str,
) -> Result<Plan<'a>> {
    let stat = &node.stat;
    let refuse = |reason, why: &str| {
        let message = format!("cannot repair mode {:04o}: {why}", stat.mode);
        Err(Error::new(reason, message))
    };
    if !stat.is_ours() {
        return refuse(Reason::Forbidden, &ownership(stat));
    }
    if stat.kind == Type::File && stat.links > 1 {
        let why = "it has other names, which may lie outside the root";
        return refuse(Reason::HardLinked, why);
    }
    if node.would_lose_setgid() {
        return refuse(Reason::Forbidden, &setgid_loss(stat));
    }
    let (from, to) = (stat.mode, stat.mode | wanted);
    let action = Action::new(kind, 0, format!("{why}mode {from:04o} becomes {to:04o}"));
    Ok(Plan::new(path, action, move || {
        // The bits are added to the mode as it is now, so that a `chmod` meanwhile is not undone.
        let mode = node.restat().context("look at it")?.mode;
        if mode & wanted == wanted {
            return Ok(None);
        }
        node.chmod(mode | wanted).context("repair its mode")?;
        Ok(Some(0))
    }))
}

/// Adds these bits to a mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddMode(pub u32);

impl Change<&PathFd> for AddMode {
    fn recheck(&self, node: &mut &PathFd) -> Result<bool> {
        if node.stat.mode & self.0 == self.0 {
            return Ok(false);
        }
        plan(Path::new(""), node, self.0, ActionKind::Permissions, "").map(|_| true)
    }

    fn perform(&self, node: &mut &PathFd) -> Result<Option<u64>> {
        let mode = node.restat().context("look at it")?.mode;
        node.chmod(mode | self.0).context("repair its mode")?;
        Ok(Some(0))
    }
}

pub fn setgid_loss(stat: &Stat) -> String {
    let group = stat.gid;
    format!("it would lose its setgid bit, as tailbound is not in group {group}")
}

/// Adds whose it is, where that is why access was denied.
pub fn explain(error: Error, stat: &Stat) -> Error {
    if error.reason != Reason::Forbidden || stat.is_ours() {
        return error;
    }
    Error::new(error.reason, format!("{error}; {}", ownership(stat)))
}

fn ownership(stat: &Stat) -> String {
    let Stat { uid, gid, .. } = stat;
    let own = own_uid();
    format!("it belongs to {uid}:{gid}, and tailbound runs as uid {own}")
}
