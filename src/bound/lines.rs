//! Splits text that arrives in pieces into lines.
//!
//! Only the first 4 KiB of a line are read. That keeps memory small for an endless line, but a
//! sign further on in a line is missed.

use std::borrow::Cow;

/// How much of a line is read.
pub const LINE_START: usize = 4096;

#[derive(Default)]
pub struct LineSplitter {
    /// The start of the current line, until it is handed out.
    line: Vec<u8>,
    /// The length of the current line so far.
    length: usize,
    follows_cr: bool,
    /// How many bytes were pushed.
    position: u64,
}

impl LineSplitter {
    /// Calls `take` with the text and the offset of each line that `piece` completes. A line ends
    /// at LF, CR or CRLF.
    pub fn push(&mut self, mut piece: &[u8], mut take: impl FnMut(&str, u64)) {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', piece) {
            self.extend_line(&piece[..end], &mut take);
            let ends_crlf = self.length == 0 && self.follows_cr && piece[end] == b'\n';
            if !ends_crlf {
                self.end_line(&mut take);
            }
            self.follows_cr = piece[end] == b'\r';
            self.position += 1;
            piece = &piece[end + 1..];
        }
        self.extend_line(piece, &mut take);
    }

    /// Ends the current line, as the end of the input does.
    pub fn end_line(&mut self, mut take: impl FnMut(&str, u64)) {
        if self.length < LINE_START {
            self.hand_out(&mut take);
        }
        self.length = 0;
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// How many bytes at the end belong to a line that was not handed out yet.
    pub fn pending(&self) -> usize {
        self.line.len()
    }

    fn extend_line(&mut self, part: &[u8], take: &mut impl FnMut(&str, u64)) {
        let room = LINE_START.saturating_sub(self.length);
        self.line.extend_from_slice(&part[..part.len().min(room)]);
        self.length += part.len();
        self.position += part.len() as u64;
        if room > 0 && self.length >= LINE_START {
            self.hand_out(take);
        }
    }

    fn hand_out(&mut self, take: &mut impl FnMut(&str, u64)) {
        take(&line_text(&self.line), self.position - self.length as u64);
        self.line.clear();
    }
}

pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text)
}

/// The start of a line as text, without a byte order mark and without escape sequences.
/// `yq -C` and `git diff --color` print data in colours too.
pub fn line_text(line: &[u8]) -> Cow<'_, str> {
    let line = &line[..line.len().min(LINE_START)];
    let text = String::from_utf8_lossy(without_bom(line));
    if !text.contains('\x1b') {
        return text;
    }
    let mut parts = text.split('\x1b');
    let mut plain = String::from(parts.next().unwrap_or_default());
    for part in parts {
        // A link, a title or a CI runner's mark ends with BEL, or at the next ESC.
        let end = if part.starts_with([']', '_']) {
            part.split_once('\x07')
        } else {
            part.split_once(|c: char| c.is_ascii_alphabetic() || c == '\\')
        };
        plain.push_str(end.map_or("", |(_, rest)| rest));
    }
    plain.into()
}
