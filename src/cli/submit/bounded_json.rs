//! Collects JSON of any size in bounded memory.
//!
//! Up to a ceiling that no API server accepts, the JSON is held whole. Beyond that it is shortened
//! as it arrives. Its logs are then cut twice: here, and again to fit the real budget.

use crate::bound::{Fitter, Limits};

const MAX_HELD: usize = 8 << 20;
/// The fitter may copy what it is given, so it gets a long string in pieces of this size.
const PIECE: usize = 256 << 10;

/// The size of the largest document that is held in memory.
pub fn ceiling(limits: &Limits) -> usize {
    limits.object.max(MAX_HELD)
}

pub enum Json {
    Whole(Vec<u8>),
    /// It is over the ceiling. The fitter has taken all of it so far.
    Shortened(Box<Fitter>),
}

pub struct BoundedJson {
    limits: Limits,
    json: Json,
    wants_more: bool,
}

impl BoundedJson {
    pub fn new(limits: &Limits) -> BoundedJson {
        BoundedJson {
            limits: Limits {
                object: ceiling(limits),
                ..limits.clone()
            },
            json: Json::Whole(Vec::new()),
            wants_more: true,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        match &mut self.json {
            Json::Whole(held) if held.len() + bytes.len() <= self.limits.object => {
                held.extend_from_slice(bytes);
            }
            Json::Whole(held) => {
                let held = std::mem::take(held);
                self.json = Json::Shortened(Box::new(Fitter::new(self.limits.clone())));
                self.push(&held);
                drop(held);
                self.push(bytes);
            }
            Json::Shortened(fitter) => {
                for piece in bytes.chunks(PIECE) {
                    self.wants_more = fitter.push(piece);
                }
            }
        }
    }

    /// False once more input cannot change the result.
    pub fn wants_more(&self) -> bool {
        self.wants_more
    }

    pub fn finish(self) -> Json {
        self.json
    }
}
