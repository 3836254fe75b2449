//! What stands open, so that each finding is logged once, and what was done lately.
//!
//! Its lists and texts have fixed limits. Beyond them, findings are only counted.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use super::cure::cure;
use super::outcome::{Outcome, OutcomeKind};
use super::status::{ActionRecord, Finding, Status};
use crate::display;
use crate::error::{Error, Reason};

/// For each root and list. Beyond it findings are counted, and neither listed nor logged.
const MAX_OPEN: usize = 1000;
/// The findings of all roots together may take this much memory, and so may the notes.
const MAX_FINDING_BYTES: usize = 2 << 20;
/// The same for the actions that were done, and for those that a dry run has planned.
const MAX_ACTION_BYTES: usize = 6 << 20;
/// A root may always list so many, however much the other roots have taken.
const MIN_OPEN: usize = 16;
/// What a record takes beside its texts.
const RECORD_BYTES: usize = 256;
const MAX_SETUP: usize = 100;
/// These tell of something that happened, which no later sweep can see. They stay open for a while.
const LOSSES: [Reason; 3] = [Reason::ArchiveGap, Reason::DataLoss, Reason::UnsafeWriter];
const LOSS_LASTS: Duration = Duration::from_secs(600);
/// Of a path in a report. A tree can be deeper than any path that a system call takes.
const MAX_PATH: usize = 1024;
/// Of a message, which may quote such a path.
const MAX_MESSAGE: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum List {
    Findings,
    Notes,
    Planned,
}

/// An outcome as it is shown.
#[derive(Clone)]
pub struct Record {
    pub path: String,
    pub repository: Option<String>,
    pub kind: OutcomeKind,
    time: SystemTime,
}

fn shown(path: &Path) -> String {
    without_middle(display::name(path), MAX_PATH)
}

fn without_middle(mut text: String, most: usize) -> String {
    if text.len() > most {
        let start = text.floor_char_boundary(most / 2);
        let end = text.ceil_char_boundary(text.len() - most / 2);
        text.replace_range(start..end, "…");
        text.shrink_to_fit();
    }
    text
}

fn clipped(mut kind: OutcomeKind) -> OutcomeKind {
    if let OutcomeKind::Finding(error) | OutcomeKind::Note(error) | OutcomeKind::Warning(error) =
        &mut kind
    {
        error.message = without_middle(std::mem::take(&mut error.message), MAX_MESSAGE);
    }
    kind
}

impl Record {
    pub fn new(outcome: &Outcome) -> Record {
        Record {
            path: shown(&outcome.path),
            repository: outcome.repository.clone(),
            kind: clipped(outcome.kind.clone()),
            time: SystemTime::now(),
        }
    }

    /// About how much memory it takes. An open one holds its path twice.
    fn weight(&self) -> usize {
        let text = match &self.kind {
            OutcomeKind::Finding(error)
            | OutcomeKind::Note(error)
            | OutcomeKind::Warning(error) => &error.message,
            OutcomeKind::Done(action) | OutcomeKind::Planned(action) => &action.reason,
        };
        let repository = self.repository.as_ref().map_or(0, String::len);
        RECORD_BYTES + 2 * self.path.len() + repository + text.len()
    }

    fn add_to(&self, status: &mut Status) {
        let (path, repository) = (self.path.clone(), self.repository.clone());
        let finding = |error: &Error| Finding {
            code: error.reason.code(),
            reason: error.reason,
            message: error.message.clone(),
            path: path.clone(),
            repository: repository.clone(),
            cure: cure(error).into(),
            since: display::time(self.time),
        };
        let record =
            |action| ActionRecord::new(action, path.clone(), repository.clone(), self.time);
        match &self.kind {
            OutcomeKind::Finding(error) => status.findings.push(finding(error)),
            OutcomeKind::Note(error) | OutcomeKind::Warning(error) => {
                status.notes.push(finding(error))
            }
            OutcomeKind::Done(action) | OutcomeKind::Planned(action) if action.kind.is_setup() => {
                status.setup.push(record(action));
            }
            OutcomeKind::Done(action) => status.actions.push(record(action)),
            OutcomeKind::Planned(action) => status.planned.push(record(action)),
        }
    }
}

/// A path, the name of a reason or an action, and a subject.
type Key = (String, &'static str, String);

fn is_over(key: &Key, raised: Instant, since: Instant) -> bool {
    let is_loss = LOSSES.iter().any(|reason| reason.name() == key.1);
    raised < since && !(is_loss && raised.elapsed() < LOSS_LASTS)
}

struct OpenOutcome {
    record: Record,
    raised: Instant,
    /// This keeps it open past a sweep, but not past the look that the sweep handed its path to.
    renewed: Instant,
}

#[derive(Default)]
struct Book {
    open: BTreeMap<Key, OpenOutcome>,
    /// The weight of `open`. It falls only when a sweep ends.
    bytes: usize,
    /// What has found no room since the last sweep began.
    overflow: BTreeMap<&'static str, usize>,
    /// What found no room in the last complete sweep.
    unlisted: BTreeMap<&'static str, usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Admission {
    New,
    Known,
    /// The first to find no room.
    Overflow,
}

pub struct Ledger {
    books: BTreeMap<(Option<usize>, List), Book>,
    done: VecDeque<Record>,
    done_bytes: usize,
    max_done: usize,
    setup: VecDeque<Record>,
}

impl Ledger {
    pub fn new(max_done: usize) -> Ledger {
        Ledger {
            books: BTreeMap::new(),
            done: VecDeque::new(),
            done_bytes: 0,
            max_done,
            setup: VecDeque::new(),
        }
    }

    pub fn enter(&mut self, outcome: Outcome, record: &Record) -> Admission {
        let (list, kind) = match &outcome.kind {
            OutcomeKind::Finding(error) => (List::Findings, error.reason.name()),
            OutcomeKind::Note(error) | OutcomeKind::Warning(error) => {
                (List::Notes, error.reason.name())
            }
            OutcomeKind::Planned(action) => (List::Planned, action.kind.name()),
            OutcomeKind::Done(action) => {
                if action.kind.is_setup() {
                    self.add_setup(record);
                } else {
                    self.add_done(record);
                }
                return Admission::New;
            }
        };
        let (most, most_bytes) = match list {
            List::Planned => (MAX_OPEN.max(self.max_done), MAX_ACTION_BYTES),
            List::Findings | List::Notes => (MAX_OPEN, MAX_FINDING_BYTES),
        };
        let bytes: usize = self.list(list).map(|book| book.bytes).sum();
        let room = if bytes < most_bytes { most } else { MIN_OPEN };
        let book = self.books.entry((outcome.root, list)).or_default();
        let key = (record.path.clone(), kind, outcome.subject);
        let now = Instant::now();
        if let Some(known) = book.open.get_mut(&key) {
            known.record.kind = record.kind.clone();
            known.record.repository = outcome.repository;
            (known.raised, known.renewed) = (now, now);
            Admission::Known
        } else if book.open.len() < room {
            let open = OpenOutcome {
                record: record.clone(),
                raised: now,
                renewed: now,
            };
            book.open.insert(key, open);
            book.bytes += record.weight();
            Admission::New
        } else {
            let is_first = book.overflow.is_empty() && book.unlisted.is_empty();
            *book.overflow.entry(kind).or_default() += 1;
            if is_first {
                Admission::Overflow
            } else {
                Admission::Known
            }
        }
    }

    fn add_setup(&mut self, record: &Record) {
        self.setup.push_back(record.clone());
        if self.setup.len() > MAX_SETUP {
            self.setup.pop_front();
        }
    }

    fn add_done(&mut self, record: &Record) {
        self.done.push_back(record.clone());
        self.done_bytes += record.weight();
        while (self.done.len() > self.max_done || self.done_bytes > MAX_ACTION_BYTES)
            && let Some(oldest) = self.done.pop_front()
        {
            self.done_bytes -= oldest.weight();
        }
    }

    /// Keeps all that is open for one path open past the sweep under way.
    pub fn renew(&mut self, root: usize, path: &Path) {
        let path = shown(path);
        for book in self.books_of(Some(root)) {
            let from_here = book.open.range_mut((path.clone(), "", String::new())..);
            for (_, open) in from_here.take_while(|(key, _)| key.0 == path) {
                open.renewed = Instant::now();
            }
        }
    }

    /// A look at one path began at `began`, and is complete. What it did not raise again is over.
    pub fn end_for(&mut self, root: usize, path: &Path, began: Instant) {
        let path = shown(path);
        for book in self.books_of(Some(root)) {
            book.open
                .retain(|key, it| key.0 != path || !is_over(key, it.raised, began));
        }
    }

    /// A sweep of `root` begins.
    pub fn begin(&mut self, root: usize) -> Instant {
        self.books_of(Some(root))
            .for_each(|book| book.overflow.clear());
        Instant::now()
    }

    /// The sweep that began at `began` is complete. Returns what it did not raise again.
    pub fn end(&mut self, root: usize, began: Instant) -> Vec<Record> {
        self.close(Some(root), began)
    }

    /// Returns what has no root, and was not repeated within `age`.
    pub fn expire(&mut self, age: Duration) -> Vec<Record> {
        let since = Instant::now().checked_sub(age);
        since.map_or_else(Vec::new, |since| self.close(None, since))
    }

    fn close(&mut self, root: Option<usize>, since: Instant) -> Vec<Record> {
        let mut closed = Vec::new();
        for book in self.books_of(root) {
            let over = book
                .open
                .extract_if(.., |key, it| is_over(key, it.renewed, since));
            closed.extend(over.map(|(_, open)| open.record));
            book.bytes = book.open.values().map(|it| it.record.weight()).sum();
            book.unlisted = std::mem::take(&mut book.overflow);
        }
        closed
    }

    fn books_of(&mut self, root: Option<usize>) -> impl Iterator<Item = &mut Book> {
        self.books
            .range_mut((root, List::Findings)..=(root, List::Planned))
            .map(|(_, book)| book)
    }

    fn list(&self, list: List) -> impl Iterator<Item = &Book> {
        let books = self.books.iter().filter(move |(key, _)| key.1 == list);
        books.map(|(_, book)| book)
    }

    /// The open findings with this reason, listed or not.
    pub fn count(&self, reason: Reason) -> usize {
        let count = |book: &Book| {
            let listed = book.open.keys().filter(|key| key.1 == reason.name());
            listed.count() + book.unlisted.get(reason.name()).unwrap_or(&0)
        };
        self.list(List::Findings).map(count).sum()
    }

    /// A status with its lists filled in.
    pub fn status(&self) -> Status {
        let unlisted = |list| self.list(list).flat_map(|it| it.unlisted.values()).sum();
        let mut status = Status {
            unlisted_findings: unlisted(List::Findings),
            unlisted_planned: unlisted(List::Planned),
            ..Status::default()
        };
        let open = self.books.values().flat_map(|book| book.open.values());
        let records = open.map(|open| &open.record);
        for record in records.chain(&self.done).chain(&self.setup) {
            record.add_to(&mut status);
        }
        status
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Action, ActionKind};

    fn enter(ledger: &mut Ledger, root: Option<usize>, path: &str, kind: OutcomeKind) -> Admission {
        let outcome = Outcome::new(root, path.into(), kind);
        let record = Record::new(&outcome);
        ledger.enter(outcome, &record)
    }

    fn raise(ledger: &mut Ledger, root: Option<usize>, path: &str) -> Admission {
        let finding = OutcomeKind::Finding(Error::new(Reason::Busy, "held"));
        enter(ledger, root, path, finding)
    }

    fn open(ledger: &Ledger) -> Vec<String> {
        Vec::from_iter(ledger.status().findings.into_iter().map(|it| it.path))
    }

    #[test]
    fn a_finding_is_new_once_and_closes_when_its_roots_sweep_misses_it() {
        let mut ledger = Ledger::new(0);
        for path in ["again", "over", "renewed", "renewed/below"] {
            assert_eq!(raise(&mut ledger, Some(0), path), Admission::New);
        }
        raise(&mut ledger, Some(1), "elsewhere");
        raise(&mut ledger, None, "shim");
        let began = ledger.begin(0);
        assert_eq!(raise(&mut ledger, Some(0), "again"), Admission::Known);
        ledger.renew(0, Path::new("renewed"));
        assert_eq!(ledger.end(0, began).len(), 2);
        assert!(ledger.expire(Duration::MAX).is_empty());
        assert_eq!(open(&ledger), ["shim", "again", "renewed", "elsewhere"]);
        assert_eq!(ledger.expire(Duration::ZERO).len(), 1);
    }

    #[test]
    fn a_late_renewal_does_not_outlast_the_look_that_it_waits_for() {
        let mut ledger = Ledger::new(0);
        raise(&mut ledger, Some(0), "log");
        let began = ledger.begin(0);
        ledger.renew(0, Path::new("log"));
        ledger.end_for(0, Path::new("log"), began);
        assert!(open(&ledger).is_empty());
    }

    #[test]
    fn a_loss_outlasts_the_next_sweep() {
        let mut ledger = Ledger::new(0);
        let loss = OutcomeKind::Finding(Error::new(Reason::DataLoss, "lost"));
        enter(&mut ledger, Some(0), "log", loss);
        let began = ledger.begin(0);
        ledger.end(0, began);
        assert_eq!(open(&ledger), ["log"]);
    }

    #[test]
    fn findings_beyond_the_list_are_counted_and_announced_once() {
        let mut ledger = Ledger::new(0);
        for announced in [1, 0] {
            let began = ledger.begin(0);
            let raised = (0..MAX_OPEN + 5).map(|n| raise(&mut ledger, Some(0), &n.to_string()));
            let overflows = raised.filter(|it| *it == Admission::Overflow).count();
            ledger.end(0, began);
            assert_eq!(overflows, announced);
            assert_eq!(ledger.count(Reason::Busy), MAX_OPEN + 5);
            assert_eq!(ledger.status().unlisted_findings, 5);
        }
    }

    #[test]
    fn long_paths_in_many_roots_are_counted_within_one_ceiling() {
        let mut ledger = Ledger::new(10_000);
        let path = |n: usize| format!("{n:01000}");
        for root in 0..8 {
            let began = ledger.begin(root);
            for n in 0..MAX_OPEN {
                raise(&mut ledger, Some(root), &path(n));
                let done = OutcomeKind::Done(Action::new(ActionKind::Stale, 0, ""));
                enter(&mut ledger, Some(root), &path(n), done);
            }
            ledger.end(root, began);
        }
        let status = ledger.status();
        assert!((500..1200).contains(&status.findings.len()));
        assert!((2000..3200).contains(&status.actions.len()));
        assert_eq!(ledger.count(Reason::Busy), 8 * MAX_OPEN);
        // What is over makes room again.
        let began = ledger.begin(0);
        ledger.end(0, began);
        assert_eq!(raise(&mut ledger, Some(7), "another"), Admission::New);
    }

    #[test]
    fn the_last_actions_are_kept_apart_from_setup() {
        let mut ledger = Ledger::new(2);
        let done = |kind| OutcomeKind::Done(Action::new(kind, 0, ""));
        enter(&mut ledger, Some(0), "root", done(ActionKind::Create));
        for path in ["a", "b", &"é".repeat(5000)] {
            enter(&mut ledger, Some(0), path, done(ActionKind::Stale));
        }
        let status = ledger.status();
        assert_eq!((status.setup.len(), status.actions.len()), (1, 2));
        assert!(status.actions[0].path == "b" && status.actions[1].path.len() < MAX_PATH + 8);
    }
}
