//! The one place that says what applies to a path or a program.
//!
//! Each part comes from the first of these that has it: the operator's first matching rule, a
//! flag, a variable, the preset's first matching rule, the preset's defaults, the default.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use super::roots::RootSpec;
use super::rules::{PathRule, ProgramRule, Role, Steps, TreatAs, Treatment};
use super::settings::Settings;
use super::units::LEAST_LIMIT;
use crate::bound::{Budget, Limits, Name, Notice};

/// Whether a path is a unit of removal and eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    No,
    /// A direct child of a root. It is one unless it holds a path that a rule has decided on.
    Child,
    /// A rule says `entry: true`.
    Entry,
    /// A rule says `entry: false`. Neither it nor a tree that holds it is removed.
    Kept,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// An oversized log is bounded.
    pub bound: bool,
    pub max_bytes: usize,
    pub compact: bool,
    pub treat_as: Option<TreatAs>,
    /// Lost permissions are given back.
    pub repair: bool,
    /// Git debris is cleared.
    pub git: bool,
    pub unit: Unit,
    /// `unit` comes from the layout of a known cache, which a repository may only resemble.
    pub is_recognized: bool,
    /// A unit goes after so long unchanged or, in a cache, unused. So does a closed log.
    pub max_age: Option<Duration>,
    /// Of the units with the same number here, the newest is live however old it looks.
    pub keep_newest: Option<usize>,
    /// A git clone that Argo CD seals with mode 000 while it is idle.
    pub clone: bool,
}

impl Policy {
    pub fn is_unit(&self) -> bool {
        matches!(self.unit, Unit::Child | Unit::Entry)
    }

    /// What a file's name says, unless a rule overrules it.
    pub fn name(&self, file_name: &[u8]) -> Name {
        match (self.treat_as, Name::of(file_name)) {
            (None, name) => name,
            (Some(TreatAs::Data), _) => Name::ForcedData,
            (Some(TreatAs::Log), _) => Name::ForcedLog,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProgramPolicy {
    /// For each stream.
    pub budget: Budget,
    pub compact: bool,
    pub live_bytes: usize,
    pub stdout: Treatment,
    pub stderr: Treatment,
    /// Part of a line of stdout that the caller waits for.
    pub await_line: Option<String>,
    /// A long error keeps its first line as well as its end.
    pub keep_first_line: bool,
    pub steps: Option<Steps>,
    /// Programs that this one must find as shims on its `PATH`.
    pub shims: Vec<String>,
}

impl Settings {
    /// `path` is relative to `root`, and not empty.
    pub fn policy(&self, root: &RootSpec, path: &Path, is_dir: bool) -> Policy {
        let own = self.rules.paths.find(path, is_dir);
        let preset = root.rules.find(path, is_dir);
        let own_rule = own.map(|(rule, ..)| rule);
        let preset_rule = preset.map(|(rule, ..)| rule);
        let said = |key: fn(&PathRule) -> Option<bool>| {
            own_rule.and_then(key).or(preset_rule.and_then(key))
        };
        // These keys speak of the matched path alone, and not of what is below it.
        let named = |key: fn(&PathRule) -> Option<bool>| {
            let rules = [(own, 0), (preset, self.rules.paths.list.len())];
            rules.into_iter().find_map(|(found, first)| {
                let (rule, index, is_below) = found?;
                key(rule).map(|is_set| (is_set && !is_below).then_some(first + index))
            })?
        };
        let is_included = self.is_included(root, path);
        let is_child = || !path.as_os_str().as_encoded_bytes().contains(&b'/');
        let is_kept = self.rules.paths.keeps(path, is_dir);
        let unit = match said(|rule| rule.entry) {
            _ if is_kept => Unit::Kept,
            Some(false) => Unit::Kept,
            Some(true) if is_included && named(|rule| rule.entry).is_some() => Unit::Entry,
            None if root.is_plain() && root.role != Role::Output && is_child() => Unit::Child,
            _ => Unit::No,
        };
        let (age_name, age) = match root.role {
            Role::Work => ("STALE_AFTER", Some(self.stale_after)),
            Role::Cache => ("CACHE_MAX_AGE", self.cache_max_age),
            Role::Output if unit == Unit::No => ("OUTPUT_MAX_AGE", self.output_max_age),
            Role::Output => ("", None),
        };
        let preset_age = preset_rule.and_then(|rule| rule.stale_after);
        Policy {
            bound: root.role == Role::Output && is_included,
            max_bytes: (own_rule.and_then(|rule| rule.max_bytes)).unwrap_or(self.max_bytes),
            compact: said(|rule| rule.compact).unwrap_or(self.compact),
            treat_as: own_rule.and_then(|rule| rule.treat_as),
            repair: said(|rule| rule.repair).unwrap_or(root.is_plain()),
            git: said(|rule| rule.git).unwrap_or(root.is_plain() && root.role == Role::Cache),
            unit,
            is_recognized: root.is_plain()
                && !is_kept
                && own_rule.is_none_or(|rule| rule.entry.is_none())
                && preset_rule.is_some(),
            max_age: (own_rule.and_then(|rule| rule.stale_after))
                .or(self.unless_set(age_name, preset_age))
                .or(age),
            keep_newest: named(|rule| rule.keep_newest),
            clone: is_dir && named(|rule| rule.clone).is_some(),
        }
    }

    /// The rules that [`Settings::policy`] goes by, for a person.
    pub fn rule_labels(&self, root: &RootSpec, path: &Path, is_dir: bool) -> Vec<String> {
        let found = [&self.rules.paths, &root.rules].map(|rules| rules.find(path, is_dir));
        (found
            .into_iter()
            .flatten()
            .map(|(rule, ..)| rule.label.clone()))
        .collect()
    }

    /// `program` is a name or a path.
    pub fn program_policy(&self, program: &OsStr) -> ProgramPolicy {
        let name = Path::new(program).file_name().unwrap_or_default();
        let rules = [&self.rules, &self.preset].map(|rules| rules.program(name.as_encoded_bytes()));
        fn said<T>(
            rules: [Option<&ProgramRule>; 2],
            key: fn(&ProgramRule) -> Option<T>,
        ) -> Option<T> {
            rules.into_iter().flatten().find_map(key)
        }
        let unless_set = |name: &str| [rules[0], self.unless_set(name, rules[1])];
        let limit = said(unless_set("MAX_BYTES"), |rule| rule.max_bytes).unwrap_or(self.max_bytes);
        ProgramPolicy {
            budget: Budget {
                limit,
                ..self.budget(Notice::Text)
            },
            compact: said(unless_set("COMPACT"), |rule| rule.compact).unwrap_or(self.compact),
            live_bytes: self.exec_live_bytes.min(limit - LEAST_LIMIT as usize),
            stdout: said(rules, |rule| rule.stdout).unwrap_or(Treatment::Auto),
            stderr: said(rules, |rule| rule.stderr).unwrap_or(Treatment::Log),
            await_line: said(rules, |rule| rule.await_line.clone()),
            keep_first_line: said(rules, |rule| rule.keep_first_line).unwrap_or(false),
            steps: said(rules, |rule| rule.steps),
            shims: said(rules, |rule| {
                Some(rule.shims.clone()).filter(|names| !names.is_empty())
            })
            .unwrap_or_default(),
        }
    }

    /// The policy of a file that a command names: that of its root if it is in an output
    /// directory, and otherwise as if the working directory were one.
    pub fn policy_of_file(&self, path: &Path) -> Policy {
        let absolute: std::path::PathBuf = self.cwd.join(path).components().collect();
        let anywhere = RootSpec::output(self.cwd.clone());
        let inside = self.root_of(&absolute);
        let (root, relative) = inside
            .filter(|(root, _)| root.role == Role::Output)
            .unwrap_or_else(|| (&anywhere, absolute.strip_prefix(&self.cwd).unwrap_or(path)));
        self.policy(root, relative, false)
    }

    /// The innermost root that holds an absolute path, and the path from there.
    pub fn root_of<'a>(&self, path: &'a Path) -> Option<(&RootSpec, &'a Path)> {
        let roots = self.roots.iter();
        let inside = roots.filter_map(|root| Some((root, path.strip_prefix(&root.path).ok()?)));
        inside.min_by_key(|(_, relative)| relative.as_os_str().len())
    }

    /// The allocated bytes that `root` may hold.
    pub fn space_budget(&self, root: &RootSpec) -> Option<u64> {
        match root.role {
            Role::Cache => self.cache_max_bytes,
            Role::Output => self.output_max_bytes,
            Role::Work => None,
        }
    }

    /// Whether anything leaves the cache at `root` by its last use.
    pub fn evicts_from(&self, root: &RootSpec) -> bool {
        let rules = self.rules.paths.list.iter().chain(&root.rules.list);
        let ages = rules.map(|rule| rule.stale_after);
        root.role == Role::Cache
            && (self.cache_max_bytes.is_some()
                || self.min_free.is_some()
                || ages.chain([self.cache_max_age]).any(|age| age.is_some()))
    }

    pub fn is_excluded(&self, root: &RootSpec, path: &Path) -> bool {
        let (globs, within) = (&self.exclude, &root.within);
        !globs.is_empty()
            && (globs.is_match(path)
                || (!within.as_os_str().is_empty()
                    && (globs.is_match(within) || globs.is_match(within.join(path)))))
    }

    fn is_included(&self, root: &RootSpec, path: &Path) -> bool {
        let mut above = path.ancestors().filter(|path| !path.as_os_str().is_empty());
        root.role != Role::Output
            || self.include.is_empty()
            || above.any(|path| self.include.is_match(path))
    }

    /// A preset's value yields to the operator's setting.
    fn unless_set<T>(&self, name: &str, preset: Option<T>) -> Option<T> {
        preset.filter(|_| !self.is_set(name))
    }

    /// The budget of one text that no rule speaks of.
    pub fn budget(&self, notice: Notice) -> Budget {
        Budget {
            limit: self.max_bytes,
            measure: self.measure,
            notice,
        }
    }

    /// The limits of one JSON document that no rule speaks of.
    pub fn limits(&self) -> Limits {
        Limits {
            object: self.max_object_bytes,
            field: self.max_bytes,
            compact: self.compact,
            fields: self.fields.clone(),
        }
    }

    pub fn budget_under(&self, policy: &Policy, notice: Notice) -> Budget {
        Budget {
            limit: policy.max_bytes,
            ..self.budget(notice)
        }
    }

    pub fn limits_under(&self, policy: &Policy) -> Limits {
        Limits {
            field: policy.max_bytes,
            compact: policy.compact,
            ..self.limits()
        }
    }
}
