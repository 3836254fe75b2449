//! Compaction: an oversized text keeps its errors as well as its end.
//!
//! Each line is read by `reader`: its kind from its `template`, and its `severity` from the `cues`
//! that the `rules` find. It then passes through stores of bounded size:
//!
//! ```text
//! input -> ansi (word for word) -+-> repeats (runs folded) -> digest (one line of each kind)
//!                                +-> failure (the lines before the last verdict)
//! ```
//!
//! At the end `cluster` ranks the kinds, `worth` ranks the failure's lines, `excerpt` chooses among
//! both, and `layout` shares the limit between that choice, the repeats and the tail.
//!
//! A release is optimised for size, so small functions that every line passes are inlined by hand.

mod ansi;
mod cluster;
mod cues;
mod digest;
mod excerpt;
mod failure;
mod history;
mod layout;
mod marks;
mod queue;
mod reader;
mod repeats;
mod rules;
mod severity;
mod template;
#[cfg(test)]
mod tests;
mod worth;

use super::Budget;
use ansi::AnsiFilter;
use history::History;
use layout::Layout;
use queue::lines;

/// Below this limit the marks would leave no room for a digest.
pub const LEAST_LIMIT: usize = 384;

/// Compacts one text that is known to be oversized, for a limit of at least [`LEAST_LIMIT`].
#[derive(Clone)]
pub struct Compactor {
    budget: Budget,
    ansi: AnsiFilter,
    history: History,
    bytes: u64,
}

impl Compactor {
    pub fn new(budget: Budget) -> Compactor {
        Compactor {
            budget,
            ansi: AnsiFilter::new(budget),
            history: History::new(budget),
            bytes: 0,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        for piece in bytes.chunks(16 << 10) {
            self.ansi.write(piece, |left| {
                lines(left).for_each(|line| self.history.push(line))
            });
        }
    }

    /// About how many bytes it takes, without the DFA that a thread shares.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.ansi.memory() + self.history.memory()
    }

    pub fn finish(self) -> Vec<u8> {
        Layout::new(self.budget, self.history, &self.ansi.finish(), self.bytes).finish()
    }
}
