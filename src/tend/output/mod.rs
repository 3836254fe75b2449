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

use super::memo::{Memo, Outcomes, Stamp};
use super::pass::Pass;
use super::permissions::explain;
use super::{Cause, WRITE_DELAY};
use crate::bound::{ANNOTATION_LIMIT, Budget, HEAD, Kind, Measure, Name, Notice};
use crate::error::{Context, Error, Reason, Result};
use crate::report::What;
use crate::show;
use crate::volume::{Claim, File, Interrupted, Leased, Node, Place, Stat, Time, Use};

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
    Held(Use),
    /// Another thread takes it from here.
    HandedOff,
    Again,
}

/// One look at one file.
struct Job<'a> {
    pass: &'a Pass<'a>,
    place: Place<'a>,
    name: Name,
    budget: Budget,
    node: Node,
    /// As it was when it was last read.
    stat: Stat,
    /// `stat` was a tick old before the reading began, so any later write shows in it.
    is_quiet: bool,
    /// Its start looks like a document, but a full reading showed several values.
    is_json_lines: bool,
    memo: &'a mut Memo,
}

/// Returns whether the file may have been changed.
pub fn tend(pass: &Pass, place: Place, stat: &Stat) -> bool {
    let name = Name::of(place.name.to_bytes());
    if stat.size <= harmless_size(pass, name)
        && !(pass.cause == Cause::Start
            && stat.size >= MAY_BE_MARKED
            && recovery::is_marked(place, stat) == Some(true))
    {
        return false;
    }
    let mut memo = pass.root.memos.get(stat);
    if let Some((_, _, outcomes)) = memo
        .verdict
        .take()
        .filter(|known| (known.0, known.1) == (Stamp::of(stat), name))
    {
        outcomes
            .into_iter()
            .for_each(|(subject, what)| pass.record(place.path, &subject, what));
        return false;
    }
    if pass.cause == Cause::Event {
        if memo
            .failed
            .as_ref()
            .is_some_and(|(stamp, _)| *stamp == Stamp::of(stat))
        {
            return false;
        }
        // A writer that reopens for each line must not wait for a rewrite after each line.
        if let Some(rest) = memo
            .rest()
            .filter(|_| memo.was_read || stat.size < 2 * pass.settings.max_bytes as u64)
        {
            pass.host.later(pass.root, place.path, rest);
            return false;
        }
    }
    examine(pass, place, stat, memo);
    true
}

/// Up to this size, a file is within every limit whatever it holds.
fn harmless_size(pass: &Pass, name: Name) -> u64 {
    let settings = pass.settings;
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

fn examine(pass: &Pass, place: Place, seen: &Stat, mut memo: Memo) {
    let start = Instant::now();
    let ended = loop {
        let ended = match Claim::to_change(place.dir, seen.id).to("claim it") {
            Ok(Some(_claim)) => look(pass, place, seen, &mut memo),
            Ok(None) if pass.cause != Cause::Event && hand_off(pass, place) => Ok(End::HandedOff),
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
        if !pass.cause.is_patient() {
            break Ok(End::Again);
        }
        if start.elapsed() > Duration::from_secs(5) || !pass.host.go_on() {
            break Err(ended.err().unwrap_or_else(|| {
                Error::new(Reason::Busy, "it changes faster than it can be read")
            }));
        }
        std::thread::sleep(start.elapsed().min(TICK));
    };
    let failed = memo.failed.take();
    match ended {
        // The sweep may end before that thread does, and must not take its last failure for over.
        Ok(End::HandedOff) => {
            return failed
                .into_iter()
                .for_each(|(_, error)| pass.failed(place.path, error));
        }
        Ok(End::Verdict(outcomes)) => outcomes
            .into_iter()
            .for_each(|(subject, what)| pass.record(place.path, &subject, what)),
        Ok(End::Done) => {}
        Ok(End::Again) => pass.host.later(pass.root, place.path, TICK),
        Ok(End::Held(users)) => {
            // A reader's close is no event, and a writer's event comes just before its close counts.
            let held = memo.held_since.get_or_insert(start).elapsed();
            if users == Use::Readers || held < Duration::from_secs(1) {
                pass.host.later(
                    pass.root,
                    place.path,
                    held.clamp(TICK, Duration::from_secs(2)),
                );
            }
        }
        Err(error) => {
            let error = explain(error, seen);
            memo.failed = place
                .dir
                .stat(place.name)
                .ok()
                .map(|stat| (Stamp::of(&stat), error.clone()));
            pass.failed(place.path, error);
        }
    }
    pass.root.memos.put(seen.id, memo);
}

/// A writer came between two of our steps. The look starts over.
fn raced() -> Error {
    Error::new(Reason::Busy, "it was changed meanwhile")
}

fn hand_off(pass: &Pass, place: Place) -> bool {
    pass.cause != Cause::Handoff && pass.host.hand_off(pass.root, place.path)
}

fn look(pass: &Pass, place: Place, seen: &Stat, memo: &mut Memo) -> Result<End> {
    let name = Name::of(place.name.to_bytes());
    let node = place.dir.pin(place.name, seen).to("open it")?;
    let file = node.open_to_read().to("open it")?;
    let stat = file.stat().to("look at it")?;
    let is_quiet = Time::now().since(stat.changed) >= TICK;
    let mut job = Job {
        pass,
        place,
        name,
        budget: pass.settings.budget(name.notice()),
        node,
        stat,
        is_quiet,
        is_json_lines: false,
        memo,
    };
    let ended = job.run(file)?;
    job.memo.size = job.node.restat().ok().map(|stat| stat.size);
    if let End::Verdict(outcomes) = &ended
        && job.is_quiet
    {
        job.memo.verdict = Some((Stamp::of(&job.stat), name, outcomes.clone()));
    }
    Ok(ended)
}

impl Job<'_> {
    fn run(&mut self, file: File) -> Result<End> {
        let head = self.head(&file)?;
        if Interrupted::is_marked(&head)
            && let Some(found) = recovery::find(self, &file)?
        {
            return recovery::tend(self, file, &found);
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
        .to("read it")
    }

    fn text(&mut self, file: File) -> Result<End> {
        let is_over = self.stat.size > self.budget.limit as u64
            || (self.stat.size > self.budget.measure.surely_within(self.budget.limit) as u64
                && !self
                    .budget
                    .fits(&file.read(0..self.stat.size).to("read it")?));
        if !is_over {
            self.memo.held_since = None;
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
            Use::Closed => closed::bound(self, file),
            users => open::tend(self, file, users),
        }
    }

    /// An archive behind a script does, and so does a file whose writer has set its size in advance.
    fn ends_in_nuls(&self, file: &File, least: usize) -> Result<bool> {
        let end = file
            .read(self.stat.size.saturating_sub(END)..self.stat.size)
            .to("read it")?;
        Ok(memchr::memchr_iter(0, &end).count() >= least)
    }

    fn binary(&self) -> End {
        let why = format!(
            "it is binary, so its {} are left whole",
            show::size(self.stat.size)
        );
        let finding = (
            String::new(),
            What::Finding(Error::new(Reason::Oversized, why)),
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
    fn users(&mut self, file: &File) -> Use {
        let start = Instant::now();
        let long_held = self
            .memo
            .held_since
            .is_some_and(|since| since.elapsed() > Duration::from_secs(1));
        loop {
            let users = file.users();
            let patience = match (users, self.pass.cause.is_patient()) {
                (Use::Closed | Use::Unknown(_), _) => 0,
                (Use::Readers, true) if !long_held => 500,
                (_, true) => 20,
                (_, false) => u64::from(self.memo.held_since.is_none()),
            };
            if start.elapsed() >= Duration::from_millis(patience) {
                if users == Use::Closed {
                    (self.memo.held_since, self.memo.was_read) = (None, false);
                }
                return users;
            }
            std::thread::sleep(start.elapsed().clamp(Duration::from_micros(50), TICK));
        }
    }

    /// Whether a read of the whole file goes to another thread.
    fn is_handed_off(&self) -> bool {
        self.stat.allocated > LONG_READ && hand_off(self.pass, self.place)
    }

    /// Feeds part of the file to `take`, until it has had enough.
    fn scan(
        &self,
        file: &File,
        range: Range<u64>,
        mut take: impl FnMut(&[u8]) -> bool,
    ) -> Result<()> {
        file.scan(range, |piece| self.pass.host.go_on() && take(piece))
            .to("read it")?;
        match self.pass.host.go_on() {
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
        let leased = Leased::take(self.place.dir, &self.node).to("rewrite it")?;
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
            .memo
            .rest()
            .or(youth)
            .filter(|_| !self.pass.cause.is_patient() && self.memo.failed.is_none());
        wait.inspect(|&wait| self.pass.host.later(self.pass.root, self.place.path, wait))
            .is_some()
    }

    /// Lets its writer have it for some times as long as our work since `start` took.
    fn rest(&mut self, start: Instant) {
        self.memo.rest_until =
            Some(Instant::now() + (start.elapsed() * 20).min(Duration::from_millis(250)));
    }
}
