//! Decodes YAML's scalars, but only as far as their size depends on it.
//!
//! The text is never kept, so a scalar of any size needs no memory. An escape may be decoded to
//! another character of the same cost.

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Plain,
    Single,
    Double,
    /// Behind `|` or `>`, with its indentation once that is known.
    Block(Option<usize>),
    /// A collection in brackets, which costs about what it does in JSON.
    Flow,
}

/// What the bytes so far have left unfinished.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pending {
    Nothing,
    /// A backslash, or one single quote.
    Mark,
    /// How many hex digits of a character's number are still to come, and the number so far.
    Digits(u8, u32),
    /// The closing quote has come.
    Closed,
}

#[derive(Clone, Copy)]
pub struct Scalar {
    style: Style,
    pending: Pending,
    /// A block scalar that keeps its last line end.
    ends_in_newline: bool,
}

impl Scalar {
    /// The scalar that `value` begins, and its text on this line. `None` if it begins none.
    pub fn begin(mut value: &[u8]) -> Option<(Scalar, &[u8])> {
        // An anchor or a tag.
        while let [b'&' | b'!', ..] = value {
            let end = memchr::memchr(b' ', value).unwrap_or(value.len());
            value = value[end..].trim_ascii_start();
        }
        let (style, text) = match value {
            [] | [b'#', ..] => return None,
            [b'|' | b'>', ..] => (Style::Block(None), &value[..0]),
            [b'"', text @ ..] => (Style::Double, text),
            [b'\'', text @ ..] => (Style::Single, text),
            [b'{' | b'[', ..] => (Style::Flow, value),
            _ => {
                let comment = memchr::memmem::find(value, b" #");
                (Style::Plain, &value[..comment.unwrap_or(value.len())])
            }
        };
        let scalar = Scalar {
            style,
            pending: Pending::Nothing,
            ends_in_newline: style == Style::Block(None) && !value.contains(&b'-'),
        };
        Some((scalar, text))
    }

    /// How many quotes JSON puts around it.
    pub fn quotes(self, text: &[u8]) -> u64 {
        let is_bare =
            matches!(text, b"true" | b"false" | b"null") || text.iter().all(u8::is_ascii_digit);
        match self.style {
            Style::Flow => 0,
            Style::Plain if is_bare => 0,
            _ => 2,
        }
    }

    pub fn ending(self) -> &'static [u8] {
        if self.ends_in_newline { b"\n" } else { b"" }
    }

    /// What joins a further line to the last, and that line's text. `column` is its indentation.
    pub fn next_line<'a>(&mut self, line: &'a [u8], column: usize) -> (&'static [u8], &'a [u8]) {
        let text = &line[column..];
        match (self.style, self.pending) {
            (Style::Block(Some(indent)), _) => (b"\n", &line[indent.min(column)..]),
            (Style::Block(None), _) if !text.is_empty() => {
                self.style = Style::Block(Some(column));
                (b"", text)
            }
            (Style::Double, Pending::Mark) => {
                self.pending = Pending::Nothing;
                (b"", text)
            }
            (Style::Single, Pending::Mark) | (_, Pending::Closed) => (b"", b""),
            (Style::Plain, _) if text.starts_with(b"#") => (b"", b""),
            _ if text.is_empty() => (b"", text),
            _ => (b" ", text),
        }
    }

    /// Takes more of its text as it is written, and calls `take` with the decoded text.
    pub fn decode(&mut self, mut text: &[u8], mut take: impl FnMut(&[u8])) {
        let (escape, quote) = match self.style {
            Style::Plain | Style::Block(_) => return take(text),
            // Its quotes would cost two each as part of a string.
            Style::Flow => return text.split(|&byte| byte == b'"').for_each(take),
            Style::Single => (b'\'', b'\''),
            Style::Double => (b'\\', b'"'),
        };
        while !text.is_empty() && self.pending != Pending::Closed {
            if self.pending == Pending::Nothing {
                let plain = memchr::memchr2(escape, quote, text).unwrap_or(text.len());
                take(&text[..plain]);
                text = &text[plain..];
            }
            if let [byte, rest @ ..] = text {
                if let Some(c) = self.step(*byte) {
                    take(c.encode_utf8(&mut [0; 4]).as_bytes());
                }
                text = rest;
            }
        }
    }

    /// Takes one byte of an escape, and returns the character once that is complete.
    fn step(&mut self, byte: u8) -> Option<char> {
        let digit = char::from(byte).to_digit(16).unwrap_or(0);
        let (pending, decoded) = match (self.pending, byte) {
            (Pending::Nothing, b'"') => (Pending::Closed, None),
            (Pending::Nothing, _) => (Pending::Mark, None),
            (Pending::Digits(1, code), _) => (Pending::Nothing, char::from_u32(code << 4 | digit)),
            (Pending::Digits(left, code), _) => {
                (Pending::Digits(left - 1, code << 4 | digit), None)
            }
            _ if self.style == Style::Single && byte != b'\'' => (Pending::Closed, None),
            (_, b'x') => (Pending::Digits(2, 0), None),
            (_, b'u') => (Pending::Digits(4, 0), None),
            (_, b'U') => (Pending::Digits(8, 0), None),
            // Only the cost matters, so one character stands for each group of escapes.
            (_, b'n' | b'r' | b't') => (Pending::Nothing, Some('\n')),
            (_, b'0' | b'a' | b'b' | b'e' | b'f' | b'v') => (Pending::Nothing, Some('\x1b')),
            _ => (Pending::Nothing, Some(char::from(byte))),
        };
        self.pending = pending;
        decoded
    }
}

/// The key and the value, if the text is an entry of a mapping.
pub fn split_entry(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let from = match text {
        [b'{' | b'[', ..] => return None,
        [quote @ (b'"' | b'\''), rest @ ..] => memchr::memchr(*quote, rest)? + 2,
        _ => 0,
    };
    let colon = (from..text.len()).find(|&at| matches!(text[at..], [b':'] | [b':', b' ', ..]))?;
    // A quoted key must end right before the colon.
    if from > 0 && colon != from {
        return None;
    }
    Some((&text[..colon], text[colon + 1..].trim_ascii_start()))
}

pub fn unquote(text: &[u8]) -> &[u8] {
    match text.strip_suffix(b",").unwrap_or(text) {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner,
        text => text,
    }
}
