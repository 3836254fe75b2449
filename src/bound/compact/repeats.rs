//! Holds the lines before the tail, and folds repeated ones into counts.
//!
//! Lines are of one *kind* if they differ only in numbers, ids, times and addresses. A *run* is one
//! kind, or a cycle of up to eight kinds, that occurs three or more times in a row. To *fold* a run
//! is to keep its first cycle, with a count on each line.
//!
//! Similar lines with others between them are not folded. That saves less room, but it keeps the
//! order of events true.

use super::marks::{CountCost, Mark};
use super::queue::{Line, LineQueue};
use crate::bound::{Budget, Measure, Notice};

const LONGEST_CYCLE: usize = 8;

#[derive(Clone)]
pub struct Repeats {
    pub queue: LineQueue,
    /// The size of the lines and their count marks, in bytes as `measure` counts them.
    pub cost: usize,
    notice: Notice,
    measure: Measure,
    count_cost: CountCost,
    /// The kinds of the latest lines, newest first, back to the last call of `interrupt`.
    recent: [u64; LONGEST_CYCLE],
    /// At index `n - 1`: how many lines in a row had the same kind as the line `n` before them.
    streaks: [usize; LONGEST_CYCLE],
    /// The length of the current run's cycle, or 0 outside a run. The last `period` lines of the
    /// queue are that cycle.
    period: usize,
    /// Which line of the queue stands for the latest input line, counted from the back (0 is last).
    latest: usize,
}

/// An empty place in `recent`.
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
            streaks: [0; LONGEST_CYCLE],
            period: 0,
            latest: 0,
        }
    }

    pub fn push(&mut self, line: Line, text: &[u8]) {
        if self.period > 0 {
            // A run goes on if this line is the next one of its cycle.
            let next = self.latest.checked_sub(1).unwrap_or(self.period - 1);
            if self.queue.lines[self.queue.lines.len() - 1 - next].analysis == line.analysis {
                self.latest = next;
                return self.repeat(1);
            }
            self.interrupt();
        }
        self.queue.push(line, text);
        self.cost += self.measure.cost(text);
        self.latest = 0;
        // Update each streak, and shift this line into `recent`. This loop has no branches.
        let mut may_fold = false;
        let mut kind = line.analysis.kind;
        for back in 0..LONGEST_CYCLE {
            let again = self.recent[back] == line.analysis.kind;
            self.streaks[back] = (self.streaks[back] + 1) * usize::from(again);
            may_fold |= self.streaks[back] > 2 * back + 1;
            kind = std::mem::replace(&mut self.recent[back], kind);
        }
        if may_fold && let Some(period) = (1..=LONGEST_CYCLE).find(|&it| self.worth_folding(it)) {
            self.fold(period);
        }
    }

    /// Adds `more` to the count of the latest line.
    pub fn repeat(&mut self, more: u64) {
        if let Some(index) = self.queue.lines.len().checked_sub(1 + self.latest) {
            self.add(index, more);
        }
    }

    /// Ends the current run, and forgets the recent kinds so that no run spans this point.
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

    /// The size of the text of the last `count` lines.
    fn cost_of_last(&self, count: usize) -> usize {
        let lines = self.queue.lines.iter().rev().take(count);
        let len: usize = lines.map(|line| line.len).sum();
        let text = self.queue.text();
        self.measure.cost(&text[text.len() - len..])
    }

    /// Whether a cycle of this length has occurred three times, and its repeats take more room than
    /// two-digit count marks would.
    fn worth_folding(&self, period: usize) -> bool {
        let streak = self.streaks[period - 1];
        streak >= 2 * period
            && streak + period <= self.queue.lines.len()
            && self.cost_of_last(streak) > period * self.count_cost.of(10)
    }

    /// Removes the repeated lines, and adds their counts to the first round of the cycle.
    fn fold(&mut self, period: usize) {
        let streak = self.streaks[period - 1];
        let kept = self.queue.lines.len() - streak;
        self.cost -= self.cost_of_last(streak);
        for nth in 0..streak {
            let count = self.queue.lines[kept + nth].count;
            self.cost -= self.count_cost.of(count);
            self.add(kept - period + nth % period, count);
        }
        self.queue.truncate(kept);
        self.period = period;
        self.latest = period - 1 - (streak - 1) % period;
    }
}
