//! Recognises nested configuration in any language, by its indentation.
//!
//! Configuration is full of words such as `retry` and `logging`, so here only a firm sign of a log
//! counts. An indented log without times, levels or a tool's marks passes for configuration.

use super::{logs, stamps};

/// Fewer blocks say nothing.
const LEAST_BLOCKS: usize = 10;

#[derive(Default)]
pub struct Nesting {
    lines: usize,
    indented: usize,
    /// Lines with a firm sign of a log.
    marked: usize,
    /// Lines that the next line is indented below.
    blocks: usize,
    /// Those of `blocks` that begin like `Building app`, `inflating: a` or `[main] done`.
    announcements: usize,
    last_indent: usize,
    last_announces: bool,
}

impl Nesting {
    pub fn read(&mut self, raw: &str) {
        let line = raw.trim_ascii();
        let indent = raw.len() - raw.trim_ascii_start().len();
        self.lines += 1;
        // Further in, a time may be a setting, as in `at 10:00:00 every day`.
        let is_timed = indent == 0 && stamps::behind_later_time(line).is_some();
        self.marked += usize::from(is_timed || logs::has_firm_sign(line));
        // Spaces before a number align it to the right, and nest nothing.
        if line.starts_with(|c: char| c.is_ascii_digit()) {
            return;
        }
        if self.lines > 1 && indent > self.last_indent {
            self.blocks += 1;
            self.announcements += usize::from(self.last_announces);
        }
        self.indented += usize::from(indent > 0);
        self.last_indent = indent;
        let first = line.split([' ', ':']).next().unwrap_or_default();
        let is_label = line[first.len()..].starts_with(": ");
        self.last_announces = logs::is_verb(first)
            && (is_label || first.starts_with(char::is_uppercase))
            || line.starts_with('[') && line.contains("] ");
    }

    pub fn is_configuration(&self) -> bool {
        self.blocks >= LEAST_BLOCKS
            && self.indented * 3 >= self.lines
            && self.marked * 50 < self.lines
            && self.announcements * 3 < self.blocks
    }
}
