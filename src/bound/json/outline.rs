//! Tracks where in a document the current token is, and what sort of document it is.
//!
//! It keeps only the keys that lead to the token, and only their first 253 bytes. So memory is
//! small, but a fact such as "this is a JSON Patch" is known only once its keys have passed.

use std::sync::Arc;

use super::lexer::Token;

/// The longest name that Kubernetes allows.
const MAX_WORD: usize = 253;
/// Fields that hold a command's stderr. The second is kapp-controller's copy of it.
const STDERR_KEYS: [&[u8]; 2] = [b"stderr", b"usefulErrorMessage"];
/// Fields that may hold output, but that are also common in documents of any other sort.
const MESSAGE_KEYS: [&[u8]; 2] = [b"message", b"error"];
/// Keys at the top of an object, and so of a merge patch, that never hold output.
const CONTENT_KEYS: [&[u8]; 4] = [b"metadata", b"data", b"stringData", b"binaryData"];

/// The keys that lead to a field. Indexes are left out: all items of an array share one schema,
/// and a patch's item can have another index on the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldPath(Vec<Vec<u8>>);

impl FieldPath {
    /// From `status.conditions[0].message` or `/status/conditions/-/message`.
    pub fn parse(path: &[u8]) -> FieldPath {
        let is_index = |key: &[u8]| key == b"-" || key.iter().all(u8::is_ascii_digit);
        let keys = path.split(|byte| b"./[]".contains(byte));
        FieldPath(keys.filter(|key| !is_index(key)).map(Vec::from).collect())
    }

    pub fn join(&self, rest: &FieldPath) -> FieldPath {
        FieldPath([&self.0[..], &rest.0].concat())
    }
}

/// What a field's name says about it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FieldRole {
    /// A log whatever it holds: a command's stderr, or a field that the operator named.
    Log,
    /// Output of a command. It may be a log or data.
    Output,
    Other,
}

/// An open object or array.
#[derive(Default)]
pub struct Frame {
    pub is_array: bool,
    /// The key of the current member.
    pub key: Vec<u8>,
    has_version: bool,
    has_kind: bool,
    pub has_metadata: bool,
}

impl Frame {
    /// Whether it has `apiVersion` and `kind`.
    pub fn is_typed(&self) -> bool {
        self.has_version && self.has_kind
    }
}

/// An item of the outermost array, which may be an operation of a JSON Patch.
#[derive(Default)]
struct PatchOperation {
    has_op: bool,
    path: Option<FieldPath>,
    has_string_value: bool,
}

#[derive(Default)]
pub struct Outline {
    fields: Arc<[String]>,
    /// The open objects and arrays, outermost first.
    pub frames: Vec<Frame>,
    /// The start of the current key or string, decoded.
    pub word: Vec<u8>,
    pub in_key: bool,
    operation: PatchOperation,
    /// It is a JSON Patch.
    pub is_patch: bool,
    /// It has a top-level `status`, or patches one.
    has_status: bool,
    /// It has a field such as `stdout` near the top or in its status.
    has_stream: bool,
    /// It has a `message` or an `error` near the top.
    has_message: bool,
    /// It has an object or array inside the outermost one.
    has_nesting: bool,
    /// It has a key at the top that no Kubernetes object has.
    has_foreign_key: bool,
}

impl Outline {
    /// `fields` are more names of fields that hold output.
    pub fn new(fields: Arc<[String]>) -> Outline {
        Outline {
            fields,
            ..Outline::default()
        }
    }

    /// Takes the next token, with the text that it stands for.
    pub fn take(&mut self, token: Token, text: &[u8]) {
        match token {
            Token::Open => self.open(text == b"["),
            Token::Close => {
                self.frames.pop();
            }
            Token::KeyStart | Token::StringStart => {
                self.in_key = token == Token::KeyStart;
                self.word.clear();
            }
            Token::Text | Token::Escape(_) => {
                let room = MAX_WORD - self.word.len();
                self.word.extend_from_slice(&text[..text.len().min(room)]);
            }
            Token::Quote if self.in_key => self.end_key(),
            Token::Quote => self.end_string(),
            _ => {}
        }
    }

    fn open(&mut self, is_array: bool) {
        if let [top] = &self.frames[..] {
            self.has_nesting = true;
            self.has_status |= top.key == b"status" && !is_array;
            self.operation = PatchOperation::default();
        }
        self.frames.push(Frame {
            is_array,
            ..Frame::default()
        });
    }

    fn end_key(&mut self) {
        let at_top = self.frames.len() == 1;
        let Some(frame) = self.frames.last_mut() else {
            return;
        };
        frame.key.clone_from(&self.word);
        match &self.word[..] {
            b"apiVersion" => frame.has_version = true,
            b"kind" => frame.has_kind = true,
            b"metadata" => frame.has_metadata = true,
            b"spec" | b"status" => {}
            _ => self.has_foreign_key |= at_top,
        }
    }

    fn end_string(&mut self) {
        let key = self.key();
        let is_stream = key == b"stdout" || self.role_of(key) == FieldRole::Log;
        let is_message = MESSAGE_KEYS.contains(&key);
        // Deeper down, such fields are part of a report, such as a test runner's.
        let is_near_top = self.frames.len() <= 2 && !self.frames.iter().any(|it| it.is_array);
        self.has_stream |= is_stream && (is_near_top || self.in_status());
        self.has_message |= is_message && is_near_top;
        if !self.in_operation() {
            return;
        }
        match self.key() {
            b"op" => self.operation.has_op = true,
            b"path" => self.operation.path = Some(FieldPath::parse(&self.word)),
            b"value" => self.operation.has_string_value = true,
            _ => {}
        }
        self.is_patch |= self.patched_path().is_some();
        self.has_status |= self.patches_status();
    }

    /// The key of the current value, or of the array that holds it.
    pub fn key(&self) -> &[u8] {
        let holder = self.frames.iter().rfind(|frame| !frame.is_array);
        holder.map_or(&[], |frame| &frame.key)
    }

    /// The role of the current string.
    pub fn role(&self) -> FieldRole {
        let in_content =
            matches!(&self.frames[..], [top, _, ..] if CONTENT_KEYS.contains(&&top.key[..]));
        let in_array = self.frames.last().is_some_and(|frame| frame.is_array);
        if in_content || in_array {
            return FieldRole::Other;
        }
        if self.in_operation() && self.key() == b"value" {
            // The `value` of a patch counts as output until its `path` is known.
            let path = self.operation.path.as_ref();
            return path.map_or(FieldRole::Output, |path| self.role_at(path));
        }
        self.role_of(self.key())
    }

    fn role_at(&self, path: &FieldPath) -> FieldRole {
        path.0
            .last()
            .map_or(FieldRole::Other, |key| self.role_of(key))
    }

    fn role_of(&self, key: &[u8]) -> FieldRole {
        if STDERR_KEYS.contains(&key) || self.fields.iter().any(|field| field.as_bytes() == key) {
            FieldRole::Log
        } else if key == b"stdout" || MESSAGE_KEYS.contains(&key) {
            FieldRole::Output
        } else {
            FieldRole::Other
        }
    }

    /// The path of the current value. In a JSON Patch it is relative to the operation's `path`.
    pub fn path(&self) -> FieldPath {
        let in_patch = self.frames.first().is_some_and(|top| top.is_array);
        let frames = self.frames.iter().skip(if in_patch { 2 } else { 0 });
        let keys: Vec<&[u8]> = frames.map(|frame| &frame.key[..]).collect();
        FieldPath::parse(&keys.join(&b'.'))
    }

    /// The path of the operation, if the innermost open value is one.
    pub fn patched_path(&self) -> Option<&FieldPath> {
        if !self.in_operation() || !self.operation.has_op {
            return None;
        }
        self.operation.path.as_ref()
    }

    fn in_operation(&self) -> bool {
        matches!(&self.frames[..], [top, item] if top.is_array && !item.is_array)
    }

    fn patches_status(&self) -> bool {
        let first = self.patched_path().and_then(|path| path.0.first());
        first.is_some_and(|key| key == b"status")
    }

    /// Whether the current value lies under the top-level `status`.
    pub fn in_status(&self) -> bool {
        self.frames.first().is_some_and(|top| top.key == b"status")
    }

    /// Whether the innermost open value is a Kubernetes object inside something else.
    pub fn in_embedded(&self) -> bool {
        matches!(&self.frames[..], [_, .., last] if last.is_typed() && last.has_metadata)
    }

    /// Whether nothing in the innermost open value may be shortened. Ask this at its end.
    pub fn holds_only_data(&self) -> bool {
        let has_string = self.in_operation() && self.operation.has_string_value;
        match self.patched_path() {
            Some(path) => {
                !self.patches_status() || has_string && self.role_at(path) == FieldRole::Other
            }
            None => has_string || self.in_embedded(),
        }
    }

    /// Whether it is a patch of a status, or the result of a command.
    pub fn is_status_or_result(&self) -> bool {
        self.has_status && !self.has_foreign_key
            || self.has_stream
            || self.has_message && !self.has_nesting
    }
}
