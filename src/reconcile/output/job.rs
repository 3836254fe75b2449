//! One look at one file, and how it can end.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::Output;
use super::dropped::{Dropper, changed};
use super::plan::{Applied, Changed, Plan};
use super::state::{ChangeToken, FileState, Outcomes};
use crate::bound::{Budget, Name};
use crate::config::Policy;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::reconcile::scheduler::{Cost, Trigger, WRITE_DELAY};
use crate::report::Action;
use crate::sys::{Entry, File, Leased, OpenState, PathFd, Stat, Time};

/// File times advance in ticks of at most 10 ms. After this, a write surely changes them.
pub const TICK: Duration = Duration::from_millis(12);
/// Reading more than this is long work.
pub const LONG_READ: u64 = 16 << 20;
/// No work on a file of this size is worth a wait behind long work.
const LIGHT: u64 = 2 << 20;
/// A pass that someone waits for gives readers, and writers, so long to close their files.
const READERS_PATIENCE: Duration = Duration::from_millis(500);
const WRITERS_PATIENCE: Duration = Duration::from_millis(20);
/// Whoever has had a file open for so long is not about to close it.
pub const LONG_HELD: Duration = Duration::from_secs(1);

/// How a look at a file ended.
pub enum End {
    /// Nothing more happens until the file changes.
    Verdict(Outcomes),
    /// A plan was applied, or its events will bring us back.
    Done(Applied),
    /// Others have it open. With `is_done`, nothing is left to do until it changes or is closed.
    Held { by: OpenState, is_done: bool },
    /// Others have it open, and may be about to close it. Another look has been asked for.
    Closing(OpenState),
    /// It is closed, but `KEEP_FOR` holds its rewrite off for at least so long.
    Young(Duration),
    /// Someone else takes it from here.
    HandedOff,
    /// It is changing, and needs another look after so long.
    Again(Duration),
}

impl End {
    pub fn held(by: OpenState) -> End {
        let is_done = false;
        End::Held { by, is_done }
    }
}

pub struct Job<'a> {
    pub cx: &'a Output<'a>,
    pub entry: Entry<'a>,
    pub policy: Policy,
    pub name: Name,
    pub budget: Budget,
    pub node: PathFd,
    /// As it was before it was read.
    pub stat: Stat,
    /// `stat` was a tick old before the reading began, so any later write shows in it.
    pub is_quiet: bool,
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
        let Some(file) = unless_raced(node.open_to_read()).context("open it")? else {
            return Ok(None);
        };
        let stat = file.stat().context("look at it")?;
        // The second test is for a time that lies in the future.
        let is_quiet = Time::now().since(stat.changed) >= TICK
            || (state.left)
                .is_some_and(|(at, since)| at == ChangeToken::of(&stat) && since.elapsed() >= TICK);
        let name = policy.name(entry.name.to_bytes());
        let notice = Name::of(entry.name.to_bytes()).notice();
        let job = Job {
            cx,
            entry,
            policy,
            name,
            budget: cx.scope.settings.budget_under(&policy, notice),
            node,
            stat,
            is_quiet,
            state,
        };
        Ok(Some((job, file)))
    }

    pub fn refuse_links(&self) -> Result<()> {
        let links = self.stat.links;
        let why = || format!("it is oversized, but has {links} hard links");
        match links {
            ..=1 => Ok(()),
            _ => Err(Error::new(Reason::HardLinked, why())),
        }
    }

    /// Who else has it open. The look ends if they may be about to close it.
    pub fn users(&self, file: &File) -> Result<OpenState, End> {
        let (cx, path, held_for) = (self.cx, self.entry.path, self.state.held_for());
        let users = file.users_in(self.entry.dir);
        let is_closing = match users {
            OpenState::Closed | OpenState::Unknown(_) => false,
            // The event of a close comes a moment before the close counts.
            _ if cx.agenda.trigger == Trigger::Event => {
                let soon = || cx.agenda.later(path, Duration::from_micros(200));
                held_for.is_none().then(soon).is_some()
            }
            OpenState::Readers if held_for.is_none_or(|held| held < LONG_HELD) => {
                cx.agenda
                    .retry(path, Duration::from_millis(1), READERS_PATIENCE)
            }
            _ if cx.agenda.trigger == Trigger::Handoff && held_for.is_some() => false,
            _ => cx.agenda.retry(path, WRITERS_PATIENCE, WRITERS_PATIENCE),
        };
        match is_closing {
            true => Err(End::Closing(users)),
            false => Ok(users),
        }
    }

    /// Whether work that takes long, or much memory, goes to someone else.
    pub fn is_handed_off(&self) -> bool {
        self.stat.size > LIGHT && self.cx.agenda.hand_off(self.entry.path, Cost::Long)
    }

    /// Feeds part of the file to `take`, until it has had enough.
    pub fn scan(
        &self,
        file: &File,
        range: Range<u64>,
        mut take: impl FnMut(&[u8]) -> bool,
    ) -> Result<()> {
        let scanned = file.scan(range, |piece| !self.cx.agenda.is_cancelled() && take(piece));
        scanned.context("read it")?;
        let stopping = || Error::new(Reason::ServiceUnavailable, "tailbound is stopping");
        match self.cx.agenda.is_cancelled() {
            true => Err(stopping()),
            false => Ok(()),
        }
    }

    /// Takes the lease, which no descriptor of ours may stand in the way of.
    pub fn lease(&self, file: File) -> io::Result<Leased<'a>> {
        drop(file);
        let leased = Leased::take(self.entry.dir, &self.node)?;
        match leased.stat.links {
            1 => Ok(leased),
            _ => Err(changed()),
        }
    }

    /// The plan of a change that drops bytes. `verb` completes "cannot …". The plan is outdated
    /// if `change` fails with [`changed`], or on someone's open file.
    pub fn plan<'p>(
        &'p self,
        action: Action,
        verb: &'p str,
        change: impl FnOnce(&mut Dropper) -> io::Result<u64> + 'p,
    ) -> Plan<'p> {
        Plan::new(self.entry.path, action, move || -> Changed {
            let is_cancelled = || self.cx.agenda.is_cancelled();
            let archive = self.cx.archive;
            let mut dropper = Dropper::new(archive, &is_cancelled);
            let changed = change(&mut dropper);
            let tally = dropper.finish();
            self.cx.reporter.archived(tally.archived, tally.gap);
            if let Some(Error { message, .. }) = tally.error {
                self.cx
                    .reporter
                    .finding(self.entry.path, Error::new(Reason::ArchiveGap, message));
            }
            let changed = unless_raced(changed).context(verb);
            changed.map_err(|error| crate::reconcile::permissions::explain(error, &self.stat))
        })
    }

    /// Whether work on a file that is being written is put off: until its writer has had a rest, or
    /// until a new file has had time to be closed.
    pub fn is_put_off(&self) -> bool {
        let born = self.stat.born.filter(|&born| born <= Time::now());
        let youth = born.and_then(|born| WRITE_DELAY.checked_sub(Time::now().since(born)));
        let wait = self.state.rest().or(youth);
        let wait = wait.filter(|_| !self.cx.agenda.trigger.is_patient());
        wait.map(|wait| self.cx.agenda.later(self.entry.path, wait))
            .is_some()
    }

    /// Lets its writer have it for some times as long as our work has held it up.
    pub fn rest(&mut self, held_up: Duration) {
        let rest = (held_up * 20).min(Duration::from_millis(250));
        self.state.rest_until = Some(Instant::now() + rest);
    }
}
