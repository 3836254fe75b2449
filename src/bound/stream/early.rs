//! What passes before a stream's kind is settled: its live bytes, the line that the caller waits
//! for, and what looks like data.
//!
//! A caller that waits for an answer would hang without it. The price is that the notice is not
//! the first line if the stream is cut later.

use std::io::{self, Write};
use std::ops::Range;

use memchr::{memchr, memrchr};

use super::{Stream, StreamState};
use crate::bound::measure::unfinished;
use crate::bound::{Kind, TrailingManifests};

/// The longest text that may be an answer to a caller.
const MAX_ANSWER: usize = 4096;

impl Stream {
    /// Passes as much of `held` as the live bytes still allow.
    pub(super) fn pass_live(&mut self, out: &mut impl Write) -> io::Result<()> {
        if self.live == 0 {
            return Ok(());
        }
        // What may be the start of the marker stays, so that it can be found whole.
        let marker = self.awaited.as_deref().unwrap_or_default();
        let undecided = (1..marker.len())
            .rfind(|&length| self.held.ends_with(&marker[..length]))
            .unwrap_or(0);
        let fresh = &self.held[..self.held.len() - undecided];
        let fresh = &fresh[..fresh.len() - unfinished(fresh)];
        let mut end = self.budget.measure.prefix_within(fresh, self.live);
        self.live -= self.budget.measure.cost(&fresh[..end]);
        if end < fresh.len() {
            self.live = 0;
            end = memrchr(b'\n', &fresh[..end]).map_or(end, |at| at + 1);
        }
        let passing: Vec<u8> = self.held.drain(..end).collect();
        self.passed.extend_from_slice(&passing);
        self.write(&passing, out)
    }

    /// Passes `held` if the stream looks like data so far.
    pub(super) fn pass_likely_data(&mut self, out: &mut impl Write) -> io::Result<()> {
        let Some(classifier) = &mut self.classifier else {
            return Ok(());
        };
        // The marker of an awaited line must be found whole in `held`.
        if self.awaited.is_some() || !classifier.looks_like_data() {
            return Ok(());
        }
        let half = self.budget.limit / 2;
        if classifier.is_in_doubt() && self.spent + self.held.len() > half {
            return Ok(());
        }
        let spent_before = self.spent;
        self.pass_held(out)?;
        self.excess += self.spent.saturating_sub(spent_before.max(half));
        Ok(())
    }

    /// Passes `held` if it is short and, taken alone, no log. Call this when the writer has gone
    /// quiet: it may have answered a caller, who now waits. The stream can still be cut later.
    pub fn pass_answer(&mut self, out: &mut impl Write) -> io::Result<()> {
        let room = self.spare().min(self.budget.limit / 2);
        let may_pass = matches!(self.state, StreamState::Undecided)
            && self.awaited.is_none()
            && (1..=MAX_ANSWER).contains(&self.held.len())
            && self.spent + self.budget.measure.cost(&self.held) <= room;
        // What has passed is not judged again, or the answers 1, 2 and 3 would become a log.
        if may_pass && Kind::of(self.name, &self.held) != Kind::Text {
            return self.pass_held(out);
        }
        Ok(())
    }

    /// The marker is at `marker` in `held`.
    pub(super) fn pass_awaited(
        &mut self,
        marker: Range<usize>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        self.awaited = None;
        if matches!(self.state, StreamState::Undecided) {
            let kind = self.kind();
            if kind != Kind::Text {
                return self.pass_whole(kind, out);
            }
        }
        // The rest is pushed again below, and must not be read twice.
        self.manifests = TrailingManifests::default();
        let mut start = memrchr(b'\n', &self.held[..marker.start]).map_or(0, |at| at + 1);
        if self.budget.measure.cost(&self.held[start..marker.end]) > self.line_limit() {
            start = marker.start;
        }
        let rest = self.held.split_off(start);
        self.pass_live(out)?;
        if matches!(self.state, StreamState::Undecided) && !self.fits(&rest[..marker.end - start]) {
            self.start_cut(out)?;
        }
        self.feed_cut(&[]);
        self.overtaken = !self.held.is_empty();
        if self.overtaken || matches!(self.state, StreamState::Cut(_)) {
            self.live = 0;
            self.end_line(out)?;
        }
        self.line_room = self.line_limit();
        self.push(&rest, out)
    }

    /// Passes what `piece` has of the awaited line, and returns the rest.
    pub(super) fn pass_rest_of_line<'a>(
        &mut self,
        piece: &'a [u8],
        out: &mut impl Write,
    ) -> io::Result<&'a [u8]> {
        if self.line_room == 0 {
            return Ok(piece);
        }
        let line = memchr(b'\n', piece).map_or(piece, |at| &piece[..=at]);
        let passing = &line[..self.budget.measure.prefix_within(line, self.line_room)];
        let cost = self.budget.measure.cost(passing);
        self.live = self.live.saturating_sub(cost);
        self.line_room -= cost;
        if passing.len() < line.len() || passing.ends_with(b"\n") {
            self.line_room = 0;
        }
        self.write(passing, out)?;
        Ok(&piece[passing.len()..])
    }
}
