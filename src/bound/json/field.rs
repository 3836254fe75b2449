//! One string of a document that may have to be shortened.
//!
//! While it is whole, it is held with the input's own escapes, so that an unchanged string stays
//! the same byte for byte. Once it is cut, it is held decoded and is encoded again at the end.

use super::lexer::{Token, decode};
use crate::bound::{Budget, Measure, Notice, TailBuffer};

fn budget(limit: usize) -> Budget {
    Budget {
        limit,
        measure: Measure::Json,
        notice: Notice::Text,
    }
}

enum FieldText {
    /// Unchanged, with the escapes of the input.
    Whole(Vec<u8>),
    /// Over its limit, and not yet at its end.
    Arriving(Box<TailBuffer>),
    /// Decoded and bounded.
    Cut(Vec<u8>),
}

pub struct Field {
    held: FieldText,
    /// What the string cost in the input.
    pub full_cost: usize,
    /// What it costs as it is held now.
    pub cost: usize,
}

impl Field {
    pub fn new() -> Field {
        Field {
            held: FieldText::Whole(Vec::new()),
            full_cost: 0,
            cost: 0,
        }
    }

    pub fn is_whole(&self) -> bool {
        matches!(self.held, FieldText::Whole(_))
    }

    /// Takes the next piece. No more than `limit` is held.
    pub fn push(&mut self, token: Token, raw: &[u8], cost: usize, limit: usize, compact: bool) {
        self.full_cost += cost;
        self.cost = self.full_cost;
        if self.is_whole() && self.cost > limit {
            self.held = FieldText::Arriving(Box::new(self.tail_buffer(budget(limit), compact)));
        }
        match (&mut self.held, token) {
            (FieldText::Whole(held), _) => held.extend_from_slice(raw),
            (FieldText::Arriving(tail_buffer), Token::Escape(c)) => {
                tail_buffer.push(c.encode_utf8(&mut [0; 4]).as_bytes())
            }
            (FieldText::Arriving(tail_buffer), _) => tail_buffer.push(raw),
            (FieldText::Cut(_), _) => unreachable!("a string goes on after its end"),
        }
    }

    /// Call this at the end of the string.
    pub fn finish(mut self) -> Field {
        if let FieldText::Arriving(tail_buffer) = self.held {
            self.held = FieldText::Cut(Vec::new());
            self.hold(tail_buffer.finish());
        }
        self
    }

    /// Cuts it to a cost of at most `limit`.
    pub fn shorten(&mut self, limit: usize, compact: bool) {
        if self.cost > limit {
            self.hold(self.tail_buffer(budget(limit), compact).finish());
        }
    }

    /// Cuts it to the `maxLength` of a schema, which counts decoded bytes and not the cost.
    pub fn cap(&mut self, limit: usize, compact: bool) {
        let budget = Budget {
            measure: Measure::Raw,
            ..budget(limit)
        };
        let mut length = 0;
        self.read(|text| length += text.len());
        if length > limit {
            self.hold(self.tail_buffer(budget, compact).finish());
        }
    }

    fn hold(&mut self, mut text: Vec<u8>) {
        text.shrink_to_fit();
        self.cost = Measure::Json.cost(&text);
        self.held = FieldText::Cut(text);
    }

    /// A buffer that has taken the text so far.
    fn tail_buffer(&self, budget: Budget, compact: bool) -> TailBuffer {
        let mut tail_buffer = TailBuffer::new(budget, compact);
        self.read(|text| tail_buffer.push(text));
        tail_buffer
    }

    /// Passes the decoded text to `take`, in pieces.
    fn read(&self, mut take: impl FnMut(&[u8])) {
        match &self.held {
            FieldText::Whole(raw) => decode(raw, &mut take),
            FieldText::Cut(text) => take(text),
            FieldText::Arriving(_) => unreachable!("a string is shortened before its end"),
        }
    }

    /// Writes the string as JSON, without its quotes.
    pub fn write(&self, out: &mut Vec<u8>) {
        match &self.held {
            FieldText::Whole(raw) => out.extend_from_slice(raw),
            FieldText::Cut(text) => encode(text, out),
            FieldText::Arriving(_) => unreachable!("a string is written before its end"),
        }
    }
}

/// Writes text as a JSON string without its quotes. That takes no more bytes than its cost.
pub fn encode(text: &[u8], out: &mut Vec<u8>) {
    let quoted = serde_json::Value::from(String::from_utf8_lossy(text)).to_string();
    out.extend_from_slice(&quoted.as_bytes()[1..quoted.len() - 1]);
}
