//! What stands open, so that each finding is logged once, and what was done lately.

use std::collections::{BTreeMap, VecDeque};
use std::time::SystemTime;

use serde_json::{Value, json};

use super::cure::cure;
use super::{Outcome, OutcomeKind};
use crate::display;
use crate::error::Reason;

/// For each root and list. Beyond it findings are counted, and neither listed nor logged.
const MAX_OPEN: usize = 1000;
/// Of a path in a report. A tree can be deeper than any path that a system call takes.
const MAX_PATH: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum List {
    Findings,
    Notes,
    Planned,
}

/// An outcome as it is shown.
#[derive(Clone)]
pub struct Record {
    pub path: String,
    pub kind: OutcomeKind,
    time: SystemTime,
}

impl Record {
    pub fn new(outcome: &Outcome) -> Record {
        let mut path = display::name(&outcome.path);
        if path.len() > MAX_PATH {
            let middle = path.floor_char_boundary(MAX_PATH / 2)
                ..path.ceil_char_boundary(path.len() - MAX_PATH / 2);
            path.replace_range(middle, "…");
        }
        Record {
            path,
            kind: outcome.kind.clone(),
            time: SystemTime::now(),
        }
    }

    fn to_json(&self) -> Value {
        let time =
            humantime::format_rfc3339_seconds(self.time.max(SystemTime::UNIX_EPOCH)).to_string();
        match &self.kind {
            OutcomeKind::Done(action) | OutcomeKind::Planned(action) => json!({
                "action": action.kind, "path": self.path, "reason": action.reason, "bytes": action.bytes, "time": time,
            }),
            OutcomeKind::Finding(error) | OutcomeKind::Note(error) => json!({
                "code": error.reason.code(), "reason": error.reason, "message": error.message,
                "path": self.path, "cure": cure(error.reason), "since": time,
            }),
        }
    }
}

/// A path, a reason or deed, and a subject.
type Key = (String, &'static str, String);

#[derive(Default)]
struct Book {
    /// Each with the epoch in which it was last raised.
    open: BTreeMap<Key, (Record, u64)>,
    /// What found no room: in the sweep under way, and in the last one.
    unlisted: [BTreeMap<&'static str, usize>; 2],
}

pub enum Novelty {
    New,
    Known,
    /// The first to find no room.
    Overflow,
}

pub struct Ledger {
    books: BTreeMap<(usize, List), Book>,
    done: VecDeque<Record>,
    max_done: usize,
    epoch: u64,
}

impl Ledger {
    pub fn new(max_done: usize) -> Ledger {
        Ledger {
            books: BTreeMap::new(),
            done: VecDeque::new(),
            max_done,
            epoch: 0,
        }
    }

    pub fn enter(&mut self, outcome: Outcome, record: &Record) -> Novelty {
        let (list, kind) = match &outcome.kind {
            OutcomeKind::Finding(error) => (List::Findings, error.reason.name()),
            OutcomeKind::Note(error) => (List::Notes, error.reason.name()),
            OutcomeKind::Planned(action) => (List::Planned, action.kind.name()),
            OutcomeKind::Done(_) => {
                self.done.push_back(record.clone());
                self.done
                    .drain(..self.done.len().saturating_sub(self.max_done));
                return Novelty::New;
            }
        };
        let book = self.books.entry((outcome.root, list)).or_default();
        let key = (record.path.clone(), kind, outcome.subject);
        if let Some((known, epoch)) = book.open.get_mut(&key) {
            (known.kind, *epoch) = (outcome.kind, self.epoch);
            Novelty::Known
        } else if book.open.len() < MAX_OPEN {
            book.open.insert(key, (record.clone(), self.epoch));
            Novelty::New
        } else {
            let first = book.unlisted.iter().all(BTreeMap::is_empty);
            *book.unlisted[0].entry(kind).or_default() += 1;
            if first {
                Novelty::Overflow
            } else {
                Novelty::Known
            }
        }
    }

    /// A sweep of `root` begins.
    pub fn begin(&mut self, root: usize) -> u64 {
        self.books_of(root)
            .for_each(|book| book.unlisted[0].clear());
        self.epoch += 1;
        self.epoch
    }

    /// The sweep that began in `epoch` is complete. Returns the findings that it did not raise.
    pub fn end(&mut self, root: usize, epoch: u64) -> Vec<Record> {
        let mut closed = Vec::new();
        for book in self.books_of(root) {
            closed.extend(
                book.open
                    .extract_if(.., |_, (_, raised)| *raised < epoch)
                    .map(|(_, (record, _))| record),
            );
            book.unlisted[1] = std::mem::take(&mut book.unlisted[0]);
        }
        closed
    }

    fn books_of(&mut self, root: usize) -> impl Iterator<Item = &mut Book> {
        self.books
            .range_mut((root, List::Findings)..=(root, List::Planned))
            .map(|(_, book)| book)
    }

    fn books(&self, list: List) -> impl Iterator<Item = &Book> {
        self.books
            .iter()
            .filter(move |(key, _)| key.1 == list)
            .map(|(_, book)| book)
    }

    pub fn count(&self, reason: Reason) -> usize {
        let count = |book: &Book| {
            book.open
                .keys()
                .filter(|key| key.1 == reason.name())
                .count()
                + book.unlisted[1].get(reason.name()).unwrap_or(&0)
        };
        self.books(List::Findings).map(count).sum()
    }

    pub fn to_json(&self) -> Value {
        let list = |list| -> Vec<Value> {
            self.books(list)
                .flat_map(|book| book.open.values())
                .map(|(record, _)| record.to_json())
                .collect()
        };
        json!({
            "findings": list(List::Findings),
            "unlistedFindings": self.books(List::Findings).flat_map(|book| book.unlisted[1].values()).sum::<usize>(),
            "notes": list(List::Notes),
            "planned": list(List::Planned),
            "actions": self.done.iter().map(Record::to_json).collect::<Vec<_>>(),
        })
    }
}
