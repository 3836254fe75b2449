//! The table of all settings. Flags, help texts and defaults all come from here.
//!
//! A default is text, and is parsed like an operator's value. That costs a little at each start,
//! but `--help` and `doctor` cannot show another default than the one in use.

pub const PREFIX: &str = "TAILBOUND_";

/// How a value is written. The string is the value's placeholder in `--help`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Switch,
    One(&'static str),
    /// Comma-separated. A flag that is repeated adds up.
    List(&'static str),
    /// Taken exactly as it is written.
    Text,
}

/// The kind of work that a setting affects. A command has the flags of the topics that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// Passes over directories.
    Volume,
    /// Presets, rules and limits, wherever text is bounded.
    Text,
    Documents,
    Programs,
    Archive,
    Daemon,
    Address,
    DryRun,
}

pub struct Spec {
    /// The variable, without [`PREFIX`].
    pub name: &'static str,
    pub shape: Shape,
    pub topic: Topic,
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
    shape: Shape,
    topic: Topic,
    default: &'static str,
    help: &'static str,
) -> Spec {
    Spec {
        name,
        shape,
        topic,
        default,
        help,
    }
}

const DIR: Shape = Shape::One("DIR");
const DIRS: Shape = Shape::List("DIRS");
const GLOBS: Shape = Shape::List("GLOBS");
const NAMES: Shape = Shape::List("NAMES");
const SIZE: Shape = Shape::One("SIZE");
const DURATION: Shape = Shape::One("DURATION");
const MODE: Shape = Shape::One("MODE");

#[rustfmt::skip]
pub const SPECS: &[Spec] = &[
    spec("OUTPUT_DIRS", DIRS, Topic::Volume, "",
        "Directories whose logs are bounded and whose permissions are repaired"),
    spec("CACHE_DIRS", DIRS, Topic::Volume, "",
        "Directories whose permissions are repaired, and from which git's leftover locks and \
         temporary files are removed"),
    spec("WORK_DIRS", DIRS, Topic::Volume, "",
        "Directories whose direct children are removed once stale"),
    spec("EXCLUDE", GLOBS, Topic::Volume, "",
        "Paths, relative to a root, that are left alone"),
    spec("INCLUDE", GLOBS, Topic::Volume, "",
        "If set, the only files that are cut or removed in an output directory"),
    spec("PRESET", Shape::One("NAME"), Topic::Text, "",
        "argocd, argocd-cmp, kapp-controller or flux"),
    spec("ROOT", DIR, Topic::Volume, "",
        "Where the preset's volume is mounted"),
    spec("HELM_ROOT", DIR, Topic::Volume, "/helm-working-dir",
        "Where Argo CD's Helm volume is mounted, if it is"),
    spec("RULES", Shape::Text, Topic::Text, "",
        "Rules for paths and programs, as YAML or JSON"),
    spec("RULES_FILE", Shape::List("FILES"), Topic::Text, "",
        "Files of such rules"),
    spec("MAX_BYTES", SIZE, Topic::Text, "1Mi",
        "Limit for a file, stream or field, notice included"),
    spec("MEASURE", Shape::One("HOW"), Topic::Text, "raw",
        "Count text raw, or as json the way the API server encodes it"),
    spec("COMPACT", Shape::Switch, Topic::Text, "false",
        "Keep the errors from the part that is dropped"),
    spec("MAX_OBJECT_BYTES", SIZE, Topic::Documents, "1280Ki",
        "Limit for a whole JSON document"),
    spec("FIELDS", NAMES, Topic::Documents, "",
        "More names of JSON fields that hold output"),
    spec("APPEND_WRITERS", Shape::Switch, Topic::Volume, "false",
        "Promise that every writer uses O_APPEND"),
    spec("OPEN_SLACK", SIZE, Topic::Volume, "16Mi",
        "How far the open logs of a root may together exceed their limits before one gets a hole"),
    spec("KEEP_FOR", DURATION, Topic::Volume, "",
        "Output younger than this is not dropped, so that a shipper can read it"),
    spec("EXEC_LIVE_BYTES", SIZE, Topic::Programs, "0",
        "How much of a stream is passed on at once"),
    spec("SUMMARY_BYTES", SIZE, Topic::Programs, "4Ki",
        "Size of the file that exec --summary keeps"),
    spec("ARCHIVE_DIR", DIR, Topic::Archive, "",
        "Where dropped output is kept, compressed"),
    spec("ARCHIVE_MAX_BYTES", SIZE, Topic::Archive, "256Mi",
        "Size of the archive; the oldest segments are removed first"),
    spec("ARCHIVE_MAX_AGE", DURATION, Topic::Archive, "",
        "Age at which a segment of the archive is removed"),
    spec("DIR_MODE", MODE, Topic::Volume, "0700",
        "Permission bits to add to a directory that lacks them"),
    spec("FILE_MODE", MODE, Topic::Volume, "0400",
        "Permission bits to add to a file that lacks them"),
    spec("STALE_AFTER", DURATION, Topic::Volume, "1h",
        "Age of a stale working directory"),
    spec("LOCK_STALE_AFTER", DURATION, Topic::Volume, "5m",
        "Age of a stale git lock or temporary pack"),
    spec("OUTPUT_MAX_BYTES", SIZE, Topic::Volume, "",
        "Allocated bytes allowed in each output directory; the oldest closed logs are removed"),
    spec("OUTPUT_MAX_AGE", DURATION, Topic::Volume, "",
        "Age at which a closed log is removed"),
    spec("CACHE_MAX_BYTES", SIZE, Topic::Volume, "",
        "Allocated bytes allowed in each cache directory"),
    spec("CACHE_MAX_AGE", DURATION, Topic::Volume, "",
        "A cache entry that was not used for so long is removed"),
    spec("CACHE_IDLE_AFTER", DURATION, Topic::Volume, "2m",
        "Age of an idle cache entry, or STALE_AFTER if that is less"),
    spec("MIN_FREE", Shape::One("SIZE|N%"), Topic::Volume, "",
        "Below this much free space, idle cache entries and leftovers are removed early"),
    spec("OPEN_CLONES", Shape::Switch, Topic::Volume, "false",
        "Open every sealed Argo CD clone, which lifts their isolation"),
    spec("SHIMS", Shape::Switch, Topic::Volume, "true",
        "Whether the generator should run through shims; false silences the finding that none ran"),
    spec("RESTART_PROCESSES", NAMES, Topic::Volume, "",
        "Processes that get SIGTERM when their working directory was deleted"),
    spec("RESTART_INTERVAL", DURATION, Topic::Volume, "10m",
        "Least time between two such signals for one name"),
    spec("SWEEP_INTERVAL", DURATION, Topic::Daemon, "30s",
        "Time between full passes"),
    spec("LISTEN", Shape::One("ADDRESS"), Topic::Address, "127.0.0.1:9847",
        "Where the daemon serves HTTP"),
    spec("DRY_RUN", Shape::Switch, Topic::DryRun, "false",
        "Report, and change nothing"),
    spec("LOG", Shape::One("FILTER"), Topic::Volume, "info",
        "A level, or a filter such as warn,tailbound=debug"),
    spec("LOG_FORMAT", Shape::One("FORMAT"), Topic::Volume, "",
        "json or text; json unless stderr is a terminal"),
];

/// A warning, if this variable has the prefix of a setting but is not one.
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
