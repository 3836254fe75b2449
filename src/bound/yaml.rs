//! Estimates the size of each object in a YAML manifest, line by line.
//!
//! A YAML parser would hold each scalar whole and give up on a stray template line. This holds
//! one line's start, and is within a few per cent on what generators print. It does not expand
//! aliases.

use super::Measure;
use super::object::{MAX_REPORTED, Object};

/// How much of a line is looked at for structure. The rest is only counted.
const LINE_START: usize = 1024;

/// How the rest of a line counts.
#[derive(Clone, Copy, Default, PartialEq)]
enum Style {
    #[default]
    Comment,
    Plain,
    /// Its quotes and backslashes are JSON's already.
    Escaped,
}

/// A block scalar.
#[derive(Clone, Copy)]
struct Block {
    parent: usize,
    indent: Option<usize>,
}

#[derive(Default)]
pub struct YamlSizes {
    small: u64,
    line: Vec<u8>,
    /// Set once the start of the current line has been read.
    rest: Option<Style>,
    block: Option<Block>,
    /// The column of the last key, if its value is a quoted string that may go on.
    quoted: Option<usize>,
    object: Object,
    /// The column of the current object's keys.
    column: Option<usize>,
    /// Inside `metadata`, with the column of its keys once known.
    metadata: Option<Option<usize>>,
    /// Inside a top-level `items`, with the column of its dashes once known.
    items: Option<Option<usize>>,
    large: Vec<Object>,
}

impl YamlSizes {
    /// Objects up to `small` bytes are not listed.
    pub fn listing_over(small: usize) -> YamlSizes {
        YamlSizes {
            small: small as u64,
            ..YamlSizes::default()
        }
    }

    pub fn push(&mut self, mut piece: &[u8]) {
        while let Some(end) = memchr::memchr(b'\n', piece) {
            self.extend_line(&piece[..end]);
            self.end_line();
            piece = &piece[end + 1..];
        }
        self.extend_line(piece);
    }

    pub fn finish(mut self) -> Vec<Object> {
        self.end_line();
        self.end_object();
        self.large
    }

    fn extend_line(&mut self, part: &[u8]) {
        let (start, rest) = part.split_at(part.len().min(LINE_START - self.line.len()));
        self.line.extend_from_slice(start);
        if !rest.is_empty() {
            let style = self.style();
            self.count(rest, style);
        }
    }

    fn end_line(&mut self) {
        self.style();
        self.line.clear();
        self.rest = None;
    }

    /// Reads the start of the current line, once.
    fn style(&mut self) -> Style {
        let line = std::mem::take(&mut self.line);
        let style = self.rest.unwrap_or_else(|| {
            let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line);
            self.read(line.strip_suffix(b"\r").unwrap_or(line))
        });
        (self.line, self.rest) = (line, Some(style));
        style
    }

    fn count(&mut self, text: &[u8], style: Style) {
        let escapes = match style {
            Style::Comment => return,
            Style::Plain => 0,
            Style::Escaped => memchr::memchr2_iter(b'"', b'\\', text).count(),
        };
        self.object.encoded += (Measure::Json.cost(text) - escapes) as u64;
        self.object.decoded += (text.len() - escapes) as u64;
    }

    fn read(&mut self, line: &[u8]) -> Style {
        let mut column = line.iter().take_while(|&&byte| byte == b' ').count();
        if let Some(block) = self
            .block
            .as_mut()
            .filter(|block| column > block.parent || column == line.len())
        {
            let indent = if column < line.len() {
                *block.indent.get_or_insert(column)
            } else {
                column
            };
            self.count(&line[indent.min(column)..], Style::Plain);
            self.count(b"\n", Style::Plain);
            return Style::Plain;
        }
        self.block = None;
        if matches!(
            line,
            [b'-', b'-', b'-'] | [b'-', b'-', b'-', b' ' | b'\t', ..] | b"..."
        ) {
            self.end_object();
            (self.items, self.quoted) = (None, None);
            return Style::Comment;
        }
        let mut text = &line[column..];
        if self.quoted.is_some_and(|parent| column > parent) {
            self.count(&line[column - 1..], Style::Escaped);
            return Style::Escaped;
        }
        if text.is_empty() || text[0] == b'#' {
            return Style::Comment;
        }
        let mut parent = column;
        while let [b'-', b' ', ..] | [b'-'] = text {
            if self
                .items
                .as_mut()
                .is_some_and(|dashes| *dashes.get_or_insert(column) == column)
            {
                self.end_object();
            }
            let rest = text[1..].trim_ascii_start();
            (parent, column, text) = (column, column + text.len() - rest.len(), rest);
            self.object.encoded += 1;
        }
        match split_entry(text) {
            Some((key, value)) => {
                self.entry(column, unquote(key), value);
                self.value(column, value)
            }
            None => self.value(parent, text),
        }
    }

    fn entry(&mut self, column: usize, key: &[u8], value: &[u8]) {
        if column == 0 && self.items.take().is_some() {
            self.end_object();
        }
        self.count(key, Style::Plain);
        self.object.encoded += 4;
        let word =
            || unquote(value.split(|&byte| byte == b' ').next().unwrap_or_default()).to_vec();
        if *self.column.get_or_insert(column) == column {
            self.metadata = (key == b"metadata").then_some(None);
            match key {
                b"apiVersion" => self.object.api_version = word(),
                b"kind" => self.object.kind = word(),
                b"items"
                    if column == 0
                        && (self.object.kind.is_empty() || self.object.kind.ends_with(b"List")) =>
                {
                    self.items = Some(None);
                }
                _ => {}
            }
        } else if self
            .metadata
            .as_mut()
            .is_some_and(|keys| *keys.get_or_insert(column) == column)
            && key == b"name"
        {
            self.object.name = word();
        }
    }

    fn value(&mut self, parent: usize, value: &[u8]) -> Style {
        self.quoted = (value.starts_with(b"\"") && !value[1..].ends_with(b"\"")).then_some(parent);
        let (text, style, marks) = match value {
            [] => (value, Style::Plain, 1),
            [b'|' | b'>', ..] => {
                self.block = Some(Block {
                    parent,
                    indent: None,
                });
                (&value[..0], Style::Comment, 2)
            }
            [b'"' | b'{' | b'[', ..] => (value, Style::Escaped, 0),
            [b'\'', ..] | b"true" | b"false" | b"null" => (value, Style::Plain, 0),
            _ if value.iter().all(u8::is_ascii_digit) => (value, Style::Plain, 0),
            _ => (value, Style::Plain, 2),
        };
        self.count(text, style);
        self.object.encoded += marks;
        style
    }

    fn end_object(&mut self) {
        let object = std::mem::take(&mut self.object);
        (self.column, self.metadata) = (None, None);
        // YAML without a kind, such as Helm values, is not sent to an API server.
        if !object.kind.is_empty() && object.encoded > self.small && self.large.len() < MAX_REPORTED
        {
            self.large.push(object);
        }
    }
}

fn split_entry(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let from = match text {
        [b'{' | b'[', ..] => return None,
        [quote @ (b'"' | b'\''), rest @ ..] => memchr::memchr(*quote, rest)? + 2,
        _ => 0,
    };
    let colon = (from..text.len()).find(|&at| matches!(text[at..], [b':'] | [b':', b' ', ..]))?;
    (from == 0 || colon == from).then(|| (&text[..colon], text[colon + 1..].trim_ascii()))
}

fn unquote(text: &[u8]) -> &[u8] {
    match text.strip_suffix(b",").unwrap_or(text) {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner,
        text => text,
    }
}
