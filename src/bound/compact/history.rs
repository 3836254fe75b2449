//! All that lies before the word-for-word tail: lines enter the repeats, and leave it for the digest.

use super::digest::Digest;
use super::marks::{LONGEST_LINE, Mark, Tally, clip};
use super::repeats::Repeats;
use super::severity::{self, Reading};
use super::tokenizer::Tokenizer;
use crate::bound::{Budget, Notice};

#[derive(Clone)]
pub struct History {
    pub repeats: Repeats,
    pub digest: Digest,
    /// Real lines that were pushed.
    pub lines: u64,
    /// Bytes of the marks of an earlier compaction.
    pub mark_bytes: u64,
    /// What an earlier compaction dropped.
    pub carried: Tally,
    /// Whether the input had lost its head, with no summary to say how much.
    pub headless: bool,
    in_old_digest: bool,
    budget: Budget,
    words: Tokenizer,
}

impl History {
    pub fn new(budget: Budget) -> History {
        History {
            repeats: Repeats::new(budget.notice),
            digest: Digest::new(budget.limit),
            lines: 0,
            mark_bytes: 0,
            carried: Tally::default(),
            headless: false,
            in_old_digest: false,
            budget,
            words: Tokenizer::default(),
        }
    }

    /// The most that is kept of a line.
    pub fn width(&self) -> usize {
        LONGEST_LINE.min(self.budget.limit / 2)
    }

    pub fn read(&mut self, line: &[u8]) -> Reading {
        let line = clip(line, self.width(), self.budget.notice);
        severity::read(&line, &mut self.words)
    }

    /// Takes the next line, with its newline.
    pub fn push(&mut self, line: &[u8]) {
        if self.take_mark(line) {
            self.mark_bytes += line.len() as u64;
            return;
        }
        self.lines += 1;
        if self.in_old_digest {
            self.repeats.interrupt();
        }
        let line = clip(line, self.width(), self.budget.notice);
        let reading = severity::read(&line, &mut self.words);
        self.repeats.push(&line, reading);
        while self.repeats.overflows(self.budget) {
            self.drop_oldest();
        }
    }

    /// Moves a line from the repeats to the digest, if there is one.
    pub fn drop_oldest(&mut self) -> bool {
        let oldest = self.repeats.pop();
        oldest.map(|folded| self.digest.note(folded)).is_some()
    }

    fn take_mark(&mut self, line: &[u8]) -> bool {
        let first = self.lines == 0 && self.mark_bytes == 0;
        if first && Notice::leading(line).is_some() {
            self.headless = true;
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
                self.headless = at_least || self.headless && self.lines > 0;
                self.in_old_digest = digest;
            }
            // The lines of a digest were never neighbours, so they are no repeats.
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
