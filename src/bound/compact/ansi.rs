//! The end of the input as a terminal would leave it: no colour, no overwritten progress.

use super::marks::LONGEST_LINE;
use crate::bound::{Budget, Notice};

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;

#[derive(Clone, Copy)]
enum State {
    Text,
    /// After `ESC`, and any intermediate bytes.
    Escape,
    /// After `ESC [`. `home` holds while the parameters could mean the first column.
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
    open: usize,
    state: State,
    /// Carriage returns that overwrite the line if text follows, and stay if a newline does.
    returns: usize,
    /// Whether the cursor went back to the first column.
    home: bool,
    /// In JSON a carriage return is white space.
    overwrites: bool,
    /// How much of the end is held.
    hold: usize,
}

impl AnsiFilter {
    pub fn new(budget: Budget) -> AnsiFilter {
        AnsiFilter {
            text: Vec::new(),
            open: 0,
            state: State::Text,
            returns: 0,
            home: false,
            overwrites: budget.notice == Notice::Text,
            hold: budget.limit.max(LONGEST_LINE),
        }
    }

    /// Takes a piece of bounded size, and hands `leave` whole lines that cannot be in the tail.
    pub fn write(&mut self, mut bytes: &[u8], leave: impl FnOnce(&[u8])) {
        while let Some(&byte) = bytes.first() {
            let used = match self.state {
                State::Text => self.plain(bytes),
                _ => usize::from(self.escaped(byte)),
            };
            bytes = &bytes[used..];
        }
        // Nothing ever shows the middle of a line this long, so the seam is never seen.
        if self.text.len() - self.open > LONGEST_LINE + 2 * self.hold {
            self.text
                .drain(self.open + LONGEST_LINE..self.text.len() - self.hold);
        }
        // The open line does not count towards what is held: it may yet be overwritten.
        if self.open > self.hold * 3 / 2
            && let Some(at) = memchr::memrchr(b'\n', &self.text[..self.open - self.hold])
        {
            leave(&self.text[..=at]);
            self.text.drain(..=at);
            self.open -= at + 1;
        }
    }

    pub fn memory(&self) -> usize {
        self.text.capacity()
    }

    /// What has not left yet. It starts on a line.
    pub fn finish(mut self) -> Vec<u8> {
        self.text.resize(self.text.len() + self.returns, b'\r');
        self.text
    }

    /// Takes text up to and including the next control byte, and says how much that was.
    fn plain(&mut self, bytes: &[u8]) -> usize {
        let control = match self.overwrites {
            true => memchr::memchr2(ESC, b'\r', bytes),
            false => memchr::memchr(ESC, bytes),
        };
        self.append(&bytes[..control.unwrap_or(bytes.len())]);
        let Some(at) = control else {
            return bytes.len();
        };
        if bytes[at] == ESC {
            self.state = State::Escape;
        } else {
            // A pseudo-terminal turns `\r\n` into `\r\r\n`. More than that says nothing.
            self.returns = (self.returns + 1).min(2);
            self.home = true;
        }
        at + 1
    }

    fn append(&mut self, text: &[u8]) {
        match text.first() {
            None => return,
            Some(b'\n') => self.text.resize(self.text.len() + self.returns, b'\r'),
            Some(_) if self.home => self.text.truncate(self.open),
            Some(_) => {}
        }
        (self.returns, self.home) = (0, false);
        if let Some(at) = memchr::memrchr(b'\n', text) {
            self.open = self.text.len() + at + 1;
        }
        if self.text.capacity() - self.text.len() < text.len() {
            // Doubling would waste most of a limit.
            self.text.reserve_exact(text.len() + self.text.len() / 8);
        }
        self.text.extend_from_slice(text);
    }

    /// Whether `byte` belongs to the sequence. A newline never does, so a broken one ends there.
    fn escaped(&mut self, byte: u8) -> bool {
        let (state, belongs) = match (self.state, byte) {
            (_, b'\n') => (State::Text, false),
            (_, ESC) => (State::Escape, true),
            (State::Command, BEL) => (State::Text, true),
            (State::Command, _) | (State::Escape, b']') => (State::Command, true),
            (State::Escape, b'[') => (State::Control { home: true }, true),
            (State::Escape, 0x20..=0x2f) => (State::Escape, true),
            (State::Control { home }, 0x20..=0x3f) => {
                let home = home && matches!(byte, b'0' | b'1');
                (State::Control { home }, true)
            }
            (State::Control { home: true }, b'G') => {
                self.home = self.overwrites;
                (State::Text, true)
            }
            (_, 0x30..=0x7e) => (State::Text, true),
            _ => (State::Text, false),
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
