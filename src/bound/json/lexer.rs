//! Checks JSON that arrives in pieces, and cuts it into tokens.
//!
//! A string is not one token but many, so that no string is ever held whole. The caller must join
//! them if it needs the text. No byte is dropped: the tokens' bytes together are the input.

use crate::bound::measure::unfinished;

pub const MAX_DEPTH: usize = 1000;
/// The most bytes of one number. A number is held until it ends.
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
    /// A run of whole characters in a string or key, without any escape.
    Text,
    /// An escape such as `\n`, with the character that it stands for.
    Escape(char),
    /// The closing quote of a string or key.
    Quote,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A syntax error at this byte offset.
    Malformed(u64),
    Incomplete,
    TooDeep,
}

/// What the grammar allows next.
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
    /// The closing bracket of each open object or array.
    closers: Vec<u8>,
    /// The start of a token that the last piece cut short.
    carry: Vec<u8>,
    offset: u64,
    values: u64,
}

/// What the input starts with.
enum Scan {
    /// A token, and its length in bytes.
    Token(Token, usize),
    NeedsMore,
    Invalid,
}

impl Lexer {
    /// How many values at the top level are complete.
    pub fn values(&self) -> u64 {
        self.values
    }

    /// Whether the input so far ends between two top-level values.
    pub fn is_at_rest(&self) -> bool {
        self.expect == Expect::Value && self.closers.is_empty() && self.carry.is_empty()
    }

    /// Calls `sink` with each token that this piece completes, and its bytes.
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
        is_last: bool,
        sink: &mut impl FnMut(Token, &[u8]),
    ) -> Result<(), Fault> {
        while !rest.is_empty() {
            match self.scan(rest, is_last) {
                Scan::Token(token, length) => {
                    self.advance(token, rest[0])?;
                    sink(token, &rest[..length]);
                    rest = &rest[length..];
                    self.offset += length as u64;
                }
                Scan::NeedsMore => break,
                Scan::Invalid => return Err(Fault::Malformed(self.offset)),
            }
        }
        self.carry = rest.to_vec();
        Ok(())
    }

    fn scan(&self, rest: &[u8], is_last: bool) -> Scan {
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
            (Value | ValueOrClose, b'-' | b'0'..=b'9') => scan_number(rest, is_last),
            (Key | KeyOrClose, b'"') => one(Token::KeyStart),
            (Colon, b':') | (CommaOrClose, b',') => one(Token::Separator),
            (ValueOrClose | KeyOrClose | CommaOrClose, byte)
                if self.closers.last() == Some(&byte) =>
            {
                one(Token::Close)
            }
            _ => Scan::Invalid,
        }
    }

    /// Moves on in the grammar. `byte` is the first byte of the token.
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

/// Decodes the escapes of a string that the lexer has already checked. `raw` has no quotes.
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

/// How many bytes at the start are `wanted`.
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
        Scan::NeedsMore
    } else {
        Scan::Invalid
    }
}

fn scan_number(rest: &[u8], is_last: bool) -> Scan {
    let length = run_of(rest, |byte| {
        byte.is_ascii_digit() || b"+-.eE".contains(&byte)
    });
    if length > MAX_NUMBER {
        Scan::Invalid
    } else if length == rest.len() && !is_last {
        Scan::NeedsMore
    } else if serde_json::from_slice::<serde::de::IgnoredAny>(&rest[..length]).is_ok() {
        Scan::Token(Token::Scalar, length)
    } else {
        Scan::Invalid
    }
}

fn scan_string(rest: &[u8]) -> Scan {
    match rest[0] {
        b'"' => Scan::Token(Token::Quote, 1),
        b'\\' => scan_escape(rest, false),
        ..0x20 => Scan::Invalid,
        _ => match run_of(rest, |byte| byte >= 0x20 && byte != b'"' && byte != b'\\') {
            length if length < rest.len() => Scan::Token(Token::Text, length),
            // The piece may end in the middle of a character, which then waits for the next piece.
            length if length == unfinished(rest) => Scan::NeedsMore,
            length => Scan::Token(Token::Text, length - unfinished(rest)),
        },
    }
}

/// If `is_last`, no more input follows `rest` that could complete a surrogate pair.
fn scan_escape(rest: &[u8], is_last: bool) -> Scan {
    let escape = |c, length| Scan::Token(Token::Escape(c), length);
    match rest.get(1) {
        None => Scan::NeedsMore,
        Some(&byte @ (b'"' | b'\\' | b'/')) => escape(char::from(byte), 2),
        Some(b'n') => escape('\n', 2),
        Some(b'r') => escape('\r', 2),
        Some(b't') => escape('\t', 2),
        Some(b'b') => escape('\u{8}', 2),
        Some(b'f') => escape('\u{c}', 2),
        Some(b'u') if rest.len() < 6 => Scan::NeedsMore,
        Some(b'u') => scan_unicode_escape(rest, is_last),
        Some(_) => Scan::Invalid,
    }
}

/// Reads `\uXXXX`, or two of them that are a surrogate pair. As in Go, a lone surrogate is U+FFFD.
fn scan_unicode_escape(rest: &[u8], is_last: bool) -> Scan {
    let Some(first) = parse_hex(&rest[2..6]) else {
        return Scan::Invalid;
    };
    let next = &rest[6..rest.len().min(12)];
    let may_pair = b"\\u".starts_with(&next[..next.len().min(2)]);
    let is_high_surrogate = (0xd800..0xdc00).contains(&first);
    if is_high_surrogate && may_pair && next.len() < 6 && !is_last {
        return Scan::NeedsMore;
    }
    let second = if may_pair && next.len() == 6 {
        parse_hex(&next[2..])
    } else {
        None
    };
    match char::decode_utf16([first].into_iter().chain(second)).next() {
        Some(Ok(c)) => Scan::Token(Token::Escape(c), 6 * c.len_utf16()),
        _ => Scan::Token(Token::Escape(char::REPLACEMENT_CHARACTER), 6),
    }
}

fn parse_hex(digits: &[u8]) -> Option<u16> {
    digits.iter().try_fold(0u16, |unit, &digit| {
        Some(unit << 4 | char::from(digit).to_digit(16)? as u16)
    })
}
