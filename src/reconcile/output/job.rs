//! One look at one file: what it can use, and how it can end.
//!
//! A job pins its file's inode first, so all its steps reach the same file even if the name moves.
//! The content can still change between two steps, so each change checks again.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::dropped::changed;
use super::state::{ChangeToken, FileState, Outcomes};
use super::table::FileStates;
use crate::archive::Archive;
use crate::bound::{Budget, Name};
use crate::config::Policy;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::reconcile::{Agenda, Applied, Cost, Reporter, Scope, Trigger};
use crate::sys::{Dir, Entry, File, Leased, OpenState, PathFd, Stat, Time};

/// File times advance in ticks of at most 10 ms. After this, a write surely changes them.
pub const TICK: Duration = Duration::from_millis(12);
/// To read more than this is long work.
pub const LONG_READ: u64 = 16 << 20;
/// Work on a file of this size is too short to wait behind long work.
const SMALL_FILE: u64 = 2 << 20;
/// How long a pass that someone waits for gives readers, and writers, to close their files.
const READER_TIMEOUT: Duration = Duration::from_millis(500);
const WRITER_TIMEOUT: Duration = Duration::from_millis(20);
/// A reader that has had a file open for this long is not about to close it.
const LONG_HELD: Duration = Duration::from_secs(1);

/// What this duty needs of one pass over an output root.
pub struct Output<'a> {
    pub scope: Scope<'a>,
    pub reporter: &'a Reporter<'a>,
    pub agenda: &'a Agenda<'a>,
    pub files: &'a FileStates,
    pub archive: Option<&'a Archive>,
    pub root: &'a Dir,
}

impl Output<'_> {
    /// Whether `path` or a directory above it is excluded, or has a root of its own.
    pub fn is_skipped(&self, path: &Path) -> bool {
        let mut paths = path.ancestors();
        paths.any(|path| path != "" && self.scope.is_skipped(path))
    }
}

/// How a look at a file ended.
pub enum End {
    /// Nothing more happens until the file changes.
    Verdict(Outcomes),
    Acted(Applied),
    /// It will be cut soon, so no budget should remove other files because of its size.
    Deferred,
    /// It stays as large as it is, until someone closes it or some time has passed.
    Waiting,
    /// Another thread takes it from here.
    HandedOff,
    /// It is changing, and needs another look after this long. A barrier waits for that look.
    Again(Duration),
}

/// Where the file of a job is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    AtItsPath,
    Deleted,
    /// To a place that we do not know, which may be outside the root.
    Moved,
}

pub struct Job<'a> {
    pub cx: &'a Output<'a>,
    /// For a file that was deleted or moved: the root, and the path that the file had.
    pub entry: Entry<'a>,
    pub place: Place,
    pub policy: Policy,
    pub name: Name,
    pub budget: Budget,
    pub node: Arc<PathFd>,
    /// As it was before it was read.
    pub stat: Stat,
    /// `stat` was a tick old before the reading began, so any later write changes it.
    pub is_stable: bool,
    pub state: &'a mut FileState,
}

/// `None` if the call met a lease, or found that a writer had come between two of our steps.
pub fn unless_raced<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}

impl<'a> Job<'a> {
    /// `None` while someone else has a lease on the file.
    pub fn open(
        cx: &'a Output<'a>,
        entry: Entry<'a>,
        seen: &Stat,
        policy: Policy,
        state: &'a mut FileState,
    ) -> Result<Option<(Job<'a>, File)>> {
        let node = entry.dir.pin(entry.name, seen).context("open it")?;
        Job::open_pinned(cx, entry, Arc::new(node), policy, state)
    }

    /// As [`Job::open`], for an inode that is already pinned.
    pub fn open_pinned(
        cx: &'a Output<'a>,
        entry: Entry<'a>,
        node: Arc<PathFd>,
        policy: Policy,
        state: &'a mut FileState,
    ) -> Result<Option<(Job<'a>, File)>> {
        let Some(file) = unless_raced(node.open_to_read()).context("open it")? else {
            return Ok(None);
        };
        let stat = file.stat().context("look at it")?;
        // The second test is for a change time that lies in the future.
        let is_stable = Time::now().since(stat.changed) >= TICK
            || state.last_seen.is_some_and(|(token, since)| {
                token == ChangeToken::of(&stat) && since.elapsed() >= TICK
            });
        let notice = Name::of(entry.name.to_bytes()).notice();
        let job = Job {
            cx,
            entry,
            place: Place::AtItsPath,
            policy,
            name: policy.name(entry.name.to_bytes()),
            budget: cx.scope.settings.budget_under(&policy, notice),
            node,
            stat,
            is_stable,
            state,
        };
        Ok(Some((job, file)))
    }

    pub fn finding(&self, error: Error) {
        self.cx.reporter.finding(self.entry.path, error);
    }

    pub fn refuse_links(&self) -> Result<()> {
        let links = self.stat.links;
        if links > 1 {
            let why = format!("it is oversized, but has {links} hard links");
            return Err(Error::new(Reason::HardLinked, why));
        }
        Ok(())
    }

    /// Notes who has the file open. If they may be about to close it and someone waits for this
    /// pass, asks for another look before the pass ends, and returns true.
    pub fn awaits_close(&mut self, users: OpenState) -> bool {
        let (agenda, path) = (self.cx.agenda, self.entry.path);
        let held_for = self.state.held_for();
        self.state.note_users(users, &self.stat);
        match users {
            OpenState::Closed | OpenState::Unknown(_) => false,
            OpenState::Readers if held_for.is_none_or(|held| held < LONG_HELD) => {
                agenda.retry(path, Duration::from_millis(1), READER_TIMEOUT)
            }
            // The look that handed it off has already waited.
            _ if agenda.trigger == Trigger::Handoff && held_for.is_some() => false,
            _ => agenda.retry(path, WRITER_TIMEOUT, WRITER_TIMEOUT),
        }
    }

    /// Whether work on this file that takes long, or much memory, should go to another thread.
    pub fn can_hand_off(&self) -> bool {
        self.stat.size > SMALL_FILE && self.cx.agenda.can_hand_off(Cost::Long)
    }

    /// Feeds part of the file to `take`, until `take` returns false.
    pub fn scan(
        &self,
        file: &File,
        range: Range<u64>,
        mut take: impl FnMut(&[u8]) -> bool,
    ) -> Result<()> {
        let agenda = self.cx.agenda;
        let scanned = file.scan(range, |piece| !agenda.is_cancelled() && take(piece));
        scanned.context("read it")?;
        if agenda.is_cancelled() {
            let why = "tailbound is stopping";
            return Err(Error::new(Reason::ServiceUnavailable, why));
        }
        Ok(())
    }

    /// Whether it has been moved or deleted since this look began. It may be outside the root now.
    pub fn has_left(&self) -> bool {
        let now = self.entry.dir.stat(self.entry.name);
        self.place == Place::AtItsPath && !now.is_ok_and(|now| now.id == self.stat.id)
    }

    /// Takes the write lease. It closes `file` first, because our own descriptor would prevent it.
    pub fn lease(&self, file: File) -> io::Result<Leased<'a>> {
        drop(file);
        let leased = Leased::take(self.entry.dir, &self.node)?;
        if leased.stat.links != 1 || self.has_left() {
            return Err(changed());
        }
        Ok(leased)
    }
}
