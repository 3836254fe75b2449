//! Reads one YAML document as Kubernetes does, and writes YAML that it reads back the same.
//!
//! The crate's own reader knows another dialect than Kubernetes. So only its parser is used, and the
//! values are built here, aliases and merge keys included.

use std::collections::HashMap;

use serde_json::{Map, Value, json};
use serde_saphyr::granit_parser::{Event, Parser, StrInput};

use super::{Editing, typed_scalar};

const MAX_DEPTH: usize = 200;
/// About how much memory anchors and aliases may take, so that a small text cannot fill it all.
const MAX_COPIED_BYTES: usize = 64 << 20;

/// A document with nothing but comments is null.
pub fn read(text: &str) -> Editing<Value> {
    let mut builder = Builder {
        parser: Parser::new_from_str(text),
        anchors: HashMap::new(),
        copied_bytes: 0,
    };
    let read = builder.node(0).and_then(|document| match builder.node(0)? {
        Some(_) => {
            Err("two documents have no line `---` between them, or lines end in CR alone".into())
        }
        None => Ok(document.unwrap_or_default()),
    });
    read.map_err(|why| format!("cannot read the input as YAML: {why}"))
}

/// Writes in kubectl's layout. Each scalar takes one line, so the text can be indented freely.
pub fn write(value: &Value) -> String {
    let options = serde_saphyr::ser_options! {
        compact_list_indent: true,
        prefer_block_scalars: false,
    };
    serde_saphyr::to_string_with_options(value, options).expect("JSON, which YAML can hold")
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    copied_bytes: usize,
}

impl Builder<'_> {
    /// The next value. `None` at the end of the list, the map or the text.
    fn node(&mut self, depth: usize) -> Editing<Option<Value>> {
        if depth > MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} deep"));
        }
        while let Some(event) = self.parser.next() {
            let (event, _) = event.map_err(|error| error.to_string())?;
            let (value, anchor) = match event {
                Event::Scalar {
                    ref value,
                    anchor_id,
                    ..
                } => (typed_scalar(&event).unwrap_or(json!(value)), anchor_id),
                Event::SequenceStart { anchor_id, .. } => (self.list(depth + 1)?, anchor_id),
                Event::MappingStart { anchor_id, .. } => (self.map(depth + 1)?, anchor_id),
                Event::Alias { anchor_id, .. } => {
                    let value = self.anchors.get(&anchor_id).cloned();
                    let value = value.ok_or("an anchor contains its own alias")?;
                    self.count_copy(&value)?;
                    (value, 0)
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return Ok(None),
                _ => continue,
            };
            if anchor != 0 {
                self.count_copy(&value)?;
                self.anchors.insert(anchor, value.clone());
            }
            return Ok(Some(value));
        }
        Ok(None)
    }

    fn list(&mut self, depth: usize) -> Editing<Value> {
        let mut list = Vec::new();
        while let Some(item) = self.node(depth)? {
            list.push(item);
        }
        Ok(Value::Array(list))
    }

    /// Of two equal keys the last counts, also if `<<` brought it.
    fn map(&mut self, depth: usize) -> Editing<Value> {
        let mut map = Map::new();
        while let Some(key) = self.node(depth)? {
            let value = self.node(depth)?.unwrap_or_default();
            match (key, value) {
                (key, Value::Object(merged)) if key == "<<" => map.extend(merged),
                (key, Value::Array(merged)) if key == "<<" => {
                    for other in merged.iter().rev().filter_map(Value::as_object) {
                        map.extend(other.clone());
                    }
                }
                (Value::String(key), value) => drop(map.insert(key, value)),
                (Value::Object(_) | Value::Array(_), _) => {
                    return Err(
                        "a key is a map or a list, as in an unrendered {{ template }}".into(),
                    );
                }
                (key, value) => drop(map.insert(key.to_string(), value)),
            }
        }
        Ok(Value::Object(map))
    }

    fn count_copy(&mut self, value: &Value) -> Editing {
        self.copied_bytes += size(value);
        if self.copied_bytes > MAX_COPIED_BYTES {
            let limit = MAX_COPIED_BYTES >> 20;
            return Err(format!("its aliases expand to more than {limit} MiB"));
        }
        Ok(())
    }
}

fn size(value: &Value) -> usize {
    let inner = match value {
        Value::String(text) => text.len(),
        Value::Array(list) => list.iter().map(size).sum(),
        Value::Object(map) => {
            512 + map
                .iter()
                .map(|(key, it)| key.len() + size(it))
                .sum::<usize>()
        }
        _ => 0,
    };
    size_of::<Value>() + inner
}
