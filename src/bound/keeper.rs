//! Bounds one text that arrives in pieces, in memory that depends on the limit alone.

use std::collections::VecDeque;

use super::Budget;

/// Holds the end of a text until the text is over.
pub struct Keeper {
    budget: Budget,
    end: VecDeque<u8>,
    seen: u64,
}

impl Keeper {
    pub fn new(budget: Budget, _compact: bool) -> Keeper {
        Keeper { budget, end: VecDeque::new(), seen: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.seen += bytes.len() as u64;
        let limit = self.budget.limit;
        let bytes = &bytes[bytes.len().saturating_sub(limit)..];
        self.end.drain(..(self.end.len() + bytes.len()).saturating_sub(limit));
        self.end.extend(bytes);
    }

    /// The text itself if it fits, and otherwise its bounded form.
    pub fn finish(self) -> Vec<u8> {
        let mut text = Vec::from(self.end);
        if self.seen > text.len() as u64 || !self.budget.fits(&text) {
            let dropped = text.len() - self.budget.tail(&text).len();
            text.splice(..dropped, self.budget.notice.bytes().iter().copied());
        }
        text
    }
}
