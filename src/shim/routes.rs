//! Decides which of the program's streams go through us, and how each is bounded.
//!
//! A stream that nothing needs to see goes to our caller directly. That costs no copy, and the
//! program still sees a terminal as one.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::process::Command;

use super::pipe::Pipe;
use super::record::Recorder;
use super::summary::Summary;
use super::temp_dir::PathWatch;
use super::{STDERR, STDOUT};
use crate::bound::{Name, Stream};
use crate::config::{ArchiveSettings, ProgramPolicy, Treatment};
use crate::sys::pipe::{is_same_file, is_unwritable, resize_pipe};

/// The program must not wait while the summary is rewritten. This is 20 ms at 50 MB/s.
const SUMMARY_PIPE_BYTES: i32 = 1 << 20;

pub struct Routes<'a> {
    /// Our own stdout and stderr.
    outputs: [BorrowedFd<'a>; 2],
    /// `None` for a stream that needs no pipe of its own.
    pub pipes: [Option<Pipe<'a>>; 2],
    /// Whether stderr shares the pipe of stdout, which is the only way to keep their order.
    is_merged: bool,
    pub summary: Option<Summary>,
    /// It sees stdout.
    pub path_watch: Option<PathWatch>,
    /// Our stderr stays open after the program's has closed, for an error of our own.
    pub keeps_stderr: bool,
}

impl<'a> Routes<'a> {
    pub fn new(
        policy: &ProgramPolicy,
        outputs: [BorrowedFd<'a>; 2],
        summary: Option<Summary>,
    ) -> Self {
        let mut routes = Routes {
            outputs,
            pipes: [None, None],
            is_merged: false,
            summary,
            path_watch: None,
            keeps_stderr: false,
        };
        if let Some(summary) = &routes.summary {
            routes.is_merged = !summary.needs_streams_apart() && routes.share_a_file();
            routes.add_pipe(STDOUT, None);
            if !routes.is_merged {
                routes.add_pipe(STDERR, None);
            }
        } else if [policy.stdout, policy.stderr] != [Treatment::Pass; 2] {
            routes.add_bounded_pipes(policy);
        }
        routes
    }

    /// Whether the caller gets both streams as one text, as after `2>&1`.
    fn share_a_file(&self) -> bool {
        let [stdout, stderr] = self.outputs;
        is_same_file(stdout, stderr) && !is_unwritable(stdout) && !is_unwritable(stderr)
    }

    fn add_bounded_pipes(&mut self, policy: &ProgramPolicy) {
        self.is_merged = self.share_a_file();
        if self.is_merged && policy.stderr == Treatment::Pass {
            return;
        }
        if let Some(stream) = stream(policy, policy.stdout) {
            let stream = stream
                .awaiting(policy.await_line.as_deref())
                .keeping_first_line(policy.keep_first_line && self.is_merged);
            self.add_pipe(STDOUT, Some(stream));
        }
        if !self.is_merged
            && let Some(stream) = stream(policy, policy.stderr)
        {
            let stream = stream.keeping_first_line(policy.keep_first_line);
            self.add_pipe(STDERR, Some(stream));
        }
    }

    fn add_pipe(&mut self, index: usize, stream: Option<Stream>) {
        // The program gets a broken descriptor itself, and fails on it in its own way.
        if !is_unwritable(self.outputs[index]) {
            self.pipes[index] = Some(Pipe::new(self.outputs[index], stream));
        }
    }

    /// Has the archive keep all of each stream that is cut.
    pub fn record(&mut self, archive: &'a ArchiveSettings, program: &'a str) {
        for (pipe, stream) in self.pipes.iter_mut().zip(["stdout", "stderr"]) {
            if let Some(pipe) = pipe {
                pipe.recorder = Some(Recorder::new(archive, program, stream));
            }
        }
    }

    /// Has stdout watched for a path below `dir`. Not under `2>&1`: that makes it a log, and a log
    /// names temporary files that nobody needs.
    pub fn watch_for_paths_in(&mut self, dir: &Path) {
        if is_same_file(self.outputs[STDOUT], self.outputs[STDERR]) {
            return;
        }
        self.path_watch = Some(PathWatch::new(dir));
        if self.pipes[STDOUT].is_none() {
            self.add_pipe(STDOUT, None);
        }
    }

    /// Whether the program writes to our caller directly.
    pub fn are_direct(&self) -> bool {
        self.pipes.iter().all(Option::is_none)
    }

    /// Makes the pipes, and gives `command` their write ends.
    pub fn connect(&mut self, command: &mut Command) -> io::Result<()> {
        for (index, pipe) in self.pipes.iter_mut().enumerate() {
            let Some(pipe) = pipe else { continue };
            let (reader, writer) = io::pipe()?;
            if self.summary.is_some() {
                resize_pipe(reader.as_fd(), SUMMARY_PIPE_BYTES);
            }
            pipe.from = Some(reader);
            match index {
                STDOUT if self.is_merged => command.stderr(writer.try_clone()?).stdout(writer),
                STDOUT => command.stdout(writer),
                _ => command.stderr(writer),
            };
        }
        Ok(())
    }
}

fn stream(policy: &ProgramPolicy, treatment: Treatment) -> Option<Stream> {
    let name = match treatment {
        Treatment::Pass => return None,
        Treatment::Log => Name::ForcedLog,
        Treatment::Auto => Name::Other,
    };
    Some(Stream::new(
        name,
        policy.budget,
        policy.compact,
        policy.live_bytes,
    ))
}
