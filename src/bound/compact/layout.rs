//! Divides the limit among the digest, the repeats and the tail, once the input has ended.
//!
//! The tail starts as large as possible, and shrinks only as far as the digest needs: its older
//! lines move to the repeats, and the oldest of those to the digest. Each move can change the
//! digest, so the digest is chosen several times.

use super::excerpt::Excerpt;
use super::failure::FailedCommand;
use super::history::History;
use super::marks::{Amount, Mark};
use super::queue::{lines, terminated};
use crate::bound::{Budget, Notice};

pub struct Layout<'a> {
    budget: Budget,
    history: History,
    failure: FailedCommand,
    /// The lines that are still word for word, and their cost.
    tail: &'a [u8],
    tail_cost: usize,
    /// The length of the shortest tail: the fewest whole lines that take a quarter of the limit.
    least_tail: usize,
    /// The limit, less the notice and the marks around the digest.
    room: usize,
    /// The size of the input.
    bytes: u64,
}

impl<'a> Layout<'a> {
    /// `end` is what follows `history` in an input of `bytes`.
    pub fn new(budget: Budget, history: History, end: &'a [u8], bytes: u64) -> Layout<'a> {
        let quarter = budget.limit.div_ceil(4);
        let short = budget.measure.suffix_within(end, quarter - 1);
        let start = memchr::memrchr(b'\n', &end[..short.saturating_sub(1)]).map_or(0, |at| at + 1);
        Layout {
            budget,
            history,
            failure: FailedCommand::default(),
            tail: end,
            tail_cost: budget.measure.cost(end),
            least_tail: end.len() - start,
            room: 0,
            bytes,
        }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.absorb_earlier_marks();
        while self.tail_cost > self.budget.limit && self.fold_line() {}
        self.failure = self.history.failure(self.tail);
        self.room = self.budget.room().saturating_sub(self.frame_cost());
        let excerpt = match self.make_room() {
            Ok(excerpt) => excerpt,
            Err(wanted) => self.fit_with_least_tail(wanted),
        };
        self.write(excerpt)
    }

    /// Moves all lines up to the last mark of an earlier compaction out of the tail. Otherwise the
    /// marks of every cut would pile up there.
    fn absorb_earlier_marks(&mut self) {
        let (mut left, mut after_marks) = (self.tail.len(), self.tail.len());
        for (index, line) in lines(self.tail).enumerate() {
            left -= line.len();
            let notice = index == 0 && Notice::leading(line).is_some();
            if notice || Mark::parse(line, false).is_some() {
                after_marks = left;
            }
        }
        while self.tail.len() > after_marks && self.fold_line() {}
    }

    /// Moves the tail's first line to the repeats. Returns false if the tail may not get shorter.
    fn fold_line(&mut self) -> bool {
        if self.tail.len() <= self.least_tail {
            return false;
        }
        let line = self.take_line();
        self.history.push(line);
        true
    }

    fn take_line(&mut self) -> &'a [u8] {
        self.take(lines(self.tail).next().map_or(0, <[u8]>::len))
    }

    fn take(&mut self, len: usize) -> &'a [u8] {
        let (taken, rest) = self.tail.split_at(len);
        self.tail = rest;
        self.tail_cost -= self.budget.measure.cost(taken);
        taken
    }

    fn cost(&self, text: &[u8]) -> usize {
        self.budget.measure.cost(text)
    }

    fn excerpt(&self, room: usize) -> Excerpt {
        let end = self.history.first_kept();
        Excerpt::new(&self.history.digest, &self.failure, end, self.budget, room)
    }

    /// The most that the digest may cost. The tail may need 6 bytes more than its quarter, so that
    /// no character is split.
    fn digest_room(&self) -> usize {
        self.room.saturating_sub(self.budget.limit / 4 + 6)
    }

    /// Shortens the tail and the repeats until the digest fits. If it cannot, the error is the
    /// cost of the digest.
    fn make_room(&mut self) -> Result<Excerpt, usize> {
        // Dropped lines may enlarge the digest, so this repeats.
        let mut round = 0_u32;
        loop {
            let excerpt = self.excerpt(self.digest_room());
            let wanted = self.cost(&excerpt.text);
            let over = |layout: &Layout, extra: usize| {
                layout.history.repeats.cost + layout.tail_cost + wanted + extra > layout.room
            };
            if !over(self, 0) {
                return Ok(excerpt);
            }
            // From the third round on, free more than is needed, so that the loop ends soon. The
            // extra doubles in each round, up to 1/32 of the limit.
            let extra = match round {
                0 | 1 => 0,
                _ => self.budget.limit >> 12_u32.saturating_sub(round).max(5),
            };
            let mut moved = false;
            while over(self, extra) && (self.fold_line() || self.history.drop_oldest()) {
                moved = true;
            }
            if !moved {
                return Err(wanted);
            }
            round += 1;
        }
    }

    /// The last resort, if the digest and the shortest tail do not fit even without the repeats.
    /// `wanted` is the cost of the digest.
    fn fit_with_least_tail(&mut self, wanted: usize) -> Excerpt {
        let limit = self.budget.limit;
        match self.budget.notice {
            Notice::Text if self.tail_cost > self.room.min(limit * 3 / 8) => {
                self.split_line(wanted)
            }
            Notice::JsonLines if self.tail_cost > self.room => {
                // Half a line is not valid JSON, so the whole line moves to the repeats, which clip
                // it.
                let line = self.take_line();
                self.history.push(&terminated(line));
                self.least_tail = self.tail.len();
                if let Ok(excerpt) = self.make_room() {
                    return excerpt;
                }
            }
            _ => {}
        }
        self.excerpt(self.room.saturating_sub(self.tail_cost))
    }

    /// Starts the tail inside its long first line, whose start counts as a dropped line.
    fn split_line(&mut self, mut wanted: usize) {
        let line = lines(self.tail).next().unwrap_or_default();
        if self.history.is_problem(line) {
            wanted += self.history.width() + 1;
        }
        let room = self.room - wanted.min(self.digest_room());
        let start = self.take(self.budget.measure.suffix_within(self.tail, room));
        if !start.is_empty() {
            self.history.push(&terminated(start));
            while self.history.drop_oldest() {}
        }
    }

    /// The size of the input, plus what its own marks say was dropped before.
    fn total(&self) -> Amount {
        let input = Amount {
            lines: self.history.lines + Amount::of_lines(self.tail).lines,
            bytes: self.bytes - self.history.mark_bytes,
        };
        input.plus(self.history.carried)
    }

    /// The most that the summary and the end of the digest can cost.
    fn frame_cost(&self) -> usize {
        let summary = Mark::Summary {
            dropped: self.total(),
            at_least: self.history.is_total_unknown,
            digest: true,
        };
        let marks = [summary, Mark::DigestEnd].map(|mark| mark.line(self.budget.notice));
        self.cost(&marks.concat())
    }

    fn write(self, excerpt: Excerpt) -> Vec<u8> {
        let notice = self.budget.notice;
        let repeats = Amount::of_lines(self.history.repeats.queue.text());
        let shown = excerpt
            .shown
            .plus(repeats)
            .plus(Amount::of_lines(self.tail));
        let digest = !excerpt.text.is_empty();
        let summary = Mark::Summary {
            dropped: self.total().minus(shown),
            at_least: self.history.is_total_unknown,
            digest,
        };
        let mut text = excerpt.text;
        text.splice(..0, [notice.bytes(), &summary.line(notice)].concat());
        if digest {
            text.extend(Mark::DigestEnd.line(notice));
        }
        self.history.repeats.write(&mut text);
        text.extend_from_slice(self.tail);
        text
    }
}
