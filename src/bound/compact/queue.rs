//! A queue of analyzed lines.
//!
//! All their text is in one buffer, so a line needs no allocation of its own. The price is that
//! the buffer is moved down whenever more than half of it has been popped.

use std::collections::VecDeque;

use super::severity::Analysis;

/// What is known of a line, without its text.
#[derive(Clone, Copy)]
pub struct Line {
    /// Its line number in the input.
    pub number: u64,
    /// How many lines it stands for, itself included.
    pub count: u64,
    pub analysis: Analysis,
    pub len: usize,
}

#[derive(Clone, Default)]
pub struct LineQueue {
    pub lines: VecDeque<Line>,
    /// The text of `lines`, from `start` on.
    text: Vec<u8>,
    start: usize,
}

impl LineQueue {
    #[inline(always)]
    pub fn push(&mut self, line: Line, text: &[u8]) {
        if self.start > self.text.len() / 2 {
            self.text.drain(..self.start);
            self.start = 0;
        }
        self.text.extend_from_slice(text);
        self.lines.push_back(line);
    }

    #[inline(always)]
    pub fn pop_front(&mut self) -> Option<(Line, &[u8])> {
        let line = self.lines.pop_front()?;
        self.start += line.len;
        Some((line, &self.text[self.start - line.len..self.start]))
    }

    pub fn truncate(&mut self, len: usize) {
        let bytes: usize = self.lines.drain(len..).map(|line| line.len).sum();
        self.text.truncate(self.text.len() - bytes);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Line, &[u8])> {
        let mut text = self.text();
        let lines = self.lines.iter();
        lines.filter_map(move |line| Some((*line, text.split_off(..line.len)?)))
    }

    #[inline(always)]
    pub fn text(&self) -> &[u8] {
        &self.text[self.start..]
    }

    /// Whether it has more than `bytes` of text, or so many short lines that their records take
    /// about as much.
    #[inline(always)]
    pub fn exceeds(&self, bytes: usize) -> bool {
        self.text().len() > bytes || self.lines.len() >= bytes / 48
    }

    pub fn memory(&self) -> usize {
        self.text.capacity() + self.lines.capacity() * size_of::<Line>()
    }
}

/// The lines of `text` with their newlines. The last may have none.
pub fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let len = memchr::memchr(b'\n', text).map_or(text.len(), |at| at + 1);
        let line = &text[..len];
        text = &text[len..];
        Some(line)
    })
}

/// The line with a newline at its end.
pub fn terminated(line: &[u8]) -> Vec<u8> {
    [line.strip_suffix(b"\n").unwrap_or(line), b"\n"].concat()
}
