//! Holds the sizes of one Kubernetes object, and says whether an API server would refuse it.
//!
//! No server is asked, and no schema is known. So the size in protobuf is an estimate, and an
//! object within a few per cent of a limit can be judged wrongly.

use std::fmt;

use crate::display;
use crate::error::{Error, Reason};

/// The limit on all annotations of an object together. Client-side apply keeps a copy of the object
/// in one of them.
pub const ANNOTATION_LIMIT: usize = 256 << 10;
/// How many large objects of one manifest are remembered.
pub const MAX_REPORTED: usize = 1000;
/// What protobuf adds to a value: a tag and a length.
pub const FRAMING: u64 = 2;
/// What `managedFields` adds to a key, as in `"f:key":{},`.
pub const MANAGED_KEY: u64 = 8;
const REQUEST_LIMIT: u64 = 3 << 20;
/// The limit on all values of a ConfigMap or a Secret together, decoded.
const DATA_LIMIT: u64 = 1 << 20;
/// Built-in groups under `k8s.io` that are stored as protobuf. CRDs and APIServices are not.
const PROTOBUF_GROUPS: [&str; 13] = [
    "admissionregistration",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

/// A map in an object. Protobuf stores the keys of maps, but not the names of fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Map {
    Data,
    BinaryData,
    StringData,
    Annotations,
    Labels,
}

impl Map {
    pub fn named(key: &[u8]) -> Option<Map> {
        Some(match key {
            b"data" => Map::Data,
            b"binaryData" => Map::BinaryData,
            b"stringData" => Map::StringData,
            b"annotations" => Map::Annotations,
            b"labels" => Map::Labels,
            _ => return None,
        })
    }

    pub fn is_in_metadata(self) -> bool {
        matches!(self, Map::Annotations | Map::Labels)
    }
}

/// The size of all values of one map.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Values {
    bytes: u64,
    /// The bytes among them that base64 ignores: `=` and line ends.
    padding: u64,
}

impl Values {
    fn decoded_from_base64(self) -> u64 {
        (self.bytes - self.padding) * 3 / 4
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Object {
    pub api_version: Vec<u8>,
    pub kind: Vec<u8>,
    pub name: Vec<u8>,
    /// As Go encodes it in JSON.
    pub encoded: u64,
    /// About its size in protobuf, with base64 not yet decoded.
    pub packed: u64,
    /// About the size of the `managedFields` that an apply gives it. Lists count as atomic.
    pub managed: u64,
    maps: [Values; 5],
}

impl Object {
    /// Counts part of a value in one of its own maps, or of an annotation's key.
    pub fn count_in(&mut self, map: Map, text: &[u8]) {
        let values = &mut self.maps[map as usize];
        values.bytes += text.len() as u64;
        values.padding += memchr::memchr3_iter(b'=', b'\n', b'\r', text).count() as u64;
    }

    /// Why an API server would refuse it however it is sent. `limit` is etcd's.
    pub fn refusal(&self, limit: u64) -> Option<Error> {
        let annotations = self.maps[Map::Annotations as usize].bytes;
        let (decoded_data, _) = self.data();
        let (size, limit, part) = [
            (decoded_data, DATA_LIMIT, " of data"),
            (annotations, ANNOTATION_LIMIT as u64, " of annotations"),
            (self.stored(), limit, ""),
            (self.encoded, REQUEST_LIMIT.max(2 * limit), ""),
        ]
        .into_iter()
        .find(|(size, limit, _)| size > limit)?;
        let why = format!("{self} is about {size} bytes{part}, and the limit for it is {limit}");
        Some(Error::new(Reason::RequestEntityTooLarge, why))
    }

    /// Why a plain `kubectl apply` would fail, although the object can be stored.
    pub fn apply_refusal(&self, limit: u64) -> Option<Error> {
        if self.encoded <= ANNOTATION_LIMIT as u64 {
            return None;
        }
        let why = format!(
            "{self} is about {} bytes, too large for client-side apply's annotation",
            self.encoded
        );
        // The server drops `managedFields` to make an object fit, but never in an apply.
        Some(if self.stored() + self.managed > limit {
            let why = why + ", and with its managedFields for any apply";
            Error::new(Reason::AnnotationTooLarge, why)
                .with_cure("use kubectl create or replace (Argo CD: Replace=true), or split it")
        } else {
            Error::new(Reason::AnnotationTooLarge, why)
        })
    }

    /// The size of the values of a ConfigMap or Secret: decoded, and as they are written.
    fn data(&self) -> (u64, u64) {
        let (plain, base64) = match (&self.api_version[..], &self.kind[..]) {
            (b"v1", b"ConfigMap") => (Map::Data, Map::BinaryData),
            (b"v1", b"Secret") => (Map::StringData, Map::Data),
            _ => return (0, 0),
        };
        let plain = self.maps[plain as usize].bytes;
        let base64 = self.maps[base64 as usize];
        (plain + base64.decoded_from_base64(), plain + base64.bytes)
    }

    /// About its size in etcd.
    fn stored(&self) -> u64 {
        let api_version = String::from_utf8_lossy(&self.api_version);
        let group = api_version.split('/').next().unwrap_or_default();
        let is_protobuf = match group.strip_suffix(".k8s.io") {
            Some(group) => PROTOBUF_GROUPS.contains(&group),
            None => !group.is_empty() && !group.contains('.'),
        };
        let (decoded, written) = self.data();
        if is_protobuf {
            (self.packed + decoded).saturating_sub(written)
        } else {
            self.encoded
        }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let shown_or = |text: &[u8], missing: &str| {
            if text.is_empty() {
                missing.into()
            } else {
                display::bytes(text)
            }
        };
        write!(
            f,
            "{} {}",
            shown_or(&self.kind, "object"),
            shown_or(&self.name, "without a name")
        )
    }
}
