//! Converts YAML to the JSON that kubectl would make of it, as a stream.
//!
//! No tree is built, so memory does not grow with the input. The parser must still hold some
//! things whole: one value, the keys of a mapping, and what an anchor names. Each has a limit here.

use std::cell::RefCell;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use serde::Serialize;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::budget::BudgetBreach;

use super::bounded_json::BoundedJson;
use crate::error::{Error, ErrorContext, Reason, Result};

const MAX_INPUT: usize = 64 << 20;
/// The most input between two values. The parser holds a value whole, also a log.
const MAX_VALUE: usize = 32 << 20;
/// The most keys, values, lists and mappings in one document. The parser may have to hold them all,
/// at up to 800 bytes each, if they are the value of a merge key.
const MAX_NODES: usize = 125_000;
/// The most bytes of keys in one document. The parser holds them to find duplicates.
const MAX_KEY_BYTES: usize = 4 << 20;
/// The most nodes and bytes that the anchors of one document may name.
const MAX_ANCHORED_NODES: usize = 50_000;
const MAX_ANCHORED_BYTES: usize = 4 << 20;
/// The most that aliases may expand all documents to. A node counts as `NODE_BYTES` beside its
/// text.
const MAX_EXPANDED: usize = 2 * MAX_INPUT;
const NODE_BYTES: usize = 32;

const READING: &str = "read the document";

thread_local! {
    /// The parser has no way to pass an argument on to [`Document`], so the state is kept here.
    static CONVERSION: RefCell<Option<Conversion>> = const { RefCell::new(None) };
}

struct Conversion {
    /// Gets the first document only.
    json: BoundedJson,
    finished_documents: usize,
    input_bytes: usize,
    bytes_since_last_node: usize,
    key_bytes: usize,
    expanded_bytes: usize,
    /// Why we stopped the parser. Its own error would lose the reason.
    error: Option<Error>,
}

fn with_conversion<T>(work: impl FnOnce(&mut Conversion) -> T) -> T {
    CONVERSION.with_borrow_mut(|state| work(state.as_mut().expect("a call of `to_json`")))
}

/// Checks every document of `yaml`, and writes the first to `json`. Returns how many there were.
pub fn to_json(yaml: impl Read, json: BoundedJson) -> Result<(usize, BoundedJson)> {
    CONVERSION.set(Some(Conversion {
        json,
        finished_documents: 0,
        input_bytes: 0,
        bytes_since_last_node: 0,
        key_bytes: 0,
        expanded_bytes: 0,
        error: None,
    }));
    let parsed = parse(yaml);
    let conversion = CONVERSION.take().expect("set above");
    if let Some(error) = conversion.error {
        return Err(error);
    }
    parsed?;
    if conversion.finished_documents == 0 {
        return Err(invalid("empty"));
    }
    Ok((conversion.finished_documents, conversion.json))
}

fn parse(yaml: impl Read) -> Result<()> {
    // After a byte order mark the parser would replace invalid bytes, where it must refuse them.
    let mut yaml = BufReader::new(yaml);
    match yaml.fill_buf().context(READING)? {
        [0xef, 0xbb, 0xbf, ..] => yaml.consume(3),
        [0xfe | 0xff, ..] => return Err(invalid("not UTF-8")),
        _ => {}
    }
    let options = serde_saphyr::options! {
           // kubectl reads YAML 1.1, in which a mode such as 0644 is octal.
           legacy_octal_numbers: true,
           with_snippet: false,
           budget: serde_saphyr::budget! {
               max_nodes: MAX_NODES,
    // A guess at an attack, which also refuses sound YAML. The limits make it needless.
    enforce_alias_anchor_ratio: false,
               max_recorded_anchor_events: MAX_ANCHORED_NODES,
               max_recorded_anchor_bytes: MAX_ANCHORED_BYTES,
           },
       };
    for document in serde_saphyr::read_with_options(&mut Metered(yaml), options) {
        match document {
            Ok(Document {
                is_collection: true,
            }) => {}
            Ok(_) => return Err(invalid("neither an object nor a patch")),
            Err(error) => return Err(typed(&error)),
        }
        with_conversion(|conversion| {
            conversion.finished_documents += 1;
            conversion.key_bytes = 0;
        });
    }
    Ok(())
}

fn typed(error: &serde_saphyr::Error) -> Error {
    match error.budget_breach() {
        // Nesting that is too deep is invalid, as it is in JSON.
        None | Some(BudgetBreach::Depth { .. }) => {
            invalid(&format!("neither JSON nor YAML: {error}"))
        }
        Some(_) => too_large(&format!("over a limit: {error}")),
    }
}

fn invalid(why: &str) -> Error {
    Error::new(Reason::Invalid, format!("the input is {why}"))
}

fn too_large(why: &str) -> Error {
    let message = format!("the YAML is {why}. As JSON, a document may have 1 GiB");
    Error::new(Reason::RequestEntityTooLarge, message)
}

impl Conversion {
    fn write(&mut self, punctuation: &[u8]) {
        if self.finished_documents == 0 {
            self.json.push(punctuation);
        }
    }

    fn write_scalar(&mut self, value: impl Serialize) {
        if self.finished_documents == 0 {
            serde_json::to_writer(&mut self.json, &value).expect("a writer that cannot fail");
        }
    }

    /// Counts a node that has `text_bytes` of text.
    fn count_node(&mut self, text_bytes: usize) {
        self.bytes_since_last_node = 0;
        self.expanded_bytes += NODE_BYTES + text_bytes;
    }

    /// Whether the parser must stop. `error` then says why.
    fn must_stop(&mut self) -> bool {
        let why = if self.input_bytes > MAX_INPUT {
            "over 64 MiB, the most that is read"
        } else if self.bytes_since_last_node > MAX_VALUE {
            "over a limit: one value has more than 32 MiB"
        } else if self.key_bytes > MAX_KEY_BYTES {
            "over a limit: its keys have more than 4 MiB"
        } else if self.expanded_bytes > MAX_EXPANDED {
            "over a limit: it has too many nodes, or its aliases expand to too much"
        } else {
            return false;
        };
        self.error = Some(too_large(why));
        true
    }
}

/// Counts what the parser reads, and stops it at a limit.
struct Metered<R>(R);

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer).context(READING);
        with_conversion(|conversion| {
            match read {
                Ok(count) => {
                    conversion.input_bytes += count;
                    conversion.bytes_since_last_node += count;
                    if !conversion.must_stop() {
                        return Ok(count);
                    }
                }
                Err(error) => conversion.error = Some(error),
            }
            Err(io::ErrorKind::Other.into())
        })
    }
}

/// Deserializing this converts one document.
struct Document {
    is_collection: bool,
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(yaml: D) -> Result<Document, D::Error> {
        let is_collection = Node { prefix: b"" }.deserialize(yaml)?;
        Ok(Document { is_collection })
    }
}

/// Converts one node, and returns whether it is a list or a mapping.
struct Node {
    /// The punctuation before it.
    prefix: &'static [u8],
}

impl Node {
    fn scalar<E>(value: impl Serialize, text_bytes: usize) -> Result<bool, E> {
        with_conversion(|conversion| {
            conversion.count_node(text_bytes);
            conversion.write_scalar(value);
        });
        Ok(false)
    }

    fn bracket(bracket: &[u8]) {
        with_conversion(|conversion| {
            conversion.count_node(0);
            conversion.write(bracket);
        });
    }
}

impl<'de> DeserializeSeed<'de> for Node {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<bool, D::Error> {
        // Aliases add nodes without any input, so `Metered` alone would not stop them.
        if with_conversion(Conversion::must_stop) {
            return Err(de::Error::custom("over a limit"));
        }
        with_conversion(|conversion| conversion.write(self.prefix));
        yaml.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Node {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<bool, E> {
        Node::scalar((), 0)
    }

    fn visit_bool<E>(self, value: bool) -> Result<bool, E> {
        Node::scalar(value, 0)
    }

    fn visit_i64<E>(self, value: i64) -> Result<bool, E> {
        Node::scalar(value, 0)
    }

    fn visit_u64<E>(self, value: u64) -> Result<bool, E> {
        Node::scalar(value, 0)
    }

    fn visit_f64<E>(self, value: f64) -> Result<bool, E> {
        Node::scalar(value, 0)
    }

    fn visit_str<E>(self, value: &str) -> Result<bool, E> {
        Node::scalar(value, value.len())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<bool, A::Error> {
        Node::bracket(b"[");
        let mut prefix: &[u8] = b"";
        while items.next_element_seed(Node { prefix })?.is_some() {
            prefix = b",";
        }
        Node::bracket(b"]");
        Ok(true)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<bool, A::Error> {
        Node::bracket(b"{");
        let mut separator: &[u8] = b"";
        while let Some(key) = entries.next_key::<String>()? {
            with_conversion(|conversion| {
                conversion.key_bytes += key.len();
                conversion.count_node(key.len());
                conversion.write(separator);
                conversion.write_scalar(key);
            });
            entries.next_value_seed(Node { prefix: b":" })?;
            separator = b",";
        }
        Node::bracket(b"}");
        Ok(true)
    }
}
