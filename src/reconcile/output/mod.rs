//! Bounds the files of an output directory.
//!
//! This file finds out what a file is and who has it open. The others act on that.

mod closed;
mod open;
mod recovery;
mod structured;

use std::ops::Range;
use std::time::{Duration, Instant};

pub use recovery::settle_journal;

use super::context::Context;
use super::file_state::{ChangeToken, FileState, Outcomes};
use super::permissions::explain;
use super::{Trigger, WRITE_DELAY};
use crate::bound::{ANNOTATION_LIMIT, Budget, HEAD, Kind, Measure, Name, Notice};
use crate::display;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::report::OutcomeKind;
use crate::volume::{Entry, File, InodeLock, Interrupted, Leased, OpenState, PathFd, Stat, Time};

/// Reading more than this is long work, which goes to a thread of its own.
const LONG_READ: u64 = 16 << 20;
/// So much of a file's end is looked at for what its head does not show.
const END: u64 = 4096;
/// At the start, a file of this size is checked for a rewrite that was killed under a lower limit.
const MAY_BE_MARKED: u64 = 32 << 10;
/// File times advance in ticks of at most 10 ms. After this, a write surely changes them.
const TICK: Duration = Duration::from_millis(12);

/// How a look at a file ended.
enum End {
    /// Nothing more happens until the file changes.
    Verdict(Outcomes),
    /// It was changed, or its events will bring us back.
    Done,
    /// Others have it open.
    Held(OpenState),
    /// Another thread takes it from here.
    HandedOff,
    Again,
}

/// One look at one file.
struct Job<'a> {
    cx: &'a Context<'a>,
    entry: Entry<'a>,
    name: Name,
    budget: Budget,
    node: PathFd,
    /// As it was when it was last read.
    stat: Stat,
    /// `stat` was a tick old before the reading began, so any later write shows in it.
    is_quiet: bool,
    /// Its start looks like a document, but a full reading showed several values.
    is_json_lines: bool,
    state: &'a mut FileState,
}

/// Returns whether the file may have been changed.
pub fn reconcile(cx: &Context, entry: Entry, stat: &Stat) -> bool {
    let name = Name::of(entry.name.to_bytes());
    if stat.size <= harmless_size(cx, name)
        && !(cx.trigger == Trigger::Start
            && stat.size >= MAY_BE_MARKED
            && recovery::is_marked(entry, stat) == Some(true))
    {
        return false;
    }
    let mut state = cx.root.states.get(stat);
    if let Some((_, _, outcomes)) = state
        .verdict
        .take()
        .filter(|known| (known.0, known.1) == (ChangeToken::of(stat), name))
    {
        outcomes
            .into_iter()
            .for_each(|(subject, what)| cx.record(entry.path, &subject, what));
        return false;
    }
    if cx.trigger == Trigger::Event {
        if state
            .failed
            .as_ref()
            .is_some_and(|(stamp, _)| *stamp == ChangeToken::of(stat))
        {
            return false;
        }
        // A writer that reopens for each line must not wait for a rewrite after each line.
        if let Some(rest) = state
            .rest()
            .filter(|_| state.was_read || stat.size < 2 * cx.settings.max_bytes as u64)
        {
            cx.scheduler.later(cx.root, entry.path, rest);
            return false;
        }
    }
    examine(cx, entry, stat, state);
    true
}

/// Up to this size, a file is within every limit whatever it holds.
fn harmless_size(cx: &Context, name: Name) -> u64 {
    let settings = cx.settings;
    // A kill can leave a file cut, and so at least half of the limit long, but without its notice.
    let text = settings.measure.surely_within(settings.max_bytes) / 2 - 1;
    let json = Measure::Json.surely_within(
        settings
            .max_bytes
            .min(settings.max_object_bytes)
            .min(ANNOTATION_LIMIT),
    );
    (if name == Name::Log {
        text
    } else {
        text.min(json)
    }) as u64
}

fn examine(cx: &Context, entry: Entry, seen: &Stat, mut state: FileState) {
    let start = Instant::now();
    let ended = loop {
        let ended = match InodeLock::to_change(entry.dir, seen.id).context("claim it") {
            Ok(Some(_lock)) => look(cx, entry, seen, &mut state),
            Ok(None) if cx.trigger != Trigger::Event && hand_off(cx, entry) => Ok(End::HandedOff),
            Ok(None) => Err(Error::new(
                Reason::Busy,
                "another tailbound is working on it",
            )),
            Err(error) => Err(error),
        };
        // Someone opened it, or changed it, between two of our steps.
        let raced = matches!(&ended, Ok(End::Again))
            || ended
                .as_ref()
                .is_err_and(|error| error.reason == Reason::Busy);
        if !raced {
            break ended;
        }
        if !cx.trigger.is_patient() {
            break Ok(End::Again);
        }
        if start.elapsed() > Duration::from_secs(5) || cx.scheduler.is_cancelled() {
            break Err(ended.err().unwrap_or_else(|| {
                Error::new(Reason::Busy, "it changes faster than it can be read")
            }));
        }
        std::thread::sleep(start.elapsed().min(TICK));
    };
    let failed = state.failed.take();
    match ended {
        // The sweep may end before that thread does, and must not take its last failure for over.
        Ok(End::HandedOff) => {
            return failed
                .into_iter()
                .for_each(|(_, error)| cx.failed(entry.path, error));
        }
        Ok(End::Verdict(outcomes)) => outcomes
            .into_iter()
            .for_each(|(subject, what)| cx.record(entry.path, &subject, what)),
        Ok(End::Done) => {}
        Ok(End::Again) => cx.scheduler.later(cx.root, entry.path, TICK),
        Ok(End::Held(users)) => {
            // A reader's close is no event, and a writer's event comes just before its close counts.
            let held = state.held_since.get_or_insert(start).elapsed();
            if users == OpenState::Readers || held < Duration::from_secs(1) {
                cx.scheduler.later(
                    cx.root,
                    entry.path,
                    held.clamp(TICK, Duration::from_secs(2)),
                );
            }
        }
        Err(error) => {
            let error = explain(error, seen);
            state.failed = entry
                .dir
                .stat(entry.name)
                .ok()
                .map(|stat| (ChangeToken::of(&stat), error.clone()));
            cx.failed(entry.path, error);
        }
    }
    cx.root.states.put(seen.id, state);
}

/// A writer came between two of our steps. The look starts over.
fn raced() -> Error {
    Error::new(Reason::Busy, "it was changed meanwhile")
}

fn hand_off(cx: &Context, entry: Entry) -> bool {
    cx.trigger != Trigger::Handoff && cx.scheduler.hand_off(cx.root, entry.path)
}

fn look(cx: &Context, entry: Entry, seen: &Stat, state: &mut FileState) -> Result<End> {
    let name = Name::of(entry.name.to_bytes());
    let node = entry.dir.pin(entry.name, seen).context("open it")?;
    let file = node.open_to_read().context("open it")?;
    let stat = file.stat().context("look at it")?;
    let is_quiet = Time::now().since(stat.changed) >= TICK;
    let mut job = Job {
        cx,
        entry,
        name,
        budget: cx.settings.budget(name.notice()),
        node,
        stat,
        is_quiet,
        is_json_lines: false,
        state,
    };
    let ended = job.run(file)?;
    job.state.size = job.node.restat().ok().map(|stat| stat.size);
    if let End::Verdict(outcomes) = &ended
        && job.is_quiet
    {
        job.state.verdict = Some((ChangeToken::of(&job.stat), name, outcomes.clone()));
    }
    Ok(ended)
}

impl Job<'_> {
    fn run(&mut self, file: File) -> Result<End> {
        let head = self.head(&file)?;
        if Interrupted::is_marked(&head)
            && let Some(found) = recovery::find(self, &file)?
        {
            return recovery::reconcile(self, file, &found);
        }
        match Kind::of(self.name, &head) {
            Kind::Text => self.text(file),
            Kind::Binary => Ok(self.binary()),
            Kind::Manifest => structured::yaml(self, file),
            Kind::Json => structured::json(self, file, &head),
        }
    }

    /// As much of the start as decides its kind.
    fn head(&self, file: &File) -> Result<Vec<u8>> {
        file.read(
            0..if matches!(self.name, Name::Log | Name::Yaml) {
                64
            } else {
                HEAD as u64
            },
        )
        .context("read it")
    }

    fn text(&mut self, file: File) -> Result<End> {
        let is_over = self.stat.size > self.budget.limit as u64
            || (self.stat.size > self.budget.measure.surely_within(self.budget.limit) as u64
                && !self
                    .budget
                    .fits(&file.read(0..self.stat.size).context("read it")?));
        if !is_over {
            self.state.held_since = None;
            return Ok(End::Verdict(Vec::new()));
        }
        if self.name != Name::Log
            && self.ends_in_nuls(&file, 4)?
            && Notice::leading(&self.head(&file)?).is_none()
        {
            return Ok(self.binary());
        }
        self.refuse_links()?;
        match self.users(&file) {
            OpenState::Closed => closed::bound(self, file),
            users => open::reconcile(self, file, users),
        }
    }

    /// An archive behind a script does, and so does a file whose writer has set its size in advance.
    fn ends_in_nuls(&self, file: &File, least: usize) -> Result<bool> {
        let end = file
            .read(self.stat.size.saturating_sub(END)..self.stat.size)
            .context("read it")?;
        Ok(memchr::memchr_iter(0, &end).count() >= least)
    }

    fn binary(&self) -> End {
        let why = format!(
            "it is binary, so its {} are left whole",
            display::size(self.stat.size)
        );
        let finding = (
            String::new(),
            OutcomeKind::Finding(Error::new(Reason::Oversized, why)),
        );
        End::Verdict(Vec::from_iter(
            (self.stat.size > self.budget.limit as u64).then_some(finding),
        ))
    }

    fn refuse_links(&self) -> Result<()> {
        match self.stat.links {
            ..=1 => Ok(()),
            links => Err(Error::new(
                Reason::HardLinked,
                format!("it is oversized, but has {links} hard links"),
            )),
        }
    }

    /// Who else has it open, after a brief wait for those who are about to close it.
    fn users(&mut self, file: &File) -> OpenState {
        let start = Instant::now();
        let long_held = self
            .state
            .held_since
            .is_some_and(|since| since.elapsed() > Duration::from_secs(1));
        loop {
            let users = file.users();
            let patience = match (users, self.cx.trigger.is_patient()) {
                (OpenState::Closed | OpenState::Unknown(_), _) => 0,
                (OpenState::Readers, true) if !long_held => 500,
                (_, true) => 20,
                (_, false) => u64::from(self.state.held_since.is_none()),
            };
            if start.elapsed() >= Duration::from_millis(patience) {
                if users == OpenState::Closed {
                    (self.state.held_since, self.state.was_read) = (None, false);
                }
                return users;
            }
            std::thread::sleep(start.elapsed().clamp(Duration::from_micros(50), TICK));
        }
    }

    /// Whether a read of the whole file goes to another thread.
    fn is_handed_off(&self) -> bool {
        self.stat.allocated > LONG_READ && hand_off(self.cx, self.entry)
    }

    /// Feeds part of the file to `take`, until it has had enough.
    fn scan(
        &self,
        file: &File,
        range: Range<u64>,
        mut take: impl FnMut(&[u8]) -> bool,
    ) -> Result<()> {
        file.scan(range, |piece| {
            !self.cx.scheduler.is_cancelled() && take(piece)
        })
        .context("read it")?;
        match !self.cx.scheduler.is_cancelled() {
            true => Ok(()),
            false => Err(Error::new(
                Reason::ServiceUnavailable,
                "tailbound is stopping",
            )),
        }
    }

    /// Takes the lease, which no descriptor of ours may stand in the way of.
    fn lease(&self, file: File) -> Result<Leased<'_>> {
        drop(file);
        let leased = Leased::take(self.entry.dir, &self.node).context("rewrite it")?;
        match leased.stat.links {
            1 => Ok(leased),
            _ => Err(raced()),
        }
    }

    /// Whether work on a file that is being written is put off: after a rest, or until a new file has
    /// had time to be closed.
    fn is_put_off(&self) -> bool {
        let youth = self
            .stat
            .born
            .filter(|&born| born <= Time::now())
            .and_then(|born| WRITE_DELAY.checked_sub(Time::now().since(born)));
        let wait = self
            .state
            .rest()
            .or(youth)
            .filter(|_| !self.cx.trigger.is_patient() && self.state.failed.is_none());
        wait.inspect(|&wait| self.cx.scheduler.later(self.cx.root, self.entry.path, wait))
            .is_some()
    }

    /// Lets its writer have it for some times as long as our work since `start` took.
    fn rest(&mut self, start: Instant) {
        self.state.rest_until =
            Some(Instant::now() + (start.elapsed() * 20).min(Duration::from_millis(250)));
    }
}
