//! Bounds a stream whose kind is not known in advance: text keeps its tail, the rest passes whole.

use std::io::{self, Write};

use super::measure::unfinished;
use super::{Budget, HEAD, Kind, Name, TailBuffer};

enum State {
    /// It may still fit, or is too short to judge.
    Undecided,
    Text(Box<TailBuffer>),
    Whole(Kind),
}

pub struct Stream {
    name: Name,
    budget: Budget,
    compact: bool,
    /// How much more may be passed on at once.
    live: usize,
    state: State,
    held: Vec<u8>,
    /// How much of `held` was passed on already.
    sent: usize,
}

impl Stream {
    /// The first `live` bytes are passed on as they come, and count against the budget.
    pub fn new(name: Name, budget: Budget, compact: bool, live: usize) -> Stream {
        Stream {
            name,
            budget,
            compact,
            live,
            state: State::Undecided,
            held: Vec::new(),
            sent: 0,
        }
    }

    pub fn push(&mut self, piece: &[u8], out: &mut impl Write) -> io::Result<()> {
        match &mut self.state {
            State::Text(tail_buffer) => tail_buffer.push(piece),
            State::Whole(_) => out.write_all(piece)?,
            State::Undecided => {
                self.held.extend_from_slice(piece);
                self.pass_live(out)?;
                if self.held.len() > self.budget.limit.max(HEAD) {
                    self.decide(out)?;
                }
            }
        }
        Ok(())
    }

    /// Writes all that is held, and returns the kind of a stream that was passed on oversized.
    /// What is pushed afterwards is bounded anew if this was text, and passes whole if not.
    pub fn flush(&mut self, out: &mut impl Write) -> io::Result<Option<Kind>> {
        if matches!(self.state, State::Undecided) && self.budget.fits(&self.held) {
            out.write_all(&self.held[self.sent..])?;
            match Kind::of(self.name, &self.held) {
                Kind::Text => (self.held, self.sent) = (Vec::new(), 0),
                kind => self.state = State::Whole(kind),
            }
            return Ok(None);
        }
        if matches!(self.state, State::Undecided) {
            self.decide(out)?;
        }
        match std::mem::replace(&mut self.state, State::Undecided) {
            State::Text(tail_buffer) => out.write_all(&tail_buffer.finish()).map(|()| None),
            State::Whole(kind) => {
                self.state = State::Whole(kind);
                Ok(Some(kind))
            }
            State::Undecided => Ok(None),
        }
    }

    fn pass_live(&mut self, out: &mut impl Write) -> io::Result<()> {
        if self.live == 0 {
            return Ok(());
        }
        let fresh = &self.held[self.sent..];
        let fresh = &fresh[..fresh.len() - unfinished(fresh)];
        let mut passed = &fresh[..self.budget.measure.prefix_within(fresh, self.live)];
        self.live -= self.budget.measure.cost(passed);
        if passed.len() < fresh.len() {
            self.live = 0;
            passed = memchr::memrchr(b'\n', passed).map_or(passed, |end| &passed[..=end]);
        }
        self.sent += passed.len();
        out.write_all(passed)
    }

    /// The stream is over its budget.
    fn decide(&mut self, out: &mut impl Write) -> io::Result<()> {
        let held = std::mem::take(&mut self.held);
        let (sent, rest) = held.split_at(std::mem::take(&mut self.sent));
        self.live = 0;
        match Kind::of(self.name, &held) {
            Kind::Text => {
                // The notice gets a line of its own.
                let newline: &[u8] = if sent.last().is_some_and(|&byte| byte != b'\n') {
                    b"\n"
                } else {
                    b""
                };
                let spent = self.budget.measure.cost(sent) + self.budget.measure.cost(newline);
                let mut tail_buffer = TailBuffer::new(
                    Budget {
                        limit: self.budget.limit - spent,
                        ..self.budget
                    },
                    self.compact,
                );
                tail_buffer.push(rest);
                self.state = State::Text(Box::new(tail_buffer));
                out.write_all(newline)
            }
            kind => {
                self.state = State::Whole(kind);
                out.write_all(rest)
            }
        }
    }
}
