//! Reads the format of `RULES`, `RULES_FILE` and the presets: a list of rules in YAML or JSON.
//!
//! The text is read into a generic tree first, and not straight into structs, so that each error
//! can name its rule and key. A tree is large, so the limits here bound its size.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::keys::Keys;
use super::matcher::{FileType, MAX_COMPILE_MEMORY, Pattern};
use super::rules::{
    LazyRules, PathRule, PathRules, ProgramRule, Role, RootRule, Rules, StepsName, TreatAs,
    Treatment, lazy,
};
use super::table::SPECS;
use super::units::{self, Parsed};
use crate::display;

/// The most bytes of one text of rules, also once its aliases are expanded.
pub const MAX_TEXT: usize = 1 << 20;
/// The most rules in one list.
const MAX_RULES: usize = 1000;
/// The most keys, values, lists and mappings in one text: enough for 1,000 rules with every key.
const MAX_NODES: usize = 30_000;
/// The longest glob or regular expression.
const MAX_PATTERN: usize = 16 << 10;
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

/// Where a list of rules comes from.
#[derive(Clone)]
struct RuleSource {
    /// What messages call it, such as "RULES" or "the argocd preset".
    name: String,
    is_built_in: bool,
}

/// Reads an operator's rules. Messages call them `name`.
pub fn parse(name: &str, text: &str) -> Parsed<Rules> {
    let source = RuleSource {
        name: name.to_owned(),
        is_built_in: false,
    };
    let rules = read_list(&source, &list_in(text)?)?;
    check_patterns(&rules)?;
    Ok(rules)
}

/// Reads a file that is built into this binary. A test checks its patterns, so no shim has to.
pub fn built_in(name: &str, json: &str) -> Rules {
    let source = RuleSource {
        name: name.to_owned(),
        is_built_in: true,
    };
    let list = serde_json::from_str(json).expect("JSON from the build");
    read_list(&source, &list).expect("a valid built-in file")
}

/// Checks that each pattern is valid, and that all of them together are not too large.
pub fn check_patterns(rules: &Rules) -> Parsed<()> {
    let of_roots = rules.roots.iter().map(|root| &**root.rules);
    let lists = of_roots.chain([&rules.paths]);
    let mut memory = 0;
    for (pattern, rule) in lists.flat_map(PathRules::with_patterns) {
        let label = &rule.label;
        memory += pattern.check().map_err(|why| format!("{label}: {why}"))?;
        if memory > MAX_COMPILE_MEMORY {
            return Err(format!(
                "{label}: expected fewer or simpler patterns: compiling them takes over {} MiB",
                MAX_COMPILE_MEMORY >> 20
            ));
        }
    }
    Ok(())
}

/// One list with the items of all the YAML documents in `text`.
fn list_in(text: &str) -> Parsed<Value> {
    if text.len() > MAX_TEXT {
        return Err("expected at most 1 MiB of rules".into());
    }
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_nodes: MAX_NODES,
            max_recorded_anchor_events: MAX_NODES,
            max_total_scalar_bytes: MAX_TEXT,
            max_recorded_anchor_bytes: MAX_TEXT,
        },
    };
    let documents: Vec<Value> = serde_saphyr::from_str_multiple_with_options(text, options)
        .map_err(|error| {
            if error.budget_breach().is_some() {
                return format!(
                    "expected at most {MAX_RULES} rules, with {MAX_NODES} keys and values and \
                     1 MiB in all, aliases included"
                );
            }
            let why = display::name(error.to_string());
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

fn read_list(source: &RuleSource, list: &Value) -> Parsed<Rules> {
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
            let (pattern, rule) = path_rule(source, &keys)?;
            rules.paths.push(pattern, rule);
        }
    }
    Ok(rules)
}

/// The keys of each rule in `list`. Errors call them "`place` 1", "`place` 2" and so on.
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

fn path_rule(source: &RuleSource, keys: &Keys) -> Parsed<(Pattern, PathRule)> {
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
    let is_too_long = |key| keys.raw(key).as_str().unwrap_or("").len() > MAX_PATTERN;
    if is_too_long("match") || is_too_long("regex") {
        let place = &keys.place;
        return Err(format!(
            "{place}: expected a pattern of at most {MAX_PATTERN} bytes"
        ));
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
    let rule = PathRule {
        label: format!(
            "{} of {} ({key}: {})",
            keys.place,
            source.name,
            keys.raw(key)
        ),
        is_built_in: source.is_built_in,
        glob: keys.raw("match").as_str().map(str::to_owned),
        max_bytes: keys.get("maxBytes", units::limit)?,
        compact: keys.get("compact", units::switch)?,
        treat_as: keys.get("treatAs", treat_as)?,
        entry: keys.get("entry", units::switch)?,
        stale_after: keys.get("staleAfter", units::duration)?,
        keep_newest: keys.get("keepNewest", units::switch)?,
        repair: keys.get("repair", units::switch)?,
        git: keys.get("git", units::switch)?,
        clone: keys.get("clone", units::switch)?,
    };
    Ok((pattern, rule))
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
        await_line: keys.get("awaitLine", part_of_a_line)?,
        keep_first_line: keys.get("keepFirstLine", units::switch)?,
        steps: keys.get("steps", |value| {
            units::choice(value, &[("argocd", StepsName::Argocd)])
        })?,
    })
}

fn part_of_a_line(text: &str) -> Parsed<String> {
    if text.is_empty() || text.contains('\n') {
        return Err("expected part of one line".into());
    }
    Ok(text.to_owned())
}

fn program_name(name: &str) -> Parsed<String> {
    let name = name.trim();
    if name.is_empty() || name.contains(['/', ' ', '*', ',']) {
        return Err("expected the bare name of a program, or a list of them".into());
    }
    Ok(name.to_owned())
}

fn path_in_volume(text: &str) -> Parsed<PathBuf> {
    let mut path = PathBuf::new();
    for part in Path::new(text).components() {
        match part {
            Component::CurDir => {}
            Component::Normal(name) => path.push(name),
            _ => return Err("expected a path inside the volume at ROOT, or `.`".into()),
        }
    }
    Ok(path)
}

fn root_rule(source: &RuleSource, keys: &Keys) -> Parsed<RootRule> {
    keys.allow_only(ROOT_KEYS)?;
    let within = keys.get("root", path_in_volume)?;
    // A bare 0300 is octal in YAML 1.1 and decimal in YAML 1.2.
    if keys.raw("mode").is_number() {
        return Err(format!("{}: mode: expected it in quotes", keys.place));
    }
    let volumes = [("root", "ROOT"), ("helm_root", "HELM_ROOT")];
    let roles = [Role::Work, Role::Cache].map(|role| (role.name(), role));
    let volume = keys.get("volume", |value| units::choice(value, &volumes))?;
    let role = keys.get("role", |value| units::choice(value, &roles))?;
    let rules = rules_of_root(source, keys)?;
    Ok(RootRule {
        volume: volume.unwrap_or("ROOT"),
        within: within.unwrap_or_default(),
        role: role.unwrap_or(Role::Work),
        mode: keys.get("mode", units::mode)?.unwrap_or(0o700),
        optional: keys.get("optional", units::switch)?.unwrap_or(false),
        rules,
    })
}

fn rules_of_root(source: &RuleSource, keys: &Keys) -> Parsed<LazyRules> {
    let place = format!("{}, rule", keys.place);
    // In a built-in file, the build script has turned the list into a string of JSON.
    if source.is_built_in
        && let Value::String(json) = keys.raw("rules")
    {
        let (source, json) = (source.clone(), json.clone());
        return Ok(lazy(move || {
            let list = serde_json::from_str(&json).expect("JSON from the build");
            path_rules(&source, &place, &list).expect("a valid built-in file")
        }));
    }
    let rules = path_rules(source, &place, keys.raw("rules"))?;
    Ok(lazy(move || rules))
}

fn path_rules(source: &RuleSource, place: &str, list: &Value) -> Parsed<PathRules> {
    let mut rules = PathRules::default();
    for keys in items(place, list)? {
        let (pattern, rule) = path_rule(source, &keys)?;
        rules.push(pattern, rule);
    }
    Ok(rules)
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
        let presets = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/config/presets");
        for (name, json) in PRESETS.into_iter().chain([("caches", CACHES)]) {
            let yaml = std::fs::read_to_string(presets.join(format!("{name}.yaml"))).unwrap();
            parse(name, &yaml).unwrap();
            check_patterns(&built_in(name, json)).unwrap();
        }
    }
}
