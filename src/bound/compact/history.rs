//! Takes all lines before the tail, and passes them through the repeats to the digest.
//!
//! The input may itself be the result of a compaction. Its marks are then read back as counts, and
//! not kept as lines. So a line of the program that looks exactly like a mark is taken for one.

use std::borrow::Cow;

use super::analyzer::Analyzer;
use super::digest::Digest;
use super::failure::{FailedCommand, FailureWindow};
use super::marks::{Amount, LONGEST_LINE, Mark, clip};
use super::queue::{Line, lines, terminated};
use super::repeats::Repeats;
use crate::bound::{Budget, Notice};

#[derive(Clone)]
pub struct History {
    pub repeats: Repeats,
    pub digest: Digest,
    /// The number of the next line. Marks have numbers too.
    pub number: u64,
    /// How many lines were pushed, without marks.
    pub lines: u64,
    /// Bytes of the marks of an earlier compaction.
    pub mark_bytes: u64,
    /// What an earlier compaction dropped.
    pub carried: Amount,
    /// Whether the input had lost its head, with no summary to say how much.
    pub is_total_unknown: bool,
    /// Whether the lines now come from the digest of an earlier compaction.
    in_old_digest: bool,
    budget: Budget,
    analyzer: Analyzer,
    window: FailureWindow,
}

impl History {
    pub fn new(budget: Budget) -> History {
        History {
            repeats: Repeats::new(budget),
            digest: Digest::new(budget.limit),
            number: 0,
            lines: 0,
            mark_bytes: 0,
            carried: Amount::default(),
            is_total_unknown: false,
            in_old_digest: false,
            budget,
            analyzer: Analyzer::default(),
            window: FailureWindow::default(),
        }
    }

    /// The most that is kept of a line.
    pub fn width(&self) -> usize {
        LONGEST_LINE.min(self.budget.limit / 2)
    }

    /// Whether a line is an error or a warning. The line also enters the failure window.
    pub fn is_problem(&mut self, text: &[u8]) -> bool {
        let (line, _) = self.analyze(self.number, text);
        line.analysis.severity.is_some()
    }

    /// Takes the next line, with its newline.
    pub fn push(&mut self, text: &[u8]) {
        self.number += 1;
        if self.take_mark(text) {
            self.mark_bytes += text.len() as u64;
            return;
        }
        self.lines += 1;
        if self.in_old_digest {
            self.repeats.interrupt();
        }
        let (line, text) = self.analyze(self.number - 1, text);
        self.repeats.push(line, &text);
        // The tail has a quarter of the limit, so more than the rest is never shown.
        let most = (self.budget.limit * 3 / 4).max(32 << 10);
        while self.repeats.queue.exceeds(most) {
            self.drop_oldest();
        }
    }

    /// The last failure of the input. `rest` is the end of the input, which was not pushed.
    pub fn failure(&mut self, rest: &[u8]) -> FailedCommand {
        for (text, number) in lines(rest).zip(self.number..) {
            self.analyze(number, &terminated(text));
        }
        std::mem::take(&mut self.window).finish(self.number, self.budget)
    }

    /// Moves the oldest line of the repeats to the digest. Returns false if there is none.
    #[inline(always)]
    pub fn drop_oldest(&mut self) -> bool {
        let Some((line, text)) = self.repeats.pop() else {
            return false;
        };
        self.digest.note(line, text);
        true
    }

    /// The number of the first line that was not dropped.
    pub fn first_kept(&self) -> u64 {
        let oldest = self.repeats.queue.lines.front();
        oldest.map_or(self.number, |line| line.number)
    }

    pub fn memory(&self) -> usize {
        self.window.memory() + self.repeats.queue.memory() + self.digest.memory()
    }

    /// Clips and analyzes a line, and passes it to the failure window.
    fn analyze<'a>(&mut self, number: u64, text: &'a [u8]) -> (Line, Cow<'a, [u8]>) {
        let text = clip(text, self.width(), self.budget.notice);
        let line = Line {
            number,
            count: 1,
            analysis: self.analyzer.analyze(&text),
            len: text.len(),
        };
        self.window.push(line, &text);
        (line, text)
    }

    /// If the line is a notice or a mark of an earlier cut, applies it and returns true.
    fn take_mark(&mut self, line: &[u8]) -> bool {
        if self.number == 1 && Notice::leading(line).is_some() {
            self.is_total_unknown = true;
            return true;
        }
        match Mark::parse(line, self.in_old_digest) {
            None => return false,
            Some(Mark::Times(count) | Mark::TerseTimes(count)) => {
                self.repeats.repeat(count.saturating_sub(1));
            }
            Some(Mark::Summary {
                dropped,
                at_least,
                digest,
            }) => {
                self.carried = self.carried.plus(dropped);
                self.is_total_unknown = at_least || self.is_total_unknown && self.lines > 0;
                self.in_old_digest = digest;
            }
            // The lines of a digest were not neighbours in the input, so they must not be folded.
            Some(Mark::DigestEnd) => {
                while self.drop_oldest() {}
                self.repeats.interrupt();
                self.digest.interrupt();
                self.in_old_digest = false;
            }
        }
        true
    }
}
