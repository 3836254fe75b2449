//! Which of the program's streams go through us, and how each is bounded.

use std::io;
use std::os::fd::BorrowedFd;
use std::process::Command;

use super::output::Output;
use super::pipe::Pipe;
use super::record::Recorder;
use crate::bound::{Name, Stream};
use crate::config::{ArchiveSettings, ProgramPolicy, Treatment};
use crate::sys::pipe::{is_same_file, is_unwritable};

pub struct Routes<'a> {
    /// Stdout and stderr. `None` for one that needs no pipe of its own.
    pipes: [Option<Pipe<'a>>; 2],
    /// Whether stderr shares the pipe of stdout, which is the only way to keep their order.
    merged: bool,
    /// Whether output is held, so that the attempt can be taken back.
    pub retryable: bool,
}

impl<'a> Routes<'a> {
    /// `outputs` are our stdout and stderr.
    pub fn new(policy: &ProgramPolicy, outputs: [BorrowedFd<'a>; 2], retryable: bool) -> Self {
        // The program gets such a descriptor itself, and fails on it in its own way.
        let is_broken = outputs.map(is_unwritable);
        let merged = is_broken == [false; 2] && is_same_file(outputs[0], outputs[1]);
        let mut treatments = [policy.stdout, policy.stderr];
        if merged && policy.stderr == Treatment::Pass {
            treatments[0] = Treatment::Pass;
        }
        let pipes = [0, 1].map(|index| {
            let awaited = policy.await_line.as_deref().filter(|_| index == 0);
            let keep_first_line = policy.keep_first_line && (merged || index == 1);
            let stream = stream(policy, treatments[index])
                .map(|stream| stream.awaiting(awaited).keeping_first_line(keep_first_line));
            let has_own_pipe = !(is_broken[index] || merged && index == 1);
            (has_own_pipe && (retryable || stream.is_some())).then(|| Pipe {
                from: None,
                stream,
                recorder: None,
                to: Output {
                    fd: outputs[index],
                    held: retryable.then(Vec::new),
                },
                failure: None,
            })
        });
        Routes {
            pipes,
            merged,
            retryable,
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

    /// Whether the program writes to our caller directly.
    pub fn are_direct(&self) -> bool {
        self.pipes.iter().all(Option::is_none)
    }

    /// Makes the pipes, and gives `command` their write ends.
    pub fn connect(mut self, command: &mut Command) -> io::Result<[Option<Pipe<'a>>; 2]> {
        for (index, pipe) in self.pipes.iter_mut().enumerate() {
            let Some(pipe) = pipe else { continue };
            let (reader, writer) = io::pipe()?;
            pipe.from = Some(reader);
            match index {
                0 if self.merged => command.stderr(writer.try_clone()?).stdout(writer),
                0 => command.stdout(writer),
                _ => command.stderr(writer),
            };
        }
        Ok(self.pipes)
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
