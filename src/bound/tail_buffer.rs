//! Bounds one text that arrives in pieces.
//!
//! Its memory depends on the limit alone. For that, every byte is copied once into a ring, or read
//! by the compactor, although most bytes are dropped later.

use std::collections::VecDeque;

use super::compact::{Compactor, LEAST_LIMIT};
use super::{Budget, Notice};

/// Holds the end of a text until the text is over.
#[derive(Clone)]
pub struct TailBuffer {
    budget: Budget,
    compact: bool,
    end: VecDeque<u8>,
    seen: u64,
    /// Replaces `end` once the text is too long. Most texts never need one.
    compactor: Option<Box<Compactor>>,
}

impl TailBuffer {
    pub fn new(budget: Budget, compact: bool) -> TailBuffer {
        TailBuffer {
            budget,
            compact,
            end: VecDeque::new(),
            seen: 0,
            compactor: None,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.seen += bytes.len() as u64;
        let limit = self.budget.limit;
        if self.compacts() && self.seen > limit as u64 {
            let compactor = self.compactor.get_or_insert_with(|| {
                let mut compactor = Box::new(Compactor::new(self.budget));
                compactor.push(&Vec::from(std::mem::take(&mut self.end)));
                compactor
            });
            return compactor.push(bytes);
        }
        let bytes = &bytes[bytes.len().saturating_sub(limit)..];
        self.end
            .drain(..(self.end.len() + bytes.len()).saturating_sub(limit));
        self.end.extend(bytes);
    }

    /// About how many bytes are held.
    pub fn memory(&self) -> usize {
        self.end.capacity() + self.compactor.as_ref().map_or(0, |it| it.memory())
    }

    /// The text itself if it fits, and otherwise its bounded form.
    pub fn finish(self) -> Vec<u8> {
        if let Some(compactor) = self.compactor {
            return compactor.finish();
        }
        let compacts = self.compacts();
        let mut text = Vec::from(self.end);
        if self.seen == text.len() as u64 && self.budget.fits(&text) {
            return text;
        }
        if compacts {
            let mut compactor = Compactor::new(self.budget);
            compactor.push(&text);
            return compactor.finish();
        }
        let mut dropped = text.len() - self.budget.tail(&text).len();
        if self.compact && self.budget.notice == Notice::JsonLines {
            // Compaction promises valid JSON Lines, even where it has no room for a digest.
            let from = dropped.saturating_sub(1);
            dropped = memchr::memchr(b'\n', &text[from..]).map_or(text.len(), |at| from + at + 1);
        }
        text.splice(..dropped, self.budget.notice.bytes().iter().copied());
        text
    }

    fn compacts(&self) -> bool {
        self.compact && self.budget.limit >= LEAST_LIMIT
    }
}
