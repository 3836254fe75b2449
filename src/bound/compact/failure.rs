//! The last failure as a block: the lines that lead up to the verdict that a run failed.

use std::ops::Range;

use super::marks::clip;
use super::queue::{Line, LineQueue};
use super::severity::{Reading, Severity, Verdict};
use super::worth::worth;
use crate::bound::Budget;

/// How much is held of the lines since the last verdict. The block holds twice as much.
const WINDOW: usize = 64 << 10;
/// Some tools explain their verdict in the lines after it.
const EPILOGUE: usize = 48;
/// After so many more errors, or lines, a run has gone on despite a tool's verdict.
const WENT_ON_ERRORS: usize = 10;
const WENT_ON_LINES: usize = 2000;
/// What has outlived so many verdicts is a service. For it, a few more lines mean that it went on.
const ROUTINE: usize = 3;

/// Collects the block while the input passes.
#[derive(Clone, Default)]
pub struct Window {
    block: LineQueue,
    since: LineQueue,
    verdict: Option<Verdict>,
    /// The numbers of the last command that was echoed, and of the last before the verdict.
    command: u64,
    failed_command: u64,
    lines_since: usize,
    errors_since: usize,
    /// How many verdicts had more than an epilogue after them.
    outlived: usize,
}

#[derive(Default)]
pub struct Failure {
    /// The lines of the block that are worth showing, the best for their size first.
    pub lines: Vec<(Line, Box<[u8]>)>,
    /// The numbers of the lines from the command that failed to the end of the block.
    pub span: Range<u64>,
    /// The verdict that ended the run, unless there is none or the run went on.
    pub verdict: Option<Verdict>,
}

impl Window {
    pub fn push(&mut self, line: Line, text: &[u8]) {
        self.since.push(line, text);
        self.lines_since += 1;
        if line.reading.is_command {
            self.command = line.number;
        }
        if line.reading.verdict.is_some() && line.reading.verdict >= self.verdict {
            self.outlived += usize::from(self.verdict.is_some() && self.lines_since > EPILOGUE);
            self.verdict = line.reading.verdict;
            self.failed_command = self.command;
            self.lines_since = 0;
            self.errors_since = 0;
            self.extend_block();
        } else if self.verdict == Some(Verdict::Run) && self.lines_since <= EPILOGUE {
            self.extend_block();
        } else {
            self.errors_since += usize::from(line.reading.is_error());
            while self.since.exceeds(WINDOW) {
                self.since.pop_front();
            }
        }
    }

    pub fn memory(&self) -> usize {
        self.block.memory() + self.since.memory()
    }

    /// `tail` is the number of the first line that a plain tail would keep.
    pub fn finish(mut self, tail: u64, budget: Budget) -> Failure {
        let is_job = self.verdict == Some(Verdict::Job);
        let went_on = self.errors_since >= WENT_ON_ERRORS
            || self.lines_since >= WENT_ON_LINES
            || self.outlived >= ROUTINE && self.lines_since > EPILOGUE / 4;
        let verdict = self.verdict.filter(|_| is_job || !went_on);
        // A crash has no verdict. The output ends soon after it, or a tool quotes it late.
        let mut since = self.since.lines.iter().rev().map(|line| line.reading);
        let crashed = since.clone().take(EPILOGUE).any(Reading::is_error)
            || verdict.is_some() && since.any(|it| it.severity == Some(Severity::Error));
        if crashed && !is_job {
            self.extend_block();
        }
        let lines: Vec<_> = self.block.iter().collect();
        let mut ranked = Vec::new();
        for (worth, &(line, text)) in worth(&lines).into_iter().zip(&lines) {
            // What a plain tail has is given up only for something clearly better.
            let in_tail = line.number >= tail;
            let worth = if in_tail { 2.0 * worth } else { worth };
            let width = match in_tail || line.reading.is_error() {
                true => budget.limit / 4,
                false => budget.limit / 16,
            };
            let text = clip(text, width.max(256), budget.notice);
            if worth > 0.0 {
                // A long line costs more, but it also says more.
                let size = (text.len() as f32 + 40.0).sqrt();
                ranked.push((worth / size, (line, text.into())));
            }
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        Failure {
            lines: ranked.into_iter().map(|(_, line)| line).collect(),
            span: self.failed_command..lines.last().map_or(u64::MAX, |(line, _)| line.number + 1),
            verdict,
        }
    }

    fn extend_block(&mut self) {
        while let Some((line, text)) = self.since.pop_front() {
            self.block.push(line, text);
            while self.block.exceeds(2 * WINDOW) {
                self.block.pop_front();
            }
        }
    }
}
