//! How bad one line is: its declared level first, and then what it says.

use super::cues;
use super::rules::{Cue, Level};

/// Worst first, which is the order of their claims to room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Declared an error, or a crash.
    Error,
    /// Has no level, and tells of a failure.
    Failure,
    /// Tells of a failure at a lower level, or has no level and may tell of one.
    Suspect,
    Warning,
}

/// What a line says has failed as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// A tool's run: `exit status 2`, `3 failed`, `make: ***`.
    Run,
    /// A step of a CI job. Whatever follows the last one is clean-up.
    Job,
}

/// What the rest of compaction needs to know of a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// Equal for lines that differ only in numbers, ids, times and addresses.
    pub kind: u64,
    pub severity: Option<Severity>,
    pub verdict: Option<Verdict>,
    /// Whether it is a CI runner's echo of a command.
    pub is_command: bool,
}

impl Reading {
    pub fn is_error(self) -> bool {
        matches!(self.severity, Some(Severity::Error | Severity::Failure))
    }
}

/// Fills in all but the kind. True if the line is no trouble, whatever its numbers are.
pub fn judge(line: &[u8], reading: &mut Reading) -> bool {
    let mut is_quiet = true;
    let mut field = None;
    let mut label = None;
    let mut said = None;
    cues::scan(line, |cue| {
        is_quiet &= matches!(cue, Cue::Field(Level::Info) | Cue::Label(Level::Info));
        let (level, says, verdict) = match cue {
            Cue::Harmless => return,
            Cue::Command => return reading.is_command = true,
            Cue::Field(level) => return field = field.or(Some(level)),
            Cue::LowNumber => return field = field.or(Some(Level::Info)),
            Cue::Label(Level::Info) => (Some(Level::Info), None, None),
            Cue::Label(Level::Warning) => (Some(Level::Warning), Some(Severity::Warning), None),
            Cue::Label(Level::Error) => (Some(Level::Error), Some(Severity::Failure), None),
            Cue::Error => (Some(Level::Error), Some(Severity::Error), None),
            Cue::Failure => (None, Some(Severity::Failure), None),
            Cue::Doubt => (None, Some(Severity::Suspect), None),
            Cue::RunFailed => (None, Some(Severity::Failure), Some(Verdict::Run)),
            Cue::Stopped => (Some(Level::Error), None, Some(Verdict::Run)),
            Cue::JobFailed => (Some(Level::Error), None, Some(Verdict::Job)),
        };
        label = label.or(level);
        said = said.into_iter().chain(says).min();
        reading.verdict = reading.verdict.max(verdict);
    });
    reading.severity = match (field.or(label), said) {
        (None, said) => said,
        (Some(Level::Error), _) => Some(Severity::Error),
        // One program's level around another's: `INFO child: ERROR disk full`.
        (_, Some(Severity::Error)) => Some(Severity::Failure),
        (_, Some(Severity::Failure)) => Some(Severity::Suspect),
        (Some(Level::Warning), _) => Some(Severity::Warning),
        _ => None,
    };
    is_quiet
}
