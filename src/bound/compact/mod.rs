//! Compaction: an oversized text keeps its errors as well as its end.
//!
//! Each line passes once through three stores, all bounded by the limit:
//!
//! ```text
//! input -> ansi (word for word) -> repeats (runs folded) -> digest (one line of each kind)
//! ```
//!
//! The result shows them in the opposite order, which is that of the input.

mod ansi;
mod cluster;
mod digest;
mod excerpt;
mod history;
mod keywords;
mod layout;
mod level;
mod marks;
mod mention;
mod priority;
mod repeats;
mod severity;
mod terms;
#[cfg(test)]
mod tests;
mod tokenizer;

use super::Budget;
use ansi::AnsiFilter;
use history::History;
use layout::Layout;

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
        for piece in bytes.chunks(64 << 10) {
            self.ansi.write(piece, |left| {
                lines(left).for_each(|line| self.history.push(line))
            });
        }
    }

    /// The most that the three stores hold together.
    pub fn memory(&self) -> usize {
        8 * self.budget.limit
    }

    pub fn finish(self) -> Vec<u8> {
        Layout::new(self.budget, self.history, &self.ansi.finish(), self.bytes).finish()
    }
}

/// The lines of `text` with their newlines. The last may have none.
fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = memchr::memchr(b'\n', text).map_or(text.len(), |at| at + 1);
        text.split_off(..len).filter(|line| !line.is_empty())
    })
}
