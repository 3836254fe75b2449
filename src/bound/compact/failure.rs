//! Keeps the last failure as a block: the lines that lead up to the verdict that a run failed.
//!
//! The cause of a failure often has no word of an error in it, so all lines are kept here. That
//! takes memory, so only the last 128 KiB before the verdict can be shown.

use std::ops::Range;

use super::marks::clip;
use super::queue::{Line, LineQueue};
use super::severity::{Analysis, RunVerdict, Severity};
use super::worth::worth;
use crate::bound::Budget;

/// How many bytes are held of the lines since the last verdict. The block holds twice as much.
const WINDOW: usize = 64 << 10;
/// This many lines after a verdict still belong to its block. Some tools explain the verdict there.
const EPILOGUE: usize = 48;
/// If this many errors, or lines, follow a tool's verdict, that verdict did not end the run.
const WENT_ON_ERRORS: usize = 10;
const WENT_ON_LINES: usize = 2000;
/// A program that has continued after this many verdicts is a service. For it, a few more lines
/// are enough to show that the last verdict did not end it either.
const SERVICE_VERDICTS: usize = 3;

/// Collects the block while the input passes.
#[derive(Clone, Default)]
pub struct FailureWindow {
    /// The lines up to the last verdict, and its epilogue.
    block: LineQueue,
    /// The lines after those.
    since: LineQueue,
    verdict: Option<RunVerdict>,
    /// The line number of the last command that a CI runner echoed.
    command: u64,
    /// The same, for the last command before the verdict.
    failed_command: u64,
    lines_since: usize,
    errors_since: usize,
    /// How many verdicts had more than an epilogue after them.
    survived_verdicts: usize,
}

#[derive(Default)]
pub struct FailedCommand {
    /// The lines of the block that are worth showing, with the best value for its size first.
    pub lines: Vec<(Line, Box<[u8]>)>,
    /// The numbers of the lines from the command that failed to the end of the block.
    pub span: Range<u64>,
    /// The verdict that ended the run, unless there is none or the run went on.
    pub verdict: Option<RunVerdict>,
}

impl FailureWindow {
    pub fn push(&mut self, line: Line, text: &[u8]) {
        self.since.push(line, text);
        self.lines_since += 1;
        if line.analysis.is_command {
            self.command = line.number;
        }
        // A tool's verdict after a job's is part of the clean-up, and does not replace it.
        if line.analysis.verdict.is_some() && line.analysis.verdict >= self.verdict {
            self.survived_verdicts +=
                usize::from(self.verdict.is_some() && self.lines_since > EPILOGUE);
            self.verdict = line.analysis.verdict;
            self.failed_command = self.command;
            self.lines_since = 0;
            self.errors_since = 0;
            self.extend_block();
        } else if self.verdict == Some(RunVerdict::Run) && self.lines_since <= EPILOGUE {
            self.extend_block();
        } else {
            self.errors_since += usize::from(line.analysis.is_error());
            while self.since.exceeds(WINDOW) {
                self.since.pop_front();
            }
        }
    }

    pub fn memory(&self) -> usize {
        self.block.memory() + self.since.memory()
    }

    /// `tail` is the number of the first line that a plain tail would keep.
    pub fn finish(mut self, tail: u64, budget: Budget) -> FailedCommand {
        let is_job = self.verdict == Some(RunVerdict::Job);
        let went_on = self.errors_since >= WENT_ON_ERRORS
            || self.lines_since >= WENT_ON_LINES
            || self.survived_verdicts >= SERVICE_VERDICTS && self.lines_since > EPILOGUE / 4;
        let verdict = if is_job || !went_on {
            self.verdict
        } else {
            None
        };
        // A crash has no verdict. It shows as an error near the end of the output, or as a declared
        // error that a tool quotes after its verdict.
        let mut since = self.since.lines.iter().rev().map(|line| line.analysis);
        let crashed = since.clone().take(EPILOGUE).any(Analysis::is_error)
            || verdict.is_some() && since.any(|it| it.severity == Some(Severity::Error));
        if crashed && !is_job {
            self.extend_block();
        }
        let lines: Vec<_> = self.block.iter().collect();
        let mut ranked = Vec::new();
        for (worth, &(line, text)) in worth(&lines).into_iter().zip(&lines) {
            // A line that a plain tail would keep is given up only for a clearly better one.
            let in_tail = line.number >= tail;
            let worth = if in_tail { 2.0 * worth } else { worth };
            let width = if in_tail || line.analysis.is_error() {
                budget.limit / 4
            } else {
                budget.limit / 16
            };
            let text = clip(text, width.max(256), budget.notice);
            if worth > 0.0 {
                // A long line costs more, but it also says more.
                let size = (text.len() as f32 + 40.0).sqrt();
                ranked.push((worth / size, (line, text.into())));
            }
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        FailedCommand {
            lines: ranked.into_iter().map(|(_, line)| line).collect(),
            span: self.failed_command..lines.last().map_or(u64::MAX, |(line, _)| line.number + 1),
            verdict,
        }
    }

    /// Moves the lines since the last verdict into the block.
    fn extend_block(&mut self) {
        while let Some((line, text)) = self.since.pop_front() {
            self.block.push(line, text);
            while self.block.exceeds(2 * WINDOW) {
                self.block.pop_front();
            }
        }
    }
}
