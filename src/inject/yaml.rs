//! Reads one YAML document as Kubernetes does, and writes YAML that it reads back the same.
//!
//! Kubernetes reads Go's dialect of YAML 1.1: `on` is true but `oN` is a string, and `0440` is
//! octal but `08` is 8. No crate has this dialect, so the crate parses and writes, and this module
//! decides what each unquoted scalar is.

use std::collections::HashMap;

use serde_json::{Map, Value, json};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StrInput};

use super::Editing;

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
                    value,
                    style,
                    anchor_id,
                    tag,
                    ..
                } => {
                    let is_typed = match &tag {
                        Some(tag) => ["int", "float", "bool", "null"].contains(&tag.suffix()),
                        None => matches!(style, ScalarStyle::Plain { .. }),
                    };
                    let typed = if is_typed { not_a_string(&value) } else { None };
                    (typed.unwrap_or_else(|| json!(value)), anchor_id)
                }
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

/// What an unquoted scalar is, unless it is a string.
fn not_a_string(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(json!(true)),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(json!(false)),
        "true" | "True" | "TRUE" => Some(json!(true)),
        "false" | "False" | "FALSE" => Some(json!(false)),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            number(&text.replace('_', "").to_ascii_lowercase())
        }
        _ => None,
    }
}

fn number(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.chars().all(|c| c.is_digit(radix))
        && let Ok(magnitude) = u64::from_str_radix(digits, radix)
    {
        if !text.starts_with('-') {
            return Some(json!(magnitude));
        }
        if let Some(negative) = 0_i64.checked_sub_unsigned(magnitude) {
            return Some(json!(negative));
        }
    }
    let float = text.parse().ok().filter(|it: &f64| it.is_finite())?;
    // In the JSON that Kubernetes makes of it, `1e3` is the integer 1000.
    if float.fract() == 0.0 && float.abs() < 1e15 {
        return Some(json!(float as i64));
    }
    Some(json!(float))
}
