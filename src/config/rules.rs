//! The format of `RULES`, `RULES_FILE` and the presets: a list of rules in YAML or JSON.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::keys::Keys;
use super::matcher::{FileType, Matcher, Pattern};
use super::table::SPECS;
use super::units::{self, Parsed};
use crate::display;

pub const MAX_TEXT: usize = 1 << 20;
const MAX_RULES: usize = 1000;
const NO_LIST: &str = "expected a list of rules, each behind `- `";

#[rustfmt::skip]
const PATH_KEYS: &[&str] = &[
    "match", "regex", "type", "maxBytes", "compact", "treatAs", "entry", "staleAfter",
    "keepNewest", "repair", "git", "clone",
];
#[rustfmt::skip]
const PROGRAM_KEYS: &[&str] = &[
    "program", "maxBytes", "compact", "treatAs", "stdout", "stderr", "awaitLine", "keepFirstLine",
    "steps", "shims",
];
const ROOT_KEYS: &[&str] = &["root", "volume", "role", "mode", "optional", "rules"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Output,
    Cache,
    Work,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Role::Output => "output",
            Role::Cache => "cache",
            Role::Work => "work",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TreatAs {
    Log,
    Data,
}

/// What becomes of one of a program's streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// It is bounded if it turns out to be a log.
    Auto,
    Log,
    /// It is left untouched.
    Pass,
}

/// What a shim does before and after its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steps {
    Argocd,
}

/// `None` is what the rule leaves unsaid.
#[derive(Clone, Debug)]
pub struct PathRule {
    /// Where it stands and what it matches, for a person.
    pub label: String,
    /// Its `match`, as it was written.
    pub glob: Option<String>,
    pattern: Pattern,
    pub max_bytes: Option<usize>,
    pub compact: Option<bool>,
    pub treat_as: Option<TreatAs>,
    pub entry: Option<bool>,
    pub stale_after: Option<Duration>,
    pub keep_newest: Option<bool>,
    pub repair: Option<bool>,
    pub git: Option<bool>,
    pub clone: Option<bool>,
}

#[derive(Clone, Debug)]
pub struct ProgramRule {
    pub names: Vec<String>,
    pub max_bytes: Option<usize>,
    pub compact: Option<bool>,
    pub stdout: Option<Treatment>,
    pub stderr: Option<Treatment>,
    pub await_line: Option<String>,
    pub keep_first_line: Option<bool>,
    pub steps: Option<Steps>,
    pub shims: Vec<String>,
}

/// A directory in which nothing is done but what its own rules say.
#[derive(Clone, Debug)]
pub struct RootRule {
    /// The setting that says where its volume is mounted.
    pub volume: &'static str,
    pub within: PathBuf,
    pub role: Role,
    pub mode: u32,
    pub optional: bool,
    pub rules: PathRules,
}

#[derive(Clone, Debug, Default)]
pub struct PathRules {
    pub list: Vec<PathRule>,
    matcher: Matcher,
    /// Of the rules that say `entry: false`.
    kept: Matcher,
}

impl PathRules {
    /// The first rule that matches, its index, and whether it matches a directory above the path.
    pub fn find(&self, path: &Path, is_dir: bool) -> Option<(&PathRule, usize, bool)> {
        if self.list.is_empty() {
            return None;
        }
        let patterns = self.list.iter().map(|rule| &rule.pattern);
        let found = self.matcher.find(patterns, path, is_dir)?;
        Some((&self.list[found.index], found.index, found.is_below))
    }

    /// Whether a rule says `entry: false`. An earlier rule does not hide that, unless it makes this
    /// very path an entry, or an entry inside the kept directory above.
    pub fn keeps(&self, path: &Path, is_dir: bool) -> bool {
        let mut keeping = (self.list.iter())
            .filter(|rule| rule.entry == Some(false))
            .peekable();
        let found = keeping.peek().is_some().then(|| {
            self.kept
                .find(keeping.map(|rule| &rule.pattern), path, is_dir)
        });
        found
            .flatten()
            .is_some_and(|kept| match self.find(path, is_dir) {
                Some((first, _, is_below)) if first.entry == Some(true) => {
                    is_below && !kept.is_below
                }
                _ => true,
            })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub paths: PathRules,
    pub programs: Vec<ProgramRule>,
    pub roots: Vec<RootRule>,
    /// Values for settings that no flag or variable gives.
    pub defaults: Vec<(String, String)>,
    /// How long the generator may work without touching its files.
    pub timeout: Option<Duration>,
}

impl Rules {
    /// An operator's rules. `source` names them in `doctor`.
    pub fn parse(source: &str, text: &str) -> Parsed<Rules> {
        let rules = Rules::read(source, &list_in(text)?)?;
        let lists = rules.roots.iter().map(|root| &root.rules);
        for rule in lists.chain([&rules.paths]).flat_map(|rules| &rules.list) {
            let checked = rule.pattern.check();
            checked.map_err(|why| format!("{}: {why}", rule.label))?;
        }
        Ok(rules)
    }

    /// A file of this binary. A test checks its patterns, which spares every shim that time.
    pub fn built_in(source: &str, json: &str) -> Rules {
        let list = serde_json::from_str(json).expect("JSON from the build");
        Rules::read(source, &list).expect("a valid built-in file")
    }

    pub fn append(&mut self, later: Rules) {
        self.paths.list.extend(later.paths.list);
        self.programs.extend(later.programs);
        self.roots.extend(later.roots);
        self.defaults.extend(later.defaults);
        self.timeout = self.timeout.or(later.timeout);
    }

    pub fn program(&self, name: &[u8]) -> Option<&ProgramRule> {
        let names = |rule: &&ProgramRule| rule.names.iter().any(|own| own.as_bytes() == name);
        self.programs.iter().find(names)
    }

    fn read(source: &str, list: &Value) -> Parsed<Rules> {
        let mut rules = Rules::default();
        for keys in items("rule", list)? {
            if keys.has("program") {
                rules.programs.push(program_rule(&keys)?);
            } else if keys.has("root") {
                rules.roots.push(root_rule(source, &keys)?);
            } else if keys.has("defaults") {
                rules.defaults.extend(defaults(&keys)?);
            } else if keys.has("timeout") && keys.names().count() == 1 {
                rules.timeout = keys.get("timeout", units::duration)?;
            } else {
                rules.paths.list.push(path_rule(source, &keys)?);
            }
        }
        Ok(rules)
    }
}

/// The items of all the documents in `text`.
fn list_in(text: &str) -> Parsed<Value> {
    if text.len() > MAX_TEXT {
        return Err("expected at most 1 MiB of rules".into());
    }
    let documents: Vec<Value> = serde_saphyr::from_multiple(text).map_err(|error| {
        let why = display::name(error.without_snippet().to_string());
        format!("expected YAML or JSON, with each glob in quotes: {why}")
    })?;
    let mut all = Vec::new();
    for document in documents {
        match document {
            Value::Null => {}
            Value::Array(items) => all.extend(items),
            _ => return Err(NO_LIST.into()),
        }
    }
    Ok(Value::Array(all))
}

fn items<'a>(place: &str, list: &'a Value) -> Parsed<Vec<Keys<'a>>> {
    match list {
        Value::Null => Ok(Vec::new()),
        Value::Array(items) if items.len() > MAX_RULES => {
            Err(format!("expected at most {MAX_RULES} rules"))
        }
        Value::Array(items) => (items.iter().zip(1..))
            .map(|(item, number)| Keys::of(format!("{place} {number}"), item))
            .collect(),
        _ => Err(NO_LIST.into()),
    }
}

fn treat_as(value: &str) -> Parsed<TreatAs> {
    units::choice(value, &[("log", TreatAs::Log), ("data", TreatAs::Data)])
}

fn path_rule(source: &str, keys: &Keys) -> Parsed<PathRule> {
    if !keys.has("match") && !keys.has("regex") {
        let any = [PATH_KEYS, PROGRAM_KEYS, ROOT_KEYS, &["defaults", "timeout"]];
        keys.allow_only(&any.concat())?;
        return Err(format!("{}: expected `match` or `program`", keys.place));
    }
    keys.allow_only(PATH_KEYS)?;
    // YAML reads a bare 1.10 as the number 1.1.
    if keys.raw("match").is_number() || keys.raw("regex").is_number() {
        return Err(format!("{}: expected its pattern in quotes", keys.place));
    }
    let regex = keys.get("regex", |text| Ok(Pattern::regex(text)))?;
    let (key, mut pattern) = match (keys.get("match", Pattern::glob)?, regex) {
        (Some(glob), None) => ("match", glob),
        (None, Some(regex)) => ("regex", regex),
        _ => return Err(format!("{}: expected `match` or `regex`", keys.place)),
    };
    let types = [("dir", FileType::Dir), ("file", FileType::File)];
    let only = keys.get("type", |value| units::choice(value, &types))?;
    pattern.only = only.or(pattern.only);
    Ok(PathRule {
        label: format!("{} of {source} ({key}: {})", keys.place, keys.raw(key)),
        glob: keys.raw("match").as_str().map(str::to_owned),
        pattern,
        max_bytes: keys.get("maxBytes", units::limit)?,
        compact: keys.get("compact", units::switch)?,
        treat_as: keys.get("treatAs", treat_as)?,
        entry: keys.get("entry", units::switch)?,
        stale_after: keys.get("staleAfter", units::duration)?,
        keep_newest: keys.get("keepNewest", units::switch)?,
        repair: keys.get("repair", units::switch)?,
        git: keys.get("git", units::switch)?,
        clone: keys.get("clone", units::switch)?,
    })
}

fn program_rule(keys: &Keys) -> Parsed<ProgramRule> {
    keys.allow_only(PROGRAM_KEYS)?;
    let treatments = [
        ("auto", Treatment::Auto),
        ("log", Treatment::Log),
        ("pass", Treatment::Pass),
    ];
    let treatment = |value: &str| units::choice(value, &treatments);
    let implied = keys.get("treatAs", treat_as)?.map(|kind| match kind {
        TreatAs::Log => Treatment::Log,
        TreatAs::Data => Treatment::Pass,
    });
    Ok(ProgramRule {
        names: keys.get_all("program", program_name)?,
        shims: keys.get_all("shims", program_name)?,
        max_bytes: keys.get("maxBytes", units::limit)?,
        compact: keys.get("compact", units::switch)?,
        stdout: keys.get("stdout", treatment)?.or(implied),
        stderr: keys.get("stderr", treatment)?,
        await_line: keys.get("awaitLine", |text| match text {
            _ if text.is_empty() || text.contains('\n') => Err("expected part of one line".into()),
            _ => Ok(text.to_owned()),
        })?,
        keep_first_line: keys.get("keepFirstLine", units::switch)?,
        steps: keys.get("steps", |value| {
            units::choice(value, &[("argocd", Steps::Argocd)])
        })?,
    })
}

fn program_name(name: &str) -> Parsed<String> {
    match name.trim() {
        name if name.is_empty() || name.contains(['/', ' ', '*', ',']) => {
            Err("expected the bare name of a program, or a list of them".into())
        }
        name => Ok(name.to_owned()),
    }
}

fn root_rule(source: &str, keys: &Keys) -> Parsed<RootRule> {
    keys.allow_only(ROOT_KEYS)?;
    let within = keys.get("root", |path| {
        let parts = Path::new(path).components();
        (parts.filter(|part| *part != Component::CurDir))
            .map(|part| match part {
                Component::Normal(name) => Ok(name),
                _ => Err("expected a path inside the volume at ROOT, or `.`".to_owned()),
            })
            .collect()
    })?;
    // YAML has two readings of a bare 0300.
    if keys.raw("mode").is_number() {
        return Err(format!("{}: mode: expected it in quotes", keys.place));
    }
    let volumes = [("root", "ROOT"), ("helm_root", "HELM_ROOT")];
    let roles = [Role::Work, Role::Cache].map(|role| (role.name(), role));
    let volume = keys.get("volume", |value| units::choice(value, &volumes))?;
    let role = keys.get("role", |value| units::choice(value, &roles))?;
    let nested = items(&format!("{}, rule", keys.place), keys.raw("rules"))?;
    let list = nested.iter().map(|keys| path_rule(source, keys));
    Ok(RootRule {
        volume: volume.unwrap_or("ROOT"),
        within: within.unwrap_or_default(),
        role: role.unwrap_or(Role::Work),
        mode: keys.get("mode", units::mode)?.unwrap_or(0o700),
        optional: keys.get("optional", units::switch)?.unwrap_or(false),
        rules: PathRules {
            list: list.collect::<Parsed<_>>()?,
            ..PathRules::default()
        },
    })
}

fn defaults(keys: &Keys) -> Parsed<Vec<(String, String)>> {
    keys.allow_only(&["defaults"])?;
    let values = Keys::of(format!("{}: defaults", keys.place), keys.raw("defaults"))?;
    let names = SPECS.iter().map(|spec| spec.name);
    let names = names.filter(|name| !matches!(*name, "PRESET" | "RULES" | "RULES_FILE"));
    values.allow_only(&Vec::from_iter(names))?;
    let read = |name: &str| {
        let parts = values.get_all(name, |value| Ok(value.to_owned()))?;
        Ok((name.to_owned(), parts.join(",")))
    };
    values.names().map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::presets::{CACHES, PRESETS};

    #[test]
    fn the_built_in_files_pass_an_operators_checks() {
        for (name, text) in PRESETS.into_iter().chain([("caches", CACHES)]) {
            Rules::parse(name, text).unwrap();
        }
    }
}
