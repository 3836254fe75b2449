//! The lines before the word-for-word tail, run-length encoded.
//!
//! A run is one line, or a cycle of a few, that comes three times or more in a row. Lines that
//! are only near each other stay apart, so that the order of events stays true.

use super::marks::{CountCost, Mark};
use super::queue::{Line, LineQueue};
use crate::bound::{Budget, Measure, Notice};

const LONGEST_CYCLE: usize = 8;

#[derive(Clone)]
pub struct Repeats {
    pub queue: LineQueue,
    /// The cost of the lines and their counts.
    pub cost: usize,
    notice: Notice,
    measure: Measure,
    count_cost: CountCost,
    /// The kinds of the latest lines, newest first, as far as they may start a run.
    recent: [u64; LONGEST_CYCLE],
    /// For each period, how many lines in a row were like the one that far before.
    echoes: [usize; LONGEST_CYCLE],
    /// The period of the run that the last lines stand for, or 0.
    period: usize,
    /// How far from the last line the latest one was counted.
    latest: usize,
}

/// In `recent`, no line.
const NO_KIND: u64 = u64::MAX;

impl Repeats {
    pub fn new(budget: Budget) -> Repeats {
        Repeats {
            queue: LineQueue::default(),
            cost: 0,
            notice: budget.notice,
            measure: budget.measure,
            count_cost: CountCost::new(Mark::Times, budget),
            recent: [NO_KIND; LONGEST_CYCLE],
            echoes: [0; LONGEST_CYCLE],
            period: 0,
            latest: 0,
        }
    }

    pub fn push(&mut self, line: Line, text: &[u8]) {
        if self.period > 0 {
            let next = self.latest.checked_sub(1).unwrap_or(self.period - 1);
            if self.queue.lines[self.queue.lines.len() - 1 - next].reading == line.reading {
                self.latest = next;
                return self.repeat(1);
            }
            self.interrupt();
        }
        self.queue.push(line, text);
        self.cost += self.measure.cost(text);
        self.latest = 0;
        let mut due = false;
        let mut kind = line.reading.kind;
        for back in 0..LONGEST_CYCLE {
            let again = self.recent[back] == line.reading.kind;
            self.echoes[back] = (self.echoes[back] + 1) * usize::from(again);
            due |= self.echoes[back] > 2 * back + 1;
            kind = std::mem::replace(&mut self.recent[back], kind);
        }
        if due && let Some(period) = (1..=LONGEST_CYCLE).find(|&it| self.worth_folding(it)) {
            self.fold(period);
        }
    }

    /// Counts the latest line `more` times again.
    pub fn repeat(&mut self, more: u64) {
        if let Some(index) = self.queue.lines.len().checked_sub(1 + self.latest) {
            self.add(index, more);
        }
    }

    /// No run goes on past this point.
    pub fn interrupt(&mut self) {
        self.period = 0;
        self.recent = [NO_KIND; LONGEST_CYCLE];
    }

    /// Takes the oldest line out.
    pub fn pop(&mut self) -> Option<(Line, &[u8])> {
        if self.queue.lines.len() <= self.period {
            self.interrupt();
        }
        let (line, text) = self.queue.pop_front()?;
        self.cost -= self.measure.cost(text) + self.count_cost.of(line.count);
        Some((line, text))
    }

    /// Writes the lines and their counts.
    pub fn write(&self, out: &mut Vec<u8>) {
        for (line, text) in self.queue.iter() {
            out.extend_from_slice(text);
            if line.count > 1 {
                out.extend(Mark::Times(line.count).line(self.notice));
            }
        }
    }

    fn add(&mut self, index: usize, more: u64) {
        let count = &mut self.queue.lines[index].count;
        self.cost -= self.count_cost.of(*count);
        *count = count.saturating_add(more);
        self.cost += self.count_cost.of(*count);
    }

    /// The cost of the text of the last `count` lines.
    fn cost_of_last(&self, count: usize) -> usize {
        let lines = self.queue.lines.iter().rev().take(count);
        let len: usize = lines.map(|line| line.len).sum();
        let text = self.queue.text();
        self.measure.cost(&text[text.len() - len..])
    }

    /// Whether there have been three rounds, and the repeats are longer than their counts.
    fn worth_folding(&self, period: usize) -> bool {
        let echoes = self.echoes[period - 1];
        echoes >= 2 * period
            && echoes + period <= self.queue.lines.len()
            && self.cost_of_last(echoes) > period * self.count_cost.of(10)
    }

    fn fold(&mut self, period: usize) {
        let echoes = self.echoes[period - 1];
        let kept = self.queue.lines.len() - echoes;
        self.cost -= self.cost_of_last(echoes);
        for echo in 0..echoes {
            let count = self.queue.lines[kept + echo].count;
            self.cost -= self.count_cost.of(count);
            self.add(kept - period + echo % period, count);
        }
        self.queue.truncate(kept);
        self.period = period;
        self.latest = period - 1 - (echoes - 1) % period;
    }
}
