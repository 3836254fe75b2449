//! Signs of logs and of data in text.
//!
//! Each line gets one [`Sign`], from its own shape and the lines before it. The [`Tally`] weighs
//! them. Data can hold a log and a log can quote data, so how the text opens matters most.

mod binary;
mod data;
mod delimited;
mod hints;
mod lines;
mod logs;
mod manifests;
mod nesting;
mod proof;
mod reader;
mod record;
mod source;
mod table;
mod tally;

pub use binary::is_binary;
pub use lines::LineSplitter;
pub use manifests::{LOOKAHEAD, TrailingManifests, end_of_last_log_lines};
pub use proof::proves_log;
pub use record::has_time_or_level;
pub use tally::SignCounts;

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

/// What one line speaks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sign {
    /// It has a time or a level, which hardly any data has at the start of a line.
    Stamped,
    /// It tells of work being done. Some lines of prose and source look the same.
    Progress,
    /// A JSON record of a log.
    Record,
    /// A warning, such as tools print among their data under `2>&1`.
    Warning,
    /// It belongs to the log's line above it, as a stack trace does.
    Detail,
    /// It has no sign, and an earlier line had the same words.
    Plain,
    /// It has no sign, and its words are new.
    Novel,
    Data(Format),
}

fn starts_with_any(line: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| line.starts_with(start))
}

fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_hex(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn has_letter(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_alphabetic())
}
