//! Where a setting's value comes from: a flag, a variable, the rules, the preset or the default.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::table::{PREFIX, SPECS, Shape, Spec};
use super::units::Parsed;
use crate::display;

/// What the process was started with. Flags are keyed by the setting's name.
pub struct Input {
    pub flags: BTreeMap<&'static str, OsString>,
    pub variables: BTreeMap<String, OsString>,
    /// Reads a file's text, up to so many bytes.
    pub read_file: fn(&Path, u64) -> io::Result<String>,
}

impl Default for Input {
    fn default() -> Input {
        Input {
            flags: BTreeMap::new(),
            variables: BTreeMap::new(),
            read_file: |_, _| Err(io::ErrorKind::NotFound.into()),
        }
    }
}

/// In order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Flag,
    Variable,
    Rule,
    Preset,
    Default,
}

impl Origin {
    pub fn name(self) -> &'static str {
        match self {
            Origin::Flag => "flag",
            Origin::Variable => "variable",
            Origin::Rule => "rule",
            Origin::Preset => "preset",
            Origin::Default => "default",
        }
    }
}

/// A setting in effect, as it was written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Effective {
    pub value: String,
    pub origin: Origin,
}

/// A value that cannot be used.
#[derive(Clone, Debug)]
pub struct Problem {
    pub origin: Origin,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Reads settings one by one, and collects every problem instead of stopping at the first.
pub struct Reader<'a> {
    input: &'a Input,
    /// From the rules, and then from the preset.
    pub defaults: [Vec<(String, String)>; 2],
    pub effective: BTreeMap<String, Effective>,
    pub problems: Vec<Problem>,
}

impl<'a> Reader<'a> {
    pub fn new(input: &'a Input) -> Reader<'a> {
        Reader {
            input,
            defaults: Default::default(),
            effective: BTreeMap::new(),
            problems: Vec::new(),
        }
    }

    /// The first good value of a setting. A bad one is recorded and the next in line is tried, so
    /// that a caller which must not fail has something to go on with.
    pub fn optional<T>(&mut self, name: &str, parse: impl Fn(&str) -> Parsed<T>) -> Option<T> {
        let spec = SPECS.iter().find(|spec| spec.name == name);
        let spec = spec.expect("a setting of the table");
        let [rule, preset] = self.defaults.each_ref().map(|defaults| {
            let found = defaults.iter().find(|(key, _)| key == name);
            found.map(|(_, value)| OsString::from(value))
        });
        let variable = self.input.variables.get(&format!("{PREFIX}{name}"));
        let candidates = [
            (Origin::Flag, self.input.flags.get(name).cloned()),
            (Origin::Variable, variable.cloned()),
            (Origin::Rule, rule),
            (Origin::Preset, preset),
            (Origin::Default, Some(spec.default.into())),
        ];
        for (origin, written) in candidates {
            let Some(written) = written else { continue };
            let parsed = match written.to_str().map(|value| tidy(spec, value)) {
                Some(value) if value.trim().is_empty() => continue,
                Some(value) => parse(value).map(|parsed| (parsed, value.to_owned())),
                None => Err("expected UTF-8".into()),
            };
            match parsed {
                Ok((parsed, value)) => {
                    let effective = Effective { value, origin };
                    self.effective.insert(name.into(), effective);
                    return Some(parsed);
                }
                Err(expected) => {
                    let value = match spec.shape {
                        Shape::Text => String::new(),
                        _ => format!("=\"{}\"", display::name(&written)),
                    };
                    let label = label(spec, origin);
                    self.problem(origin, format!("{label}{value}: {expected}"));
                }
            }
        }
        None
    }

    /// The value of a setting that has a default.
    pub fn get<T>(&mut self, name: &str, parse: impl Fn(&str) -> Parsed<T>) -> T {
        self.optional(name, parse).expect("a valid default")
    }

    pub fn origin(&self, name: &str) -> Origin {
        (self.effective.get(name)).map_or(Origin::Default, |set| set.origin)
    }

    pub fn problem(&mut self, origin: Origin, message: String) {
        self.problems.push(Problem { origin, message });
    }
}

fn label(spec: &Spec, origin: Origin) -> String {
    match origin {
        Origin::Flag => format!("--{}", spec.flag()),
        Origin::Rule => format!("in the rules, defaults: {}", spec.name),
        _ => format!("{PREFIX}{}", spec.name),
    }
}

/// Drops surrounding space and trailing commas and slashes, but not a slash that is a whole path.
fn tidy<'a>(spec: &Spec, value: &'a str) -> &'a str {
    if spec.shape == Shape::Text {
        return value;
    }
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
