//! All settings, parsed into one struct.
//!
//! Every command and every shim loads all of them, also those that it does not use. That keeps
//! one code path, but loading must stay cheap: it compiles no built-in pattern and reads no YAML
//! unless the operator gave rules.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tracing_subscriber::filter::Targets;

use super::matcher::Matcher;
use super::presets::PRESETS;
use super::roots::{self, RootSpec};
use super::rule_file::{self, MAX_TEXT};
use super::rules::Rules;
use super::source::{Effective, Input, Origin, Problem, Resolver};
use super::table::{self, PREFIX};
use super::units::{self, MinFree};
use crate::bound::Measure;
use crate::display;

/// etcd's default for one request.
const API_SERVER_LIMIT: usize = 1536 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Json,
    Text,
}

#[derive(Clone, Debug)]
pub struct ArchiveSettings {
    pub dir: PathBuf,
    pub max_bytes: u64,
    pub max_age: Option<Duration>,
}

/// A field has the name of its setting; `table.rs` says what each one means. Rules can overrule
/// some of them, so for a path or a program use [`Settings::policy`] or
/// [`Settings::program_policy`].
#[derive(Debug)]
pub struct Settings {
    /// What relative paths start from.
    pub cwd: PathBuf,
    pub roots: Vec<RootSpec>,
    /// The operator's rules.
    pub(super) rules: Rules,
    pub(super) preset: Rules,
    pub(super) exclude: Matcher,
    pub(super) include: Matcher,
    pub max_bytes: usize,
    pub compact: bool,
    pub measure: Measure,
    pub max_object_bytes: usize,
    /// Above this, an object of a manifest is reported.
    pub max_manifest_object: usize,
    pub(super) fields: Arc<[String]>,
    pub append_writers: bool,
    pub open_slack: u64,
    pub keep_for: Option<Duration>,
    pub exec_live_bytes: usize,
    pub summary_bytes: usize,
    pub archive: Option<ArchiveSettings>,
    pub dir_mode: u32,
    pub file_mode: u32,
    pub stale_after: Duration,
    pub lock_stale_after: Duration,
    pub output_max_bytes: Option<u64>,
    pub(super) output_max_age: Option<Duration>,
    pub cache_max_bytes: Option<u64>,
    pub(super) cache_max_age: Option<Duration>,
    pub cache_idle_after: Duration,
    pub min_free: Option<MinFree>,
    pub open_clones: bool,
    pub shims: bool,
    pub restart_processes: Vec<String>,
    pub restart_interval: Duration,
    pub sweep_interval: Duration,
    pub listen: SocketAddr,
    pub dry_run: bool,
    pub log: Targets,
    pub log_format: Option<LogFormat>,
    /// Each setting that has a value, as it was written and with its origin.
    pub effective: BTreeMap<String, Effective>,
    /// Bad values. Each was replaced by the value of the next source.
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
    /// True if these settings were copied from a running daemon.
    pub is_borrowed: bool,
}

impl Settings {
    pub fn load(input: &Input, cwd: &Path) -> Settings {
        let mut read = Resolver::new(input);
        let presets = PRESETS.map(|preset| (preset.0, preset));
        let preset = read.optional("PRESET", |value| units::choice(value, &presets));
        let mut preset = match preset {
            Some((name, json)) => rule_file::built_in(&format!("the {name} preset"), json),
            None => Rules::default(),
        };
        let mut rules = operators_rules(&mut read, input, cwd);
        read.rule_defaults = std::mem::take(&mut rules.defaults);
        read.preset_defaults = std::mem::take(&mut preset.defaults);
        let mut declared_roots = std::mem::take(&mut rules.roots);
        declared_roots.append(&mut preset.roots);
        let roots = roots::read(&mut read, declared_roots, cwd);
        refuse_absolute_patterns(&mut read, &rules, &roots);

        let max_bytes = read.get("MAX_BYTES", units::limit);
        let max_object_bytes = read.get("MAX_OBJECT_BYTES", units::limit);
        let stale_after = read.get("STALE_AFTER", units::duration);
        let cache_idle_after = read.get("CACHE_IDLE_AFTER", units::duration);
        let measures = [("raw", Measure::Raw), ("json", Measure::Json)];
        let formats = [("json", LogFormat::Json), ("text", LogFormat::Text)];
        let variables = input.variables.keys();
        Settings {
            cwd: cwd.into(),
            archive: archive(&mut read, &roots, cwd),
            roots,
            rules,
            preset,
            exclude: read
                .optional("EXCLUDE", Matcher::of_globs)
                .unwrap_or_default(),
            include: read
                .optional("INCLUDE", Matcher::of_globs)
                .unwrap_or_default(),
            max_bytes,
            compact: read.get("COMPACT", units::switch),
            measure: read.get("MEASURE", |value| units::choice(value, &measures)),
            max_object_bytes,
            max_manifest_object: match read.origin("MAX_OBJECT_BYTES") {
                Origin::Default => API_SERVER_LIMIT,
                _ => max_object_bytes,
            },
            fields: read
                .optional("FIELDS", units::names)
                .unwrap_or_default()
                .into(),
            append_writers: read.get("APPEND_WRITERS", units::switch),
            open_slack: read.get("OPEN_SLACK", units::size),
            keep_for: read.optional("KEEP_FOR", units::duration),
            exec_live_bytes: read.get("EXEC_LIVE_BYTES", |value| {
                units::live_bytes(value, max_bytes)
            }),
            summary_bytes: read.get("SUMMARY_BYTES", units::limit),
            dir_mode: read.get("DIR_MODE", units::mode),
            file_mode: read.get("FILE_MODE", units::mode),
            stale_after,
            lock_stale_after: read.get("LOCK_STALE_AFTER", units::duration),
            output_max_bytes: read.optional("OUTPUT_MAX_BYTES", units::budget),
            output_max_age: read.optional("OUTPUT_MAX_AGE", units::duration),
            cache_max_bytes: read.optional("CACHE_MAX_BYTES", units::budget),
            cache_max_age: read.optional("CACHE_MAX_AGE", units::duration),
            cache_idle_after: cache_idle_after.min(stale_after),
            min_free: read.optional("MIN_FREE", units::min_free),
            open_clones: read.get("OPEN_CLONES", units::switch),
            shims: read.get("SHIMS", units::switch),
            restart_processes: read
                .optional("RESTART_PROCESSES", units::names)
                .unwrap_or_default(),
            restart_interval: read.get("RESTART_INTERVAL", units::duration),
            sweep_interval: read.get("SWEEP_INTERVAL", units::duration),
            listen: read.get("LISTEN", units::address),
            dry_run: read.get("DRY_RUN", units::switch),
            log: read.get("LOG", units::log_filter),
            log_format: read.optional("LOG_FORMAT", |value| units::choice(value, &formats)),
            effective: read.effective,
            problems: read.problems,
            is_borrowed: false,
            warnings: variables.filter_map(|name| table::unknown(name)).collect(),
        }
    }

    /// Whether the operator gave it a value.
    pub fn is_set(&self, name: &str) -> bool {
        self.effective
            .get(name)
            .is_some_and(|set| set.origin < Origin::Preset)
    }

    /// How long a run of the generator can last, if a preset or a rule says so. `LOCK_STALE_AFTER`
    /// is documented to lie above the generator's timeout, so an operator who sets it raises this
    /// too.
    pub fn longest_run(&self) -> Option<Duration> {
        let timeout = self.rules.timeout.or(self.preset.timeout)?;
        if self.is_set("LOCK_STALE_AFTER") {
            return Some(timeout.max(self.lock_stale_after));
        }
        Some(timeout)
    }

    /// The programs that the rules and the preset name.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        let rules = self.rules.programs.iter().chain(&self.preset.programs);
        rules.flat_map(|rule| &rule.names).map(String::as_str)
    }
}

/// The rules of `RULES`, and then those of each file in `RULES_FILE`.
fn operators_rules(read: &mut Resolver, input: &Input, cwd: &Path) -> Rules {
    let inline = read.optional("RULES", |text| rule_file::parse("RULES", text));
    let from_files = read.optional("RULES_FILE", |paths| {
        let mut rules = Rules::default();
        for path in units::list(paths) {
            let text = (input.read_file)(&cwd.join(path), MAX_TEXT as u64 + 1);
            let text = text.map_err(|error| format!("cannot read it: {error}"))?;
            let is_first = rules.paths.list().is_empty() && rules.roots.is_empty();
            rules.append(rule_file::parse(&display::name(path), &text)?);
            if !is_first {
                // The limit on the size of the patterns holds for all files together.
                rule_file::check_patterns(&rules)?;
            }
        }
        Ok(rules)
    });
    let mut rules = inline.unwrap_or_default();
    rules.append(from_files.unwrap_or_default());
    rules
}

/// A pattern that begins with a root's own path would match nothing, and so protect nothing.
fn refuse_absolute_patterns(read: &mut Resolver, rules: &Rules, roots: &[RootSpec]) {
    for rule in rules.paths.list() {
        let glob = Path::new(rule.glob.as_deref().unwrap_or_default().trim());
        if let Some(root) = roots.iter().find(|root| glob.starts_with(&root.path)) {
            let (label, root) = (&rule.label, display::name(&root.path));
            let why = format!("{label}: expected a pattern relative to a root, without {root}");
            read.problem(Origin::Rule, why);
        }
    }
}

fn archive(read: &mut Resolver, roots: &[RootSpec], cwd: &Path) -> Option<ArchiveSettings> {
    let max_bytes = read.get("ARCHIVE_MAX_BYTES", units::budget);
    let max_age = read.optional("ARCHIVE_MAX_AGE", units::duration);
    let dir = read.optional("ARCHIVE_DIR", |value| {
        let dir = roots::directory(value, cwd)?;
        if roots.iter().any(|root| root.path.starts_with(&dir)) {
            return Err(format!(
                "expected a directory of its own, which holds none of {PREFIX}*_DIRS"
            ));
        }
        Ok(dir)
    })?;
    Some(ArchiveSettings {
        dir,
        max_bytes,
        max_age,
    })
}
