//! Where a value comes from: flag, variable, preset or default, in that order.

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde::Serialize;

use super::table::{PREFIX, SPECS, Spec};
use super::units::Parsed;
use crate::display;

/// What the process was started with. Flags are keyed by the setting's name.
#[derive(Default)]
pub struct Input {
    pub flags: BTreeMap<&'static str, OsString>,
    pub variables: BTreeMap<String, OsString>,
}

impl Input {
    pub fn from_environment() -> Input {
        let variables = std::env::vars_os()
            .filter(|(name, _)| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value))
            .collect();
        Input {
            flags: BTreeMap::new(),
            variables,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Flag,
    Variable,
    Preset,
    Default,
}

/// A setting in effect, as it was written.
#[derive(Clone, Debug, Serialize)]
pub struct Effective {
    pub value: String,
    pub origin: Origin,
}

/// Reads settings one by one, and collects every problem instead of stopping at the first.
pub struct Reader<'a> {
    input: &'a Input,
    pub preset: &'static [(&'static str, &'static str)],
    pub effective: BTreeMap<&'static str, Effective>,
    pub problems: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(input: &'a Input) -> Reader<'a> {
        Reader {
            input,
            preset: &[],
            effective: BTreeMap::new(),
            problems: Vec::new(),
        }
    }

    /// The first good value of a setting. A bad one is recorded and the next in line is tried, so
    /// that a caller which must not fail has something to go on with.
    pub fn optional<T>(&mut self, name: &str, parse: impl Fn(&str) -> Parsed<T>) -> Option<T> {
        let spec = SPECS
            .iter()
            .find(|spec| spec.name == name)
            .expect("a setting of the table");
        let preset = self.preset.iter().find(|(key, _)| *key == name);
        let candidates: [(Origin, Option<OsString>); 4] = [
            (Origin::Flag, self.input.flags.get(name).cloned()),
            (
                Origin::Variable,
                self.input
                    .variables
                    .get(&format!("{PREFIX}{name}"))
                    .cloned(),
            ),
            (Origin::Preset, preset.map(|(_, value)| value.into())),
            (Origin::Default, Some(spec.default.into())),
        ];
        for (origin, written) in candidates {
            let Some(written) = written else { continue };
            let parsed = match written.to_str().map(tidy) {
                Some("") => continue,
                Some(value) => parse(value).map(|parsed| (parsed, display::name(value))),
                None => Err("expected UTF-8".into()),
            };
            match parsed {
                Ok((parsed, value)) => {
                    self.effective
                        .insert(spec.name, Effective { value, origin });
                    return Some(parsed);
                }
                Err(expected) => {
                    let (label, value) = (label(spec, origin), display::name(&written));
                    self.problems
                        .push(format!("{label}=\"{value}\": {expected}"));
                }
            }
        }
        None
    }

    /// The value of a setting that has a default.
    pub fn get<T>(&mut self, name: &str, parse: impl Fn(&str) -> Parsed<T>) -> T {
        self.optional(name, parse).expect("a valid default")
    }

    /// Whether the operator set it.
    pub fn is_set(&self, name: &str) -> bool {
        self.effective
            .get(name)
            .is_some_and(|set| matches!(set.origin, Origin::Flag | Origin::Variable))
    }
}

fn label(spec: &Spec, origin: Origin) -> String {
    match origin {
        Origin::Flag => format!("--{}", spec.flag()),
        _ => format!("{PREFIX}{}", spec.name),
    }
}

/// Drops surrounding space and trailing commas and slashes, but not a slash that is a whole path.
fn tidy(value: &str) -> &str {
    let value = value
        .trim_start()
        .trim_end_matches(|c: char| c.is_whitespace() || c == ',');
    let bare = value.trim_end_matches('/').trim_end();
    if bare.is_empty() || bare.ends_with(',') {
        value
    } else {
        bare
    }
}
