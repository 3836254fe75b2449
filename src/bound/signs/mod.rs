//! Reads the signs of logs and of data in the start of a stream.
//!
//! Each line gets one [`Sign`], from its own shape and the lines before it. [`SignCounts`] weighs
//! them. This is a guess: data can hold a log, and a log can quote data. In doubt it says "data".

mod binary;
mod context;
mod counts;
pub(super) mod data;
pub(super) mod delimited;
mod hints;
pub(super) mod logs;
mod nesting;
pub(super) mod record;
mod source;
pub(super) mod stamps;
mod table;

pub use binary::is_binary;
pub use counts::SignCounts;

/// What sort of data something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Json,
    Table,
    Markup,
    Source,
    Patch,
    Encoded,
    Settings,
    Metrics,
    List,
    Prose,
    /// Comments, which many formats have.
    Comment,
    /// It has too few signs of either kind.
    Unknown,
    /// A file that may be a log, but neither its name nor its lines prove it.
    Unproven,
    /// Kubernetes objects behind the lines of a log.
    Manifests,
    /// Its name says so.
    Named,
    /// A rule says so.
    Ruled,
}

impl Format {
    /// Whether it is worth reading through for Kubernetes objects.
    pub fn may_hold_objects(self) -> bool {
        matches!(
            self,
            Format::Yaml | Format::Json | Format::Comment | Format::Ruled | Format::Manifests
        )
    }

    /// Completes "it is …".
    pub fn describe(self) -> &'static str {
        match self {
            Format::Yaml => "YAML",
            Format::Json => "JSON",
            Format::Table => "a table",
            Format::Markup => "markup",
            Format::Source | Format::Comment => "source code or a script",
            Format::Patch => "a patch",
            Format::Encoded => "keys, checksums or encoded data",
            Format::Settings => "settings",
            Format::Metrics => "metrics",
            Format::List => "a list of names",
            Format::Prose => "a document",
            Format::Unknown => "text with too few signs of a log",
            Format::Unproven => "text that neither its name nor its lines prove to be a log",
            Format::Manifests => "text that ends in manifests",
            Format::Named => "data by its name",
            Format::Ruled => "data by a rule",
        }
    }
}

/// What one line is a sign of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sign {
    /// It has a time or a level, which hardly any data has at the start of a line.
    Stamped,
    /// It reports progress. Some lines of prose and source look the same.
    Progress,
    /// A JSON record of a log.
    Record,
    /// A warning, such as tools print among their data under `2>&1`.
    Warning,
    /// It belongs to the log's line above it, as a stack trace does, or it may report progress.
    Detail,
    /// It has no sign, and an earlier line had the same words.
    Plain,
    /// It has no sign, and its words are new.
    Novel,
    Data(Format),
}

pub(super) fn starts_with_any(line: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| line.starts_with(start))
}

pub(super) fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_hex(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn has_letter(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_alphabetic())
}
