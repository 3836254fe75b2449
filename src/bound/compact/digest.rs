//! Collects the kinds of error and warning among the dropped lines, one line for each kind.
//!
//! The table has a bounded size. When it is full, the kinds with the worst rank are forgotten, and
//! a later kind is admitted only if it ranks better than those.

use rustc_hash::FxHashMap;

use super::analyzer::{message, uncoloured};
use super::cluster::{Clusters, Membership, Novelty};
use super::queue::Line;
use super::severity::Severity;

/// How many lines of context a kind may have.
const CONTEXT_LINES: usize = 6;
/// A group of up to this many kinds is never a flood: a program may have that many similar
/// messages.
const LEAST_FLOOD: usize = 32;

/// One kind: its first line, with the count of all its lines.
#[derive(Clone)]
pub struct KindEntry {
    pub line: Line,
    pub text: Box<[u8]>,
    /// The lines of a trace or a hint below it, each with its line number.
    pub context: Vec<(u64, Box<[u8]>)>,
    member: Membership,
}

impl KindEntry {
    fn memory(&self) -> usize {
        let context = self.context.iter().map(|(_, text)| text.len() + 48);
        size_of::<KindEntry>() + 32 + self.text.len() + context.sum::<usize>()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    Error,
    Warning,
    /// A flood is a group with more kinds than the digest could show. This is any but its first.
    Flood,
}

/// The lowest rank gets room first. How often a kind occurred is not part of it, so that a frequent
/// error cannot push out a rare one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub tier: Tier,
    novelty: Novelty,
    similarity: u32,
    severity: Option<Severity>,
}

impl Rank {
    /// Whether it is probably a message of its own, and not a variant of another kind.
    pub fn is_distinct(self) -> bool {
        self.novelty == Novelty::Phrase || self.novelty == Novelty::Word && self.similarity == 0
    }
}

pub type Ranked<'a> = (Rank, &'a KindEntry);

#[derive(Clone)]
pub struct Digest {
    /// In the order of the input.
    entries: Vec<KindEntry>,
    by_kind: FxHashMap<u64, usize>,
    clusters: Clusters,
    /// The best rank that was ever evicted. A new kind must beat it, which keeps a flood cheap.
    cutoff: Option<Rank>,
    bytes: usize,
    limit: usize,
    /// Whether the next line may be context of the last entry.
    collecting: bool,
}

impl Digest {
    pub fn new(limit: usize) -> Digest {
        Digest {
            entries: Vec::new(),
            by_kind: FxHashMap::default(),
            clusters: Clusters::new(limit),
            cutoff: None,
            bytes: 0,
            limit,
            collecting: false,
        }
    }

    /// Takes the next dropped line.
    pub fn note(&mut self, line: Line, text: &[u8]) {
        match line.analysis.severity {
            Some(severity) => self.add_problem(line, text, severity),
            None if self.collecting => self.add_context(line.number, text),
            None => return,
        }
        if self.bytes > self.limit * 3 / 2 + (256 << 10) {
            self.evict();
        }
    }

    /// Says that there is a gap before the next line, so that line cannot be context.
    pub fn interrupt(&mut self) {
        self.collecting = false;
    }

    /// Best first, and then in the order of the input.
    pub fn ranked(&self) -> Vec<Ranked<'_>> {
        let rank = |entry: &KindEntry| self.rank(entry.line, entry.member);
        let mut ranked: Vec<_> = self.entries.iter().map(|it| (rank(it), it)).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked
    }

    /// The kind whose count includes this entry if the entry is not shown.
    pub fn relative(&self, entry: &KindEntry) -> Option<u64> {
        // A few similar kinds may be unrelated errors.
        if self.clusters.size(entry.member) <= 4 {
            return None;
        }
        entry.member.relative
    }

    pub fn memory(&self) -> usize {
        let spare = self.entries.capacity() - self.entries.len();
        self.bytes + spare * size_of::<KindEntry>() + self.clusters.memory()
    }

    /// The size above which a group of lines like this one is a flood.
    fn flood_size(&self, line: Line) -> u32 {
        (self.limit * 3 / 4 / line.len).max(LEAST_FLOOD) as u32
    }

    fn rank(&self, line: Line, member: Membership) -> Rank {
        let tier = if self.clusters.size(member) > self.flood_size(line) {
            Tier::Flood
        } else if line.analysis.is_error() {
            Tier::Error
        } else {
            Tier::Warning
        };
        Rank {
            tier,
            novelty: member.novelty,
            similarity: self.clusters.similarity(member),
            severity: line.analysis.severity,
        }
    }

    fn add_problem(&mut self, line: Line, text: &[u8], severity: Severity) {
        self.collecting = false;
        let kind = line.analysis.kind;
        if self.count(Some(kind), line.count) {
            return;
        }
        let member = self
            .clusters
            .add(text, kind, severity, self.flood_size(line));
        if self.cutoff.is_some_and(|it| self.rank(line, member) >= it) {
            self.count(member.relative, line.count);
            return;
        }
        let entry = KindEntry {
            line,
            text: text.into(),
            context: Vec::new(),
            member,
        };
        self.bytes += entry.memory();
        self.by_kind.insert(kind, self.entries.len());
        self.entries.push(entry);
        self.collecting = true;
    }

    /// Adds `more` to the count of `kind`. Returns false if that kind is not in the table.
    fn count(&mut self, kind: Option<u64>, more: u64) -> bool {
        let Some(&index) = kind.and_then(|kind| self.by_kind.get(&kind)) else {
            return false;
        };
        let count = &mut self.entries[index].line.count;
        *count = count.saturating_add(more);
        true
    }

    fn add_context(&mut self, number: u64, text: &[u8]) {
        let Some(entry) = self.entries.last_mut() else {
            return;
        };
        let line = uncoloured(message(text));
        // Go leaves a line empty between a panic and its trace.
        if line.trim_ascii().is_empty() {
            self.collecting = entry.context.len() < 2;
            return;
        }
        let above = entry.context.last().map_or(&entry.text, |(_, text)| text);
        self.collecting = entry.context.len() < CONTEXT_LINES && continues(above, &line);
        if self.collecting {
            self.bytes -= entry.memory();
            entry.context.push((number, text.into()));
            self.bytes += entry.memory();
        }
    }

    /// Frees at least a quarter of the table. The best entries stay whole, the next lose their
    /// context, and the worst are removed.
    fn evict(&mut self) {
        let room = self.bytes * 3 / 4;
        let mut order: Vec<_> = self
            .entries
            .iter()
            .enumerate()
            .map(|(index, entry)| (self.rank(entry.line, entry.member), index))
            .collect();
        order.sort_unstable();
        let mut evicted = vec![false; order.len()];
        self.bytes = 0;
        for (rank, index) in order {
            let entry = &mut self.entries[index];
            if self.bytes > room / 2 {
                entry.context = Vec::new();
            }
            evicted[index] = self.bytes > room;
            if evicted[index] {
                self.cutoff = Some(self.cutoff.map_or(rank, |cutoff| cutoff.min(rank)));
                let (relative, count) = (entry.member.relative, entry.line.count);
                self.count(relative, count);
            } else {
                self.bytes += entry.memory();
            }
        }
        let mut evicted = evicted.into_iter();
        self.entries.retain(|_| evicted.next() == Some(false));
        let kinds = self.entries.iter().map(|entry| entry.line.analysis.kind);
        self.by_kind = kinds.zip(0..).collect();
        self.collecting = false;
    }
}

/// How a line of a stack trace, or of a hint below an error, begins.
#[rustfmt::skip]
const CONTEXT_STARTS: [&str; 14] = [
    " ", "\t", "goroutine ", "[signal ", "created by ", "stack backtrace", "Caused by", "caused by",
    "note:", "help:", "hint:", "* ", "- ", "Require stack:",
];

/// Whether `line` continues the line `above`, as a stack trace or an explanation does.
fn continues(above: &[u8], line: &[u8]) -> bool {
    let text = line.trim_ascii_end();
    if CONTEXT_STARTS
        .iter()
        .any(|start| text.starts_with(start.as_bytes()))
    {
        return true;
    }
    // A Java frame and kapp's reason, which may stand behind a time.
    let start = &text[..text.len().min(64)];
    if start.windows(4).any(|at| at == b"\tat " || at == b"  ^ ") {
        return true;
    }
    // A compiler that quotes the source, as in `12 | let x`.
    if text
        .iter()
        .find(|byte| !byte.is_ascii_digit() && **byte != b' ')
        == Some(&b'|')
    {
        return true;
    }
    let is_time = |at: &[u8]| matches!(at, [b'0'..=b'9', b':', b'0'..=b'9', b'0'..=b'9', b':']);
    let is_new_record = text.starts_with(b"{") || start.windows(5).any(is_time);
    if is_new_record {
        return false;
    }
    let function = text.split(|&byte| byte == b'(').next().unwrap_or_default();
    let is_go_frame = text.ends_with(b")") && !function.contains(&b' ');
    is_go_frame || above.trim_ascii_end().ends_with(b":")
}
