//! How full the volume of a root is.

use std::path::Path;

use super::context::Context;
use super::root::Root;
use super::shared::Reconciler;
use crate::config::Role;
use crate::error::{Error, Reason};
use crate::sys::{Dir, Space};
use crate::{Locked, display};

const LOWER: &str = "make the volume larger, or lower TAILBOUND_MIN_FREE";

/// Whether the state of a volume calls for a sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pressure {
    None,
    /// It is below `MIN_FREE`, or has become full or ceased to be.
    Some,
    /// It is below `MIN_FREE`, and has filled further since the last sweep.
    Rising,
}

fn measure(reconciler: &Reconciler, root: &Root) -> Option<Space> {
    let space = Space::of(&root.current()?.dir).ok()?;
    (reconciler.report).measured_volume(root.index, space.free, space.size);
    Some(space)
}

fn least_free(reconciler: &Reconciler, space: &Space) -> Option<u64> {
    let least = reconciler.settings.min_free.filter(|_| space.size > 0);
    least.map(|least| least.of(space.size))
}

/// Nothing is removed for a `MIN_FREE` that no removal could meet.
fn lack(reconciler: &Reconciler, space: &Space) -> u64 {
    let least = least_free(reconciler, space).filter(|&least| least < space.size);
    least.map_or(0, |least| least.saturating_sub(space.free))
}

/// The bytes that should leave a root for `MIN_FREE` to hold.
pub fn shortfall(reconciler: &Reconciler, root: &Root) -> u64 {
    let least = (reconciler.settings.min_free).filter(|_| may_make_room(reconciler, root));
    let space = least.and_then(|_| measure(reconciler, root));
    space.map_or(0, |space| lack(reconciler, &space))
}

/// Whether anything may leave a root early.
fn may_make_room(reconciler: &Reconciler, root: &Root) -> bool {
    match root.spec.role {
        Role::Cache => true,
        Role::Output => reconciler.settings.expires_logs(),
        Role::Work => false,
    }
}

/// The roots that may make room on the volume of `root`, in their turn. A cache can be filled again
/// and a log cannot, so caches come first.
fn turns<'a>(reconciler: &'a Reconciler, root: &Root) -> Vec<&'a Root> {
    let device = |root: &Root| root.id_now().map(|id| id.dev);
    let mut turns = Vec::from_iter(&reconciler.roots);
    turns.retain(|it| may_make_room(reconciler, it) && device(it) == device(root));
    turns.sort_by_key(|it| it.spec.role != Role::Cache);
    turns
}

/// If the volume of `root` is below `MIN_FREE`, the roots whose turn comes before its own.
pub fn first_to_make_room<'a>(reconciler: &'a Reconciler, root: &Root) -> Vec<&'a Root> {
    // At the start it has not been opened yet.
    let node = (reconciler.settings.min_free).and_then(|_| root.locate().ok());
    let space = node.and_then(|node| Space::of(&node.into_unlisted_dir()).ok());
    if space.is_none_or(|space| lack(reconciler, &space) == 0) {
        return Vec::new();
    }
    let mut turns = turns(reconciler, root);
    let own = turns.iter().position(|it| it.index == root.index);
    turns.truncate(own.unwrap_or(0));
    turns
}

pub fn pressure(reconciler: &Reconciler, root: &Root) -> Pressure {
    let swept = root.state.locked().space;
    let Some((now, swept)) = measure(reconciler, root).zip(swept) else {
        return Pressure::None;
    };
    let is_short = |space: &Space| lack(reconciler, space) > 0;
    let is_full = |space: &Space| space.is_out_of_blocks() || space.is_out_of_inodes;
    if is_short(&now) && now.free < swept.free {
        Pressure::Rising
    } else if is_short(&now) || is_short(&swept) || is_full(&now) != is_full(&swept) {
        Pressure::Some
    } else {
        Pressure::None
    }
}

/// Reports a volume that is still full when a sweep has done what it could.
pub fn reconcile(cx: &Context, dir: &Dir) {
    let space = measure(cx.reconciler, cx.root);
    cx.root.state.locked().space = space;
    // A volume that is mounted read-only often shows no free space, and has a finding of its own.
    let is_read_only = || {
        let refusal = dir.check_writable().err();
        refusal.is_some_and(|it| it.kind() == std::io::ErrorKind::ReadOnlyFilesystem)
    };
    let Some(space) = space else { return };
    let is_last =
        || (turns(cx.reconciler, cx.root).pop()).is_none_or(|it| it.index == cx.root.index);
    let [free, size] = [space.free, space.size].map(display::size);
    let short = |why: String| Error::new(Reason::InsufficientStorage, why);
    let error = if space.is_out_of_inodes {
        short("its volume is out of inodes, so no file can be made".into())
    } else if space.is_out_of_blocks() {
        short(format!("its volume is full: {free} of {size} is free"))
    } else if least_free(cx.reconciler, &space).is_some_and(|least| least >= space.size) {
        short(format!(
            "MIN_FREE is ignored, since its whole volume is only {size}"
        ))
        .with_cure(LOWER)
    } else if lack(cx.reconciler, &space) > 0 && is_last() {
        let why =
            format!("its volume is below MIN_FREE with {free} of {size} free, and no more may go");
        short(why).with_cure(LOWER)
    } else {
        return;
    };
    if !is_read_only() {
        cx.finding(Path::new(""), error);
    }
}
