//! Reads the keys of one rule, so that each error names the rule and the key.
//!
//! Every value is turned back into text and parsed like a setting. YAML's own types are lost, but
//! `64Mi`, `true` and `"true"` then mean the same in a rule as in a variable.

use serde_json::{Map, Value};

use super::units::Parsed;
use crate::display;

pub struct Keys<'a> {
    /// Such as "rule 3".
    pub place: String,
    map: &'a Map<String, Value>,
}

impl<'a> Keys<'a> {
    pub fn of(place: String, value: &'a Value) -> Parsed<Keys<'a>> {
        match value.as_object() {
            Some(map) => Ok(Keys { place, map }),
            None => Err(format!(
                "{place}: expected keys, as in {{match: \"*.log\", maxBytes: 64Mi}}"
            )),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.map.contains_key(key)
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.map.keys().map(String::as_str)
    }

    /// Refuses a key that is not in `known`, and suggests the nearest one that is.
    pub fn allow_only(&self, known: &[&str]) -> Parsed<()> {
        let Some(key) = self.names().find(|key| !known.contains(key)) else {
            return Ok(());
        };
        let distance = |name: &&&str| {
            strsim::damerau_levenshtein(&name.to_ascii_lowercase(), &key.to_ascii_lowercase())
        };
        let nearest = known.iter().min_by_key(distance).unwrap_or(&"");
        Err(format!(
            "{}: `{}` is not a key here; the nearest is `{nearest}`",
            self.place,
            display::name(key)
        ))
    }

    /// The value of `key`, or `None` if the rule does not have it.
    pub fn get<T>(&self, key: &str, parse: impl Fn(&str) -> Parsed<T>) -> Parsed<Option<T>> {
        let value = self.map.get(key);
        value.map(|one| self.scalar(key, one, &parse)).transpose()
    }

    /// One value, or a list of them.
    pub fn get_all<T>(&self, key: &str, parse: impl Fn(&str) -> Parsed<T>) -> Parsed<Vec<T>> {
        match self.map.get(key) {
            Some(Value::Array(items)) => items
                .iter()
                .map(|item| self.scalar(key, item, &parse))
                .collect(),
            _ => self.get(key, parse).map(Vec::from_iter),
        }
    }

    /// The unparsed value of `key`, or null.
    pub fn raw(&self, key: &str) -> &'a Value {
        self.map.get(key).unwrap_or(&Value::Null)
    }

    fn scalar<T>(&self, key: &str, value: &Value, parse: impl Fn(&str) -> Parsed<T>) -> Parsed<T> {
        let parsed = match value {
            Value::String(text) => parse(text),
            Value::Number(_) | Value::Bool(_) => parse(&value.to_string()),
            _ => Err("expected one value".into()),
        };
        parsed.map_err(|expected| format!("{}: {key}: {value}: {expected}", self.place))
    }
}
