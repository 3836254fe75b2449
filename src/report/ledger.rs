//! What stands open, so that each finding is logged once, and what was done lately.

use std::collections::{BTreeMap, VecDeque};
use std::time::SystemTime;

use serde_json::{Value, json};

use super::cure::cure;
use super::{Outcome, What};
use crate::error::Reason;
use crate::show;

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
pub struct Entry {
    pub path: String,
    pub what: What,
    time: SystemTime,
}

impl Entry {
    pub fn new(outcome: &Outcome) -> Entry {
        let mut path = show::name(&outcome.path);
        if path.len() > MAX_PATH {
            let middle = path.floor_char_boundary(MAX_PATH / 2)
                ..path.ceil_char_boundary(path.len() - MAX_PATH / 2);
            path.replace_range(middle, "…");
        }
        Entry {
            path,
            what: outcome.what.clone(),
            time: SystemTime::now(),
        }
    }

    fn to_json(&self) -> Value {
        let time =
            humantime::format_rfc3339_seconds(self.time.max(SystemTime::UNIX_EPOCH)).to_string();
        match &self.what {
            What::Done(action) | What::Planned(action) => json!({
                "action": action.deed, "path": self.path, "reason": action.reason, "bytes": action.bytes, "time": time,
            }),
            What::Finding(error) | What::Note(error) => json!({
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
    open: BTreeMap<Key, (Entry, u64)>,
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
    done: VecDeque<Entry>,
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

    pub fn enter(&mut self, outcome: Outcome, entry: &Entry) -> Novelty {
        let (list, kind) = match &outcome.what {
            What::Finding(error) => (List::Findings, error.reason.name()),
            What::Note(error) => (List::Notes, error.reason.name()),
            What::Planned(action) => (List::Planned, action.deed.name()),
            What::Done(_) => {
                self.done.push_back(entry.clone());
                self.done
                    .drain(..self.done.len().saturating_sub(self.max_done));
                return Novelty::New;
            }
        };
        let book = self.books.entry((outcome.root, list)).or_default();
        let key = (entry.path.clone(), kind, outcome.subject);
        if let Some((known, epoch)) = book.open.get_mut(&key) {
            (known.what, *epoch) = (outcome.what, self.epoch);
            Novelty::Known
        } else if book.open.len() < MAX_OPEN {
            book.open.insert(key, (entry.clone(), self.epoch));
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
    pub fn end(&mut self, root: usize, epoch: u64) -> Vec<Entry> {
        let mut closed = Vec::new();
        for book in self.books_of(root) {
            closed.extend(
                book.open
                    .extract_if(.., |_, (_, raised)| *raised < epoch)
                    .map(|(_, (entry, _))| entry),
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
                .map(|(entry, _)| entry.to_json())
                .collect()
        };
        json!({
            "findings": list(List::Findings),
            "unlistedFindings": self.books(List::Findings).flat_map(|book| book.unlisted[1].values()).sum::<usize>(),
            "notes": list(List::Notes),
            "planned": list(List::Planned),
            "actions": self.done.iter().map(Entry::to_json).collect::<Vec<_>>(),
        })
    }
}
