//! Gives lost permission bits back. No bit is ever taken away.

use std::path::Path;

use super::pass::{Pass, action};
use crate::error::{Context, Error, Reason, Result};
use crate::report::Deed;
use crate::volume::{Node, Place, Stat, Type, own_uid};

pub enum Repair {
    NotNeeded,
    Made,
    /// It failed, or this is a dry run.
    Outstanding,
}

pub fn tend(pass: &Pass, place: Place, stat: &Stat) -> Repair {
    let wanted = match stat.kind {
        Type::Dir => pass.settings.dir_mode,
        Type::File => pass.settings.file_mode,
        Type::Socket | Type::Other => 0,
    };
    if stat.mode & wanted == wanted {
        return Repair::NotNeeded;
    }
    let granted = place
        .dir
        .pin(place.name, stat)
        .to("open it")
        .and_then(|node| grant(pass, place.path, &node, wanted));
    match pass.check(place.path, granted) {
        Some(mode) if mode & wanted == wanted => Repair::Made,
        _ => Repair::Outstanding,
    }
}

/// Adds the `wanted` bits, and returns the mode that the node has afterwards.
pub fn grant(pass: &Pass, path: &Path, node: &Node, wanted: u32) -> Result<u32> {
    grant_as(pass, path, node, wanted, Deed::Permissions, "")
}

pub fn grant_as(
    pass: &Pass,
    path: &Path,
    node: &Node,
    wanted: u32,
    deed: Deed,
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
    pass.act(path, action(deed, 0, reason), || {
        node.chmod(mode).map(|()| 0).to("repair its mode")
    })?;
    Ok(if pass.settings.dry_run {
        stat.mode
    } else {
        mode
    })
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
