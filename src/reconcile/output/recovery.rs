//! Finishes a rewrite that a kill cut short.

use super::{End, Job, examine, open, raced};
use crate::error::{ErrorContext, Result};
use crate::reconcile::Trigger;
use crate::reconcile::context::{Context, action};
use crate::report::ActionKind;
use crate::volume::{Entry, File, Id, InodeLock, Interrupted, OpenState, Stat, Step, Type, Walk};

pub fn find(job: &Job, file: &File) -> Result<Option<Interrupted>> {
    Interrupted::read(file, Some(job.entry.dir)).context("read it")
}

/// `None` if it cannot be read.
pub fn is_marked(entry: Entry, stat: &Stat) -> Option<bool> {
    let start = entry
        .dir
        .pin(entry.name, stat)
        .and_then(|node| node.open_to_read()?.read(0..64));
    start.ok().map(|start| Interrupted::is_marked(&start))
}

pub fn reconcile(job: &mut Job, file: File, found: &Interrupted) -> Result<End> {
    job.refuse_links()?;
    let (limit, users) = (job.budget.limit as u64, job.users(&file));
    if users != OpenState::Closed {
        // Once a writer has appended enough, all that the rewrite touched is head.
        if users == OpenState::Writers && file.spare_head(&job.stat, 0, limit).end > found.appended
        {
            open::free_head(job, file)?;
        }
        return Ok(open::wait_for(job, users));
    }
    job.cx.act(
        job.entry.path,
        action(ActionKind::Recovery, 0, "its rewrite was interrupted"),
        || {
            let leased = job.lease(file)?;
            let found = find(job, &leased.file)?.ok_or_else(raced)?;
            leased
                .resume(found, limit)
                .map(|()| 0)
                .context("finish its rewrite")
        },
    )?;
    // What was appended meanwhile may have made it oversized again.
    Ok(if job.cx.settings.dry_run {
        End::Done
    } else {
        End::Again
    })
}

/// A journal stands in the directory. Its file is finished first, and then it has no more use.
pub fn settle_journal(cx: &Context, journal: Entry, stat: &Stat, inode: u64) {
    if cx.trigger == Trigger::Event {
        return;
    }
    let (mut walk, mut is_needed) = (Walk::inside(journal.dir), false);
    while let Some(step) = walk.step() {
        match step {
            Step::Entry(file) if file.id.ino == inode && file.kind == Type::File => {
                let path = journal.path.with_file_name(walk.path());
                let entry = Entry {
                    path: &path,
                    ..walk.entry()
                };
                if !cx.is_excluded(&path) {
                    examine(cx, entry, &file, cx.root.states.get(&file));
                }
                is_needed |= is_marked(entry, &file) != Some(false);
            }
            Step::Failed(_) => is_needed = true,
            _ => {}
        }
    }
    // A rewrite that is under way holds the claim, and one that has come and gone left another inode.
    let lock = InodeLock::to_change(
        journal.dir,
        Id {
            ino: inode,
            ..stat.id
        },
    );
    let is_same = journal
        .dir
        .stat(journal.name)
        .is_ok_and(|now| (now.id, now.changed) == (stat.id, stat.changed));
    if !is_needed && is_same && matches!(lock, Ok(Some(_))) {
        let removed = cx.act(
            journal.path,
            action(
                ActionKind::Recovery,
                stat.allocated,
                "a journal that a kill left",
            ),
            || {
                journal
                    .dir
                    .unlink(journal.name)
                    .map(|()| stat.allocated)
                    .context("remove it")
            },
        );
        cx.check(journal.path, removed);
    }
}
