//! Pins what users script against. A name may be added to these lists, and never taken out.

use serde_json::Value;

use crate::support::*;

/// Each command with its own flags.
const COMMANDS: &str = "run
    once --json --strict
    doctor --json
    status --json
    wait --timeout --strict
    evict
    bound --json
    cat
    exec
    install --shim --if-present
    submit";

/// Each setting with a value, and with its default if it has one.
const SETTINGS: &str = "OUTPUT_DIRS out
    CACHE_DIRS cache
    WORK_DIRS work
    EXCLUDE a
    INCLUDE b
    PRESET argocd
    ROOT volume
    HELM_ROOT helm /helm-working-dir
    RULES []
    RULES_FILE rules.yaml
    MAX_BYTES 2Mi 1Mi
    MEASURE json raw
    COMPACT true false
    MAX_OBJECT_BYTES 2Mi 1280Ki
    FIELDS transcript
    APPEND_WRITERS true false
    KEEP_FOR 1m
    EXEC_LIVE_BYTES 1Ki 0
    ARCHIVE_DIR archive
    ARCHIVE_MAX_BYTES 1Gi 256Mi
    ARCHIVE_MAX_AGE 1d
    DIR_MODE 0750 0700
    FILE_MODE 0440 0400
    STALE_AFTER 2h 1h
    LOCK_STALE_AFTER 6m 5m
    OUTPUT_MAX_BYTES 1Gi
    OUTPUT_MAX_AGE 1d
    CACHE_MAX_BYTES 1Gi
    CACHE_MAX_AGE 1d
    CACHE_IDLE_AFTER 3m 2m
    MIN_FREE 1Ki
    OPEN_CLONES true false
    RESTART_PROCESSES server
    RESTART_INTERVAL 1m 10m
    SWEEP_INTERVAL 1m 30s
    LISTEN 127.0.0.1:0
    DRY_RUN true false
    LOG warn info
    LOG_FORMAT text";

const METRICS: &str = r#"truncations_total dropped_bytes_total reclaimed_bytes_total
    repairs_total{kind="permissions"} repairs_total{kind="stale"} repairs_total{kind="git"}
    repairs_total{kind="eviction"} repairs_total{kind="clone"} repairs_total{kind="restart"}
    repairs_total{kind="recovery"} errors_total{reason= findings{reason= dir_bytes{dir=
    reaction_seconds_bucket sweep_duration_seconds_bucket last_sweep_timestamp_seconds
    watch_overflows_total log_lines_dropped_total build_info{version= shim_runs_total{program=
    shim_truncations_total{program= volume_free_bytes{dir= volume_size_bytes{dir=
    archived_bytes_total archive_bytes archive_gap_bytes_total"#;

const REASONS: &str = "BadRequest Forbidden NotFound Conflict AlreadyExists RequestEntityTooLarge
    Invalid InternalError ServiceUnavailable Timeout ReadOnlyFilesystem HardLinked Busy Pinned
    ClockSkew DeletedCwd Oversized DataLoss Unsupported TooManyOpenFiles WatchLimit
    InsufficientStorage OverBudget ArchiveGap Sparse UnsafeWriter BrokenRepository ShimBypassed";

const STATUS_KEYS: &str = "/findings/0/code /findings/0/reason /findings/0/message /findings/0/path
    /findings/0/cure /findings/0/since /notes /planned /setup /unlistedFindings /dryRun /settings
    /warnings /cwd /directories/0/path /directories/0/role /directories/0/bytes
    /directories/0/volumeFreeBytes /directories/0/volumeSizeBytes /directories/1/entries/0/name
    /directories/1/entries/0/bytes /directories/1/entries/0/lastUsed";

const DOCTOR_KEYS: &str = "/version /user /processes /settings/MAX_BYTES/value
    /settings/MAX_BYTES/origin /directories/0/abilities/leases /directories/0/abilities/holes
    /directories/0/abilities/collapse /planned/0/action /planned/0/path /planned/0/reason
    /planned/0/bytes /planned/0/time /actions";

fn json(output: std::process::Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[track_caller]
fn assert_keys(document: &Value, keys: &str) {
    for key in keys.split_whitespace() {
        assert!(document.pointer(key).is_some(), "no {key} in {document:#}");
    }
}

#[test]
fn commands_keep_their_flags_and_accept_every_setting() {
    let scratch = Scratch::new();
    let settings = SETTINGS.lines().map(|line| {
        let mut words = line.split_whitespace();
        let flag = words.next().unwrap().to_lowercase().replace('_', "-");
        format!("--{flag}={} ", words.next().unwrap())
    });
    let settings: String = settings.collect();
    for line in COMMANDS.lines() {
        let mut words = line.split_whitespace();
        let command = words.next().unwrap();
        let help = (scratch.tailbound(&format!("{settings} {command} {settings} --help"))).ok();
        words.for_each(|flag| assert!(help.contains(flag), "{command} {flag}"));
    }
    let help = |command: &str| scratch.tailbound(&format!("{command} --help")).ok();
    assert!(help("wait").contains("--listen") && !help("wait").contains("--max-bytes"));
    assert!(help("exec").contains("--exec-live-bytes") && !help("exec").contains("--work-dirs"));
}

#[test]
fn settings_keep_their_variables_and_defaults() {
    let scratch = Scratch::new();
    scratch.write("rules.yaml", "");
    let defaults = json(scratch.tailbound("doctor --json --work-dirs w").feed(""));
    let rows = SETTINGS.lines();
    let rows = Vec::from_iter(rows.map(|line| Vec::from_iter(line.split_whitespace())));
    let variables = (rows.iter()).map(|row| (format!("TAILBOUND_{}", row[0]), row[1]));
    let set = json(scratch.tailbound("doctor --json").envs(variables).feed(""));
    for row in rows {
        assert_eq!(set["settings"][row[0]]["value"], row[1], "{set:#}");
        if let Some(default) = row.get(2) {
            assert_eq!(defaults["settings"][row[0]]["value"], *default);
        }
    }
}

#[test]
fn routes_status_keys_and_metrics_keep_their_names() {
    let scratch = Scratch::new();
    scratch.write("out/binary", vec![0; 4096]);
    scratch.write("out/a.log", lines(0..1000));
    scratch.write("cache/entry/file", "content");
    let settings =
        "--output-dirs out --cache-dirs cache --max-bytes 1Ki --rules [{program:\thelm}]";
    let command = |name: &str| {
        let mut command = scratch.tailbound(name);
        command.args(settings.split(' '));
        command
    };
    let doctor = json(command("doctor --json").feed(""));
    assert_keys(&doctor, STATUS_KEYS);
    assert_keys(&doctor, DOCTOR_KEYS);

    let daemon = Daemon::start(&mut command("run")).ready();
    for route in ["/metrics", "/healthz", "/readyz", "/settle", "/status"] {
        assert_eq!(daemon.get(route).0, 200, "{route}");
    }
    assert_eq!(daemon.get("/evict").0, 405);
    assert_keys(&daemon.status(), STATUS_KEYS);
    let keys = "/ready /actions/0/action /actions/0/path /actions/0/reason /actions/0/bytes";
    assert_keys(&daemon.status(), keys);
    assert_keys(&json(command("once --json").feed("")), STATUS_KEYS);

    let metrics = daemon.get("/metrics").1;
    let reasons = REASONS.split_whitespace();
    let reasons = reasons.map(|reason| format!("tailbound_findings{{reason=\"{reason}\"}}"));
    let own = (METRICS.split_whitespace()).map(|name| format!("tailbound_{name}"));
    let usual = [
        "cpu_seconds_total",
        "resident_memory_bytes",
        "open_fds",
        "start_time_seconds",
    ];
    for series in own
        .chain(reasons)
        .chain(usual.map(|it| format!("process_{it}")))
    {
        assert!(metrics.contains(&format!("\n{series}")), "{series}");
    }
}
