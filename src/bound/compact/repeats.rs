//! The lines before the word-for-word tail, with their runs folded.
//!
//! A run is one line, or a cycle of a few, that comes three times or more in a row. Lines that
//! are only near each other stay apart, so that the order of events stays true.

use std::collections::VecDeque;

use super::marks::{CountCost, Mark, Tally};
use super::severity::Reading;
use crate::bound::{Budget, Measure, Notice};

const LONGEST_CYCLE: usize = 8;

/// A real line and how many it stands for.
pub struct Folded<'a> {
    pub line: &'a [u8],
    pub reading: Reading,
    pub count: u64,
}

#[derive(Clone)]
struct Entry {
    reading: Reading,
    count: u64,
    len: u32,
    cost: u32,
}

#[derive(Clone)]
pub struct Repeats {
    entries: VecDeque<Entry>,
    /// The lines of `entries`, from `start` on.
    text: Vec<u8>,
    start: usize,
    notice: Notice,
    measure: Measure,
    count_cost: CountCost,
    cost: usize,
    /// The prints of the latest lines, newest first, of which `fresh` may start a run.
    recent: [u64; LONGEST_CYCLE],
    fresh: usize,
    /// For each period, how many lines in a row were like the one that far before.
    echoes: [usize; LONGEST_CYCLE],
    /// The period of the run that the last entries stand for, or 0.
    period: usize,
    /// How far from the last entry the latest line was counted.
    latest: usize,
}

impl Repeats {
    /// Counts bytes, which is quicker, until [`Repeats::measure_by`].
    pub fn new(notice: Notice) -> Repeats {
        Repeats {
            entries: VecDeque::new(),
            text: Vec::new(),
            start: 0,
            notice,
            measure: Measure::Raw,
            count_cost: CountCost::new(Mark::Times, notice, Measure::Raw),
            cost: 0,
            recent: [0; LONGEST_CYCLE],
            fresh: 0,
            echoes: [0; LONGEST_CYCLE],
            period: 0,
            latest: 0,
        }
    }

    pub fn measure_by(&mut self, measure: Measure) {
        self.measure = measure;
        self.count_cost = CountCost::new(Mark::Times, self.notice, measure);
        self.cost = 0;
        let mut text = &self.text[self.start..];
        for entry in &mut self.entries {
            let (line, rest) = text.split_at(entry.len as usize);
            entry.cost = measure.cost(line) as u32;
            self.cost += entry.cost as usize + self.count_cost.of(entry.count);
            text = rest;
        }
    }

    pub fn cost(&self) -> usize {
        self.cost
    }

    /// Whether it holds more than could be shown, or more tiny lines than are worth the memory.
    pub fn overflows(&self, budget: Budget) -> bool {
        let hold = budget.limit + (64 << 10);
        self.cost > hold || self.entries.len() > hold / 16
    }

    pub fn push(&mut self, line: &[u8], reading: Reading) {
        if self.period > 0 {
            let next = self.latest.checked_sub(1).unwrap_or(self.period - 1);
            if self.entries[self.entries.len() - 1 - next].reading == reading {
                self.latest = next;
                return self.repeat(1);
            }
            self.interrupt();
        }
        let cost = self.measure.cost(line);
        self.text.extend_from_slice(line);
        self.entries.push_back(Entry {
            reading,
            count: 1,
            len: line.len() as u32,
            cost: cost as u32,
        });
        self.cost += cost;
        self.latest = 0;
        for (back, echoes) in self.echoes.iter_mut().enumerate() {
            let again = (back < self.fresh) & (self.recent[back] == reading.print);
            *echoes = (*echoes + 1) * usize::from(again);
        }
        self.recent.copy_within(..LONGEST_CYCLE - 1, 1);
        self.recent[0] = reading.print;
        self.fresh += 1;
        if self.echoes != [0; LONGEST_CYCLE]
            && let Some(period) = (1..=LONGEST_CYCLE).find(|&period| self.worth_folding(period))
        {
            self.fold(period);
        }
    }

    /// Counts the latest line `more` times again.
    pub fn repeat(&mut self, more: u64) {
        if let Some(index) = self.entries.len().checked_sub(1 + self.latest) {
            self.add(index, more);
        }
    }

    /// No run goes on past this point.
    pub fn interrupt(&mut self) {
        (self.period, self.fresh, self.echoes) = (0, 0, [0; LONGEST_CYCLE]);
    }

    /// Takes the oldest line out.
    pub fn pop(&mut self) -> Option<Folded<'_>> {
        if self.entries.len() <= self.period {
            self.interrupt();
        }
        let entry = self.entries.pop_front()?;
        self.cost -= entry.cost as usize + self.count_cost.of(entry.count);
        if self.start > self.text.len() / 2 {
            self.text.drain(..self.start);
            self.start = 0;
        }
        let start = self.start;
        self.start += entry.len as usize;
        Some(Folded {
            line: &self.text[start..self.start],
            reading: entry.reading,
            count: entry.count,
        })
    }

    /// Writes the lines and their counts, and says how much of that is real.
    pub fn write(&self, out: &mut Vec<u8>) -> Tally {
        let mut at = self.start;
        for entry in &self.entries {
            out.extend_from_slice(&self.text[at..][..entry.len as usize]);
            at += entry.len as usize;
            if entry.count > 1 {
                out.extend(Mark::Times(entry.count).line(self.notice));
            }
        }
        Tally {
            lines: self.entries.len() as u64,
            bytes: (at - self.start) as u64,
        }
    }

    fn add(&mut self, index: usize, more: u64) {
        let count = &mut self.entries[index].count;
        self.cost -= self.count_cost.of(*count);
        *count = count.saturating_add(more);
        self.cost += self.count_cost.of(*count);
    }

    /// Whether there have been three rounds, and the repeats are longer than their counts.
    fn worth_folding(&self, period: usize) -> bool {
        let echoes = self.echoes[period - 1];
        echoes >= 2 * period && echoes + period <= self.entries.len() && {
            let repeats = self.entries.iter().rev().take(echoes);
            repeats.map(|entry| entry.cost as usize).sum::<usize>()
                > period * self.count_cost.of(10)
        }
    }

    fn fold(&mut self, period: usize) {
        let echoes = self.echoes[period - 1];
        let first = self.entries.len() - echoes - period;
        for echo in (0..echoes).rev() {
            if let Some(entry) = self.entries.pop_back() {
                self.text.truncate(self.text.len() - entry.len as usize);
                self.cost -= entry.cost as usize + self.count_cost.of(entry.count);
                self.add(first + echo % period, entry.count);
            }
        }
        self.period = period;
        self.latest = period - 1 - (echoes - 1) % period;
    }
}
