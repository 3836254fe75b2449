//! Repairs what was left half done: a killed rewrite, its journal, and an overwritten notice.
//!
//! A journal lies beside its file, but the file may have been moved or copied since the kill. We
//! then search the whole root for the other half. That is slow, but it happens only after a kill.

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
    Entry, File, Id, InodeLock, Interrupted, Journal, OpenState, Stat, Step, Type, Walk,
};

/// The killed rewrite of the job's file, if it has one.
pub fn find(job: &Job, file: &File) -> io::Result<Option<Interrupted>> {
    Interrupted::read_with(file, || {
        if let Some(journal) = Journal::beside(job.entry.dir, job.stat.id)? {
            return Ok(Some(journal));
        }
        search(job.cx, |entry, stat| {
            match Journal::at(entry.dir, entry.name, stat)? {
                Some(journal) if journal.is_needed_by(file)? => Ok(Some(journal)),
                _ => Ok(None),
            }
        })
    })
}

/// The first answer that `test` gives for a file in the root. An error means that there was none,
/// but that something of ours could not be read.
fn search<T>(
    cx: &Output,
    test: impl Fn(Entry, &Stat) -> io::Result<Option<T>>,
) -> io::Result<Option<T>> {
    let (mut walk, mut result) = (Walk::inside(cx.root), Ok(None));
    while let Some(step) = walk.step() {
        let stat = match step {
            Step::Entry(stat) => stat,
            Step::Failed(error) => {
                result = Err(error);
                continue;
            }
            _ => continue,
        };
        let answer = match stat.kind {
            _ if walk.entry().dir.is_mount(walk.entry().name, &stat) => continue,
            Type::File => test(walk.entry(), &stat),
            Type::Dir => walk.enter(&stat).map(|_| None),
            _ => continue,
        };
        match answer {
            Ok(Some(answer)) => return Ok(Some(answer)),
            // We rewrite nothing of another user's, such as what is in `lost+found`.
            Err(error) if stat.is_ours() => result = Err(error),
            _ => {}
        }
    }
    result
}

/// Whether a file starts with a marker. `None` if it cannot be read.
pub fn is_marked(entry: Entry, stat: &Stat) -> Option<bool> {
    let node = entry.dir.pin(entry.name, stat);
    let start = node.and_then(|node| node.open_to_read()?.start());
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
    let is_needed = match find_file(cx, journal, stat) {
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

/// The path of the file that needs a journal, if any does.
fn find_file(cx: &Output, journal: Entry, seen: &Stat) -> io::Result<Option<PathBuf>> {
    let Some(journal) = Journal::at(journal.dir, journal.name, seen)? else {
        return Ok(None);
    };
    search(cx, |entry, stat| {
        // A file is never shorter than its journal.
        if stat.size < seen.size {
            return Ok(None);
        }
        let file = entry.dir.pin(entry.name, stat)?.open_to_read()?;
        if !journal.is_needed_by(&file)? {
            return Ok(None);
        }
        Ok(Some(entry.path.into()))
    })
}

/// Returns whether the file at `path` is known to have no marker afterwards.
fn finish_file(cx: &Output, path: &Path) -> bool {
    let finished = cx.root.reach(path, |entry| {
        let stat = entry.dir.stat(entry.name).ok()?;
        if !cx.is_skipped(path)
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
