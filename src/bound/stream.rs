//! Bounds a stream whose kind is not known in advance: text keeps its tail, the rest passes whole.
//!
//! Text is held until it ends or outgrows its limit, because the notice must come first. Only live
//! bytes and the awaited line pass sooner. All that is written counts against the one limit.

mod cut;
mod early;
mod first_line;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use memchr::{memmem, memrchr};

use super::{Budget, Classifier, HEAD, Kind, Name};
use cut::Cut;

/// The most that is kept of a first line or an awaited line.
const MAX_LINE: usize = 1024;

enum State {
    /// It may still fit, or is too short to judge.
    Undecided,
    /// The notice has been written.
    Cut(Box<Cut>),
    Whole(Kind),
}

pub struct Stream {
    name: Name,
    budget: Budget,
    compact: bool,
    keep_first_line: bool,
    /// How much more may be passed on at once.
    live: usize,
    /// The text that marks the awaited line, until it is seen.
    awaited: Option<Vec<u8>>,
    /// How much more of the awaited line may pass, until it ends.
    line_room: usize,
    state: State,
    /// Follows an oversized input for as long as its kind is in doubt.
    classifier: Option<Box<Classifier>>,
    /// The start of the input, as far as it passed live.
    passed: Vec<u8>,
    /// Input that is neither written nor in a [`Cut`] yet.
    held: Vec<u8>,
    /// Whether the awaited line has overtaken some of `held`.
    overtaken: bool,
    /// The cost of what was written.
    spent: usize,
    /// Whether what was written ends inside a line.
    mid_line: bool,
    /// `None` until something is cut.
    dropped: Option<u64>,
}

impl Stream {
    /// The first `live` bytes are passed on as they come, and count against the budget.
    pub fn new(name: Name, budget: Budget, compact: bool, live: usize) -> Stream {
        let notice = budget.measure.cost(budget.notice.bytes());
        let most_live = budget
            .limit
            .saturating_sub(notice + budget.measure.cost(b"\n"));
        Stream {
            name,
            budget,
            compact,
            keep_first_line: false,
            live: live.min(most_live),
            awaited: None,
            line_room: 0,
            state: State::Undecided,
            classifier: None,
            passed: Vec::new(),
            held: Vec::new(),
            overtaken: false,
            spent: 0,
            mid_line: false,
            dropped: None,
        }
    }

    /// The first line that contains `marker` passes at once, ahead of whatever is held.
    pub fn awaiting(mut self, marker: Option<&str>) -> Stream {
        self.awaited = marker.filter(|text| !text.is_empty()).map(Vec::from);
        if self.awaited.is_some() {
            self.live = self.live.min(self.spare() - self.line_limit());
        }
        self
    }

    /// If it is cut, its first line that is not blank stands between the notice and the tail. So
    /// does that of an error which follows it closely.
    pub fn keeping_first_line(mut self, keep: bool) -> Stream {
        self.keep_first_line = keep;
        self
    }

    /// `None` if nothing was cut, or else how many bytes were dropped up to the last flush.
    pub fn dropped(&self) -> Option<u64> {
        self.dropped
    }

    /// Like [`Stream::dropped`], which starts again from `None`.
    pub fn take_dropped(&mut self) -> Option<u64> {
        self.dropped.take()
    }

    /// Whether it has turned out not to be text, so that nothing will be dropped.
    pub fn passes_whole(&self) -> bool {
        matches!(self.state, State::Whole(_))
    }

    pub fn push(&mut self, piece: &[u8], out: &mut impl Write) -> io::Result<()> {
        let piece = self.pass_rest_of_line(piece, out)?;
        match &mut self.state {
            State::Whole(_) => return out.write_all(piece),
            State::Cut(cut) if self.awaited.is_none() => {
                cut.push(piece);
                return Ok(());
            }
            _ => {}
        }
        let searched = self.held.len();
        self.held.extend_from_slice(piece);
        if let Some(marker) = &self.awaited {
            let from = searched.saturating_sub(marker.len());
            if let Some(at) = memmem::find(&self.held[from..], marker) {
                return self.pass_awaited(from + at..from + at + marker.len(), out);
            }
        }
        self.pass_live(out)?;
        let judged_at = self.budget.limit.max(HEAD);
        if matches!(self.state, State::Undecided)
            && self.spent + self.held.len() > judged_at
            && !self.is_in_doubt(piece)
        {
            self.decide(out)?;
        }
        self.feed_cut();
        Ok(())
    }

    /// Writes all that is held, and returns the kind of a stream that was passed on oversized.
    /// What is pushed afterwards is bounded anew if this was text, and passes whole if not.
    pub fn flush(&mut self, out: &mut impl Write) -> io::Result<Option<Kind>> {
        self.awaited = None;
        self.line_room = 0;
        self.classifier = None;
        if matches!(self.state, State::Undecided) {
            if self.fits(&[]) {
                let kind = self.kind();
                self.write_held(out)?;
                if kind != Kind::Text {
                    self.state = State::Whole(kind);
                }
                self.passed.clear();
                self.spent = 0;
                return Ok(None);
            }
            self.decide(out)?;
        }
        if let State::Whole(kind) = self.state {
            return Ok(Some(kind));
        }
        self.write_tail(usize::MAX, out)?;
        self.spent = 0;
        Ok(None)
    }

    /// Writes what is held although more may come, since the writer is about to be killed.
    /// The limit still holds for the whole stream, so a tail leaves some of it for last words.
    pub fn release(&mut self, out: &mut impl Write) -> io::Result<()> {
        if matches!(self.state, State::Undecided) {
            let has_room = self.budget.measure.cost(&self.held) <= self.spare();
            if has_room && self.kind() == Kind::Text {
                self.passed.extend_from_slice(&self.held);
                self.write_held(out)?;
            } else if !self.fits(&[]) || self.kind() != Kind::Text {
                self.decide(out)?;
            } else {
                // Nearly full: the few bytes that a notice would need stay held.
                self.live = self.spare();
                self.pass_live(out)?;
            }
        }
        self.write_tail(self.spare() / 4 * 3, out)?;
        self.live = self.spare() / 2;
        Ok(())
    }

    /// Whether the classifier needs more. `piece` is the latest, and is in `held` already.
    fn is_in_doubt(&mut self, piece: &[u8]) -> bool {
        if let Some(classifier) = &mut self.classifier {
            return classifier.push(piece);
        }
        let classifier = self.classifier.insert(Box::new(Classifier::new(self.name)));
        classifier.push(&self.passed) && classifier.push(&self.held)
    }

    fn kind(&self) -> Kind {
        if self.passed.is_empty() {
            Kind::of(self.name, &self.held)
        } else {
            Kind::of(self.name, &[&self.passed[..], &self.held].concat())
        }
    }

    /// Whether all so far, and `more`, is within the limit.
    fn fits(&self, more: &[u8]) -> bool {
        let cost = |text| self.budget.measure.cost(text);
        let line_end = if self.overtaken && self.mid_line {
            cost(b"\n")
        } else {
            0
        };
        self.held.len() <= self.budget.limit
            && self.spent + line_end + cost(&self.held) + cost(more) <= self.budget.limit
    }

    /// What may be written now and still leave room for a notice on a line of its own.
    fn spare(&self) -> usize {
        let cost = |text| self.budget.measure.cost(text);
        let reserved = cost(self.budget.notice.bytes()) + cost(b"\n\n");
        self.budget.limit.saturating_sub(self.spent + reserved)
    }

    /// The most that a first line or an awaited line may take: half, unless the limit is tiny.
    fn line_limit(&self) -> usize {
        (self.spare() / 2).clamp(128, MAX_LINE).min(self.spare())
    }

    fn write(&mut self, bytes: &[u8], out: &mut impl Write) -> io::Result<()> {
        let Some(&last) = bytes.last() else {
            return Ok(());
        };
        self.spent += self.budget.measure.cost(bytes);
        self.mid_line = last != b'\n';
        out.write_all(bytes)
    }

    fn end_line(&mut self, out: &mut impl Write) -> io::Result<()> {
        if self.mid_line && self.spent + self.budget.measure.cost(b"\n") <= self.budget.limit {
            self.write(b"\n", out)?;
        }
        Ok(())
    }

    fn write_held(&mut self, out: &mut impl Write) -> io::Result<()> {
        if std::mem::take(&mut self.overtaken) {
            self.end_line(out)?;
        }
        let held = std::mem::take(&mut self.held);
        self.write(&held, out)
    }

    /// Nothing more can be held: text is cut, and anything else passes whole.
    fn decide(&mut self, out: &mut impl Write) -> io::Result<()> {
        match self.kind() {
            Kind::Text => self.start_cut(out),
            kind => {
                self.state = State::Whole(kind);
                self.write_held(out)
            }
        }
    }

    fn start_cut(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.classifier = None;
        self.live = 0;
        self.overtaken = false;
        self.dropped.get_or_insert(0);
        let notice = self.budget.notice.bytes();
        let notice_cost = self.budget.measure.cost(notice);
        self.end_line(out)?;
        if self.spent + notice_cost <= self.budget.limit {
            self.write(notice, out)?;
        }
        if std::mem::take(&mut self.keep_first_line) && self.passed.trim_ascii().is_empty() {
            self.write_first_line(out)?;
        }
        // A plain tail can be shortened later to make room for the line. A digest cannot.
        let reserved = match self.awaited {
            Some(_) if self.compact => self.line_limit(),
            _ => 0,
        };
        let budget = Budget {
            limit: self.budget.limit.saturating_sub(self.spent + reserved) + notice_cost,
            ..self.budget
        };
        self.state = State::Cut(Box::new(Cut::new(budget, self.compact)));
        self.feed_cut();
        Ok(())
    }

    /// Moves `held` into the cut, but for a last line that may turn out to be the awaited one.
    fn feed_cut(&mut self) {
        let State::Cut(cut) = &mut self.state else {
            return;
        };
        let end = match &self.awaited {
            None => self.held.len(),
            Some(marker) => memrchr(b'\n', &self.held)
                .map_or(0, |at| at + 1)
                .max(self.held.len().saturating_sub(MAX_LINE + marker.len())),
        };
        cut.push(&self.held[..end]);
        self.held = self.held[end..].to_vec();
    }

    /// Ends a cut with a tail that costs at most `most`.
    fn write_tail(&mut self, most: usize, out: &mut impl Write) -> io::Result<()> {
        let mut cut = match std::mem::replace(&mut self.state, State::Undecided) {
            State::Cut(cut) => cut,
            other => {
                self.state = other;
                return Ok(());
            }
        };
        cut.push(&std::mem::take(&mut self.held));
        self.end_line(out)?;
        // What follows belongs to the same text, whatever it looks like.
        self.passed = self.budget.notice.bytes().to_vec();
        let room = most.min(self.budget.limit.saturating_sub(self.spent));
        let seen = cut.seen;
        let tail = cut.finish(room);
        *self.dropped.get_or_insert(0) += seen.saturating_sub(tail.len() as u64);
        self.write(&tail, out)
    }
}
