//! Tells logs from data, for files, streams and fields alike. Only a log is ever cut.

use std::io;
use std::ops::Range;

use super::json::{Fault, Lexer};
use super::signs::{self, Format, Tally};
use super::{HEAD, Name, Notice};

/// How far data behind a log's lines is followed, to see whether the log goes on.
const LOOKAHEAD: usize = 4 << 20;
/// So much of a file's end is looked at for what its head does not show.
const END: u64 = 4096;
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
    /// Takes `head` for all of the input. A [`Classifier`] knows how much of a longer one it needs.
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
            Kind::Binary => "binary",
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
    tally: Option<Box<Tally>>,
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
            tally: None,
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
            let (now, rest) = piece.split_at(piece.len().min(self.checkpoint - self.seen));
            match &mut self.tally {
                Some(tally) => tally.push(now),
                None => self.head.extend_from_slice(now),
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

    /// Reads as much of a file of `size` bytes as it needs.
    pub fn read_file(
        &mut self,
        size: u64,
        mut read: impl FnMut(Range<u64>) -> io::Result<Vec<u8>>,
    ) -> io::Result<Kind> {
        while self.kind.is_none() && (self.seen as u64) < size {
            let upto = self.checkpoint.min(self.seen + HEAD);
            let piece = read(self.seen as u64..size.min(upto as u64))?;
            if piece.is_empty() {
                break;
            }
            self.push(&piece);
        }
        let is_hole = !self.head.is_empty() && self.head.iter().all(|&byte| byte == 0);
        let is_settled = self.name == Name::ForcedLog
            || self.name == Name::Log && !is_hole
            || Notice::leading(&self.head).is_some();
        if self.finish() == Kind::Text && !is_settled {
            // An archive behind a script ends so, and a file whose size was set in advance.
            let end = read(size.saturating_sub(END)..size)?;
            let text = end.iter().position(|&byte| byte != 0).filter(|_| is_hole);
            if memchr::memchr_iter(0, &end[text.unwrap_or(0)..]).count() >= 4 {
                self.kind = Some(Kind::Binary);
            }
        }
        Ok(self.finish())
    }

    pub fn bytes_read(&self) -> u64 {
        self.seen as u64
    }

    /// Whether it is a log only for lack of any sign of data, as the output of `seq` is.
    pub fn is_guess(&self) -> bool {
        self.kind == Some(Kind::Text) && self.tally.as_ref().is_some_and(|t| !t.has_log_signs())
    }

    fn decide(&mut self, is_end: bool) -> Option<Kind> {
        if self.tally.is_none() {
            if let Some(kind) = by_name_or_bytes(self.name, &self.head) {
                return Some(kind);
            }
            if is_one_value(&self.head) {
                let is_record = unmarked(&self.head).starts_with(b"{")
                    && memchr::memchr(b'\n', &self.head).is_none();
                if is_end || !is_record {
                    return Some(Kind::Json);
                }
                self.in_first_record = true;
                self.checkpoint = LONGEST_RECORD;
            }
            let mut tally = Box::new(Tally::new(self.name.suggests_log()));
            tally.push(unmarked(&self.head));
            self.tally = Some(tally);
        }
        if self.in_first_record {
            return (is_end || self.seen >= LONGEST_RECORD).then_some(Kind::Json);
        }
        let tally = self.tally.as_mut()?;
        if is_end {
            tally.end_line();
        }
        let is_json = self.name == Name::Json || opens_document(&self.head);
        Some(match tally.format() {
            // A stray NUL happens in a log, but only in one that is plainly a log.
            None if self.head.contains(&0) && !tally.has_log_signs() => Kind::Binary,
            None if self.name == Name::Json && !tally.has_log_signs() => Kind::Json,
            None if is_json && !tally.is_more_than_a_record() => Kind::Json,
            None if self.name == Name::Temporary && !tally.has_log_signs() => {
                Kind::Data(Format::Temporary)
            }
            None => Kind::Text,
            Some(_) if self.head.contains(&0) => Kind::Binary,
            Some(_) if tally.is_in_doubt() && !is_end && self.seen < LOOKAHEAD => return None,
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
    let name = Name::of(key);
    head.len() > SHORT_FIELD
        && (has_lines(head) || name.suggests_log() || Notice::leading(head).is_some())
        && Kind::of(name, head) == Kind::Text
}

/// What can be told without reading lines.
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

/// Without a byte order mark.
fn unmarked(head: &[u8]) -> &[u8] {
    head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head)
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
    (lexer.values() == 0 || lexer.is_at_rest()) && !unmarked(head).trim_ascii().is_empty()
}

/// Whether it sets out as a JSON document, as `[INFO]` and `{placeholder}` do not.
pub fn opens_document(head: &[u8]) -> bool {
    let mut marks = unmarked(head)
        .iter()
        .filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (marks.next(), marks.next()),
        (Some(b'{'), Some(b'"')) | (Some(b'['), Some(b'{' | b'"'))
    )
}
