//! Holds the end of the input as a terminal would show it: no colour, no overwritten progress.
//!
//! This is not a terminal emulator. Of all cursor movements it follows only a return to the first
//! column, and it drops every other escape sequence.

use super::marks::LONGEST_LINE;
use crate::bound::{Budget, Notice};

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;

#[derive(Clone, Copy)]
enum EscapeState {
    Text,
    /// After `ESC`, and any intermediate bytes.
    Escape,
    /// After `ESC [`. `home` is true while the parameters could still mean the first column.
    Control {
        home: bool,
    },
    /// After `ESC ]`: a title or a link.
    Command,
}

#[derive(Clone)]
pub struct AnsiFilter {
    text: Vec<u8>,
    /// Where the line starts that has no newline yet.
    line_start: usize,
    state: EscapeState,
    /// Carriage returns that overwrite the line if text follows, and stay if a newline does.
    returns: usize,
    /// Whether the cursor went back to the first column.
    home: bool,
    /// Whether text can overwrite a line. Not in JSON, where a carriage return is white space.
    overwrites: bool,
    /// How many bytes of the end are held at least.
    hold: usize,
}

impl AnsiFilter {
    pub fn new(budget: Budget) -> AnsiFilter {
        AnsiFilter {
            text: Vec::new(),
            line_start: 0,
            state: EscapeState::Text,
            returns: 0,
            home: false,
            overwrites: budget.notice == Notice::Text,
            hold: budget.limit.max(LONGEST_LINE),
        }
    }

    /// Takes a piece of bounded size, and passes to `emit` the lines that are too old for the tail.
    pub fn write(&mut self, mut bytes: &[u8], emit: impl FnOnce(&[u8])) {
        while let Some(&byte) = bytes.first() {
            let used = match self.state {
                EscapeState::Text => self.take_text(bytes),
                _ => usize::from(self.take_escape(byte)),
            };
            bytes = &bytes[used..];
        }
        // Drop the middle of a very long line. Only its start and its end can ever be shown.
        if self.text.len() - self.line_start > LONGEST_LINE + 2 * self.hold {
            self.text
                .drain(self.line_start + LONGEST_LINE..self.text.len() - self.hold);
        }
        // The unfinished line does not count towards `hold`, because it may still be overwritten.
        if self.line_start > self.hold * 3 / 2
            && let Some(at) = memchr::memrchr(b'\n', &self.text[..self.line_start - self.hold])
        {
            emit(&self.text[..=at]);
            self.text.drain(..=at);
            self.line_start -= at + 1;
        }
    }

    pub fn memory(&self) -> usize {
        self.text.capacity()
    }

    /// The text that was not emitted. It begins at the start of a line.
    pub fn finish(mut self) -> Vec<u8> {
        self.text.resize(self.text.len() + self.returns, b'\r');
        self.text
    }

    /// Takes text up to and including the next control byte, and says how much that was.
    fn take_text(&mut self, bytes: &[u8]) -> usize {
        let control = if self.overwrites {
            memchr::memchr2(ESC, b'\r', bytes)
        } else {
            memchr::memchr(ESC, bytes)
        };
        self.append(&bytes[..control.unwrap_or(bytes.len())]);
        let Some(at) = control else {
            return bytes.len();
        };
        if bytes[at] == ESC {
            self.state = EscapeState::Escape;
        } else {
            // A pseudo-terminal turns `\r\n` into `\r\r\n`. More than two are not kept.
            self.returns = (self.returns + 1).min(2);
            self.home = true;
        }
        at + 1
    }

    fn append(&mut self, text: &[u8]) {
        match text.first() {
            None => return,
            Some(b'\n') => self.text.resize(self.text.len() + self.returns, b'\r'),
            Some(_) if self.home => self.text.truncate(self.line_start),
            Some(_) => {}
        }
        (self.returns, self.home) = (0, false);
        if let Some(at) = memchr::memrchr(b'\n', text) {
            self.line_start = self.text.len() + at + 1;
        }
        if self.text.capacity() - self.text.len() < text.len() {
            // Grow by an eighth. Doubling could waste as much memory as the limit.
            self.text.reserve_exact(text.len() + self.text.len() / 8);
        }
        self.text.extend_from_slice(text);
    }

    /// Takes one byte of an escape sequence, and says whether it belongs to the sequence. A newline
    /// never does, so a broken sequence ends with its line.
    fn take_escape(&mut self, byte: u8) -> bool {
        let (state, belongs) = match (self.state, byte) {
            (_, b'\n') => (EscapeState::Text, false),
            (_, ESC) => (EscapeState::Escape, true),
            (EscapeState::Command, BEL) => (EscapeState::Text, true),
            (EscapeState::Command, _) | (EscapeState::Escape, b']') => (EscapeState::Command, true),
            (EscapeState::Escape, b'[') => (EscapeState::Control { home: true }, true),
            (EscapeState::Escape, 0x20..=0x2f) => (EscapeState::Escape, true),
            (EscapeState::Control { home }, 0x20..=0x3f) => {
                let home = home && matches!(byte, b'0' | b'1');
                (EscapeState::Control { home }, true)
            }
            (EscapeState::Control { home: true }, b'G') => {
                self.home = self.overwrites;
                (EscapeState::Text, true)
            }
            (_, 0x30..=0x7e) => (EscapeState::Text, true),
            _ => (EscapeState::Text, false),
        };
        self.state = state;
        belongs
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bound::Measure;

    #[test]
    fn colour_and_overwritten_text_go() {
        for (input, shown) in [
            ("\x1b[1;31mred\x1b[0m\x1b(B\n", "red\n"),
            ("a\n10%\r20%\r\x1b[Kdone\nb", "a\ndone\nb"),
            ("10%\x1b[2K\x1b[1Gdone\x1b[40G.\n", "done.\n"),
            ("dos\r\npty\r\r\nlast\r", "dos\r\npty\r\r\nlast\r"),
            ("\x1b]8;;file:é\x1b\\link\x1b]0;title\x07\n", "link\n"),
            ("\x1b]open\nnext\x1b[é\x1b", "\nnexté"),
        ] {
            let mut ansi = AnsiFilter::new(Budget {
                limit: 100,
                measure: Measure::Raw,
                notice: Notice::Text,
            });
            for byte in input.bytes() {
                ansi.write(&[byte], |_| panic!("nothing leaves so soon"));
            }
            assert_eq!(String::from_utf8(ansi.finish()).unwrap(), shown);
        }
    }
}
