//! The one place that says what applies to a path.
//!
//! Each value comes from the first of these that has it: the operator's first matching rule, a
//! flag, a variable, the preset's first matching rule, the preset's defaults, the default.
//!
//! A walk asks about every entry, and nothing is cached. So the policy of a path must be cheap to
//! compute, and it never allocates.

use std::path::Path;
use std::time::Duration;

use super::matcher::Match;
use super::roots::RootSpec;
use super::rules::{PathRule, Role, TreatAs};
use super::settings::Settings;
use crate::bound::{Budget, Limits, Name, Notice};

/// Whether a path is a unit of removal and eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    No,
    /// A direct child of a root. It is a unit, unless a rule decides about a path inside it.
    Child,
    /// A rule says `entry: true`.
    Entry,
    /// A rule says `entry: false`. Neither it nor a tree that holds it is removed.
    Kept,
}

/// What applies to one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// An oversized log is bounded.
    pub bound: bool,
    /// `INCLUDE` is set and matches the path, so the user has asked to have it bounded.
    pub matches_include: bool,
    pub max_bytes: usize,
    pub compact: bool,
    pub treat_as: Option<TreatAs>,
    /// Lost permissions are repaired.
    pub repair: bool,
    /// Git debris is cleared.
    pub git: bool,
    pub unit: Unit,
    /// `unit` is a guess from the layout of a known cache. A path in a git repository can match
    /// that layout by chance.
    pub is_recognized: bool,
    /// A unit or a closed log is removed once it is unchanged for this long (in a cache: unused).
    pub max_age: Option<Duration>,
    /// The number of the `keepNewest` rule that matches. Of the units with the same number, the
    /// newest is kept, however old it is.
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

/// The rules that match one path: the operator's first, and then the root's built-in one.
struct MatchingRules<'a> {
    own: Option<(&'a PathRule, Match)>,
    built_in: Option<(&'a PathRule, Match)>,
    /// How many rules the operator has. Built-in rules are numbered after those.
    own_count: usize,
}

impl MatchingRules<'_> {
    /// The value of a key in the first rule that has it. It also applies below the matched path.
    fn value(&self, key: impl Fn(&PathRule) -> Option<bool>) -> Option<bool> {
        self.first_with(key).map(|(value, _)| value)
    }

    /// For a key that applies only to the matched path itself: the number of the rule that turns
    /// it on for this path.
    fn enabling(&self, key: impl Fn(&PathRule) -> Option<bool>) -> Option<usize> {
        match self.first_with(key)? {
            (true, found) if found.is_exact => Some(found.index),
            _ => None,
        }
    }

    fn first_with(&self, key: impl Fn(&PathRule) -> Option<bool>) -> Option<(bool, Match)> {
        if let Some((rule, found)) = self.own
            && let Some(value) = key(rule)
        {
            return Some((value, found));
        }
        let (rule, mut found) = self.built_in?;
        found.index += self.own_count;
        Some((key(rule)?, found))
    }
}

impl Settings {
    /// `path` is relative to `root`, and not empty.
    pub fn policy(&self, root: &RootSpec, path: &Path, is_dir: bool) -> Policy {
        let rules = self.matching_rules(root, path, is_dir);
        let own = rules.own.map(|(rule, _)| rule);
        let built_in = rules.built_in.map(|(rule, _)| rule);
        let is_included = self.is_included(root, path);
        let is_kept = own.is_some() && self.rules.paths.keeps(path, is_dir);
        let entry = rules.value(|rule| rule.entry);
        let is_child = || !path.as_os_str().as_encoded_bytes().contains(&b'/');
        let unit = if is_kept || entry == Some(false) {
            Unit::Kept
        } else if is_included && rules.enabling(|rule| rule.entry).is_some() {
            Unit::Entry
        } else if entry.is_none() && root.is_plain() && root.role != Role::Output && is_child() {
            Unit::Child
        } else {
            Unit::No
        };
        let is_plain_cache = root.is_plain() && root.role == Role::Cache;
        Policy {
            bound: root.role == Role::Output && is_included,
            matches_include: root.role == Role::Output && !self.include.is_empty() && is_included,
            max_bytes: own
                .and_then(|rule| rule.max_bytes)
                .unwrap_or(self.max_bytes),
            compact: rules.value(|rule| rule.compact).unwrap_or(self.compact),
            treat_as: own.and_then(|rule| rule.treat_as),
            repair: rules.value(|rule| rule.repair).unwrap_or(root.is_plain()),
            git: rules.value(|rule| rule.git).unwrap_or(is_plain_cache),
            unit,
            is_recognized: root.is_plain()
                && !is_kept
                && own.is_none_or(|rule| rule.entry.is_none())
                && built_in.is_some(),
            max_age: own
                .and_then(|rule| rule.stale_after)
                .or_else(|| self.default_max_age(root, unit, built_in)),
            keep_newest: rules.enabling(|rule| rule.keep_newest),
            clone: is_dir && rules.enabling(|rule| rule.clone).is_some(),
        }
    }

    /// The labels of the rules that [`Settings::policy`] uses for this path.
    pub fn rule_labels(&self, root: &RootSpec, path: &Path, is_dir: bool) -> Vec<String> {
        let rules = self.matching_rules(root, path, is_dir);
        let found = [rules.own, rules.built_in].into_iter().flatten();
        found.map(|(rule, _)| rule.label.clone()).collect()
    }

    fn matching_rules<'a>(
        &'a self,
        root: &'a RootSpec,
        path: &Path,
        is_dir: bool,
    ) -> MatchingRules<'a> {
        MatchingRules {
            own: self.rules.paths.find(path, is_dir),
            built_in: root.rules.find(path, is_dir),
            own_count: self.rules.paths.list().len(),
        }
    }

    /// The age limit of a path for which the operator's rule gives none.
    fn default_max_age(
        &self,
        root: &RootSpec,
        unit: Unit,
        built_in: Option<&PathRule>,
    ) -> Option<Duration> {
        let (setting, age) = match root.role {
            Role::Work => ("STALE_AFTER", Some(self.stale_after)),
            Role::Cache => ("CACHE_MAX_AGE", self.cache_max_age),
            Role::Output if unit == Unit::No => ("OUTPUT_MAX_AGE", self.output_max_age),
            // In an output root, only a rule gives a unit an age limit.
            Role::Output => return None,
        };
        let built_in_age = built_in.and_then(|rule| rule.stale_after);
        self.unless_set(setting, built_in_age).or(age)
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

    /// Whether `root` is a cache whose entries can be evicted by their last use.
    pub fn evicts_from(&self, root: &RootSpec) -> bool {
        let mut rules = self.rules.paths.list().iter().chain(root.rules.list());
        root.role == Role::Cache
            && (self.cache_max_bytes.is_some()
                || self.min_free.is_some()
                || self.cache_max_age.is_some()
                || rules.any(|rule| rule.stale_after.is_some()))
    }

    /// Whether `EXCLUDE` matches this path itself. The caller must check the directories above it.
    pub fn is_excluded(&self, root: &RootSpec, path: &Path) -> bool {
        if self.exclude.is_empty() {
            return false;
        }
        let matches = |path: &Path| self.exclude.find(path, false, |it| it.is_exact).is_some();
        if matches(path) {
            return true;
        }
        let within = &root.within;
        !within.as_os_str().is_empty() && (matches(within) || matches(&within.join(path)))
    }

    /// Whether `INCLUDE` allows this path to be cut or removed.
    fn is_included(&self, root: &RootSpec, path: &Path) -> bool {
        root.role != Role::Output
            || self.include.is_empty()
            || self.include.find(path, false, |_| true).is_some()
    }

    /// Drops a preset's value if the operator has set `setting`.
    pub(super) fn unless_set<T>(&self, setting: &str, preset: Option<T>) -> Option<T> {
        match preset {
            Some(value) if !self.is_set(setting) => Some(value),
            _ => None,
        }
    }

    /// The budget of one text, before any rule.
    pub fn budget(&self, notice: Notice) -> Budget {
        Budget {
            limit: self.max_bytes,
            measure: self.measure,
            notice,
        }
    }

    /// The limits of one JSON document, before any rule.
    pub fn limits(&self) -> Limits {
        Limits {
            object: self.max_object_bytes,
            field: self.max_bytes,
            compact: self.compact,
            fields: self.fields.clone(),
        }
    }

    /// The budget of one text that has this policy.
    pub fn budget_under(&self, policy: &Policy, notice: Notice) -> Budget {
        Budget {
            limit: policy.max_bytes,
            ..self.budget(notice)
        }
    }

    /// The limits of one JSON document that has this policy.
    pub fn limits_under(&self, policy: &Policy) -> Limits {
        Limits {
            field: policy.max_bytes,
            compact: policy.compact,
            ..self.limits()
        }
    }
}
