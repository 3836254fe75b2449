//! Converts YAML to the JSON that kubectl would make of it, as a stream.
//!
//! No tree is built, so memory does not grow with the input. Some things must still be held: one
//! value, a hash of each key of the open mappings, and the JSON of what an anchor or a merge key
//! names. Each of these has a limit.

mod chars;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::rc::Rc;

use serde::Serialize;
use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle, ScanError, Span};

use super::bounded_json::BoundedJson;
use crate::display;
use crate::error::{Error, Reason, Result};
use crate::inject::typed_scalar;
use chars::{Meter, chars};

const MAX_DEPTH: usize = 64;
/// The most keys of one mapping, together with those of the mappings around it.
const MAX_OPEN_KEYS: usize = 400_000;
/// The most JSON that the anchors and merge keys of one document may name.
const MAX_HELD: usize = 8 << 20;
/// About what an anchor or a merge key takes beside its name and its JSON.
const OVERHEAD_BYTES: usize = 128;
/// The most JSON that the aliases of all documents may expand to.
const MAX_EXPANDED: usize = 128 << 20;

/// Checks every document of `yaml`, and writes the first to `json`. Returns how many there were.
pub fn to_json(yaml: impl Read, json: &mut BoundedJson) -> Result<usize> {
    let meter = Meter::default();
    let options = granit_parser::options! { emit_anchor_events: true };
    let mut converter = Converter {
        events: &mut Parser::new_from_fallible_iter_with_options(chars(yaml, &meter), options),
        meter: &meter,
        output: JsonWriter {
            json: Some(json),
            captures: Vec::new(),
            held_bytes: 0,
        },
        anchors: HashMap::new(),
        hasher: RandomState::new(),
        open_keys: 0,
        expanded_bytes: 0,
    };
    let mut documents = 0;
    while let Some(event) = converter.next_node()? {
        if !matches!(event, Event::Scalar { .. }) {
            converter.node(event, 0)?;
            converter.output.json = None;
            documents += 1;
        } else if !typed_scalar(&event).is_some_and(|value| value.is_null()) {
            return Err(invalid("neither an object nor a patch"));
        }
        converter.anchors.clear();
        converter.output.held_bytes = 0;
    }
    if documents == 0 {
        return Err(invalid("empty"));
    }
    Ok(documents)
}

fn invalid(why: &str) -> Error {
    Error::new(Reason::Invalid, format!("the input is {why}"))
}

fn not_yaml(why: impl std::fmt::Display) -> Error {
    invalid(&format!("neither JSON nor YAML: {why}"))
}

fn too_large(why: &str) -> Error {
    let message = format!("the YAML is over a limit: {why}. As JSON, a document may have 1 GiB");
    Error::new(Reason::RequestEntityTooLarge, message)
}

/// Where the JSON goes: into the innermost capture, or else to the caller.
struct JsonWriter<'a> {
    /// `None` after the first document.
    json: Option<&'a mut BoundedJson>,
    captures: Vec<Vec<u8>>,
    /// What this document has captured, and still holds.
    held_bytes: usize,
}

impl JsonWriter<'_> {
    fn push(&mut self, bytes: &[u8]) {
        if let Some(capture) = self.captures.last_mut() {
            self.held_bytes += bytes.len();
            // Past the limit, the next event is an error.
            if self.held_bytes <= MAX_HELD {
                capture.extend_from_slice(bytes);
            }
        } else if let Some(json) = &mut self.json {
            json.push(bytes);
        }
    }

    fn push_value(&mut self, value: impl Serialize) {
        serde_json::to_writer(self, &value).expect("a writer that cannot fail");
    }

    fn check_limit(&self) -> Result<()> {
        if self.held_bytes > MAX_HELD {
            return Err(too_large("its anchors and merge keys name more than 8 MiB"));
        }
        Ok(())
    }
}

impl Write for JsonWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

type Node = Event<'static>;

struct Converter<'a> {
    events: &'a mut dyn Iterator<Item = Result<(Node, Span), ScanError>>,
    meter: &'a Meter,
    output: JsonWriter<'a>,
    anchors: HashMap<usize, Rc<[u8]>>,
    /// It has a random seed, so no input can be made whose keys have the same hash.
    hasher: RandomState,
    open_keys: usize,
    expanded_bytes: usize,
}

impl Converter<'_> {
    /// The first event of the next node. `None` at the end of the list, the mapping or the input.
    fn next_node(&mut self) -> Result<Option<Node>> {
        loop {
            self.output.check_limit()?;
            self.meter.value_bytes.set(self.output.held_bytes);
            match self.events.next() {
                Some(Ok((Event::Anchor { name, .. }, _))) => {
                    self.output.held_bytes += OVERHEAD_BYTES + name.len();
                }
                Some(Ok((Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _))) | None => {
                    return Ok(None);
                }
                Some(Ok((event, _))) if event.is_node() => return Ok(Some(event)),
                Some(Ok(_)) => {}
                Some(Err(error)) => return Err(self.meter.error.take().unwrap_or(not_yaml(error))),
            }
        }
    }

    /// Writes the node that begins with `event`.
    fn node(&mut self, event: Node, depth: usize) -> Result<()> {
        if event.is_alias() || event.anchor_id().is_some() {
            let json = self.capture(event, depth)?;
            self.output.push(&json);
            return Ok(());
        }
        self.content(event, depth)
    }

    /// Returns the JSON of a node in place of writing it, and keeps it if the node has an anchor.
    fn capture(&mut self, event: Node, depth: usize) -> Result<Rc<[u8]>> {
        if let Some(id) = event.alias_id() {
            let json = self.anchors.get(&id);
            let json = json.ok_or_else(|| not_yaml("an anchor contains its own alias"))?;
            self.expanded_bytes += json.len();
            if self.expanded_bytes > MAX_EXPANDED {
                return Err(too_large("its aliases expand to more than 128 MiB"));
            }
            return Ok(json.clone());
        }
        let anchor = event.anchor_id();
        self.output.captures.push(Vec::new());
        self.content(event, depth)?;
        self.output.check_limit()?;
        let json: Rc<[u8]> = self.output.captures.pop().expect("pushed above").into();
        if let Some(id) = anchor {
            self.anchors.insert(id, json.clone());
        }
        Ok(json)
    }

    /// Writes a node that is no alias, and ignores its anchor.
    fn content(&mut self, event: Node, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(invalid(&format!("nested more than {MAX_DEPTH} deep")));
        }
        match &event {
            Event::SequenceStart { .. } => self.list(depth + 1)?,
            Event::MappingStart { .. } => self.mapping(depth + 1)?,
            _ if unquoted(&event).is_some_and(is_not_finite) => {
                return Err(not_yaml("JSON has no `.inf` and no `.nan`"));
            }
            _ => match typed_scalar(&event) {
                Some(value) => self.output.push_value(value),
                None => self.output.push_value(text_of(&event)?),
            },
        }
        Ok(())
    }

    fn list(&mut self, depth: usize) -> Result<()> {
        self.output.push(b"[");
        let mut separator: &[u8] = b"";
        while let Some(item) = self.next_node()? {
            self.output.push(separator);
            self.node(item, depth)?;
            separator = b",";
        }
        self.output.push(b"]");
        Ok(())
    }

    /// What a merge key brings comes last, because the mapping's own keys win over it.
    fn mapping(&mut self, depth: usize) -> Result<()> {
        self.output.push(b"{");
        let mut keys = HashSet::new();
        let mut merged = Vec::new();
        while let Some(event) = self.next_node()? {
            let is_merge = unquoted(&event) == Some("<<") || has_tag(&event, "merge");
            let key = self.key(event, depth)?;
            if !is_merge && !self.begin_entry(&key, &mut keys)? {
                let key = display::name(String::from_iter(key.chars().take(100)));
                return Err(not_yaml(format!("a mapping has the key {key} twice")));
            }
            drop(key);
            let value = self.next_node()?.expect("a value for each key");
            if is_merge {
                self.output.held_bytes += OVERHEAD_BYTES;
                merged.push(self.capture(value, depth)?);
            } else {
                self.node(value, depth)?;
            }
        }
        for json in merged {
            self.merge(&json, &mut keys)?;
            // What no anchor holds is freed here.
            let is_freed = Rc::strong_count(&json) == 1;
            self.output.held_bytes -= OVERHEAD_BYTES + if is_freed { json.len() } else { 0 };
        }
        self.open_keys -= keys.len();
        self.output.push(b"}");
        Ok(())
    }

    /// A key of JSON is a string, so `7` becomes `"7"`.
    fn key(&mut self, event: Node, depth: usize) -> Result<Cow<'static, str>> {
        if event.anchor_id().is_none()
            && let Event::Scalar { value, .. } = event
        {
            return Ok(value);
        }
        let json = self.capture(event, depth)?;
        if matches!(json[0], b'[' | b'{') {
            return Err(not_yaml("a key is a mapping or a list"));
        }
        let as_written = |_| String::from_utf8_lossy(&json).into_owned();
        let key: String = serde_json::from_slice(&json).unwrap_or_else(as_written);
        Ok(key.into())
    }

    /// Writes a key, unless the mapping has it already. Returns whether it did.
    fn begin_entry(&mut self, key: &str, keys: &mut HashSet<u64>) -> Result<bool> {
        if !keys.insert(self.hasher.hash_one(key)) {
            return Ok(false);
        }
        self.open_keys += 1;
        if self.open_keys > MAX_OPEN_KEYS {
            return Err(too_large("a mapping has more than 400,000 keys"));
        }
        if keys.len() > 1 {
            self.output.push(b",");
        }
        self.output.push_value(key);
        self.output.push(b":");
        Ok(true)
    }

    /// Writes the entries with new keys from the value of a merge key: a mapping, or a list of them.
    fn merge(&mut self, json: &[u8], keys: &mut HashSet<u64>) -> Result<()> {
        if !json.starts_with(b"[") {
            return self.merge_one(json, keys);
        }
        let mut rest = json;
        while !matches!(rest, b"[]" | b"]") {
            // A `[` or a `,` comes before each item.
            let (item, after_item) = split_value(&rest[1..])?;
            self.merge_one(item, keys)?;
            rest = after_item;
        }
        Ok(())
    }

    fn merge_one(&mut self, json: &[u8], keys: &mut HashSet<u64>) -> Result<()> {
        if !json.starts_with(b"{") && json != b"null" {
            return Err(not_yaml("the value of `<<` is not a mapping"));
        }
        let mut rest = json;
        while !matches!(rest, b"null" | b"{}" | b"}") {
            // A `{` or a `,` comes before each key, and a `:` before each value.
            let (key, after_key) = split_value(&rest[1..])?;
            let (value, after_value) = split_value(&after_key[1..])?;
            let key: String = serde_json::from_slice(key).map_err(not_yaml)?;
            if self.begin_entry(&key, keys)? {
                self.output.push(value);
            }
            rest = after_value;
        }
        Ok(())
    }
}

/// The first value of some JSON, and what follows it.
fn split_value(json: &[u8]) -> Result<(&[u8], &[u8])> {
    let mut values = serde_json::Deserializer::from_slice(json).into_iter::<IgnoredAny>();
    values.next().transpose().map_err(not_yaml)?;
    Ok(json.split_at(values.byte_offset()))
}

/// The text of a scalar that has neither quotes nor a tag.
fn unquoted(node: &Node) -> Option<&str> {
    match node.scalar()? {
        (text, ScalarStyle::Plain { .. }) if node.tag().is_none() => Some(text),
        _ => None,
    }
}

fn has_tag(node: &Node, name: &str) -> bool {
    node.tag().is_some_and(|tag| tag.suffix() == name)
}

fn is_not_finite(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    [".inf", ".Inf", ".INF"].contains(&unsigned) || [".nan", ".NaN", ".NAN"].contains(&text)
}

/// The text of a scalar. kubectl decodes one that is tagged `!!binary`.
fn text_of(scalar: &Node) -> Result<Cow<'_, str>> {
    let (text, _) = scalar.scalar().expect("a scalar");
    if !has_tag(scalar, "binary") {
        return Ok(text.into());
    }
    if text.len() > MAX_HELD / 2 {
        return Err(too_large("a `!!binary` has more than 4 MiB"));
    }
    let alone = format!("!!binary {}", serde_json::Value::from(text));
    let decoded = serde_saphyr::from_str::<String>(&alone);
    decoded
        .map(Cow::from)
        .map_err(|_| not_yaml("a `!!binary` is not UTF-8 text in base64"))
}
