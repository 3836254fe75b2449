//! Bounds a stream whose kind is not known in advance: a log keeps its tail, and data passes whole.
//!
//! A log is held until it ends or outgrows its limit, because the notice must come first. So its
//! reader waits. Only the live bytes, the awaited line and what looks like data pass sooner. All
//! that is written counts against the one limit, except manifests that do not fit into it.

mod cut;
mod early;
mod first_line;
mod manifests;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use memchr::{memmem, memrchr};

use super::{Budget, Classifier, HEAD, Kind, Name, TrailingManifests};
use cut::Cut;

/// The most that is kept of a first line or an awaited line.
const MAX_LINE: usize = 1024;

enum StreamState {
    /// The input may still fit, or is too short to judge.
    Undecided,
    /// The notice has been written.
    Cut(Box<Cut>),
    /// Everything passes at once.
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
    state: StreamState,
    /// Follows the input while the state is [`StreamState::Undecided`].
    classifier: Option<Box<Classifier>>,
    /// Follows the end of the input, unless its name or a rule says that it is a log.
    manifests: TrailingManifests,
    /// The start of the input, as far as it was written before the verdict.
    passed: Vec<u8>,
    /// Input that is neither written nor in a [`Cut`] yet.
    held: Vec<u8>,
    /// Whether the awaited line was written before some of `held` that came earlier.
    overtaken: bool,
    /// The cost of what was written.
    spent: usize,
    /// The part of `spent` that passed for data beyond half of the limit.
    excess: usize,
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
            state: StreamState::Undecided,
            classifier: None,
            manifests: TrailingManifests::default(),
            passed: Vec::new(),
            held: Vec::new(),
            overtaken: false,
            spent: 0,
            excess: 0,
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

    /// If the stream is cut, its first line that is not blank is kept, between the notice and the
    /// tail. So is the first line of an error near its start.
    pub fn keeping_first_line(mut self, keep: bool) -> Stream {
        self.keep_first_line = keep;
        self
    }

    /// `None` if nothing was cut, or else how many bytes were dropped up to the last flush.
    pub fn dropped(&self) -> Option<u64> {
        self.dropped
    }

    /// Returns [`Stream::dropped`], and resets it to `None`.
    pub fn take_dropped(&mut self) -> Option<u64> {
        self.dropped.take()
    }

    /// Whether it has turned out to be data, so that nothing was or will be dropped.
    pub fn passes_whole(&self) -> bool {
        matches!(self.state, StreamState::Whole(_)) && self.dropped.is_none()
    }

    pub fn push(&mut self, piece: &[u8], out: &mut impl Write) -> io::Result<()> {
        let piece = self.pass_rest_of_line(piece, out)?;
        if matches!(self.state, StreamState::Whole(_)) {
            if self.spent > self.budget.limit {
                // The cost no longer matters, and can be slow to count.
                return out.write_all(piece);
            }
            return self.write(piece, out);
        }
        if !matches!(self.name, Name::Log | Name::ForcedLog) {
            self.manifests.push(piece);
        }
        if matches!(self.state, StreamState::Cut(_)) && self.awaited.is_none() {
            self.feed_cut(piece);
            return self.pass_endless_manifests(out);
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
        if matches!(self.state, StreamState::Undecided) {
            self.judge(piece, out)?;
        }
        self.feed_cut(&[]);
        self.pass_endless_manifests(out)
    }

    /// Writes all that is held, and returns the kind of a stream that was passed on oversized.
    /// What is pushed afterwards is bounded anew if this was a log, and passes whole if not.
    pub fn flush(&mut self, out: &mut impl Write) -> io::Result<Option<Kind>> {
        self.awaited = None;
        self.line_room = 0;
        let manifests = self.manifests.finish().min(self.held.len());
        if matches!(self.state, StreamState::Undecided) {
            let kind = self.kind();
            self.classifier = None;
            if kind != Kind::Text {
                self.pass_whole(kind, out)?;
            } else if self.fits(&[]) {
                self.write_held(out)?;
                self.passed.clear();
            } else {
                self.cut_before_manifests(manifests, out)?;
            }
        }
        self.write_tail(usize::MAX, manifests, out)?;
        self.manifests = TrailingManifests::default();
        match self.state {
            StreamState::Whole(kind) if self.spent > self.budget.limit => Ok(Some(kind)),
            StreamState::Whole(_) => Ok(None),
            _ => {
                (self.spent, self.excess) = (0, 0);
                Ok(None)
            }
        }
    }

    /// Writes what is held although more may come, since the writer is about to be killed.
    /// The limit still holds for the whole stream, so a tail leaves some of it for last words.
    pub fn release(&mut self, out: &mut impl Write) -> io::Result<()> {
        let manifests = self.confirmed_manifests();
        if matches!(self.state, StreamState::Undecided) {
            let kind = self.kind();
            if kind != Kind::Text {
                self.pass_whole(kind, out)?;
            } else if self.budget.measure.cost(&self.held) <= self.spare() {
                self.pass_held(out)?;
            } else if !self.fits(&[]) {
                self.cut_before_manifests(manifests, out)?;
            } else {
                // Nearly full: the few bytes that a notice would need stay held.
                self.live = self.spare();
                self.pass_live(out)?;
            }
        }
        self.write_tail(self.spare() / 4 * 3, manifests, out)?;
        self.live = self.spare() / 2;
        Ok(())
    }

    /// Acts on what the classifier says after `piece`, which is in `held` already.
    fn judge(&mut self, piece: &[u8], out: &mut impl Write) -> io::Result<()> {
        let classifier = match &mut self.classifier {
            Some(classifier) => {
                classifier.push(piece);
                classifier
            }
            None => {
                let classifier = self.classifier.insert(Box::new(Classifier::new(self.name)));
                classifier.push(&self.passed);
                classifier.push(&self.held);
                classifier
            }
        };
        match classifier.verdict() {
            None => self.pass_likely_data(out),
            Some(Kind::Text) => {
                // If manifests follow a log that fits, nothing has to be cut.
                let log = self.held.len().saturating_sub(self.manifests.held());
                if self.spent + log > self.budget.limit.max(HEAD) {
                    self.start_cut(out)?;
                }
                Ok(())
            }
            Some(kind) => self.pass_whole(kind, out),
        }
    }

    /// The kind, if the stream ended here.
    fn kind(&self) -> Kind {
        let verdict = self.classifier.as_ref().and_then(|it| it.verdict());
        verdict.unwrap_or_else(|| Kind::of(self.name, &[&self.passed[..], &self.held].concat()))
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
        if self.overtaken {
            self.overtaken = false;
            self.end_line(out)?;
        }
        let held = std::mem::take(&mut self.held);
        self.write(&held, out)
    }

    /// Writes what is held, though the stream may still be cut behind it.
    fn pass_held(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.passed.extend_from_slice(&self.held);
        self.write_held(out)
    }

    /// Writes what is held. All that follows passes at once.
    fn pass_whole(&mut self, kind: Kind, out: &mut impl Write) -> io::Result<()> {
        self.state = StreamState::Whole(kind);
        self.classifier = None;
        self.passed = Vec::new();
        self.write_held(out)
    }

    fn start_cut(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.classifier = None;
        self.live = 0;
        self.overtaken = false;
        self.dropped.get_or_insert(0);
        // What passed for data must not leave the log without room for its end.
        self.spent -= std::mem::take(&mut self.excess);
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
        self.state = StreamState::Cut(Box::new(Cut::new(budget, self.compact)));
        Ok(())
    }

    /// Moves `held` and then `piece` into the cut. What may turn out to be manifests or the awaited
    /// line stays in `held`. While a line is awaited, `piece` is empty.
    fn feed_cut(&mut self, piece: &[u8]) {
        let StreamState::Cut(cut) = &mut self.state else {
            return;
        };
        let mut kept = self.manifests.held();
        if let Some(marker) = &self.awaited {
            let last_line = self.held.len() - memrchr(b'\n', &self.held).map_or(0, |at| at + 1);
            kept = kept.max(last_line.min(MAX_LINE + marker.len()));
        }
        let moved = (self.held.len() + piece.len()).saturating_sub(kept);
        let from_held = moved.min(self.held.len());
        let (from_piece, rest) = piece.split_at(moved - from_held);
        if from_held > 0 {
            cut.push(&self.held[..from_held]);
            self.held = self.held[from_held..].to_vec();
        }
        cut.push(from_piece);
        self.held.extend_from_slice(rest);
    }

    /// Ends a cut with a tail that costs at most `most`. The last `manifests` bytes of `held` follow
    /// it whole.
    fn write_tail(
        &mut self,
        most: usize,
        manifests: usize,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let mut cut = match std::mem::replace(&mut self.state, StreamState::Undecided) {
            StreamState::Cut(cut) => cut,
            other => {
                self.state = other;
                return Ok(());
            }
        };
        let held = std::mem::take(&mut self.held);
        let (log, manifests) = held.split_at(held.len().saturating_sub(manifests));
        cut.push(log);
        self.end_line(out)?;
        // What follows belongs to the same text, whatever it looks like.
        self.passed = self.budget.notice.bytes().to_vec();
        let room = self.budget.limit.saturating_sub(self.spent);
        // Manifests that fit share the limit with the tail. Larger ones come on top of it.
        let room = room
            .checked_sub(self.budget.measure.cost(manifests))
            .unwrap_or(room);
        let seen = cut.seen;
        let tail = cut.finish(room.min(most));
        *self.dropped.get_or_insert(0) += seen.saturating_sub(tail.len() as u64);
        self.write(&tail, out)?;
        self.write(manifests, out)
    }
}
