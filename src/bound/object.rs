//! One Kubernetes object of a manifest, and the sizes at which an API server refuses it.

use std::fmt;

use crate::display;

/// All annotations of an object together. Client-side apply keeps a copy of the object in one.
pub const ANNOTATION_LIMIT: usize = 256 << 10;
/// How many large objects of one manifest are remembered.
pub const MAX_REPORTED: usize = 1000;
const REQUEST_LIMIT: u64 = 3 << 20;
const DATA_LIMIT: u64 = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Object {
    pub api_version: Vec<u8>,
    pub kind: Vec<u8>,
    pub name: Vec<u8>,
    /// As Go encodes it in JSON.
    pub encoded: u64,
    /// Its keys and strings alone, which is about its size in protobuf.
    pub decoded: u64,
}

impl Object {
    /// The size that counts and the limit that it breaks, if any. `stored` is etcd's limit.
    pub fn excess(&self, stored: u64) -> Option<(u64, u64)> {
        // Custom resources are stored as JSON, and the core groups as protobuf.
        let is_core = !self.api_version.is_empty() && !self.api_version.contains(&b'.');
        let data = match &self.kind[..] {
            b"ConfigMap" if is_core => self.decoded,
            b"Secret" if is_core => self.decoded / 4 * 3,
            _ => 0,
        };
        [
            (if is_core { self.decoded } else { self.encoded }, stored),
            (self.encoded, REQUEST_LIMIT.max(2 * stored)),
            (data, DATA_LIMIT),
        ]
        .into_iter()
        .find(|(size, limit)| size > limit)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let or = |text: &[u8], missing: &str| {
            if text.is_empty() {
                missing.into()
            } else {
                display::bytes(text)
            }
        };
        write!(
            f,
            "{} {}",
            or(&self.kind, "object"),
            or(&self.name, "without a name")
        )
    }
}
