//! The roots: the directories that tailbound looks after.
//!
//! A plain root comes from a `*_DIRS` setting, and its role applies to everything in it. A preset's
//! root is shared with other programs, so only the names that its rules match are touched.

use std::path::{Component, Path, PathBuf};

use super::presets::CACHES;
use super::rule_file;
use super::rules::{LazyRules, PathRules, Role, RootRule, lazy};
use super::source::{Origin, Resolver};
use super::table::PREFIX;
use super::units::{self, Parsed};
use crate::display;

#[derive(Clone, Debug)]
pub struct RootSpec {
    pub path: PathBuf,
    /// Its path inside a preset's volume. `EXCLUDE` also matches paths that start with this.
    pub within: PathBuf,
    pub role: Role,
    /// For a preset's root, the bits that it must have. `None` for one of the `*_DIRS`.
    pub mode: Option<u32>,
    /// If it is missing, it is neither created nor reported.
    pub optional: bool,
    pub(super) rules: LazyRules,
}

impl RootSpec {
    pub(super) fn output(path: PathBuf) -> RootSpec {
        plain(path, Role::Output)
    }

    /// The whole path of something that is named relative to the root.
    pub fn absolute(&self, path: &Path) -> PathBuf {
        if path.as_os_str().is_empty() {
            self.path.clone()
        } else {
            self.path.join(path)
        }
    }

    /// Whether its role applies to all in it, and not only to the names that its rules know.
    pub fn is_plain(&self) -> bool {
        self.mode.is_none()
    }

    /// Whether the generator keeps the root itself unreadable.
    pub fn is_sealed(&self) -> bool {
        self.mode.is_some_and(|mode| mode & 0o400 == 0)
    }

    /// Whether a rule says that it holds Argo CD's clones.
    pub fn has_clones(&self) -> bool {
        self.rules
            .list()
            .iter()
            .any(|rule| rule.clone == Some(true))
    }
}

/// The roots of the `*_DIRS` settings, and then those that `declared` has.
pub fn read(resolver: &mut Resolver, declared: Vec<RootRule>, cwd: &Path) -> Vec<RootSpec> {
    let mut wanted: Vec<(&str, RootSpec)> = Vec::new();
    for (name, role) in [
        ("OUTPUT_DIRS", Role::Output),
        ("CACHE_DIRS", Role::Cache),
        ("WORK_DIRS", Role::Work),
    ] {
        let paths: Option<Vec<PathBuf>> = resolver.optional(name, |value| {
            let items = units::list(value);
            items.map(|item| directory(item, cwd)).collect()
        });
        for path in paths.unwrap_or_default() {
            wanted.push((name, plain(path, role)));
        }
    }
    let volumes = ["ROOT", "HELM_ROOT"];
    let volumes =
        volumes.map(|name| (name, resolver.optional(name, |value| directory(value, cwd))));
    for rule in declared {
        let Some((_, Some(volume))) = volumes.iter().find(|(name, _)| *name == rule.volume) else {
            let why = format!("a rule has a `root`, so {PREFIX}ROOT must name its volume");
            resolver.problem(Origin::Rule, why);
            continue;
        };
        let root = RootSpec {
            path: volume.join(&rule.within).components().collect(),
            within: rule.within,
            role: rule.role,
            mode: Some(rule.mode),
            optional: rule.optional,
            rules: rule.rules,
        };
        wanted.push((rule.volume, root));
    }
    without_repeats(resolver, wanted)
}

fn plain(path: PathBuf, role: Role) -> RootSpec {
    let rules = match role {
        Role::Cache => lazy(|| rule_file::built_in("the known caches", CACHES).paths),
        Role::Output | Role::Work => lazy(PathRules::default),
    };
    RootSpec {
        path,
        within: PathBuf::new(),
        role,
        mode: None,
        optional: false,
        rules,
    }
}

/// Each root comes with the name of its setting. A directory may be repeated within one `*_DIRS`
/// setting. Any other repeat is a problem.
fn without_repeats(resolver: &mut Resolver, wanted: Vec<(&str, RootSpec)>) -> Vec<RootSpec> {
    let mut roots: Vec<(&str, RootSpec)> = Vec::new();
    for (name, root) in wanted {
        match roots.iter().find(|(_, other)| other.path == root.path) {
            None => roots.push((name, root)),
            Some((other, _)) if *other == name && root.is_plain() => {}
            Some((other, _)) => {
                let why = format!(
                    "{} is in both {PREFIX}{other} and {PREFIX}{name}: expected one role for a \
                     directory",
                    display::name(&root.path)
                );
                resolver.problem(resolver.origin(name).max(resolver.origin(other)), why);
            }
        }
    }
    roots.into_iter().map(|(_, root)| root).collect()
}

/// An absolute path. `/` is refused, also when it is spelled with `..`.
pub fn directory(value: &str, cwd: &Path) -> Parsed<PathBuf> {
    let path: PathBuf = cwd.join(value).components().collect();
    let depth = path.components().fold(0usize, |depth, part| match part {
        Component::Normal(_) => depth + 1,
        Component::ParentDir => depth.saturating_sub(1),
        _ => depth,
    });
    if depth == 0 {
        Err("expected a directory other than /".into())
    } else {
        Ok(path)
    }
}
