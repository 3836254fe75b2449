//! Finds each setting's value: in a flag, a variable, the rules, the preset or the default.
//!
//! A bad value is recorded and the next source is tried. So loading never fails, which a shim
//! needs, and each command must decide for itself whether a recorded problem stops it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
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

/// Where a value came from, in order of precedence.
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
pub struct Resolver<'a> {
    input: &'a Input,
    /// The `defaults` of the operator's rules.
    pub rule_defaults: Vec<(String, String)>,
    /// The `defaults` of the preset.
    pub preset_defaults: Vec<(String, String)>,
    pub effective: BTreeMap<String, Effective>,
    pub problems: Vec<Problem>,
}

impl<'a> Resolver<'a> {
    pub fn new(input: &'a Input) -> Resolver<'a> {
        Resolver {
            input,
            rule_defaults: Vec::new(),
            preset_defaults: Vec::new(),
            effective: BTreeMap::new(),
            problems: Vec::new(),
        }
    }

    /// The first good value of a setting, if it has one.
    pub fn optional<T>(&mut self, name: &str, parse: impl Fn(&str) -> Parsed<T>) -> Option<T> {
        let mut result = None;
        self.resolve(name, &mut |value| {
            result = Some(parse(value)?);
            Ok(())
        });
        result
    }

    /// Offers each source's value to `accept` until it takes one. This function is not generic, so
    /// that the binary has one copy of it and not one for each setting.
    fn resolve(&mut self, name: &str, accept: &mut dyn FnMut(&str) -> Parsed<()>) {
        let spec = SPECS.iter().find(|spec| spec.name == name);
        let spec = spec.expect("a setting of the table");
        let mut variables = self.input.variables.iter();
        let variable = variables.find(|(key, _)| key.strip_prefix(PREFIX) == Some(name));
        let candidates = [
            (Origin::Flag, self.input.flags.get(name).map(OsStr::new)),
            (Origin::Variable, variable.map(|(_, value)| &**value)),
            (Origin::Rule, lookup(&self.rule_defaults, name)),
            (Origin::Preset, lookup(&self.preset_defaults, name)),
            (Origin::Default, Some(OsStr::new(spec.default))),
        ];
        for (origin, written) in candidates {
            let Some(written) = written else { continue };
            let Some(value) = written.to_str().map(|value| trim(spec, value)) else {
                let problem = bad_value(spec, origin, written, "expected UTF-8");
                self.problems.push(problem);
                continue;
            };
            if value.trim().is_empty() {
                continue;
            }
            if let Err(expected) = accept(value) {
                let problem = bad_value(spec, origin, written, &expected);
                self.problems.push(problem);
                continue;
            }
            let value = value.to_owned();
            self.effective
                .insert(name.into(), Effective { value, origin });
            return;
        }
    }

    /// The value of a setting that has a default.
    pub fn get<T>(&mut self, name: &str, parse: impl Fn(&str) -> Parsed<T>) -> T {
        self.optional(name, parse).expect("a valid default")
    }

    /// Where the value of a setting came from, once it has been read.
    pub fn origin(&self, name: &str) -> Origin {
        let effective = self.effective.get(name);
        effective.map_or(Origin::Default, |effective| effective.origin)
    }

    pub fn problem(&mut self, origin: Origin, message: String) {
        self.problems.push(Problem { origin, message });
    }
}

fn lookup<'a>(defaults: &'a [(String, String)], name: &str) -> Option<&'a OsStr> {
    let (_, value) = defaults.iter().find(|(key, _)| key == name)?;
    Some(OsStr::new(value))
}

fn bad_value(spec: &Spec, origin: Origin, written: &OsStr, expected: &str) -> Problem {
    let label = match origin {
        Origin::Flag => format!("--{}", spec.flag()),
        Origin::Rule => format!("in the rules, defaults: {}", spec.name),
        _ => format!("{PREFIX}{}", spec.name),
    };
    let message = if spec.shape == Shape::Text {
        // A text of rules is too long to quote.
        format!("{label}: {expected}")
    } else {
        format!("{label}=\"{}\": {expected}", display::name(written))
    };
    Problem { origin, message }
}

/// Drops surrounding space and trailing commas and slashes, but not a slash that is a whole path.
fn trim<'a>(spec: &Spec, value: &'a str) -> &'a str {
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
