//! Compaction: an oversized text keeps its errors as well as its end.
//!
//! It works in one pass and in bounded memory, so it must decide what to forget before it has seen
//! the end. The stores below keep more than can be shown, and the final choice is made last.
//!
//! ```text
//! input -> ansi (word for word) -+-> repeats (runs folded) -> digest (one line of each kind)
//!                                +-> failure (the lines before the last verdict)
//! ```
//!
//! `analyzer` gives each line a kind (by `template`) and a `severity` (by the `cues` that the
//! `rules` find). At the end `cluster` ranks the kinds, `worth` ranks the failure's lines,
//! `excerpt` chooses among both, and `layout` divides the limit.
//!
//! | Word | Meaning |
//! |---|---|
//! | kind | All lines that differ only in numbers, ids, times and addresses. |
//! | problem | A line that has a severity: an error or a warning. |
//! | verdict | A line which says that a whole run failed, such as `exit status 2`. |
//! | tail | The last lines, which are kept word for word. |
//! | mark | A line that tailbound adds, such as a count. |
//! | cost | The size of a text in the budget's measure: raw, or encoded as JSON. |
//! | room | The cost that a part of the result may have. |
//!
//! A release is optimised for size, so small functions that every line passes are inlined by hand.

mod analyzer;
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
            self.ansi.write(piece, |old| {
                lines(old).for_each(|line| self.history.push(line))
            });
        }
    }

    /// About how much memory it takes, without the DFA cache that all compactors of a thread share.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.ansi.memory() + self.history.memory()
    }

    pub fn finish(self) -> Vec<u8> {
        Layout::new(self.budget, self.history, &self.ansi.finish(), self.bytes).finish()
    }
}
