//! Moves the program's stdout and stderr to ours, until it has ended.
//!
//! One thread polls both pipes, and blocks while it writes. So a slow reader slows the program, as
//! it would without us, and memory stays bounded.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::pipe::Pipe;
use super::routes::Routes;
use super::summary::Summary;
use super::{Failure, STDERR, STDOUT};
use crate::report::shims::ShimReport;
use crate::sys::Ended;
use crate::sys::child::{self, Keeper, Running};

const BUFFER_BYTES: usize = 64 << 10;
/// How long the program's own children may keep its output open before we end without them.
const LINGER_TIMEOUT: Duration = Duration::from_millis(250);
/// How long a program has to end after a request to stop. Then what is held is written out, since
/// a SIGKILL for the whole container may follow.
const STOP_TIMEOUT: Duration = Duration::from_millis(50);
/// A program that writes nothing for this long may have answered, and its caller may be waiting.
const QUIET_TIMEOUT: Duration = Duration::from_millis(100);

pub struct Relay<'a> {
    pub program: Running,
    routes: Routes<'a>,
    /// `/dev/null`. It replaces each descriptor that we are done with, so that its peer sees the end.
    null: Option<File>,
    /// How many of stdin, stdout and stderr it has replaced.
    replaced: usize,
    /// When to write out what is held, after a request to stop.
    release_at: Option<Instant>,
    /// When stdout counts as quiet, unless more comes.
    quiet_at: Option<Instant>,
    buffer: Vec<u8>,
}

/// What `poll` says of one pipe.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PipeEvent {
    None,
    Readable,
    OurReaderLeft,
}

impl<'a> Relay<'a> {
    pub fn start(keeper: Keeper, mut command: Command, mut routes: Routes<'a>) -> io::Result<Self> {
        routes.connect(&mut command)?;
        let program = keeper.spawn(&mut command)?;
        // It holds the pipes' write ends.
        drop(command);
        child::close_inherited();
        let null = File::options().read(true).write(true).open("/dev/null");
        let mut relay = Relay {
            program,
            routes,
            null: null.ok(),
            replaced: 0,
            release_at: None,
            quiet_at: None,
            buffer: vec![0; BUFFER_BYTES],
        };
        relay.close_finished_outputs();
        Ok(relay)
    }

    /// Relays until the program has ended, or for `timeout`.
    pub fn wait(&mut self, timeout: Duration) -> io::Result<Option<Ended>> {
        let deadline = Instant::now() + timeout;
        while Instant::now() < deadline {
            if let Some(exit) = self.pump(Some(deadline))? {
                return Ok(Some(exit));
            }
        }
        Ok(None)
    }

    /// After the program's end: takes what its pipes hold, and writes out all that we hold.
    pub fn collect_rest(&mut self) -> io::Result<()> {
        self.drain();
        let ended = Instant::now();
        let timeout = || child::stop_signal().map_or(LINGER_TIMEOUT, |_| STOP_TIMEOUT);
        while self.is_open() && ended.elapsed() < timeout() {
            self.release_at = None;
            self.pump(Some(ended + timeout()))?;
        }
        self.flush();
        Ok(())
    }

    /// We have nothing more to say ourselves, so the caller may see the end of each finished stream.
    pub fn let_go_of_outputs(&mut self) {
        self.routes.keeps_stderr = false;
        self.close_finished_outputs();
    }

    /// Relays until the last process that the program left has closed its output.
    pub fn relay_to_end(&mut self) -> io::Result<()> {
        while self.is_open() {
            self.pump(None)?;
        }
        self.flush();
        Ok(())
    }

    /// Completes the archive's copies, and adds what was cut to `report`.
    pub fn account(&mut self, report: &mut ShimReport) {
        self.pipes().for_each(|pipe| pipe.account(report));
    }

    /// Whether a process can still write to one of the pipes.
    pub fn is_open(&self) -> bool {
        let mut pipes = self.routes.pipes.iter().flatten();
        pipes.any(|pipe| pipe.from.is_some())
    }

    /// See [`Routes::watch_for_paths_in`].
    pub fn stdout_names_a_path(&self) -> bool {
        let watch = self.routes.path_watch.as_ref();
        watch.is_some_and(|watch| watch.has_seen)
    }

    /// Ends as the program did, unless we lost some of its stdout: that must not pass for a success.
    pub fn end_as(mut self, status: ExitStatus) -> Result<ExitCode, Failure> {
        if status.success()
            && let Some(error) = self.routes.pipes[STDOUT].take().and_then(|it| it.failure)
        {
            match (error.kind(), child::stop_signal()) {
                (io::ErrorKind::BrokenPipe, _) => {}
                (io::ErrorKind::TimedOut, Some(signal)) => child::die_by(signal),
                _ => return Err(Failure::Relay(error)),
            }
        }
        Ok(child::end_as(status))
    }

    /// Closes our stdin, stdout and stderr as soon as only the program needs them. Stderr is last,
    /// since a failure of stdout is told there.
    fn close_finished_outputs(&mut self) {
        let Some(null) = &self.null else { return };
        let is_done = |index: usize| self.routes.pipes[index].iter().all(Pipe::is_done);
        loop {
            let _ = match self.replaced {
                0 => dup2_stdin(null),
                1 if is_done(STDOUT) => dup2_stdout(null),
                2 if is_done(STDERR) && !self.routes.keeps_stderr => dup2_stderr(null),
                _ => return,
            };
            self.replaced += 1;
        }
    }

    fn pipes(&mut self) -> impl Iterator<Item = &mut Pipe<'a>> {
        self.routes.pipes.iter_mut().flatten()
    }

    fn flush(&mut self) {
        // The summary is first, since a stalled reader can block the pipes.
        if let Some(summary) = &mut self.routes.summary {
            summary.write();
        }
        self.pipes().for_each(Pipe::flush);
    }

    /// Moves one piece of a stream, and returns its length.
    fn move_piece(&mut self, index: usize) -> usize {
        let Some(pipe) = &mut self.routes.pipes[index] else {
            return 0;
        };
        let count = pipe.move_piece(&mut self.buffer);
        let piece = &self.buffer[..count];
        if let Some(summary) = &mut self.routes.summary {
            summary.push(index, piece);
        }
        if index == STDOUT {
            self.quiet_at = Some(Instant::now() + QUIET_TIMEOUT);
            if let Some(watch) = &mut self.routes.path_watch {
                watch.push(piece);
            }
        }
        count
    }

    /// Moves what the pipes hold now, and no more.
    fn drain(&mut self) {
        for index in [STDOUT, STDERR] {
            let backlog =
                |relay: &Self| relay.routes.pipes[index].as_ref().map_or(0, Pipe::backlog);
            let mut left = backlog(self);
            while left > 0 && backlog(self) > 0 {
                left = left.saturating_sub(self.move_piece(index));
            }
        }
    }

    /// Waits for one round of events, and acts on them. Returns the program's exit if it is new.
    fn pump(&mut self, deadline: Option<Instant>) -> io::Result<Option<Ended>> {
        if child::take_stop_request() {
            self.release_at.get_or_insert(Instant::now() + STOP_TIMEOUT);
        }
        let summary_due = self.routes.summary.as_ref().and_then(Summary::due);
        let deadlines = [deadline, self.release_at, self.quiet_at, summary_due];
        let (was_signalled, events) = self.poll(deadlines.into_iter().flatten().min())?;
        for (index, event) in events.into_iter().enumerate() {
            if event == PipeEvent::Readable {
                self.move_piece(index);
            } else if event == PipeEvent::OurReaderLeft
                && let Some(pipe) = &mut self.routes.pipes[index]
            {
                pipe.fail(io::ErrorKind::BrokenPipe.into());
            }
        }
        if was_signalled && let Some(exit) = self.program.exit()? {
            return Ok(Some(exit));
        }
        let now = Instant::now();
        if let Some(summary) = &mut self.routes.summary
            && summary.due().is_some_and(|due| due <= now)
        {
            summary.write();
        }
        if self.quiet_at.take_if(|at| *at <= now).is_some()
            && let Some(stdout) = &mut self.routes.pipes[STDOUT]
            && stdout.backlog() == 0
        {
            stdout.pass_answer();
        }
        if self.release_at.take_if(|at| *at <= now).is_some() {
            self.drain();
            self.pipes().for_each(Pipe::release);
        }
        self.close_finished_outputs();
        Ok(None)
    }

    /// Returns whether a signal came, and the event of each pipe.
    fn poll(&self, deadline: Option<Instant>) -> io::Result<(bool, [PipeEvent; 2])> {
        let mut polled = vec![PollFd::new(self.program.wakeup(), PollFlags::POLLIN)];
        let mut open = Vec::new();
        for (index, pipe) in self.routes.pipes.iter().enumerate() {
            if let Some(pipe) = pipe
                && let Some(from) = &pipe.from
            {
                open.push(index);
                polled.push(PollFd::new(from.as_fd(), PollFlags::POLLIN));
                // With no event asked for, `poll` reports only an error or a hangup.
                polled.push(PollFd::new(pipe.to.0, PollFlags::empty()));
            }
        }
        let timeout = deadline.map_or(PollTimeout::NONE, |deadline| {
            let left = deadline.saturating_duration_since(Instant::now());
            let rounded_up = left + Duration::from_micros(999);
            rounded_up.try_into().unwrap_or(PollTimeout::MAX)
        });
        match poll(&mut polled, timeout) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let has_event = |fd: &PollFd| fd.any().unwrap_or(true);
        let mut events = [PipeEvent::None; 2];
        for (index, ends) in open.into_iter().zip(polled[1..].chunks(2)) {
            if has_event(&ends[1]) {
                events[index] = PipeEvent::OurReaderLeft;
            } else if has_event(&ends[0]) {
                events[index] = PipeEvent::Readable;
            }
        }
        Ok((has_event(&polled[0]), events))
    }
}
