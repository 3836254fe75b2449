//! Every setting, once: flags, help and defaults all come from here.

pub const PREFIX: &str = "TAILBOUND_";

pub struct Spec {
    /// The variable, without [`PREFIX`].
    pub name: &'static str,
    /// What `--help` calls the value. A switch has none.
    pub value: &'static str,
    pub default: &'static str,
    pub help: &'static str,
}

impl Spec {
    pub fn flag(&self) -> String {
        self.name.to_ascii_lowercase().replace('_', "-")
    }
}

const fn spec(
    name: &'static str,
    value: &'static str,
    default: &'static str,
    help: &'static str,
) -> Spec {
    Spec {
        name,
        value,
        default,
        help,
    }
}

#[rustfmt::skip]
pub const SPECS: &[Spec] = &[
    spec("OUTPUT_DIRS", "DIRS", "", "Directories whose files are bounded and whose permissions are repaired"),
    spec("CACHE_DIRS", "DIRS", "", "Directories whose permissions are repaired and whose git debris is cleared"),
    spec("WORK_DIRS", "DIRS", "", "Directories whose direct children are removed once stale"),
    spec("EXCLUDE", "GLOBS", "", "Paths, relative to a root, that are left alone"),
    spec("PRESET", "NAME", "", "argocd, argocd-cmp, kapp-controller or flux"),
    spec("ROOT", "DIR", "", "Where the preset's volume is mounted"),
    spec("HELM_ROOT", "DIR", "/helm-working-dir", "Where Argo CD's Helm volume is mounted, if it is"),
    spec("MAX_BYTES", "SIZE", "1Mi", "Limit for a file, stream or field, notice included"),
    spec("MEASURE", "HOW", "raw", "Count text raw, or as json the way the API server encodes it"),
    spec("MAX_OBJECT_BYTES", "SIZE", "1280Ki", "Limit for a whole JSON document"),
    spec("COMPACT", "", "false", "Fold noise and keep the error lines of the dropped part"),
    spec("APPEND_WRITERS", "", "false", "Promise that writers use O_APPEND, where /proc cannot show it"),
    spec("EXEC_LIVE_BYTES", "SIZE", "0", "How much of a stream exec passes on at once"),
    spec("DIR_MODE", "MODE", "0700", "Bits that a repair guarantees on a directory"),
    spec("FILE_MODE", "MODE", "0400", "Bits that a repair guarantees on a file"),
    spec("STALE_AFTER", "DURATION", "1h", "Age of a stale working directory"),
    spec("LOCK_STALE_AFTER", "DURATION", "5m", "Age of a stale git lock or temporary pack"),
    spec("CACHE_MAX_BYTES", "SIZE", "", "Allocated bytes allowed in each cache directory"),
    spec("CACHE_IDLE_AFTER", "DURATION", "2m", "Age of an idle cache entry, or STALE_AFTER if that is less"),
    spec("OPEN_CLONES", "", "false", "Open every sealed Argo CD clone, which lifts their isolation"),
    spec("RESTART_PROCESSES", "NAMES", "", "Processes that get SIGTERM when their cwd was deleted"),
    spec("RESTART_INTERVAL", "DURATION", "10m", "Least time between two such signals for one name"),
    spec("SWEEP_INTERVAL", "DURATION", "30s", "Time between full passes"),
    spec("LISTEN", "ADDRESS", "127.0.0.1:9847", "Where the daemon serves HTTP"),
    spec("DRY_RUN", "", "false", "Report, and change nothing"),
    spec("LOG", "FILTER", "info", "A level, or a filter such as warn,tailbound=debug"),
    spec("LOG_FORMAT", "FORMAT", "", "json or text; json unless stderr is a terminal"),
];

/// A warning for a variable that looks like a setting and is none.
pub fn unknown(variable: &str) -> Option<String> {
    let name = variable.strip_prefix(PREFIX)?;
    // Kubernetes injects these for a Service called tailbound, or tailbound-something.
    let injected = name.starts_with("PORT")
        || name.starts_with("SERVICE_")
        || name.ends_with("_PORT")
        || ["_PORT_", "_SERVICE_"]
            .iter()
            .any(|part| name.contains(part));
    if injected || SPECS.iter().any(|spec| spec.name == name) {
        return None;
    }
    let name = name.to_ascii_uppercase();
    let nearest = SPECS
        .iter()
        .min_by_key(|spec| strsim::damerau_levenshtein(spec.name, &name))?;
    let variable = crate::display::name(variable);
    Some(format!(
        "{variable} is not a setting; the nearest is {PREFIX}{}",
        nearest.name
    ))
}
