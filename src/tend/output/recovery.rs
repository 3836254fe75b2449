//! Finishes a rewrite that a kill cut short.

use super::{End, Job, examine, open, raced};
use crate::error::{Context, Result};
use crate::report::Deed;
use crate::tend::Cause;
use crate::tend::pass::{Pass, action};
use crate::volume::{Claim, File, Id, Interrupted, Place, Stat, Step, Type, Use, Walk};

pub fn find(job: &Job, file: &File) -> Result<Option<Interrupted>> {
    Interrupted::read(file, Some(job.place.dir)).to("read it")
}

/// `None` if it cannot be read.
pub fn is_marked(place: Place, stat: &Stat) -> Option<bool> {
    let start = place
        .dir
        .pin(place.name, stat)
        .and_then(|node| node.open_to_read()?.read(0..64));
    start.ok().map(|start| Interrupted::is_marked(&start))
}

pub fn tend(job: &mut Job, file: File, found: &Interrupted) -> Result<End> {
    job.refuse_links()?;
    let (limit, users) = (job.budget.limit as u64, job.users(&file));
    if users != Use::Closed {
        // Once a writer has appended enough, all that the rewrite touched is head.
        if users == Use::Writers && file.spare_head(&job.stat, 0, limit).end > found.appended {
            open::free_head(job, file)?;
        }
        return Ok(open::wait_for(job, users));
    }
    job.pass.act(
        job.place.path,
        action(Deed::Recovery, 0, "its rewrite was interrupted"),
        || {
            let leased = job.lease(file)?;
            let found = find(job, &leased.file)?.ok_or_else(raced)?;
            leased
                .resume(found, limit)
                .map(|()| 0)
                .to("finish its rewrite")
        },
    )?;
    // What was appended meanwhile may have made it oversized again.
    Ok(if job.pass.settings.dry_run {
        End::Done
    } else {
        End::Again
    })
}

/// A journal stands in the directory. Its file is finished first, and then it has no more use.
pub fn settle_journal(pass: &Pass, journal: Place, stat: &Stat, inode: u64) {
    if pass.cause == Cause::Event {
        return;
    }
    let (mut walk, mut is_needed) = (Walk::inside(journal.dir), false);
    while let Some(step) = walk.step() {
        match step {
            Step::Entry(file) if file.id.ino == inode && file.kind == Type::File => {
                let path = journal.path.with_file_name(walk.path());
                let place = Place {
                    path: &path,
                    ..walk.place()
                };
                if !pass.is_excluded(&path) {
                    examine(pass, place, &file, pass.root.memos.get(&file));
                }
                is_needed |= is_marked(place, &file) != Some(false);
            }
            Step::Failed(_) => is_needed = true,
            _ => {}
        }
    }
    // A rewrite that is under way holds the claim, and one that has come and gone left another inode.
    let claim = Claim::to_change(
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
    if !is_needed && is_same && matches!(claim, Ok(Some(_))) {
        let removed = pass.act(
            journal.path,
            action(Deed::Recovery, stat.allocated, "a journal that a kill left"),
            || {
                journal
                    .dir
                    .unlink(journal.name)
                    .map(|()| stat.allocated)
                    .to("remove it")
            },
        );
        pass.check(journal.path, removed);
    }
}
