//! Rules as data: what `RULES`, `RULES_FILE` and a preset say about paths, programs and roots.
//!
//! For a path, only the first matching rule counts, which keeps a list easy to predict. The one
//! exception is `entry: false`: a wider rule above it must not cancel that protection.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::matcher::{Match, Matcher, Pattern};

/// What a root holds, which decides what tailbound may do in it.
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

/// The operator's statement of what a file or stream is. It overrules the classifier.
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
pub enum StepsName {
    Argocd,
}

/// A rule for paths. A field is `None` if the rule does not have that key.
#[derive(Clone, Debug)]
pub struct PathRule {
    /// Names the rule in messages, such as `rule 2 of RULES (match: "*.log")`.
    pub label: String,
    /// It is part of this binary, and not written by the operator.
    pub is_built_in: bool,
    /// Its `match`, as it was written.
    pub glob: Option<String>,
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

/// A rule for a shim or `exec`. A field is `None` or empty if the rule does not have that key.
#[derive(Clone, Debug)]
pub struct ProgramRule {
    pub names: Vec<String>,
    pub max_bytes: Option<usize>,
    pub compact: Option<bool>,
    pub stdout: Option<Treatment>,
    pub stderr: Option<Treatment>,
    pub await_line: Option<String>,
    pub keep_first_line: Option<bool>,
    pub steps: Option<StepsName>,
    pub shims: Vec<String>,
}

/// A directory in which nothing is done but what its own rules say.
#[derive(Clone, Debug)]
pub struct RootRule {
    /// The setting that says where its volume is mounted.
    pub volume: &'static str,
    /// Its path inside that volume.
    pub within: PathBuf,
    pub role: Role,
    pub mode: u32,
    pub optional: bool,
    pub rules: LazyRules,
}

/// The rules of one root. Built-in ones are parsed on first use, because most shims never use them.
pub type LazyRules = Arc<LazyLock<PathRules, Box<dyn FnOnce() -> PathRules + Send>>>;

pub fn lazy(make: impl FnOnce() -> PathRules + Send + 'static) -> LazyRules {
    Arc::new(LazyLock::new(Box::new(make)))
}

/// Rules for paths, in order of precedence.
#[derive(Clone, Debug, Default)]
pub struct PathRules {
    list: Vec<PathRule>,
    /// Has the pattern of each rule, at the rule's index.
    matcher: Matcher,
}

impl PathRules {
    pub fn push(&mut self, pattern: Pattern, rule: PathRule) {
        self.matcher.push(pattern);
        self.list.push(rule);
    }

    pub fn list(&self) -> &[PathRule] {
        &self.list
    }

    pub fn with_patterns(&self) -> impl Iterator<Item = (&Pattern, &PathRule)> {
        self.matcher.patterns().iter().zip(&self.list)
    }

    /// The first rule that matches the path or a directory above it.
    pub fn find(&self, path: &Path, is_dir: bool) -> Option<(&PathRule, Match)> {
        let found = self.matcher.find(path, is_dir, |_| true)?;
        Some((&self.list[found.index], found))
    }

    /// Whether a rule with `entry: false` protects the path.
    ///
    /// An earlier rule with `entry: true` cancels that in two cases only: it matches the path
    /// itself, or both rules match a directory above the path.
    pub fn keeps(&self, path: &Path, is_dir: bool) -> bool {
        let is_keeping = |found: Match| self.list[found.index].entry == Some(false);
        let Some(keeping) = self.matcher.find(path, is_dir, is_keeping) else {
            return false;
        };
        match self.find(path, is_dir) {
            Some((rule, first)) if rule.entry == Some(true) => !first.is_exact && keeping.is_exact,
            _ => true,
        }
    }
}

/// All that one or more rule files say.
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
    /// Adds rules that have a lower precedence than the present ones.
    pub fn append(&mut self, later: Rules) {
        for (pattern, rule) in later.paths.with_patterns() {
            self.paths.push(pattern.clone(), rule.clone());
        }
        self.programs.extend(later.programs);
        self.roots.extend(later.roots);
        self.defaults.extend(later.defaults);
        self.timeout = self.timeout.or(later.timeout);
    }

    /// The first rule that names this program.
    pub fn program(&self, name: &[u8]) -> Option<&ProgramRule> {
        let has_name = |rule: &&ProgramRule| rule.names.iter().any(|own| own.as_bytes() == name);
        self.programs.iter().find(has_name)
    }
}
