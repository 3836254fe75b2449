//! Follows the structure of JSON: its size as Go encodes it, and the Kubernetes objects in it.

use super::lexer::Token;
use crate::bound::Measure;
use crate::bound::object::{MAX_REPORTED, Object};

/// The longest name that Kubernetes allows.
const MAX_WORD: usize = 253;
/// Go writes a number with an exponent out in full, in at most this many bytes.
const FLOAT_COST: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq, Default)]
enum Key {
    ApiVersion,
    Kind,
    Metadata,
    Name,
    Status,
    /// One whose value is a command's output.
    Output,
    #[default]
    Other,
}

/// An open object or array.
#[derive(Default)]
struct Frame {
    is_array: bool,
    key: Key,
    has_version: bool,
    has_kind: bool,
    has_metadata: bool,
    /// Until the frame closes, its sizes are the totals at its start.
    object: Object,
    large_before: usize,
}

#[derive(Default)]
pub struct Survey {
    frames: Vec<Frame>,
    /// The start of the current key or string, decoded.
    word: Vec<u8>,
    in_key: bool,
    decoded: u64,
    holds_objects: bool,
    /// The size so far, as Go encodes it.
    pub encoded: u64,
    /// A value at the top level was one Kubernetes object.
    pub is_object: bool,
    /// A value at the top level was a list of Kubernetes objects.
    pub is_list: bool,
    /// A value at the top level was an object with metadata, which a cluster could be given.
    pub is_resource: bool,
    pub large: Vec<Object>,
    /// Objects up to this size are not listed in `large`.
    small: u64,
}

impl Survey {
    pub fn listing_over(small: usize) -> Survey {
        Survey {
            small: small as u64,
            ..Survey::default()
        }
    }

    /// Whether the current value lies under the top-level `status`.
    pub fn in_status(&self) -> bool {
        self.frames
            .first()
            .is_some_and(|frame| frame.key == Key::Status)
    }

    /// Whether the current value is that of `stdout`, `stderr` or the like.
    pub fn in_output(&self) -> bool {
        self.frames
            .last()
            .is_some_and(|frame| frame.key == Key::Output)
    }

    /// Whether the top level is known to be a Kubernetes object.
    pub fn in_object(&self) -> bool {
        self.is_object
            || self
                .frames
                .first()
                .is_some_and(|frame| frame.has_version && frame.has_kind)
    }

    /// Whether the innermost open value is a Kubernetes object inside something else.
    pub fn in_embedded(&self) -> bool {
        self.frames.len() > 1
            && !self.in_status()
            && self
                .frames
                .last()
                .is_some_and(|frame| frame.has_version && frame.has_kind && frame.has_metadata)
    }

    /// Takes the next token, and returns its cost.
    pub fn take(&mut self, token: Token, raw: &[u8]) -> usize {
        let mut buffer = [0; 4];
        let cost = match token {
            Token::Space => 0,
            Token::Text => self.text(raw),
            Token::Escape(c) => self.text(c.encode_utf8(&mut buffer).as_bytes()),
            Token::Scalar
                if raw.iter().any(|b| b"eE".contains(b)) && !raw[0].is_ascii_alphabetic() =>
            {
                raw.len().max(FLOAT_COST)
            }
            _ => raw.len(),
        };
        if token == Token::Open {
            let object = Object {
                encoded: self.encoded,
                decoded: self.decoded,
                ..Object::default()
            };
            let large_before = self.large.len();
            self.frames.push(Frame {
                is_array: raw == b"[",
                object,
                large_before,
                ..Frame::default()
            });
        }
        self.encoded += cost as u64;
        match token {
            Token::KeyStart | Token::StringStart => {
                self.in_key = token == Token::KeyStart;
                self.word.clear();
            }
            Token::Quote if self.in_key => self.end_key(),
            Token::Quote => self.end_string(),
            Token::Close => self.close(),
            _ => {}
        }
        cost
    }

    fn text(&mut self, text: &[u8]) -> usize {
        self.word
            .extend_from_slice(&text[..text.len().min(MAX_WORD - self.word.len())]);
        self.decoded += text.len() as u64;
        Measure::Json.cost(text)
    }

    fn end_key(&mut self) {
        let Some(frame) = self.frames.last_mut() else {
            return;
        };
        frame.key = match &self.word[..] {
            b"apiVersion" => Key::ApiVersion,
            b"kind" => Key::Kind,
            b"metadata" => Key::Metadata,
            b"name" => Key::Name,
            b"status" => Key::Status,
            b"stdout" | b"stderr" | b"usefulErrorMessage" | b"message" | b"error" => Key::Output,
            _ => Key::Other,
        };
        frame.has_version |= frame.key == Key::ApiVersion;
        frame.has_kind |= frame.key == Key::Kind;
        frame.has_metadata |= frame.key == Key::Metadata;
    }

    fn end_string(&mut self) {
        let slot = match &mut self.frames[..] {
            [.., frame] if frame.key == Key::ApiVersion => &mut frame.object.api_version,
            [.., frame] if frame.key == Key::Kind => &mut frame.object.kind,
            [.., parent, frame] if parent.key == Key::Metadata && frame.key == Key::Name => {
                &mut parent.object.name
            }
            _ => return,
        };
        slot.clone_from(&self.word);
    }

    fn close(&mut self) {
        let embedded = self.in_embedded();
        let Some(frame) = self.frames.pop() else {
            return;
        };
        let at_top = self.frames.is_empty();
        let is_object = embedded || (at_top && frame.has_version && frame.has_kind);
        let is_list =
            self.holds_objects && (frame.is_array || frame.object.kind.ends_with(b"List"));
        self.holds_objects |= embedded;
        if at_top {
            self.is_list |= is_list;
            self.is_object |= is_object;
            self.is_resource |= is_object && frame.has_metadata;
        }
        if is_object && !is_list {
            let mut object = frame.object;
            object.encoded = self.encoded - object.encoded;
            object.decoded = self.decoded - object.decoded;
            self.large.truncate(frame.large_before);
            if object.encoded > self.small && self.large.len() < MAX_REPORTED {
                self.large.push(object);
            }
        }
    }
}
