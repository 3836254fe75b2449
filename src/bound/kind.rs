//! Tells logs from data in a stream or a field, by reading its start.
//!
//! The user asked to have these bounded, so weak signs of a log are enough here. A file needs
//! more: see [`super::file`]. The input must be held until the verdict, so the first 64 KiB decide
//! wherever they can.

use super::json::{Fault, Lexer};
use super::lines::without_bom;
use super::manifests::LOOKAHEAD;
use super::signs::{self, Format, SignCounts, record};
use super::{HEAD, Name, Notice};

/// The longest first record of JSON Lines. A longer one is taken for a document.
const LONGEST_RECORD: usize = 16 << 20;
/// A field up to this size is too short to tell by its content.
const SHORT_FIELD: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A log, which may be cut.
    Text,
    /// Text that is no log, JSON behind other lines included.
    Data(Format),
    /// JSON as far as it was read: a document, or several values.
    Json,
    Binary,
}

impl Kind {
    /// The kind of an input that is all in memory.
    pub fn of(name: Name, head: &[u8]) -> Kind {
        let mut classifier = Classifier::new(name);
        classifier.push(head);
        classifier.finish()
    }

    /// Completes "it is …".
    pub fn describe(self) -> &'static str {
        match self {
            Kind::Text => "a log",
            Kind::Data(format) => format.describe(),
            Kind::Json => "JSON",
            Kind::Binary => "binary or UTF-16",
        }
    }
}

/// Finds the kind of an input that arrives in pieces, in about [`HEAD`] bytes of memory. How the
/// input is split makes no difference.
pub struct Classifier {
    name: Name,
    head: Vec<u8>,
    seen: usize,
    /// The next offset at which it tries to decide.
    checkpoint: usize,
    /// The input is JSON whose first line has not ended yet.
    in_first_record: bool,
    counts: Box<SignCounts>,
    /// How much of `head` is in `counts`. Lines are only read when they are needed.
    counted: usize,
    kind: Option<Kind>,
}

impl Classifier {
    pub fn new(name: Name) -> Classifier {
        Classifier {
            name,
            head: Vec::new(),
            seen: 0,
            checkpoint: name.head_size(),
            in_first_record: false,
            counts: Box::new(SignCounts::new(name == Name::LikelyLog)),
            counted: 0,
            kind: None,
        }
    }

    /// Takes the next piece, and says whether it needs more.
    pub fn push(&mut self, mut piece: &[u8]) -> bool {
        while self.kind.is_none() && !piece.is_empty() {
            if self.in_first_record
                && let Some(end) = memchr::memchr(b'\n', piece)
                && self.seen + end < self.checkpoint
            {
                self.in_first_record = false;
                self.checkpoint = self.seen + end + HEAD;
            }
            let (now, rest) = piece.split_at(piece.len().min(self.wanted()));
            if self.seen < self.name.head_size() {
                self.head.extend_from_slice(now);
            } else {
                self.counts.push(now);
            }
            self.seen += now.len();
            piece = rest;
            if self.seen == self.checkpoint {
                self.checkpoint += HEAD;
                self.kind = self.decide(false);
            }
        }
        self.kind.is_none()
    }

    /// The kind, given that nothing more comes.
    pub fn finish(&mut self) -> Kind {
        self.kind = self.kind.or_else(|| self.decide(true));
        self.kind.expect("the end leaves no doubt")
    }

    /// The kind, if more input cannot change it.
    pub fn verdict(&self) -> Option<Kind> {
        self.kind
    }

    /// Whether the input so far looks like data. Until the verdict, more input can change that.
    pub fn looks_like_data(&mut self) -> bool {
        let start = &self.head[..self.head.len().min(4096)];
        if let Some(kind) = self.kind.or_else(|| by_name_or_bytes(self.name, start)) {
            return kind != Kind::Text;
        }
        // An answer in JSON need not end its line.
        if self.head.ends_with(b"}") && !self.head.contains(&b'\n') && is_one_value(&self.head) {
            return !record::has_time_or_level(&String::from_utf8_lossy(start));
        }
        self.count_head();
        self.counts.looks_like_data()
    }

    /// Whether what looks like data so far may well be quoted by a log.
    pub fn is_in_doubt(&self) -> bool {
        self.kind.is_none() && self.counts.is_in_doubt()
    }

    /// Whether it is a log only for lack of any sign of data, as the output of `seq` is.
    pub(super) fn is_guess(&self) -> bool {
        self.counted > 0 && !self.counts.has_log_signs()
    }

    /// How many more bytes it needs before it next tries to decide.
    pub(super) fn wanted(&self) -> usize {
        self.checkpoint - self.seen
    }

    pub(super) fn into_head(self) -> Vec<u8> {
        self.head
    }

    fn count_head(&mut self) {
        self.counts.push(&self.head[self.counted..]);
        self.counted = self.head.len();
    }

    fn decide(&mut self, is_end: bool) -> Option<Kind> {
        if self.seen <= self.name.head_size() {
            if let Some(kind) = by_name_or_bytes(self.name, &self.head) {
                return Some(kind);
            }
            if is_one_value(&self.head) {
                let may_be_record =
                    without_bom(&self.head).starts_with(b"{") && !self.head.contains(&b'\n');
                if is_end || !may_be_record {
                    return Some(Kind::Json);
                }
                self.in_first_record = true;
                self.checkpoint = LONGEST_RECORD;
            }
            self.count_head();
        }
        if self.in_first_record {
            if is_end || self.seen >= LONGEST_RECORD {
                return Some(Kind::Json);
            }
            return None;
        }
        if is_end {
            self.counts.end_line();
        }
        let counts = &self.counts;
        let is_json = self.name == Name::Json || opens_document(&self.head);
        Some(match counts.format() {
            // A stray NUL happens in a log, but only in one that is plainly a log.
            None if self.head.contains(&0) && !counts.has_log_signs() => Kind::Binary,
            None if self.name == Name::Json && !counts.has_log_signs() => Kind::Json,
            None if is_json && !counts.is_more_than_a_record() => Kind::Json,
            None if self.name == Name::Temporary && !counts.has_log_signs() => {
                Kind::Data(Format::Unproven)
            }
            None => Kind::Text,
            Some(_) if self.head.contains(&0) => Kind::Binary,
            Some(_) if counts.is_in_doubt() && !is_end && self.seen < LOOKAHEAD => return None,
            Some(format) if is_json && format != Format::Yaml => Kind::Json,
            Some(format) => Kind::Data(format),
        })
    }
}

/// Whether a string in an output field, such as `stdout`, is a log. `head` is its start.
pub fn is_output_a_log(head: &[u8]) -> bool {
    head.len() <= SHORT_FIELD
        || match Kind::of(Name::LikelyLog, head) {
            Kind::Text | Kind::Binary | Kind::Data(Format::Prose | Format::List) => true,
            Kind::Json | Kind::Data(Format::Encoded | Format::Markup) => false,
            // One long line with commas or a colon is a message, and no table or mapping.
            Kind::Data(_) => !has_lines(head),
        }
}

fn has_lines(text: &[u8]) -> bool {
    memchr::memchr_iter(b'\n', text).nth(2).is_some()
}

/// Whether a string in any other field is a log. One line with no sign of a log is a value.
pub fn is_field_a_log(key: &[u8], head: &[u8]) -> bool {
    let name = Name::of_field(key);
    head.len() > SHORT_FIELD
        && (has_lines(head) || name == Name::LikelyLog || Notice::leading(head).is_some())
        && Kind::of(name, head) == Kind::Text
}

/// The kind, if the name or the raw bytes decide it.
fn by_name_or_bytes(name: Name, head: &[u8]) -> Option<Kind> {
    let is_cut = Notice::leading(head).is_some();
    Some(match name {
        Name::ForcedLog => Kind::Text,
        Name::Yaml => Kind::Data(Format::Yaml),
        Name::ForcedData => Kind::Data(Format::Ruled),
        _ if !is_cut && signs::is_binary(head) => Kind::Binary,
        Name::Data => Kind::Data(Format::Named),
        Name::Log => Kind::Text,
        // It was a log when it was cut, and what is left says nothing about it.
        _ if is_cut => Kind::Text,
        _ => return None,
    })
}

/// Whether it is one JSON value, or the start of one.
fn is_one_value(head: &[u8]) -> bool {
    let mut lexer = Lexer::default();
    for piece in head.chunks(4096) {
        match lexer.push(piece, &mut |_, _| {}) {
            Err(fault) => return fault == Fault::TooDeep && lexer.values() == 0,
            Ok(()) if lexer.values() > 1 => return false,
            Ok(()) => {}
        }
    }
    (lexer.values() == 0 || lexer.is_at_rest()) && !without_bom(head).trim_ascii().is_empty()
}

/// Whether it begins like a JSON document. `[INFO]` and `{placeholder}` do not.
pub fn opens_document(head: &[u8]) -> bool {
    let mut marks = without_bom(head)
        .iter()
        .filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (marks.next(), marks.next()),
        (Some(b'{'), Some(b'"')) | (Some(b'['), Some(b'{' | b'"'))
    )
}
