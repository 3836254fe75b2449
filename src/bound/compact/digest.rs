//! The kinds of error and warning among the dropped lines, in a table of bounded size.

use rustc_hash::FxHashMap;

use super::cluster::{Clusters, Membership, News};
use super::queue::Line;
use super::reader::{message, uncoloured};
use super::severity::Severity;

/// How many lines of context a kind may have.
const CONTEXT_LINES: usize = 6;
/// A group this large is not made by the messages that a program has in its source.
const LEAST_FLOOD: usize = 32;

/// The first line of a kind, which counts the others.
#[derive(Clone)]
pub struct Entry {
    pub line: Line,
    pub text: Box<[u8]>,
    /// The lines of a trace or a hint below it, by number.
    pub context: Vec<(u64, Box<[u8]>)>,
    member: Membership,
}

impl Entry {
    fn memory(&self) -> usize {
        let context = self.context.iter().map(|(_, text)| text.len() + 48);
        size_of::<Entry>() + 32 + self.text.len() + context.sum::<usize>()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    Error,
    Warning,
    /// The later members of a group that is too large for any digest.
    Flood,
}

/// The lowest gets room first. How often a kind came plays no part, so none crowds out a rare one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub tier: Tier,
    news: News,
    likeness: u32,
    severity: Option<Severity>,
}

impl Rank {
    /// Whether it is likely to be no variant of another kind.
    pub fn is_distinct(self) -> bool {
        self.news == News::Phrase || self.news == News::Word && self.likeness == 0
    }
}

pub type Ranked<'a> = (Rank, &'a Entry);

#[derive(Clone)]
pub struct Digest {
    /// In the order of the input.
    entries: Vec<Entry>,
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
        match line.reading.severity {
            Some(severity) => self.trouble(line, text, severity),
            None if self.collecting => self.context(line.number, text),
            None => return,
        }
        if self.bytes > self.limit * 3 / 2 + (256 << 10) {
            self.evict();
        }
    }

    /// The next line did not follow the last one.
    pub fn interrupt(&mut self) {
        self.collecting = false;
    }

    /// Best first, and then in the order of the input.
    pub fn ranked(&self) -> Vec<Ranked<'_>> {
        let rank = |entry: &Entry| self.rank(entry.line, entry.member);
        let mut ranked: Vec<_> = self.entries.iter().map(|it| (rank(it), it)).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked
    }

    /// The kind that counts an entry that gets no room. Few that are alike may be unrelated.
    pub fn relative(&self, entry: &Entry) -> Option<u64> {
        let many = self.clusters.size(entry.member) > 4;
        entry.member.relative.filter(|_| many)
    }

    pub fn memory(&self) -> usize {
        let spare = self.entries.capacity() - self.entries.len();
        self.bytes + spare * size_of::<Entry>() + self.clusters.memory()
    }

    /// How many lines like this one are too many for any digest.
    fn flood(&self, line: Line) -> u32 {
        (self.limit * 3 / 4 / line.len).max(LEAST_FLOOD) as u32
    }

    fn rank(&self, line: Line, member: Membership) -> Rank {
        let tier = match line.reading.is_error() {
            _ if self.clusters.size(member) > self.flood(line) => Tier::Flood,
            true => Tier::Error,
            false => Tier::Warning,
        };
        Rank {
            tier,
            news: member.news,
            likeness: self.clusters.likeness(member),
            severity: line.reading.severity,
        }
    }

    fn trouble(&mut self, line: Line, text: &[u8], severity: Severity) {
        self.collecting = false;
        let kind = line.reading.kind;
        if self.count(Some(kind), line.count) {
            return;
        }
        let member = self.clusters.add(text, kind, severity, self.flood(line));
        if self.cutoff.is_some_and(|it| self.rank(line, member) >= it) {
            self.count(member.relative, line.count);
            return;
        }
        let entry = Entry {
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

    /// Counts `more` lines with `kind`, and says whether that is in the table.
    fn count(&mut self, kind: Option<u64>, more: u64) -> bool {
        let Some(&index) = kind.and_then(|kind| self.by_kind.get(&kind)) else {
            return false;
        };
        let count = &mut self.entries[index].line.count;
        *count = count.saturating_add(more);
        true
    }

    fn context(&mut self, number: u64, text: &[u8]) {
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

    /// Frees a quarter of the table: context first if that is most of it, or else the worst kinds.
    fn evict(&mut self) {
        let room = self.bytes * 3 / 4;
        let mut order: Vec<_> = (self.entries.iter().enumerate())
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
        let kinds = self.entries.iter().map(|entry| entry.line.reading.kind);
        self.by_kind = kinds.zip(0..).collect();
        self.collecting = false;
    }
}

/// Whether `line` carries on from the line `above`, as a trace or an explanation does.
fn continues(above: &[u8], line: &[u8]) -> bool {
    const OPENINGS: &str = " |\t|goroutine |[signal |created by |stack backtrace|Caused by|\
                            caused by|note:|help:|hint:|* |- |Require stack:";
    let text = line.trim_ascii_end();
    let start = &text[..text.len().min(64)];
    let has = |part: &[u8; 4]| start.windows(4).any(|window| window == part);
    let go_frame = text.ends_with(b")")
        && (text.split(|&byte| byte == b'(').next()).is_some_and(|name| !name.contains(&b' '));
    let is_time = |at: &[u8]| matches!(at, [b'0'..=b'9', b':', b'0'..=b'9', b'0'..=b'9', b':']);
    let new_record = text.starts_with(b"{") || start.windows(5).any(is_time);
    OPENINGS.as_bytes().split(|&byte| byte == b'|').any(|opening| text.starts_with(opening))
        // Behind a time: a Java frame, and kapp's reason.
        || has(b"\tat ")
        || has(b"  ^ ")
        // A compiler's quotation of the source.
        || text.iter().find(|byte| !byte.is_ascii_digit() && **byte != b' ') == Some(&b'|')
        || !new_record && (go_frame || above.trim_ascii_end().ends_with(b":"))
}
