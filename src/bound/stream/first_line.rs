//! Keeps the start of a long error, which names its cause and which a plain tail would lose.
//!
//! Each kept line takes up to 1 KiB of the room that the tail would have had.

use std::io::{self, Write};

use memchr::memrchr;

use super::{MAX_LINE, Stream};

impl Stream {
    /// Moves the first line out of `held`. Tools print warnings first, so if that line begins no
    /// error, the first that does goes too, provided it is in the first quarter of the limit.
    pub(super) fn write_first_line(&mut self, out: &mut impl Write) -> io::Result<()> {
        let blank = self.held.len() - self.held.trim_ascii_start().len();
        let first = memrchr(b'\n', &self.held[..blank]).map_or(0, |at| at + 1);
        let near = self.held.len().min(self.budget.limit / 4);
        let error = error_start(&self.held[..near]);
        let end = self.write_line_at(first, out)?;
        if let Some(error) = error.filter(|&error| error >= end) {
            self.write_line_at(error - end, out)?;
        }
        Ok(())
    }

    /// Writes the line at `start` of `held`. What stands before it is dropped, or it could come
    /// back in the tail, out of order. Returns how much has left `held`.
    fn write_line_at(&mut self, start: usize, out: &mut impl Write) -> io::Result<usize> {
        let line = line_with_continuation(&self.held[start..]);
        let room = self.line_limit().min(self.spare() / 2);
        let end = start + self.budget.measure.prefix_within(line, room);
        *self.dropped.get_or_insert(0) += start as u64;
        let taken: Vec<u8> = self.held.drain(..end).collect();
        self.write(&taken[start..], out)?;
        self.end_line(out)?;
        Ok(end)
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// The first line that begins like `Error: `, `fatal: ` or `kapp: Error: `.
fn error_start(text: &[u8]) -> Option<usize> {
    let is_label = |word: &[u8]| {
        let labels: [&[u8]; 3] = [b"error:", b"fatal:", b"panic:"];
        labels.iter().any(|label| word.eq_ignore_ascii_case(label))
    };
    let mut start = 0;
    for line in lines(text) {
        if line.split(u8::is_ascii_whitespace).take(2).any(is_label) {
            return Some(start);
        }
        start += line.len();
    }
    None
}

/// The first line. If it ends in a colon, also the next, because `ytt: Error:` alone names no cause.
fn line_with_continuation(text: &[u8]) -> &[u8] {
    let mut end = 0;
    for line in lines(text) {
        end += line.len();
        if end >= MAX_LINE || !text[..end].trim_ascii_end().ends_with(b":") {
            break;
        }
    }
    &text[..end]
}
