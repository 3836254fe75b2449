//! Decides how bad one line is, from its cues.
//!
//! A declared log level counts for more than the words of the message. So `INFO retry failed` ranks
//! below a real error, even in a program that logs its real errors at the level info.

use super::cues;
use super::rules::{Cue, LogLevel};

/// Worst first. In this order lines get room in the digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// It has the level error, or shows a crash.
    Error,
    /// It has no level, and has a word of failure.
    Failure,
    /// It has a word of failure at a lower level, or it has no level and a doubtful word.
    Suspect,
    Warning,
}

/// A line which says that a whole run has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RunVerdict {
    /// A tool's run: `exit status 2`, `3 failed`, `make: ***`.
    Run,
    /// A step of a CI job. Whatever follows the last one is clean-up.
    Job,
}

/// What the rest of compaction needs to know of a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Analysis {
    /// Equal for lines that differ only in numbers, ids, times and addresses.
    pub kind: u64,
    pub severity: Option<Severity>,
    pub verdict: Option<RunVerdict>,
    /// Whether it is a CI runner's echo of a command.
    pub is_command: bool,
}

impl Analysis {
    pub fn is_error(self) -> bool {
        matches!(self.severity, Some(Severity::Error | Severity::Failure))
    }
}

/// Fills in everything but the kind. Returns true if the line is harmless whatever its numbers are.
pub fn assess(line: &[u8], analysis: &mut Analysis) -> bool {
    let mut is_always_harmless = true;
    // The first level in a field such as `level=info`, and the first in any other form.
    let mut field_level = None;
    let mut label_level = None;
    // The worst severity that the words suggest.
    let mut worst_word = None;
    cues::scan(line, |cue| {
        is_always_harmless &=
            matches!(cue, Cue::Field(LogLevel::Info) | Cue::Label(LogLevel::Info));
        match cue {
            Cue::Command => analysis.is_command = true,
            Cue::Field(level) => field_level = field_level.or(Some(level)),
            Cue::LowNumber => field_level = field_level.or(Some(LogLevel::Info)),
            _ => {}
        }
        let (level, word, verdict) = match cue {
            Cue::Harmless | Cue::Command | Cue::Field(_) | Cue::LowNumber => return,
            Cue::Label(LogLevel::Info) => (Some(LogLevel::Info), None, None),
            Cue::Label(LogLevel::Warning) => {
                (Some(LogLevel::Warning), Some(Severity::Warning), None)
            }
            Cue::Label(LogLevel::Error) => (Some(LogLevel::Error), Some(Severity::Failure), None),
            Cue::Error => (Some(LogLevel::Error), Some(Severity::Error), None),
            Cue::Failure => (None, Some(Severity::Failure), None),
            Cue::Doubt => (None, Some(Severity::Suspect), None),
            Cue::RunFailed => (None, Some(Severity::Failure), Some(RunVerdict::Run)),
            Cue::Stopped => (Some(LogLevel::Error), None, Some(RunVerdict::Run)),
            Cue::JobFailed => (Some(LogLevel::Error), None, Some(RunVerdict::Job)),
        };
        label_level = label_level.or(level);
        worst_word = worst_word.into_iter().chain(word).min();
        analysis.verdict = analysis.verdict.max(verdict);
    });
    analysis.severity = match (field_level.or(label_level), worst_word) {
        (None, word) => word,
        (Some(LogLevel::Error), _) => Some(Severity::Error),
        // A lower level reduces the words by one step, as in `INFO child: ERROR disk full`.
        (_, Some(Severity::Error)) => Some(Severity::Failure),
        (_, Some(Severity::Failure)) => Some(Severity::Suspect),
        (Some(LogLevel::Warning), _) => Some(Severity::Warning),
        _ => None,
    };
    is_always_harmless
}
