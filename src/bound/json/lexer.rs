//! Checks JSON and cuts it into tokens. The tokens' bytes, put together, are the input.

use crate::bound::measure::unfinished;

pub const MAX_DEPTH: usize = 1000;
const MAX_NUMBER: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Space,
    /// `{` or `[`.
    Open,
    Close,
    /// `,` or `:`.
    Separator,
    /// A number, `true`, `false` or `null`.
    Scalar,
    KeyStart,
    StringStart,
    /// Whole characters of a string or key, as they stand.
    Text,
    Escape(char),
    /// The closing quote of a string or key.
    Quote,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// At this offset.
    Malformed(u64),
    Incomplete,
    TooDeep,
}

#[derive(Clone, Copy, PartialEq, Eq, Default)]
enum Expect {
    #[default]
    Value,
    ValueOrClose,
    Key,
    KeyOrClose,
    Colon,
    CommaOrClose,
    RestOfKey,
    RestOfString,
}

/// Reads a sequence of JSON values.
#[derive(Default)]
pub struct Lexer {
    expect: Expect,
    /// The brackets that are still to come.
    closers: Vec<u8>,
    /// The start of a token that the last piece cut short.
    carry: Vec<u8>,
    offset: u64,
    values: u64,
}

enum Scan {
    Token(Token, usize),
    Short,
    Bad,
}

impl Lexer {
    /// How many values at the top level are complete.
    pub fn values(&self) -> u64 {
        self.values
    }

    /// Whether no value is under way.
    pub fn is_at_rest(&self) -> bool {
        self.expect == Expect::Value && self.closers.is_empty() && self.carry.is_empty()
    }

    pub fn push(&mut self, piece: &[u8], sink: &mut impl FnMut(Token, &[u8])) -> Result<(), Fault> {
        if self.carry.is_empty() {
            return self.run(piece, false, sink);
        }
        let mut joined = std::mem::take(&mut self.carry);
        joined.extend_from_slice(piece);
        self.run(&joined, false, sink)
    }

    pub fn finish(&mut self, sink: &mut impl FnMut(Token, &[u8])) -> Result<(), Fault> {
        let rest = std::mem::take(&mut self.carry);
        self.run(&rest, true, sink)?;
        if self.is_at_rest() && self.values > 0 {
            Ok(())
        } else {
            Err(Fault::Incomplete)
        }
    }

    fn run(
        &mut self,
        mut rest: &[u8],
        last: bool,
        sink: &mut impl FnMut(Token, &[u8]),
    ) -> Result<(), Fault> {
        while !rest.is_empty() {
            match self.scan(rest, last) {
                Scan::Token(token, length) => {
                    self.advance(token, rest[0])?;
                    sink(token, &rest[..length]);
                    rest = &rest[length..];
                    self.offset += length as u64;
                }
                Scan::Short => break,
                Scan::Bad => return Err(Fault::Malformed(self.offset)),
            }
        }
        self.carry = rest.to_vec();
        Ok(())
    }

    fn scan(&self, rest: &[u8], last: bool) -> Scan {
        use Expect::*;
        let one = |token| Scan::Token(token, 1);
        match (self.expect, rest[0]) {
            (RestOfKey | RestOfString, _) => scan_string(rest),
            (_, byte) if is_space(byte) => Scan::Token(Token::Space, run_of(rest, is_space)),
            // Windows tools begin a file with a byte order mark.
            (Value, 0xef) if self.offset == 0 => scan_word(rest, b"\xef\xbb\xbf", Token::Space),
            (Value | ValueOrClose, b'{' | b'[') => one(Token::Open),
            (Value | ValueOrClose, b'"') => one(Token::StringStart),
            (Value | ValueOrClose, b't') => scan_word(rest, b"true", Token::Scalar),
            (Value | ValueOrClose, b'f') => scan_word(rest, b"false", Token::Scalar),
            (Value | ValueOrClose, b'n') => scan_word(rest, b"null", Token::Scalar),
            (Value | ValueOrClose, b'-' | b'0'..=b'9') => scan_number(rest, last),
            (Key | KeyOrClose, b'"') => one(Token::KeyStart),
            (Colon, b':') | (CommaOrClose, b',') => one(Token::Separator),
            (ValueOrClose | KeyOrClose | CommaOrClose, byte)
                if self.closers.last() == Some(&byte) =>
            {
                one(Token::Close)
            }
            _ => Scan::Bad,
        }
    }

    fn advance(&mut self, token: Token, byte: u8) -> Result<(), Fault> {
        self.expect = match token {
            Token::Space | Token::Text | Token::Escape(_) => self.expect,
            Token::Open if self.closers.len() == MAX_DEPTH => return Err(Fault::TooDeep),
            Token::Open if byte == b'{' => {
                self.closers.push(b'}');
                Expect::KeyOrClose
            }
            Token::Open => {
                self.closers.push(b']');
                Expect::ValueOrClose
            }
            Token::Separator if byte == b',' && self.closers.last() == Some(&b'}') => Expect::Key,
            Token::Separator => Expect::Value,
            Token::KeyStart => Expect::RestOfKey,
            Token::StringStart => Expect::RestOfString,
            Token::Quote if self.expect == Expect::RestOfKey => Expect::Colon,
            Token::Close => {
                self.closers.pop();
                self.after_value()
            }
            Token::Quote | Token::Scalar => self.after_value(),
        };
        Ok(())
    }

    fn after_value(&mut self) -> Expect {
        if self.closers.is_empty() {
            self.values += 1;
            Expect::Value
        } else {
            Expect::CommaOrClose
        }
    }
}

/// Decodes the inside of a string that was checked before.
pub fn decode(mut raw: &[u8], sink: &mut impl FnMut(&[u8])) {
    while !raw.is_empty() {
        let plain = memchr::memchr(b'\\', raw).unwrap_or(raw.len());
        sink(&raw[..plain]);
        raw = &raw[plain..];
        match scan_escape(raw, true) {
            Scan::Token(Token::Escape(c), length) => {
                sink(c.encode_utf8(&mut [0; 4]).as_bytes());
                raw = &raw[length..];
            }
            _ => return,
        }
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

fn run_of(bytes: &[u8], wanted: impl Fn(u8) -> bool) -> usize {
    bytes
        .iter()
        .position(|&byte| !wanted(byte))
        .unwrap_or(bytes.len())
}

fn scan_word(rest: &[u8], word: &[u8], token: Token) -> Scan {
    if rest.starts_with(word) {
        Scan::Token(token, word.len())
    } else if word.starts_with(rest) {
        Scan::Short
    } else {
        Scan::Bad
    }
}

fn scan_number(rest: &[u8], last: bool) -> Scan {
    let length = run_of(rest, |byte| {
        byte.is_ascii_digit() || b"+-.eE".contains(&byte)
    });
    if length > MAX_NUMBER {
        Scan::Bad
    } else if length == rest.len() && !last {
        Scan::Short
    } else if serde_json::from_slice::<serde::de::IgnoredAny>(&rest[..length]).is_ok() {
        Scan::Token(Token::Scalar, length)
    } else {
        Scan::Bad
    }
}

fn scan_string(rest: &[u8]) -> Scan {
    match rest[0] {
        b'"' => Scan::Token(Token::Quote, 1),
        b'\\' => scan_escape(rest, false),
        ..0x20 => Scan::Bad,
        _ => match run_of(rest, |byte| byte >= 0x20 && byte != b'"' && byte != b'\\') {
            length if length < rest.len() => Scan::Token(Token::Text, length),
            length if length == unfinished(rest) => Scan::Short,
            length => Scan::Token(Token::Text, length - unfinished(rest)),
        },
    }
}

/// With `last`, nothing follows `rest` that could complete a surrogate pair.
fn scan_escape(rest: &[u8], last: bool) -> Scan {
    let escape = |c, length| Scan::Token(Token::Escape(c), length);
    let unit = |digits: &[u8]| {
        digits.iter().try_fold(0u16, |unit, &digit| {
            Some(unit << 4 | char::from(digit).to_digit(16)? as u16)
        })
    };
    match rest.get(1) {
        None => Scan::Short,
        Some(&byte @ (b'"' | b'\\' | b'/')) => escape(char::from(byte), 2),
        Some(b'n') => escape('\n', 2),
        Some(b'r') => escape('\r', 2),
        Some(b't') => escape('\t', 2),
        Some(b'b') => escape('\u{8}', 2),
        Some(b'f') => escape('\u{c}', 2),
        Some(b'u') if rest.len() < 6 => Scan::Short,
        Some(b'u') => {
            let Some(first) = unit(&rest[2..6]) else {
                return Scan::Bad;
            };
            let next = &rest[6..rest.len().min(12)];
            let may_pair = b"\\u".starts_with(&next[..next.len().min(2)]);
            if (0xd800..0xdc00).contains(&first) && may_pair && next.len() < 6 && !last {
                return Scan::Short;
            }
            let second = if may_pair && next.len() == 6 {
                unit(&next[2..])
            } else {
                None
            };
            match char::decode_utf16([first].into_iter().chain(second)).next() {
                Some(Ok(c)) => escape(c, 6 * c.len_utf16()),
                _ => escape(char::REPLACEMENT_CHARACTER, 6),
            }
        }
        Some(_) => Scan::Bad,
    }
}
