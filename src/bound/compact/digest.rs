//! The kinds of error and warning among the dropped lines, in a table of bounded size.

use std::collections::HashMap;

use super::cluster::Names;
use super::priority::{Part, Priorities, Tier};
use super::repeats::Folded;
use super::severity::Severity;
use super::terms::{Term, terms};
use super::tokenizer::Tokenizer;

/// How many lines of context a kind may have.
const CONTEXT_LINES: usize = 6;
/// About what a kind or a line of context takes in memory beside its text.
const OVERHEAD: usize = 128;

/// Lines that differ only in numbers, ids, times and addresses.
#[derive(Clone)]
pub struct Template {
    /// The first of them.
    pub line: Box<[u8]>,
    pub context: Vec<Box<[u8]>>,
    pub terms: Box<[Term]>,
    pub severity: Severity,
    pub count: u64,
    /// Whether others of its family were evicted.
    pub spilled: bool,
    print: u64,
}

impl Template {
    fn weight(&self, part: Part) -> usize {
        match part {
            Part::Line => self.line.len() + size_of_val(&*self.terms) + OVERHEAD,
            Part::Context(depth) => self.context[depth].len() + OVERHEAD,
        }
    }
}

#[derive(Clone, Default)]
pub struct Digest {
    /// In the order of their first lines.
    pub kinds: Vec<Template>,
    by_print: HashMap<u64, usize>,
    /// Where to count a new kind of a family that takes no more, by its strain.
    floods: HashMap<u64, usize>,
    names: Names,
    weight: usize,
    limit: usize,
    /// Whether the next line may be context of the last kind.
    collecting: bool,
    words: Tokenizer,
    terms: Vec<Term>,
}

impl Digest {
    pub fn new(limit: usize) -> Digest {
        Digest {
            limit,
            ..Digest::default()
        }
    }

    /// Takes the next dropped line.
    pub fn note(&mut self, folded: Folded) {
        match folded.reading.severity {
            Some(severity) => self.trouble(&folded, severity),
            None if self.collecting => self.context(folded.line),
            None => return,
        }
        if self.weight > self.capacity() * 3 / 2 {
            self.evict();
        }
    }

    /// The next line did not follow the last one.
    pub fn interrupt(&mut self) {
        self.collecting = false;
    }

    /// What eviction leaves. It holds all that could be shown, unless lines are very short.
    fn capacity(&self) -> usize {
        2 * self.limit + (256 << 10)
    }

    fn trouble(&mut self, folded: &Folded, severity: Severity) {
        let (line, print) = (folded.line, folded.reading.print);
        let known = self.by_print.get(&print).copied().or_else(|| {
            terms(line, &mut self.words, severity as u32, &mut self.terms);
            self.floods.get(&self.names.strain(&self.terms)).copied()
        });
        self.collecting = known.is_none();
        if let Some(index) = known {
            let count = &mut self.kinds[index].count;
            *count = count.saturating_add(folded.count);
            return;
        }
        let kind = Template {
            line: line.into(),
            context: Vec::new(),
            terms: self.terms.as_slice().into(),
            severity,
            count: folded.count,
            spilled: false,
            print,
        };
        self.weight += kind.weight(Part::Line);
        self.by_print.insert(print, self.kinds.len());
        self.kinds.push(kind);
    }

    fn context(&mut self, line: &[u8]) {
        let Some(kind) = self.kinds.last_mut() else {
            return;
        };
        // Go leaves a line empty between a panic and its trace.
        if line.trim_ascii().is_empty() {
            self.collecting = kind.context.len() < 2;
            return;
        }
        let above = kind.context.last().unwrap_or(&kind.line);
        self.collecting = kind.context.len() < CONTEXT_LINES && continues(above, line);
        if self.collecting {
            kind.context.push(line.into());
            self.weight += kind.weight(Part::Context(kind.context.len() - 1));
        }
    }

    /// Keeps what has the best claim to room. The rest is counted with its nearest kin.
    fn evict(&mut self) {
        let claims = Priorities::new(&self.kinds, self.limit);
        // For each kind, how many lines stay: its own and then its context.
        let mut kept = vec![0; self.kinds.len()];
        self.weight = 0;
        for claim in &claims.order {
            let weight = self.kinds[claim.kind].weight(claim.part);
            if claims.may_follow(claim, &kept) && self.weight + weight <= self.capacity() {
                self.weight += weight;
                kept[claim.kind] += 1;
            }
        }
        let counts = claims.counts(&self.kinds, &kept);
        for (index, kin) in claims.kin.iter().enumerate() {
            self.kinds[index].count = counts[index];
            self.kinds[kin.head].spilled |= kept[index] == 0;
        }
        let mut flooded = vec![false; kept.len()];
        for claim in claims
            .order
            .iter()
            .filter(|claim| claim.tier == Tier::Flood)
        {
            flooded[claims.kin[claim.kind].head] = true;
        }
        self.collecting &= kept.last().is_some_and(|&lines| lines > 0);
        self.by_print.clear();
        self.floods.clear();
        let mut old = 0;
        self.kinds.retain_mut(|kind| {
            let (lines, index) = (kept[old], self.by_print.len());
            if lines > 0 {
                kind.context.truncate(lines - 1);
                self.by_print.insert(kind.print, index);
                let kin = &claims.kin[old];
                if flooded[kin.head] && kin.parent == old {
                    self.floods.insert(kin.strain, index);
                }
            }
            old += 1;
            lines > 0
        });
        self.names = claims.names;
    }
}

/// Whether `line` carries on from the line `above`, as a trace or an explanation does.
fn continues(above: &[u8], line: &[u8]) -> bool {
    let text = line.trim_ascii_end();
    let start = &text[..text.len().min(64)];
    let has = |part: &str| memchr::memmem::find(start, part.as_bytes()).is_some();
    let openings = [
        " ",
        "\t",
        "goroutine ",
        "[signal ",
        "created by ",
        "stack backtrace",
        "Caused by",
        "caused by",
        "note:",
        "help:",
        "hint:",
        "* ",
        "- ",
        "Require stack:",
    ];
    let go_frame = text.ends_with(b")")
        && (text.split(|&byte| byte == b'(').next()).is_some_and(|name| !name.contains(&b' '));
    let new_record = text.starts_with(b"{")
        || start
            .windows(5)
            .any(|time| matches!(time, [b'0'..=b'9', b':', b'0'..=b'9', b'0'..=b'9', b':']));
    openings.iter().any(|opening| text.starts_with(opening.as_bytes()))
        // Behind a time: a Java frame, and kapp's reason.
        || has("\tat ")
        || has("  ^ ")
        // A compiler's quotation of the source.
        || text.iter().find(|byte| !byte.is_ascii_digit() && **byte != b' ') == Some(&b'|')
        || !new_record && (go_frame || above.trim_ascii_end().ends_with(b":"))
}
