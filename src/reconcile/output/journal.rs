//! A journal that a kill left. Its file is finished first, and then it has no more use.

use super::Output;
use super::look;
use super::plan::Plan;
use super::recovery::is_marked;
use crate::error::ErrorContext;
use crate::reconcile::scheduler::Trigger;
use crate::report::{Action, ActionKind};
use crate::sys::{Entry, Id, InodeLock, Stat, Step, Type, Walk};

pub fn settle_journal(cx: &Output, journal: Entry, stat: &Stat, inode: u64) {
    if cx.agenda.trigger == Trigger::Event || finish_file(cx, journal, inode) {
        return;
    }
    let why = "a journal that a kill left";
    let action = Action::new(ActionKind::Recovery, stat.allocated, why);
    let plan = Plan::new(journal.path, action, || {
        // A rewrite that is under way holds the lock. One that has come and gone since the look
        // has left another journal.
        let file = Id {
            ino: inode,
            ..stat.id
        };
        let lock = InodeLock::to_change(journal.dir, file).context("claim it")?;
        let now = journal.dir.stat(journal.name).context("look at it")?;
        if lock.is_none() || (now.id, now.changed) != (stat.id, stat.changed) {
            return Ok(None);
        }
        journal.dir.unlink(journal.name).context("remove it")?;
        Ok(Some(stat.allocated))
    });
    cx.reporter.check(journal.path, plan.apply(cx));
}

/// Returns whether the file may still need its journal.
fn finish_file(cx: &Output, journal: Entry, inode: u64) -> bool {
    let (mut walk, mut is_needed) = (Walk::inside(journal.dir), false);
    while let Some(step) = walk.step() {
        match step {
            Step::Entry(file) if file.id.ino == inode && file.kind == Type::File => {
                let path = journal.path.with_file_name(walk.path());
                let entry = Entry {
                    path: &path,
                    ..walk.entry()
                };
                if !cx.scope.is_excluded(&path)
                    && is_marked(entry, &file) != Some(false)
                    && let Some(mut state) = cx.files.take(&file)
                {
                    look::examine(cx, entry, &file, cx.scope.policy(&path, false), &mut state);
                }
                is_needed |= is_marked(entry, &file) != Some(false);
            }
            Step::Failed(_) => is_needed = true,
            _ => {}
        }
    }
    is_needed
}
