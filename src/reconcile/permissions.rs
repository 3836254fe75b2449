//! Gives lost permission bits back. No bit is ever taken away.

use std::path::Path;

use super::context::{Context, action};
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::report::ActionKind;
use crate::volume::{Entry, PathFd, Stat, Type, own_uid};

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
    let granted = entry
        .dir
        .pin(entry.name, stat)
        .context("open it")
        .and_then(|node| grant(cx, entry.path, &node, wanted));
    match cx.check(entry.path, granted) {
        Some(mode) if mode & wanted == wanted => Repair::Made,
        _ => Repair::Outstanding,
    }
}

/// Adds the `wanted` bits, and returns the mode that the node has afterwards.
pub fn grant(cx: &Context, path: &Path, node: &PathFd, wanted: u32) -> Result<u32> {
    grant_as(cx, path, node, wanted, ActionKind::Permissions, "")
}

pub fn grant_as(
    cx: &Context,
    path: &Path,
    node: &PathFd,
    wanted: u32,
    kind: ActionKind,
    why: &str,
) -> Result<u32> {
    let (stat, mode) = (&node.stat, node.stat.mode | wanted);
    if mode == stat.mode {
        return Ok(mode);
    }
    let refuse = |reason, why: &str| {
        Err(Error::new(
            reason,
            format!("cannot repair mode {:04o}: {why}", stat.mode),
        ))
    };
    if !stat.is_ours() {
        return refuse(Reason::Forbidden, &ownership(stat));
    }
    if stat.kind == Type::File && stat.links > 1 {
        return refuse(
            Reason::HardLinked,
            "it has other names, which may lie outside the root",
        );
    }
    if node.would_lose_setgid() {
        return refuse(
            Reason::Forbidden,
            &format!(
                "it would lose its setgid bit, as tailbound is not in group {}",
                stat.gid
            ),
        );
    }
    let reason = format!("{why}mode {:04o} becomes {mode:04o}", stat.mode);
    cx.act(path, action(kind, 0, reason), || {
        node.chmod(mode).map(|()| 0).context("repair its mode")
    })?;
    Ok(if cx.settings.dry_run { stat.mode } else { mode })
}

/// Adds whose it is, where that is why access was denied.
pub fn explain(error: Error, stat: &Stat) -> Error {
    if error.reason != Reason::Forbidden || stat.is_ours() {
        return error;
    }
    Error::new(error.reason, format!("{error}; {}", ownership(stat)))
}

fn ownership(stat: &Stat) -> String {
    format!(
        "it belongs to {}:{}, and tailbound runs as uid {}",
        stat.uid,
        stat.gid,
        own_uid()
    )
}
