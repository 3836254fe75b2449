//! The one place that says what applies to a program.
//!
//! The order of precedence is the same as for a path. A rule is found by the program's file name
//! alone, so two programs with the same name in different directories cannot be told apart.

use std::ffi::OsStr;
use std::path::Path;

use super::rules::{ProgramRule, StepsName, Treatment};
use super::settings::Settings;
use super::units::LEAST_LIMIT;
use crate::bound::{Budget, Notice};

/// What applies to one program that a shim or `exec` runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProgramPolicy {
    /// For each stream.
    pub budget: Budget,
    pub compact: bool,
    pub live_bytes: usize,
    pub stdout: Treatment,
    pub stderr: Treatment,
    /// Part of a line of stdout that the caller waits for.
    pub await_line: Option<String>,
    /// A long error keeps its first line as well as its end.
    pub keep_first_line: bool,
    pub steps: Option<StepsName>,
    /// Programs that this one must find as shims on its `PATH`.
    pub shims: Vec<String>,
}

impl Settings {
    /// `program` is a name or a path.
    pub fn program_policy(&self, program: &OsStr) -> ProgramPolicy {
        /// The value of a key in the first rule that has it.
        fn first<T>(
            rules: [Option<&ProgramRule>; 2],
            key: fn(&ProgramRule) -> Option<T>,
        ) -> Option<T> {
            rules.into_iter().flatten().find_map(key)
        }

        let name = Path::new(program).file_name().unwrap_or_default();
        let own = self.rules.program(name.as_encoded_bytes());
        let preset = self.preset.program(name.as_encoded_bytes());
        let rules = [own, preset];
        let rules_over = |setting: &str| [own, self.unless_set(setting, preset)];
        let limit = first(rules_over("MAX_BYTES"), |rule| rule.max_bytes).unwrap_or(self.max_bytes);
        let mut shims = rules.into_iter().flatten().map(|rule| &rule.shims);
        ProgramPolicy {
            budget: Budget {
                limit,
                ..self.budget(Notice::Text)
            },
            compact: first(rules_over("COMPACT"), |rule| rule.compact).unwrap_or(self.compact),
            live_bytes: self.exec_live_bytes.min(limit - LEAST_LIMIT as usize),
            stdout: first(rules, |rule| rule.stdout).unwrap_or(Treatment::Auto),
            stderr: first(rules, |rule| rule.stderr).unwrap_or(Treatment::Log),
            await_line: first(rules, |rule| rule.await_line.clone()),
            keep_first_line: first(rules, |rule| rule.keep_first_line).unwrap_or(false),
            steps: first(rules, |rule| rule.steps),
            shims: shims
                .find(|names| !names.is_empty())
                .cloned()
                .unwrap_or_default(),
        }
    }
}
