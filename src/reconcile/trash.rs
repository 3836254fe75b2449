//! Deletes what was put away by a run that ended before it could.

use super::context::Context;
use super::idle::{Idle, Obstacle};
use super::plan::Plan;
use super::removal;
use crate::error::{ErrorContext, Reason};
use crate::report::{Action, ActionKind};
use crate::sys::{Dir, Entry, Stat, Time, Users, delete};

pub fn finish(cx: &Context, root: &Dir, entry: Entry, stat: &Stat) {
    let Some(Some(_lock)) = cx.check(entry.path, removal::lock(root)) else {
        return;
    };
    let action = Action::new(ActionKind::Recovery, 0, "its removal was interrupted");
    let plan = Plan::new(entry.path, action, || {
        // Someone may have got in just before the rename, and the run could not give it back.
        match prove_unused(cx, entry, stat, &removal::scan()?) {
            Err(Obstacle::Held(error)) => {
                cx.note(entry.path, error);
                return Ok(None);
            }
            Err(Obstacle::Fault(error)) if error.reason == Reason::TooManyOpenFiles => {
                return Err(error);
            }
            _ => {}
        }
        let freed = delete(entry, || cx.is_cancelled());
        freed.map(Some).context("finish its removal")
    });
    cx.check(entry.path, plan.apply(cx));
}

/// Whether anyone uses an entry that was renamed away. It is out of its generator's reach there, so
/// a sealed one can be opened and looked into, and sealed again if it must stay.
fn prove_unused(cx: &Context, trash: Entry, seen: &Stat, users: &Users) -> Result<(), Obstacle> {
    let node = trash.dir.pin(trash.name, seen).context("open it");
    let node = node.map_err(Obstacle::Fault)?;
    let mode = node.stat.mode;
    let is_opened = seen.is_dir() && mode & 0o777 == 0 && node.chmod(mode | 0o700).is_ok();
    let any_age = Idle {
        moved: true,
        ..Idle::since(Time(i64::MAX))
    };
    let proved = any_age.prove(cx, trash, Some(users));
    if is_opened && proved.is_err() {
        let _ = node.chmod(mode);
    }
    proved.map(drop)
}
