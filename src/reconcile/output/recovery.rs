//! Repairs what was left half done: a killed rewrite, its journal, and an overwritten notice.
//!
//! A journal lies beside its file, but the file may have been moved since the kill. We then search
//! the whole root for the other half. That is slow, but it happens only after a kill.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::edit::{self, Edit};
use super::job::{End, Job, Output};
use super::{document, log, look};
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::reconcile::{Act, Applied, Change, Trigger, apply};
use crate::report::{Action, ActionKind};
use crate::sys::{
    Dir, Entry, File, Id, InodeLock, Interrupted, OpenState, Stat, Step, Type, Walk, has_journal,
    journal_of,
};

/// The killed rewrite of the job's file, if it has one.
pub fn find(job: &Job, file: &File) -> io::Result<Option<Interrupted>> {
    if !Interrupted::is_marked(&file.read(0..64)?) {
        return Ok(None);
    }
    let elsewhere = journal_elsewhere(job, file)?;
    Interrupted::read(file, Some(elsewhere.as_ref().unwrap_or(job.entry.dir)))
}

/// The directory of the file's journal, if it needs one and that is not beside it.
pub fn journal_elsewhere(job: &Job, file: &File) -> io::Result<Option<Dir>> {
    let id = job.stat.id;
    if !Interrupted::needs_journal(&file.read(0..64)?) || has_journal(job.entry.dir, id) {
        return Ok(None);
    }
    let is_journal = |entry: Entry, _: &Stat| journal_of(entry.name.to_bytes()) == Some(id.ino);
    let Some(journal) = search(job.cx, is_journal)? else {
        return Ok(None);
    };
    job.cx
        .root
        .reach(&journal, |entry| entry.dir.duplicate())?
        .map(Some)
}

/// The path of the first file in the root that `is_wanted`. An error means that it was not found,
/// but may be in a directory that could not be read.
fn search(cx: &Output, is_wanted: impl Fn(Entry, &Stat) -> bool) -> io::Result<Option<PathBuf>> {
    let (mut walk, mut result) = (Walk::inside(cx.root), Ok(None));
    while let Some(step) = walk.step() {
        match step {
            Step::Entry(stat) if stat.kind == Type::File && is_wanted(walk.entry(), &stat) => {
                return Ok(Some(walk.path().into()));
            }
            Step::Entry(stat)
                if stat.is_dir() && !walk.entry().dir.is_mount(walk.entry().name, &stat) =>
            {
                match walk.enter(&stat) {
                    // Another user's directory, such as `lost+found`, cannot hold our file.
                    Err(error) if stat.is_ours() => result = Err(error),
                    _ => {}
                }
            }
            Step::Failed(error) => result = Err(error),
            _ => {}
        }
    }
    result
}

/// Whether a file starts with a marker. `None` if it cannot be read.
pub fn is_marked(entry: Entry, stat: &Stat) -> Option<bool> {
    let node = entry.dir.pin(entry.name, stat);
    let start = node.and_then(|node| node.open_to_read()?.read(0..64));
    start.ok().map(|start| Interrupted::is_marked(&start))
}

pub fn finish_rewrite(job: &mut Job, file: File, found: &Interrupted) -> Result<End> {
    job.refuse_links()?;
    // Once a writer has appended enough, all that the rewrite touched is head, and can be freed.
    let tail = job.budget.limit as u64 + 3 * job.stat.block;
    if job.stat.size > found.appended + tail && file.writers_in(job.entry.dir) == OpenState::Writers
    {
        return log::bound(job, file, false);
    }
    if let Some(end) = document::await_closed(job, &file) {
        return Ok(end);
    }
    let action = Action::new(ActionKind::Recovery, 0, "its rewrite was interrupted");
    let act = Act::new(job.entry.path, action, Edit::FinishRewrite);
    Ok(match edit::apply(job, file, &act) {
        // What was appended meanwhile may have made it oversized again.
        Applied::Done => End::Again(Duration::ZERO),
        applied => End::Acted(applied),
    })
}

/// Reports a writer that went back to the start of a cut log, to fill in a header. An oversized log
/// gets its notice back, or its NULs would make it pass for binary. `None` if the look goes on.
pub fn restore_notice(job: &mut Job, file: &File) -> Result<Option<End>> {
    let Some(cut) = job.state.log.as_ref().and_then(|log| log.last_cut) else {
        return Ok(None);
    };
    if !cut.is_overwritten(file).context("read it")? {
        return Ok(None);
    }
    let why = "its writer went back and wrote over its start, which had been dropped";
    job.finding(Error::new(Reason::UnsafeWriter, why));
    if job.stat.size > job.budget.limit as u64 {
        job.refuse_links()?;
        let action = Action::new(ActionKind::Recovery, 0, "its notice was overwritten");
        let act = Act::new(job.entry.path, action, Edit::RestoreNotice(cut));
        let applied = edit::apply_unleased(job, &act);
        if applied != Applied::Done {
            return Ok(Some(End::Acted(applied)));
        }
    }
    job.state.log.get_or_insert_default().last_cut = None;
    Ok(None)
}

/// Finishes the file that a journal belongs to, and removes the journal once no file needs it.
pub fn settle_journal(cx: &Output, journal: Entry, stat: &Stat, inode: u64) {
    if cx.agenda.trigger == Trigger::Event {
        return;
    }
    let is_its_file = |_: Entry, file: &Stat| file.id.ino == inode;
    let is_needed = match search(cx, is_its_file) {
        Ok(Some(path)) => !finish_file(cx, &path),
        Ok(None) => false,
        Err(_) => true,
    };
    if is_needed || journal.dir.stat(journal.name).is_err() {
        return;
    }
    let why = "a journal that a kill left";
    let action = Action::new(ActionKind::Recovery, stat.allocated, why);
    let change = RemoveJournal { seen: *stat, inode };
    let act = Act::new(journal.path, action, change);
    apply(&act, &mut (journal, None), cx.reporter);
}

/// Returns whether the file at `path` is known to have no marker afterwards.
fn finish_file(cx: &Output, path: &Path) -> bool {
    let is_ours = !path
        .ancestors()
        .any(|above| above != "" && cx.scope.is_skipped(above));
    let finished = cx.root.reach(path, |entry| {
        let stat = entry.dir.stat(entry.name).ok()?;
        if is_ours
            && is_marked(entry, &stat) != Some(false)
            && let Some(mut state) = cx.files.take(&stat)
        {
            look::examine(cx, entry, &stat, cx.scope.policy(path, false), &mut state);
        }
        is_marked(entry, &stat)
    });
    matches!(finished, Ok(Some(false)))
}

struct RemoveJournal {
    seen: Stat,
    /// The inode number of its file.
    inode: u64,
}

impl Change<(Entry<'_>, Option<InodeLock>)> for RemoveJournal {
    /// A rewrite that is under way holds the file's lock. One that has come and gone since the look
    /// has left another journal.
    fn recheck(&self, (journal, lock): &mut (Entry, Option<InodeLock>)) -> Result<bool> {
        let file = Id {
            ino: self.inode,
            ..self.seen.id
        };
        *lock = InodeLock::to_change(journal.dir, file).context("claim it")?;
        let now = journal.dir.stat(journal.name).context("look at it")?;
        Ok(lock.is_some() && (now.id, now.changed) == (self.seen.id, self.seen.changed))
    }

    fn perform(&self, (journal, _): &mut (Entry, Option<InodeLock>)) -> Result<Option<u64>> {
        journal.dir.unlink(journal.name).context("remove it")?;
        Ok(Some(self.seen.allocated))
    }
}
