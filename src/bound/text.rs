//! Defines bounded text: the notice, then the end of the input.
//!
//! The tail starts on a line if it can, so it may be up to half of the limit shorter than allowed.

use super::Measure;

/// The first line of text that has lost its head.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    Text,
    JsonLines,
}

impl Notice {
    pub const fn bytes(self) -> &'static [u8] {
        match self {
            Notice::Text => b"[output truncated]\n",
            Notice::JsonLines => b"{\"message\":\"[output truncated]\"}\n",
        }
    }

    /// The notice that `text` begins with, if any.
    pub fn leading(text: &[u8]) -> Option<Notice> {
        [Notice::Text, Notice::JsonLines]
            .into_iter()
            .find(|notice| text.starts_with(notice.bytes()))
    }

    /// Whether a file with this start had its head freed: NULs follow the notice.
    pub fn leads_a_hole(head: &[u8]) -> bool {
        Notice::leading(head).is_some_and(|notice| head.get(notice.bytes().len()) == Some(&0))
    }
}

/// What one text may cost, notice included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub limit: usize,
    pub measure: Measure,
    pub notice: Notice,
}

impl Budget {
    pub fn fits(self, text: &[u8]) -> bool {
        text.len() <= self.limit && self.measure.cost(text) <= self.limit
    }

    /// How much of the limit the notice leaves for the tail.
    pub fn room(self) -> usize {
        self.limit
            .saturating_sub(self.measure.cost(self.notice.bytes()))
    }

    /// The kept tail of an oversized text, given at least its last `limit` bytes.
    ///
    /// It starts on a line, or on a character where a line would waste over half of the limit.
    pub fn tail(self, end: &[u8]) -> &[u8] {
        let start = self.measure.suffix_within(end, self.room());
        let longest = &end[start..];
        // A lone CR ends a line only in text that has no other line end, such as a progress
        // display.
        let line_end = if end[start.saturating_sub(1)..].contains(&b'\n') {
            b'\n'
        } else {
            b'\r'
        };
        if start > 0 && end[start - 1] == line_end {
            return longest;
        }
        let Some(first_end) = memchr::memchr(line_end, longest) else {
            return longest;
        };
        let lines = &longest[first_end + 1..];
        let wasted = self.room() - self.measure.cost(lines);
        if lines.is_empty() || wasted > self.limit / 2 {
            return longest;
        }
        lines
    }

    /// Like [`Budget::tail`], but without the NULs of a head that was freed under a lower limit.
    pub fn tail_of_file<'a>(self, head: &[u8], end: &'a [u8]) -> &'a [u8] {
        let tail = self.tail(end);
        if !Notice::leads_a_hole(head) {
            return tail;
        }
        match memchr::memrchr(0, tail) {
            Some(last) if tail[..last].iter().all(|&byte| byte == 0) => {
                self.tail(&tail[last + 1..])
            }
            _ => tail,
        }
    }
}
