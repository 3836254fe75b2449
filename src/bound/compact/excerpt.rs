//! Chooses the lines of the digest from the failure's lines and the kinds, and writes them.
//!
//! The choice is greedy: the best line that still fits is taken next. That can leave a little room
//! unused, but it is fast enough for `layout` to repeat it several times.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::digest::{Digest, Ranked, Tier};
use super::failure::FailedCommand;
use super::marks::{Amount, CountCost, LONGEST_LINE, Mark, clip};
use super::queue::Line;
use super::severity::RunVerdict;
use crate::bound::Budget;

/// The failure that ended a run gets at least this much room, before any other error gets some.
const LEAST_FAILURE: usize = 3000;
/// A line of context is clipped to this many bytes.
const CONTEXT_WIDTH: usize = 512;

/// One of the two ways to write a count.
type CountMark = fn(u64) -> Mark;

pub struct Excerpt {
    pub text: Vec<u8>,
    /// How much of `text` comes from the input, and is not a mark.
    pub shown: Amount,
}

impl Excerpt {
    /// The best of the lines before line number `end`, at a cost of at most `room`.
    pub fn new(
        digest: &Digest,
        failure: &FailedCommand,
        end: u64,
        budget: Budget,
        room: usize,
    ) -> Self {
        let mut ranked = digest.ranked();
        let mut choice = Choice {
            lines: BTreeMap::new(),
            shown: FxHashMap::default(),
            counts: counts(digest, &ranked, |_| false),
            cost: 0,
            mark: Mark::Times,
            width: LONGEST_LINE,
            budget,
        };
        let cost_of_errors = choice.choose_style(&ranked, room);
        // The failure's lines are added in three rounds. Each has a total that it may fill.
        // In the first, the failure leaves room for all other errors, unless they do not fit anyway
        // or a CI runner gave the verdict.
        let before_errors = match (failure.verdict, cost_of_errors) {
            (None, Some(errors)) => (room - errors).min(room / 8),
            (None, None) => room / 4,
            (Some(RunVerdict::Run), Some(errors)) => (room - errors).max(LEAST_FAILURE),
            _ => (room * 3 / 4).max(LEAST_FAILURE),
        };
        let (before_warnings, at_last) = match failure.verdict {
            Some(_) => (room * 7 / 8, room),
            // Without a verdict, it gets more only if it reaches into the lines after the digest.
            None if failure.span.end > end => (0, room * 2 / 3),
            None => (0, 0),
        };
        if failure.verdict.is_some() || cost_of_errors.is_none() {
            sort_by_nearness(&mut ranked, &failure.span);
            choice.mark = Mark::TerseTimes;
        }
        let block = || failure.lines.iter().filter(|(line, _)| line.number < end);
        let tier = |tier| ranked.iter().filter(move |(rank, _)| rank.tier == tier);
        for (share, next) in [
            (before_errors.min(room * 9 / 10), Tier::Error),
            (before_warnings, Tier::Warning),
        ] {
            choice.add_block(block(), share);
            choice.add_kinds(tier(next), room);
            choice.add_context(tier(next), room);
        }
        choice.add_block(block(), at_last);
        // A flood says little that is new, so it leaves most of the limit to the end.
        choice.add_kinds(tier(Tier::Flood), room.min(budget.limit / 3));
        choice.write(digest, &ranked)
    }
}

/// Puts the best error within the `failure` first, and the errors of the clean-up after it last.
/// Of two errors with the same rank, the later one comes first: it is nearer to the failure.
fn sort_by_nearness(ranked: &mut [Ranked], failure: &Range<u64>) {
    let mut numbers = ranked.iter().map(|(_, entry)| entry.line.number);
    let first = numbers.find(|number| failure.contains(number));
    ranked.sort_by_key(|(rank, entry)| {
        let at = entry.line.number;
        (Some(at) != first, at >= failure.end, *rank, Reverse(at))
    });
}

/// The lines that were chosen so far.
struct Choice<'a> {
    /// By line number.
    lines: BTreeMap<u64, Cow<'a, [u8]>>,
    /// For each kind that is shown: the number of its first shown line, and how many are shown.
    shown: FxHashMap<u64, (u64, u64)>,
    /// The highest count that each kind can end up with.
    counts: FxHashMap<u64, u64>,
    cost: usize,
    /// How counts are written.
    mark: CountMark,
    /// How many bytes are kept of a kind's line.
    width: usize,
    budget: Budget,
}

impl<'a> Choice<'a> {
    /// Sets `mark` and `width` to the most generous style in which the errors fit in `room`, and
    /// returns their cost. If they never fit, it leaves the tersest style and returns `None`.
    fn choose_style(&mut self, ranked: &[Ranked], room: usize) -> Option<usize> {
        // The last column says whether variants of other errors must fit too. To show them, counts
        // may get shorter, but lines may not.
        let styles: [(CountMark, usize, bool); _] = [
            (Mark::Times, LONGEST_LINE, true),
            (Mark::TerseTimes, LONGEST_LINE, true),
            (Mark::Times, LONGEST_LINE, false),
            (Mark::TerseTimes, 1024, false),
            (Mark::TerseTimes, 512, false),
            (Mark::TerseTimes, 256, false),
        ];
        for (mark, width, with_variants) in styles {
            (self.mark, self.width) = (mark, width);
            if let Some(cost) = self.cost_of_errors(ranked, with_variants, room) {
                return Some(cost);
            }
        }
        None
    }

    /// What the errors cost in the current style. `None` if that is more than `room`.
    fn cost_of_errors(&self, ranked: &[Ranked], with_variants: bool, room: usize) -> Option<usize> {
        let mut cost = 0;
        for (rank, entry) in ranked {
            if rank.tier == Tier::Error && (with_variants || rank.is_distinct()) {
                let text = clip(&entry.text, self.width, self.budget.notice);
                cost += self.budget.measure.cost(&text) + self.count_cost(entry.line);
                if cost > room {
                    return None;
                }
            }
        }
        Some(cost)
    }

    fn count_cost(&self, line: Line) -> usize {
        match self.counts.get(&line.analysis.kind) {
            Some(&count @ 2..) => CountCost::new(self.mark, self.budget).of(count),
            _ => 0,
        }
    }

    /// Adds a line if the total, with `more` for its count, is then at most `room`. Returns whether
    /// the line is now chosen.
    fn add(&mut self, number: u64, text: &'a [u8], width: usize, more: usize, room: usize) -> bool {
        if self.lines.contains_key(&number) {
            return true;
        }
        let text = clip(text, width, self.budget.notice);
        let cost = self.cost + self.budget.measure.cost(&text) + more;
        if cost <= room {
            self.cost = cost;
            self.lines.insert(number, text);
        }
        cost <= room
    }

    /// The same for a line that has a kind. The first line of each kind also pays for its count.
    fn add_counted(&mut self, line: Line, text: &'a [u8], width: usize, room: usize) {
        let known = self.shown.contains_key(&line.analysis.kind);
        let count_cost = if known { 0 } else { self.count_cost(line) };
        if !self.lines.contains_key(&line.number)
            && self.add(line.number, text, width, count_cost, room)
        {
            let shown = self
                .shown
                .entry(line.analysis.kind)
                .or_insert((u64::MAX, 0));
            *shown = (shown.0.min(line.number), shown.1 + 1);
        }
    }

    fn add_block(&mut self, block: impl Iterator<Item = &'a (Line, Box<[u8]>)>, room: usize) {
        block.for_each(|(line, text)| self.add_counted(*line, text, LONGEST_LINE, room));
    }

    fn add_kinds(&mut self, kinds: impl Iterator<Item = &'a Ranked<'a>>, room: usize) {
        for (_, entry) in kinds {
            if !self.shown.contains_key(&entry.line.analysis.kind) {
                self.add_counted(entry.line, &entry.text, self.width, room);
            }
        }
    }

    /// Breadth first: every kind's first line of context comes before any kind's second.
    fn add_context(&mut self, kinds: impl Iterator<Item = &'a Ranked<'a>>, room: usize) {
        let width = self.width.min(CONTEXT_WIDTH);
        let shown = kinds.filter(|(_, entry)| self.lines.contains_key(&entry.line.number));
        let mut open: Vec<_> = shown.map(|(_, entry)| entry.context.iter()).collect();
        while !open.is_empty() {
            open.retain_mut(|context| {
                let next = context.next();
                next.is_some_and(|(number, text)| self.add(*number, text, width, 0, room))
            });
        }
    }

    fn write(self, digest: &Digest, ranked: &[Ranked]) -> Excerpt {
        let counts = counts(digest, ranked, |kind| self.shown.contains_key(&kind));
        // A kind's count stands below its first shown line, and leaves out the other shown ones.
        let mut count_below = FxHashMap::default();
        for (kind, (number, shown)) in self.shown {
            let count = counts.get(&kind).unwrap_or(&0);
            count_below.insert(number, count.saturating_sub(shown - 1));
        }
        let mut text = Vec::with_capacity(self.cost);
        let mut shown = Amount::default();
        for (number, line) in &self.lines {
            text.extend_from_slice(line);
            shown = shown.plus(Amount::of_lines(line));
            if let Some(&count @ 2..) = count_below.get(number) {
                text.extend((self.mark)(count).line(self.budget.notice));
            }
        }
        Excerpt { text, shown }
    }
}

/// The count of each kind, with those of its relatives that are not `shown`.
fn counts(digest: &Digest, ranked: &[Ranked], shown: impl Fn(u64) -> bool) -> FxHashMap<u64, u64> {
    let mut counts = FxHashMap::<u64, u64>::default();
    for (_, entry) in ranked {
        let own = entry.line.analysis.kind;
        let relative = if shown(own) {
            None
        } else {
            digest.relative(entry)
        };
        for kind in [own].into_iter().chain(relative) {
            let count = counts.entry(kind).or_default();
            *count = count.saturating_add(entry.line.count);
        }
    }
    counts
}
