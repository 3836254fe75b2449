//! Removes a journal that a kill left, once its file has been finished.
//!
//! If any file of ours in the root cannot be read, the journal stays, because that file may need it.

use std::io;
use std::path::{Path, PathBuf};

use super::interrupted::{is_marked, search};
use super::job::Output;
use super::look;
use crate::error::{ErrorContext, Result};
use crate::reconcile::apply::{Act, Change, apply};
use crate::reconcile::scheduler::Trigger;
use crate::report::{Action, ActionKind};
use crate::sys::{Entry, Id, InodeLock, Journal, Stat};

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
