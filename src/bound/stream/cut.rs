//! Collects the part of a stream that follows its notice.
//!
//! The tail is collected for the room that was left when the notice was written. If less is left at
//! the end, the tail is shortened again, which can drop the first lines of a compacted one.

use crate::bound::{Budget, TailBuffer};

pub struct Cut {
    budget: Budget,
    tail: TailBuffer,
    /// How many bytes were pushed.
    pub seen: u64,
}

impl Cut {
    /// `budget` includes the notice, which the caller writes.
    pub fn new(budget: Budget, compact: bool) -> Cut {
        Cut {
            budget,
            tail: TailBuffer::new(budget, compact),
            seen: 0,
        }
    }

    pub fn push(&mut self, piece: &[u8]) {
        self.seen += piece.len() as u64;
        self.tail.push(piece);
    }

    /// What is kept, without the notice. It costs at most `room`, which may be less than was
    /// planned for if an awaited line has passed since.
    pub fn finish(self, room: usize) -> Vec<u8> {
        let notice = self.budget.notice.bytes();
        let mut text = self.tail.finish();
        let mut kept = text.strip_prefix(notice).unwrap_or(&text);
        if self.budget.measure.cost(kept) > room {
            let smaller = Budget {
                limit: room + self.budget.measure.cost(notice),
                ..self.budget
            };
            kept = smaller.tail(kept);
        }
        text.drain(..text.len() - kept.len());
        text
    }
}
