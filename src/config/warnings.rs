//! Warns of settings that are valid, but probably not what the operator meant.
//!
//! These are never errors, because one environment is often shared by the daemon and the shims,
//! and a setting that does nothing for one of them may matter to the other.

use super::roots::RootSpec;
use super::rules::Role;
use super::settings::Settings;
use super::table::PREFIX;
use crate::display;

impl Settings {
    /// The warnings for a command that works on the roots.
    pub fn volume_warnings(&self) -> Vec<String> {
        let mut warnings = self.settings_without_effect();
        warnings.extend(self.rules_without_effect());
        warnings.extend(self.ages_below_timeout());
        for root in &self.roots {
            let name = root.path.strip_prefix(&self.cwd).unwrap_or(&root.path);
            if name.to_string_lossy().contains(['*', '?', '[', '{']) {
                warnings.push(format!(
                    "{} looks like a glob, but is taken as the name of one directory: name the \
                     directory above, and choose with {PREFIX}INCLUDE or {PREFIX}RULES",
                    display::name(&root.path)
                ));
            }
        }
        warnings
    }

    fn has_role(&self, role: Role) -> bool {
        self.roots.iter().any(|root| root.role == role)
    }

    fn settings_without_effect(&self) -> Vec<String> {
        let any = |test: fn(&RootSpec) -> bool| self.roots.iter().any(test);
        let output = self.has_role(Role::Output);
        let cache = self.has_role(Role::Cache);
        // Shims may share this environment.
        let programs = self.programs().next().is_some();
        let evicts = cache && (self.cache_max_bytes.is_some() || self.min_free.is_some());
        let has_git = self
            .rules
            .paths
            .list()
            .iter()
            .any(|rule| rule.git == Some(true));
        // Each row has settings, whether they have an effect, and what they need to have one.
        #[rustfmt::skip]
        let needs: [(&str, bool, &str); 14] = [
            ("INCLUDE APPEND_WRITERS OPEN_SLACK KEEP_FOR OUTPUT_MAX_BYTES \
              OUTPUT_MAX_AGE MAX_OBJECT_BYTES FIELDS", output,
                "an output directory"),
            ("MAX_BYTES MEASURE COMPACT ARCHIVE_DIR", output || programs,
                "an output directory, exec or a shim"),
            ("EXEC_LIVE_BYTES SUMMARY_BYTES", programs, "exec or a shim"),
            ("CACHE_MAX_BYTES CACHE_MAX_AGE", cache, "a cache directory"),
            ("CACHE_IDLE_AFTER", evicts,
                "a cache directory and CACHE_MAX_BYTES or MIN_FREE, but on evict"),
            ("STALE_AFTER", evicts || self.has_role(Role::Work), "a work directory or a preset"),
            ("LOCK_STALE_AFTER", cache || has_git, "a cache directory"),
            ("MIN_FREE", cache || self.expires_logs(),
                "a cache directory, OUTPUT_MAX_BYTES or OUTPUT_MAX_AGE"),
            ("DIR_MODE FILE_MODE", any(RootSpec::is_plain), "an output, cache or work directory"),
            ("OPEN_CLONES", any(RootSpec::has_clones), "the argocd preset"),
            ("ROOT", any(|root| !root.is_plain()), "a TAILBOUND_PRESET that uses it"),
            ("HELM_ROOT", any(|root| root.optional), "a TAILBOUND_PRESET that uses it"),
            ("RESTART_INTERVAL", !self.restart_processes.is_empty(), "RESTART_PROCESSES"),
            ("ARCHIVE_MAX_BYTES ARCHIVE_MAX_AGE", self.archive.is_some(), "ARCHIVE_DIR"),
        ];
        let mut warnings = Vec::new();
        for (names, _, needed) in needs.into_iter().filter(|(_, is_met, _)| !is_met) {
            let set = names.split(' ').filter(|name| self.is_set(name));
            warnings
                .extend(set.map(|name| format!("{PREFIX}{name} has no effect without {needed}")));
        }
        warnings
    }

    /// Whether the operator allows closed logs to be removed.
    pub fn expires_logs(&self) -> bool {
        self.has_role(Role::Output)
            && (self.output_max_bytes.is_some() || self.output_max_age.is_some())
    }

    fn rules_without_effect(&self) -> Vec<String> {
        if self.has_role(Role::Output) {
            return Vec::new();
        }
        let mut warnings = Vec::new();
        for rule in self.rules.paths.list() {
            if rule.max_bytes.is_some() || rule.compact.is_some() || rule.treat_as.is_some() {
                warnings.push(format!(
                    "{}: maxBytes, compact and treatAs have no effect without an output directory",
                    rule.label
                ));
            }
        }
        warnings
    }

    fn ages_below_timeout(&self) -> Vec<String> {
        let Some(timeout) = self.rules.timeout.or(self.preset.timeout) else {
            return Vec::new();
        };
        let mut ages = vec![(format!("{PREFIX}STALE_AFTER"), self.stale_after)];
        if self.roots.iter().any(RootSpec::has_clones) {
            ages.push((format!("{PREFIX}LOCK_STALE_AFTER"), self.lock_stale_after));
        }
        let lists = self
            .roots
            .iter()
            .map(|root| &**root.rules)
            .chain([&self.rules.paths]);
        for rule in lists.flat_map(|rules| rules.list()) {
            if let Some(age) = rule.stale_after
                && !rule.is_built_in
            {
                ages.push((format!("staleAfter in {}", rule.label), age));
            }
        }
        ages.retain(|(_, age)| *age < timeout);
        let timeout = humantime::format_duration(timeout);
        let warn = |(name, _)| {
            format!(
                "{name} is below the generator's default timeout of {timeout}, so work \
                 that is still under way may be taken for stale"
            )
        };
        ages.into_iter().map(warn).collect()
    }
}
