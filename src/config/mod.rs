//! Settings. The environment is passed in, and the disk is never asked.

mod policy;
mod presets;
mod source;
mod table;
pub mod units;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use globset::{GlobBuilder, GlobSet};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

pub use policy::{Policy, Role, RootPolicy, RootSpec};
use presets::{PRESETS, Preset};
use source::Reader;
pub use source::{Effective, Input};
pub use table::{PREFIX, SPECS, Spec};
use units::Parsed;

use crate::bound::{Budget, Limits, Measure, Notice};
use crate::display;

/// Holds either notice under either measure, and something more.
const LEAST_LIMIT: u64 = 40;
/// A limit's worth is held in memory.
const GREATEST_LIMIT: u64 = 256 << 20;
/// etcd's default for one request.
const API_SERVER_LIMIT: usize = 1536 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Json,
    Text,
}

#[derive(Debug)]
pub struct Settings {
    pub roots: Vec<RootSpec>,
    pub exclude: GlobSet,
    pub text_programs: &'static [&'static str],
    pub max_bytes: usize,
    pub measure: Measure,
    pub max_object_bytes: usize,
    /// Above this, an object of a manifest is reported.
    pub max_manifest_object: usize,
    pub compact: bool,
    pub append_writers: bool,
    pub exec_live_bytes: usize,
    pub dir_mode: u32,
    pub file_mode: u32,
    pub stale_after: Duration,
    pub lock_stale_after: Duration,
    pub cache_max_bytes: Option<u64>,
    pub cache_idle_after: Duration,
    pub open_clones: bool,
    pub restart_processes: Vec<String>,
    pub restart_interval: Duration,
    pub sweep_interval: Duration,
    pub listen: SocketAddr,
    pub dry_run: bool,
    pub log: Targets,
    pub log_format: Option<LogFormat>,
    pub effective: BTreeMap<&'static str, Effective>,
    /// Bad values. Each was replaced by the next in line.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

impl Settings {
    /// Relative directories are taken from `cwd`.
    pub fn load(input: &Input, cwd: &Path) -> Settings {
        let mut read = Reader::new(input);
        let presets: Vec<(&str, &Preset)> =
            PRESETS.iter().map(|preset| (preset.name, preset)).collect();
        let preset = read.optional("PRESET", |value| units::choice(value, &presets));
        read.preset = preset.map_or(&[], |preset| preset.settings);

        let max_bytes = read.get("MAX_BYTES", limit);
        let max_object_bytes = read.get("MAX_OBJECT_BYTES", limit);
        let stale_after = read.get("STALE_AFTER", units::duration);
        let mut warnings: Vec<String> = input
            .variables
            .keys()
            .filter_map(|name| table::unknown(name))
            .collect();
        Settings {
            roots: roots(&mut read, preset, cwd, &mut warnings),
            exclude: read.optional("EXCLUDE", globs).unwrap_or_default(),
            text_programs: preset.map_or(&[], |preset| preset.text_programs),
            max_bytes,
            measure: read.get("MEASURE", |value| {
                units::choice(value, &[("raw", Measure::Raw), ("json", Measure::Json)])
            }),
            max_object_bytes,
            max_manifest_object: if read.is_set("MAX_OBJECT_BYTES") {
                max_object_bytes
            } else {
                API_SERVER_LIMIT
            },
            compact: read.get("COMPACT", units::switch),
            append_writers: read.get("APPEND_WRITERS", units::switch),
            exec_live_bytes: read.get("EXEC_LIVE_BYTES", |value| live_bytes(value, max_bytes)),
            dir_mode: read.get("DIR_MODE", units::mode),
            file_mode: read.get("FILE_MODE", units::mode),
            stale_after,
            lock_stale_after: read.get("LOCK_STALE_AFTER", units::duration),
            cache_max_bytes: read.optional("CACHE_MAX_BYTES", cache_budget),
            cache_idle_after: read
                .get("CACHE_IDLE_AFTER", units::duration)
                .min(stale_after),
            open_clones: read.get("OPEN_CLONES", units::switch),
            restart_processes: read
                .optional("RESTART_PROCESSES", |value| {
                    Ok(units::list(value).map(str::to_owned).collect())
                })
                .unwrap_or_default(),
            restart_interval: read.get("RESTART_INTERVAL", units::duration),
            sweep_interval: read.get("SWEEP_INTERVAL", units::duration),
            listen: read.get("LISTEN", units::address),
            dry_run: read.get("DRY_RUN", units::switch),
            log: read.get("LOG", log_filter),
            log_format: read.optional("LOG_FORMAT", |value| {
                units::choice(
                    value,
                    &[("json", LogFormat::Json), ("text", LogFormat::Text)],
                )
            }),
            effective: read.effective,
            problems: read.problems,
            warnings,
        }
    }

    /// The budget of one text.
    pub fn budget(&self, notice: Notice) -> Budget {
        Budget {
            limit: self.max_bytes,
            measure: self.measure,
            notice,
        }
    }

    /// The limits of one JSON document.
    pub fn limits(&self) -> Limits {
        Limits {
            object: self.max_object_bytes,
            field: self.max_bytes,
            compact: self.compact,
        }
    }
}

fn roots(
    read: &mut Reader,
    preset: Option<&Preset>,
    cwd: &Path,
    warnings: &mut Vec<String>,
) -> Vec<RootSpec> {
    let mut wanted: Vec<(&str, RootSpec)> = Vec::new();
    let plain: [(&str, &RootPolicy); 3] = [
        ("OUTPUT_DIRS", &policy::OUTPUT),
        ("CACHE_DIRS", &policy::CACHE),
        ("WORK_DIRS", &policy::WORK),
    ];
    for (name, policy) in plain {
        let paths: Option<Vec<PathBuf>> = read.optional(name, |value| {
            units::list(value)
                .map(|item| directory(item, cwd))
                .collect()
        });
        wanted.extend(paths.into_iter().flatten().map(|path| {
            (
                name,
                RootSpec {
                    path,
                    within: "",
                    policy,
                },
            )
        }));
    }
    for name in ["ROOT", "HELM_ROOT"] {
        let Some(volume) = read.optional(name, |value| directory(value, cwd)) else {
            continue;
        };
        let before = wanted.len();
        for &(_, within, policy) in preset
            .iter()
            .flat_map(|preset| preset.roots)
            .filter(|root| root.0 == name)
        {
            wanted.push((
                "PRESET",
                RootSpec {
                    path: volume.join(within).components().collect(),
                    within,
                    policy,
                },
            ));
        }
        if wanted.len() == before && read.is_set(name) {
            warnings.push(format!(
                "{PREFIX}{name} has no effect without a {PREFIX}PRESET that uses it"
            ));
        }
    }
    let mut roots: Vec<(&str, RootSpec)> = Vec::new();
    for (name, root) in wanted {
        match roots.iter().find(|(_, other)| other.path == root.path) {
            None => roots.push((name, root)),
            Some((other, _)) if *other == name => {}
            Some((other, _)) => read.problems.push(format!(
                "{} is in both {PREFIX}{other} and {PREFIX}{name}: expected one role for a directory",
                display::name(&root.path)
            )),
        }
    }
    roots.into_iter().map(|(_, root)| root).collect()
}

fn directory(value: &str, cwd: &Path) -> Parsed<PathBuf> {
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

fn limit(value: &str) -> Parsed<usize> {
    match units::size(value)? {
        ..LEAST_LIMIT => Err(format!(
            "too small for the notice: expected at least {LEAST_LIMIT} bytes"
        )),
        size @ ..=GREATEST_LIMIT => Ok(size as usize),
        _ => Err(format!(
            "expected at most {}Mi, since this much is held in memory",
            GREATEST_LIMIT >> 20
        )),
    }
}

fn live_bytes(value: &str, max_bytes: usize) -> Parsed<usize> {
    let most = max_bytes as u64 - LEAST_LIMIT;
    match units::size(value)? {
        size if size <= most => Ok(size as usize),
        _ => Err(format!(
            "expected at most {most} bytes, which leaves room in MAX_BYTES for the notice"
        )),
    }
}

fn cache_budget(value: &str) -> Parsed<u64> {
    match units::size(value)? {
        0 => Err("expected a size above zero; leave it unset for no budget".into()),
        size => Ok(size),
    }
}

fn globs(value: &str) -> Parsed<GlobSet> {
    let expected = |error: globset::Error| {
        format!(
            "expected globs such as *.keep or vendor/**: {}",
            error.kind()
        )
    };
    let mut set = GlobSet::builder();
    for item in units::list(value) {
        // An absolute pattern would match nothing, and so protect nothing.
        if item.starts_with('/') {
            return Err("expected globs relative to a root, without a leading /".into());
        }
        let item = item.trim_start_matches("./").trim_end_matches('/');
        set.add(GlobBuilder::new(item).build().map_err(expected)?);
    }
    set.build().map_err(expected)
}

/// A bare word that is no level would be read as a target, and silence the log.
fn log_filter(value: &str) -> Parsed<Targets> {
    let value = value
        .split_whitespace()
        .collect::<String>()
        .to_ascii_lowercase();
    let known = |part: &str| {
        part.contains('=') || part.starts_with("tailbound") || part.parse::<LevelFilter>().is_ok()
    };
    value
        .parse()
        .ok()
        .filter(|_| value.split(',').all(known))
        .ok_or_else(|| {
            "expected a level (off, error, warn, info, debug, trace) or target=level".into()
        })
}
