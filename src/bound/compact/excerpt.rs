//! The digest as text: a greedy choice among the failure's lines and the kinds, in input order.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::digest::{Digest, Ranked, Tier};
use super::failure::Failure;
use super::marks::{CountCost, LONGEST_LINE, Mark, Tally, clip};
use super::queue::Line;
use super::severity::Verdict;
use crate::bound::Budget;

/// The room of the failure that ended a run, before any other error has some.
const LEAST_FAILURE: usize = 3000;
/// Context is never worth more than this.
const CONTEXT_WIDTH: usize = 512;

type CountMark = fn(u64) -> Mark;

pub struct Excerpt {
    pub text: Vec<u8>,
    /// How much of `text` is real.
    pub shown: Tally,
}

impl Excerpt {
    /// What is most worth showing of the lines before number `end`, for a cost of `room`.
    pub fn new(digest: &Digest, failure: &Failure, end: u64, budget: Budget, room: usize) -> Self {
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
        let errors = choice.fit(&ranked, room);
        // The failure's room before errors, before warnings, and after both. It yields to the
        // other errors, unless they are too many or a runner blames it.
        let first = match (failure.verdict, errors) {
            (None, Some(errors)) => (room - errors).min(room / 8),
            (None, None) => room / 4,
            (Some(Verdict::Run), Some(errors)) => (room - errors).max(LEAST_FAILURE),
            _ => (room * 3 / 4).max(LEAST_FAILURE),
        };
        let (second, last) = match failure.verdict {
            Some(_) => (room * 7 / 8, room),
            // It is worth the room of later lines only if it runs into them.
            None if failure.span.end > end => (0, room * 2 / 3),
            None => (0, 0),
        };
        if failure.verdict.is_some() || errors.is_none() {
            by_nearness(&mut ranked, &failure.span);
            choice.mark = Mark::TerseTimes;
        }
        let block = || failure.lines.iter().filter(|(line, _)| line.number < end);
        let tier = |tier| ranked.iter().filter(move |(rank, _)| rank.tier == tier);
        for (share, next) in [
            (first.min(room * 9 / 10), Tier::Error),
            (second, Tier::Warning),
        ] {
            choice.add_block(block(), share);
            choice.add_kinds(tier(next), room);
            choice.add_context(tier(next), room);
        }
        choice.add_block(block(), last);
        // A flood says little that is new, so it leaves most of the limit to the end.
        choice.add_kinds(tier(Tier::Flood), room.min(budget.limit / 3));
        choice.write(digest, &ranked)
    }
}

/// Puts the first error of the `failure` first, and the clean-up after it last. Among equals, the
/// longer the run went on after an error, the later it is.
fn by_nearness(ranked: &mut [Ranked], failure: &Range<u64>) {
    let mut numbers = ranked.iter().map(|(_, entry)| entry.line.number);
    let first = numbers.find(|number| failure.contains(number));
    ranked.sort_by_key(|(rank, entry)| {
        let at = entry.line.number;
        (Some(at) != first, at >= failure.end, *rank, Reverse(at))
    });
}

struct Choice<'a> {
    /// By number.
    lines: BTreeMap<u64, Cow<'a, [u8]>>,
    /// For each kind of trouble that is shown: the number of its first line there, and how many.
    shown: FxHashMap<u64, (u64, u64)>,
    /// The highest count that each kind can end up with.
    counts: FxHashMap<u64, u64>,
    cost: usize,
    /// How counts are written, and how much is kept of a kind's line.
    mark: CountMark,
    width: usize,
    budget: Budget,
}

impl<'a> Choice<'a> {
    /// Shortens counts and lines until the errors fit in `room`, and says what they then cost.
    fn fit(&mut self, ranked: &[Ranked], room: usize) -> Option<usize> {
        // Variants are worth shorter counts, but not shorter lines.
        let styles: [(CountMark, usize, bool); _] = [
            (Mark::Times, LONGEST_LINE, true),
            (Mark::TerseTimes, LONGEST_LINE, true),
            (Mark::Times, LONGEST_LINE, false),
            (Mark::TerseTimes, 1024, false),
            (Mark::TerseTimes, 512, false),
            (Mark::TerseTimes, 256, false),
        ];
        styles.into_iter().find_map(|(mark, width, variants)| {
            (self.mark, self.width) = (mark, width);
            let counts =
                |it: &&Ranked| it.0.tier == Tier::Error && (variants || it.0.is_distinct());
            ranked.iter().filter(counts).try_fold(0, |sum, (_, entry)| {
                let text = clip(&entry.text, width, self.budget.notice);
                let cost = self.budget.measure.cost(&text) + self.count_cost(entry.line);
                Some(sum + cost).filter(|&sum| sum <= room)
            })
        })
    }

    fn count_cost(&self, line: Line) -> usize {
        match self.counts.get(&line.reading.kind) {
            Some(&count @ 2..) => CountCost::new(self.mark, self.budget).of(count),
            _ => 0,
        }
    }

    /// Adds a line if the whole then costs at most `room`, and says whether it is there.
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

    /// The same for a line that was read. The first of each kind pays for the count.
    fn add_counted(&mut self, line: Line, text: &'a [u8], width: usize, room: usize) {
        let known = self.shown.contains_key(&line.reading.kind);
        let count_cost = if known { 0 } else { self.count_cost(line) };
        if !self.lines.contains_key(&line.number)
            && self.add(line.number, text, width, count_cost, room)
        {
            let shown = self.shown.entry(line.reading.kind).or_insert((u64::MAX, 0));
            *shown = (shown.0.min(line.number), shown.1 + 1);
        }
    }

    fn add_block(&mut self, block: impl Iterator<Item = &'a (Line, Box<[u8]>)>, room: usize) {
        block.for_each(|(line, text)| self.add_counted(*line, text, LONGEST_LINE, room));
    }

    fn add_kinds(&mut self, kinds: impl Iterator<Item = &'a Ranked<'a>>, room: usize) {
        for (_, entry) in kinds {
            if !self.shown.contains_key(&entry.line.reading.kind) {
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
        let mut below = FxHashMap::default();
        for (kind, (number, shown)) in self.shown {
            below.insert(
                number,
                counts.get(&kind).unwrap_or(&0).saturating_sub(shown - 1),
            );
        }
        let mut text = Vec::with_capacity(self.cost);
        let mut shown = Tally::default();
        for (number, line) in &self.lines {
            text.extend_from_slice(line);
            shown = shown.plus(Tally::of_lines(line));
            if let Some(&count @ 2..) = below.get(number) {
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
        let own = entry.line.reading.kind;
        let relative = digest.relative(entry).filter(|_| !shown(own));
        for kind in [own].into_iter().chain(relative) {
            let count = counts.entry(kind).or_default();
            *count = count.saturating_add(entry.line.count);
        }
    }
    counts
}
