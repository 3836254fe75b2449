//! Measures JSON as Go encodes it, and finds and measures the Kubernetes objects in it.
//!
//! Keys come in any order, so only its end shows whether a JSON object is a Kubernetes object.
//! Every open object is therefore measured, and most of those measurements are thrown away.

use super::lexer::Token;
use super::outline::Outline;
use crate::bound::Measure;
use crate::bound::object::{FRAMING, MANAGED_KEY, MAX_REPORTED, Map, Object};

/// Go writes a number with an exponent out in full, in at most this many bytes.
const FLOAT_COST: usize = 24;

/// An open object or array, which may turn out to be a Kubernetes object.
struct OpenValue {
    /// Until it closes, `encoded` and `packed` are the totals at its start.
    object: Object,
    /// How many objects were listed when it opened. Those after that are inside it.
    large_before: usize,
}

#[derive(Default)]
pub struct Survey {
    candidates: Vec<OpenValue>,
    /// An estimate of the size so far in protobuf, in which built-in kinds are stored.
    packed: u64,
    /// A Kubernetes object was found inside another value.
    holds_objects: bool,
    /// The size so far, as Go encodes it.
    pub encoded: u64,
    /// A value at the top level is one Kubernetes object.
    pub is_object: bool,
    /// A value at the top level was a list of Kubernetes objects.
    pub is_list: bool,
    /// A value at the top level was an object with metadata, which a cluster could be given.
    pub is_resource: bool,
    /// The Kubernetes objects that have ended and are larger than `small`.
    pub large: Vec<Object>,
    /// Objects up to this size are not listed in `large`.
    small: u64,
}

impl Survey {
    /// A survey that lists the objects over `small` bytes.
    pub fn listing_over(small: usize) -> Survey {
        Survey {
            small: small as u64,
            ..Survey::default()
        }
    }

    /// Takes the next token, and returns its cost. `outline` must not have taken the token yet.
    pub fn take(&mut self, token: Token, text: &[u8], outline: &Outline) -> usize {
        let is_float = || !text[0].is_ascii_alphabetic() && text.iter().any(|b| b"eE".contains(b));
        let cost = match token {
            Token::Space => 0,
            Token::Text | Token::Escape(_) => Measure::Json.cost(text),
            Token::Scalar if is_float() => text.len().max(FLOAT_COST),
            _ => text.len(),
        };
        if token == Token::Open {
            self.open(text == b"[");
        }
        self.encoded += cost as u64;
        self.is_object |= outline.frames.first().is_some_and(|top| top.is_typed());
        match token {
            Token::Text | Token::Escape(_) => self.text(text, outline),
            Token::Quote if outline.in_key => self.end_key(outline),
            Token::Quote => self.end_string(outline),
            Token::Scalar => self.packed += FRAMING,
            Token::Close => self.close(outline),
            _ => {}
        }
        cost
    }

    fn open(&mut self, is_array: bool) {
        let mut object = Object::default();
        object.encoded = self.encoded;
        object.packed = self.packed;
        if !is_array {
            self.packed += FRAMING;
        }
        self.candidates.push(OpenValue {
            object,
            large_before: self.large.len(),
        });
    }

    /// The candidate that is so many levels above the innermost.
    fn above(&mut self, levels: usize) -> Option<&mut Object> {
        let candidate = self.candidates.iter_mut().nth_back(levels)?;
        Some(&mut candidate.object)
    }

    /// Counts a piece of a key or string. Annotations and data also have limits of their own.
    fn text(&mut self, text: &[u8], outline: &Outline) {
        let map = map_of(outline);
        if !outline.in_key || map.is_some() {
            self.packed += text.len() as u64;
        }
        let (map, levels) = match (map, &outline.frames[..]) {
            (Some(Map::Annotations), [.., owner, _, _]) if owner.key == b"metadata" => {
                (Map::Annotations, 2)
            }
            (Some(map), _) if !map.is_in_metadata() && !outline.in_key => (map, 1),
            _ => return,
        };
        if let Some(owner) = self.above(levels) {
            owner.count_in(map, text);
        }
    }

    fn end_key(&mut self, outline: &Outline) {
        if map_of(outline).is_some() {
            self.packed += 2 * FRAMING;
        }
        if let Some(object) = self.above(0) {
            object.managed += outline.word.len() as u64 + MANAGED_KEY;
        }
    }

    fn end_string(&mut self, outline: &Outline) {
        self.packed += FRAMING;
        let slot = match &outline.frames[..] {
            [.., last] if last.key == b"apiVersion" => self.above(0).map(|it| &mut it.api_version),
            [.., last] if last.key == b"kind" => self.above(0).map(|it| &mut it.kind),
            [.., parent, last] if parent.key == b"metadata" && last.key == b"name" => {
                self.above(1).map(|it| &mut it.name)
            }
            _ => None,
        };
        if let Some(slot) = slot {
            slot.clone_from(&outline.word);
        }
    }

    fn close(&mut self, outline: &Outline) {
        let (Some(candidate), Some(frame)) = (self.candidates.pop(), outline.frames.last()) else {
            return;
        };
        let mut object = candidate.object;
        if !frame.is_array
            && let Some(parent) = self.above(0)
        {
            parent.managed += object.managed;
        }
        let at_top = self.candidates.is_empty();
        let is_embedded = outline.in_embedded() && !outline.in_status() && !outline.is_patch;
        let is_object = is_embedded || at_top && frame.is_typed();
        let is_list = self.holds_objects && (frame.is_array || object.kind.ends_with(b"List"));
        self.holds_objects |= is_embedded;
        if at_top {
            self.is_list |= is_list && !outline.is_patch;
            self.is_resource |= is_object && frame.has_metadata;
        }
        if is_object && !is_list {
            object.encoded = self.encoded - object.encoded;
            object.packed = self.packed - object.packed;
            self.large.truncate(candidate.large_before);
            if object.encoded > self.small && self.large.len() < MAX_REPORTED {
                self.large.push(object);
            }
        }
    }
}

/// Which well-known map the innermost open value is, such as `annotations`, if it is one.
fn map_of(outline: &Outline) -> Option<Map> {
    Map::named(&outline.frames.iter().nth_back(1)?.key)
}
