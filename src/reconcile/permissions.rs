//! Gives lost permission bits back. No bit is ever taken away.
//!
//! Linux can only set a whole mode. So a generator's own `chmod` is overwritten if it falls between
//! tailbound's last look and its repair.

use std::path::Path;

use super::apply::{Act, Applied, Change, apply};
use super::decision::{Decision, Skip};
pub use super::denial::explain;
use super::denial::{RUN_AS_OWNER, ownership};
use super::reporter::Reporter;
use crate::config::Settings;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::report::{Action, ActionKind};
use crate::sys::{Entry, PathFd, Stat, Type};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repair {
    NotNeeded,
    Made,
    /// It failed, or this is a dry run.
    Outstanding,
}

/// Adds these bits to a mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddMode(pub u32);

impl Change<&PathFd> for AddMode {
    fn recheck(&self, node: &mut &PathFd) -> Result<bool> {
        let now = node.restat().context("look at it")?;
        if now.mode & self.0 == self.0 {
            return Ok(false);
        }
        refusal(&now).map_or(Ok(true), Err)
    }

    fn perform(&self, node: &mut &PathFd) -> Result<Option<u64>> {
        // The bits are added to the mode as it is now, so that a `chmod` meanwhile is not undone.
        let mode = node.restat().context("look at it")?.mode;
        node.chmod(mode | self.0).context("repair its mode")?;
        Ok(Some(0))
    }
}

/// Gives an entry the bits of `DIR_MODE` or `FILE_MODE`.
pub fn reconcile(settings: &Settings, reporter: &Reporter, entry: Entry, stat: &Stat) -> Repair {
    let wanted = match stat.kind {
        Type::Dir => settings.dir_mode,
        Type::File => settings.file_mode,
        Type::Socket | Type::Other => 0,
    };
    if stat.mode & wanted == wanted {
        return Repair::NotNeeded;
    }
    let node = entry.dir.pin(entry.name, stat).context("open it");
    match reporter.check(entry.path, node) {
        Some(node) => repair(reporter, entry.path, &node, wanted),
        None => Repair::Outstanding,
    }
}

/// Adds the `wanted` bits.
pub fn repair(reporter: &Reporter, path: &Path, node: &PathFd, wanted: u32) -> Repair {
    repair_as(reporter, path, node, wanted, ActionKind::Permissions, "")
}

/// As [`repair`], reported as `kind`. `why` begins its reason.
pub fn repair_as(
    reporter: &Reporter,
    path: &Path,
    mut node: &PathFd,
    wanted: u32,
    kind: ActionKind,
    why: &str,
) -> Repair {
    let act = match decide(path, &node.stat, wanted, kind, why) {
        Decision::Act(act) => act,
        Decision::Skip(Skip::Finding(error)) => {
            reporter.finding(path, error);
            return Repair::Outstanding;
        }
        _ => return Repair::Made,
    };
    reporter.begin_repair();
    match apply(&act, &mut node, reporter) {
        Applied::Done | Applied::Outdated => Repair::Made,
        Applied::Planned | Applied::Failed => Repair::Outstanding,
    }
}

fn decide(path: &Path, stat: &Stat, wanted: u32, kind: ActionKind, why: &str) -> Decision<AddMode> {
    let (from, to) = (stat.mode, stat.mode | wanted);
    if from == to {
        return Decision::skip("has the bits that it needs");
    }
    if let Some(error) = refusal(stat) {
        return Decision::Skip(Skip::Finding(error));
    }
    let action = Action::new(kind, 0, format!("{why}mode {from:04o} becomes {to:04o}"));
    Decision::Act(Act::new(path, action, AddMode(wanted)))
}

/// Why its mode must not, or cannot, be changed.
fn refusal(stat: &Stat) -> Option<Error> {
    let refuse = |reason, why: &str| {
        Error::new(
            reason,
            format!("cannot repair mode {:04o}: {why}", stat.mode),
        )
    };
    if !stat.is_ours() {
        Some(refuse(Reason::Forbidden, &ownership(stat)).with_cure(RUN_AS_OWNER))
    } else if stat.kind == Type::File && stat.links > 1 {
        let why = "it has other names, which may lie outside the root";
        Some(refuse(Reason::HardLinked, why))
    } else if stat.would_lose_setgid() {
        Some(refuse(Reason::Forbidden, &setgid_loss(stat)).with_cure(RUN_AS_OWNER))
    } else {
        None
    }
}

pub(super) fn setgid_loss(stat: &Stat) -> String {
    let group = stat.gid;
    format!("it would lose its setgid bit, as tailbound is not in group {group}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_are_added_only_where_they_lack_and_no_other_name_shares_them() {
        for (kind, mode, links, expected) in [
            (Type::Dir, 0o1055, 2, Ok("mode 1055 becomes 1755")),
            (Type::File, 0o200, 1, Ok("mode 0200 becomes 0700")),
            (Type::File, 0o700, 2, Err(None)),
            (Type::File, 0o200, 2, Err(Some(Reason::HardLinked))),
        ] {
            let mut stat = Stat::example(kind);
            (stat.mode, stat.links) = (mode, links);
            let decided = match decide("a".as_ref(), &stat, 0o700, ActionKind::Permissions, "") {
                Decision::Act(act) => Ok(act.action.reason),
                Decision::Skip(Skip::Finding(error)) => Err(Some(error.reason)),
                _ => Err(None),
            };
            assert_eq!(decided, expected.map(String::from), "{mode:o}");
        }
    }
}
