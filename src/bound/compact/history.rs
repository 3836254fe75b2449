//! All that lies before the word-for-word tail: lines pass through the repeats to the digest.

use std::borrow::Cow;

use super::digest::Digest;
use super::failure::{Failure, Window};
use super::marks::{LONGEST_LINE, Mark, Tally, clip};
use super::queue::{Line, lines, terminated};
use super::reader::Reader;
use super::repeats::Repeats;
use crate::bound::{Budget, Notice};

#[derive(Clone)]
pub struct History {
    pub repeats: Repeats,
    pub digest: Digest,
    /// The number of the next line. Marks have numbers too.
    pub number: u64,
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
    reader: Reader,
    window: Window,
}

impl History {
    pub fn new(budget: Budget) -> History {
        History {
            repeats: Repeats::new(budget),
            digest: Digest::new(budget.limit),
            number: 0,
            lines: 0,
            mark_bytes: 0,
            carried: Tally::default(),
            headless: false,
            in_old_digest: false,
            budget,
            reader: Reader::default(),
            window: Window::default(),
        }
    }

    /// The most that is kept of a line.
    pub fn width(&self) -> usize {
        LONGEST_LINE.min(self.budget.limit / 2)
    }

    pub fn is_trouble(&mut self, text: &[u8]) -> bool {
        self.read(self.number, text).0.reading.severity.is_some()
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
        let (line, text) = self.read(self.number - 1, text);
        self.repeats.push(line, &text);
        // The tail has a quarter of the limit, so more than the rest is never shown.
        let most = (self.budget.limit * 3 / 4).max(32 << 10);
        while self.repeats.queue.exceeds(most) {
            self.drop_oldest();
        }
    }

    /// The last failure of the input, of which `rest` is all that was not pushed.
    pub fn failure(&mut self, rest: &[u8]) -> Failure {
        for (text, number) in lines(rest).zip(self.number..) {
            self.read(number, &terminated(text));
        }
        std::mem::take(&mut self.window).finish(self.number, self.budget)
    }

    /// Moves a line from the repeats to the digest, if there is one.
    #[inline(always)]
    pub fn drop_oldest(&mut self) -> bool {
        let Some((line, text)) = self.repeats.pop() else {
            return false;
        };
        self.digest.note(line, text);
        true
    }

    /// The number of the first line that was not dropped.
    pub fn dropped(&self) -> u64 {
        let oldest = self.repeats.queue.lines.front();
        oldest.map_or(self.number, |line| line.number)
    }

    pub fn memory(&self) -> usize {
        self.window.memory() + self.repeats.queue.memory() + self.digest.memory()
    }

    fn read<'a>(&mut self, number: u64, text: &'a [u8]) -> (Line, Cow<'a, [u8]>) {
        let text = clip(text, self.width(), self.budget.notice);
        let line = Line {
            number,
            count: 1,
            reading: self.reader.read(&text),
            len: text.len(),
        };
        self.window.push(line, &text);
        (line, text)
    }

    fn take_mark(&mut self, line: &[u8]) -> bool {
        if self.number == 1 && Notice::leading(line).is_some() {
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
