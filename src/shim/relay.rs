//! One run of the program, with its stdout and stderr relayed to ours.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::pipe::Pipe;
use super::routes::Routes;
use crate::report::shims::ShimReport;
use crate::sys::child::{self, Running};

const PIECE: usize = 256 << 10;
/// How long the program's own children may keep its output open before we end without them.
const LINGER: Duration = Duration::from_millis(250);
/// How long a program has to end after a request to stop. Then its output is written out, since
/// the next signal may be SIGKILL.
const GRACE: Duration = Duration::from_millis(50);

pub struct Relay<'a> {
    running: Running,
    /// Stdout and stderr. `None` for one that the program writes to directly, or through the other.
    pipes: [Option<Pipe<'a>>; 2],
    retryable: bool,
    /// What replaces a descriptor that we are done with. Else its peer would not see it close.
    nothing: Option<File>,
    /// How many of stdin, stdout and stderr it has replaced.
    replaced: usize,
    release_at: Option<Instant>,
    buffer: Vec<u8>,
}

impl<'a> Relay<'a> {
    pub fn start(mut command: Command, routes: Routes<'a>) -> io::Result<Relay<'a>> {
        let retryable = routes.retryable;
        let pipes = routes.connect(&mut command)?;
        let running = child::spawn(&mut command)?;
        // It holds the pipes' write ends.
        drop(command);
        let mut relay = Relay {
            running,
            pipes,
            retryable,
            nothing: File::options()
                .read(true)
                .write(true)
                .open("/dev/null")
                .ok(),
            replaced: 0,
            release_at: None,
            buffer: vec![0; PIECE],
        };
        if !retryable {
            child::close_inherited();
        }
        relay.close_unneeded();
        Ok(relay)
    }

    /// Relays until the program has ended, or for `timeout`.
    pub fn wait(&mut self, timeout: Option<Duration>) -> io::Result<Option<ExitStatus>> {
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        while deadline.is_none_or(|deadline| Instant::now() < deadline) {
            if let Some(status) = self.pump(deadline)? {
                self.collect_rest()?;
                return Ok(Some(status));
            }
        }
        Ok(None)
    }

    /// All that the program itself wrote is in the pipes by now, however slow our reader is.
    fn collect_rest(&mut self) -> io::Result<()> {
        for pipe in self.pipes.iter_mut().flatten() {
            pipe.drain(&mut self.buffer);
        }
        let ended = Instant::now();
        let linger = || child::stop_signal().map_or(LINGER, |_| GRACE);
        while self.is_open() && ended.elapsed() < linger() {
            self.release_at = None;
            self.pump(Some(ended + linger()))?;
        }
        self.each_pipe(Pipe::flush);
        Ok(())
    }

    /// What the caller has not seen of stdout and of stderr, if the attempt can be taken back.
    pub fn held(&self) -> [&[u8]; 2] {
        self.pipes.each_ref().map(|pipe| {
            let held = pipe.as_ref().and_then(|pipe| pipe.to.held.as_deref());
            held.unwrap_or_default()
        })
    }

    pub fn can_be_taken_back(&self) -> bool {
        let is_unseen = |pipe: &Pipe| pipe.to.held.is_some();
        self.retryable && child::stop_signal().is_none() && self.pipes[0].iter().all(is_unseen)
    }

    /// Hands the attempt's output to the caller and `report` to the daemon, and ends as the
    /// program did.
    pub fn finish(
        mut self,
        status: ExitStatus,
        mut report: ShimReport,
        listen: SocketAddr,
    ) -> io::Result<ExitCode> {
        self.retryable = false;
        self.each_pipe(Pipe::commit);
        self.each_pipe(|pipe| pipe.account(&mut report));
        report.send(listen);
        // Without us, whatever the program left running could go on writing. A copy of us stays.
        if self.is_open() && child::detach()? {
            child::close_inherited();
            while self.is_open() {
                self.pump(None)?;
            }
            let mut late = ShimReport::of_more(&report.program);
            self.each_pipe(|pipe| pipe.account(&mut late));
            late.send(listen);
            return Ok(ExitCode::SUCCESS);
        }
        // Output that was lost on our side must not pass for a success.
        let lost = self.pipes[0].take().and_then(|pipe| pipe.failure);
        match (lost.filter(|_| status.success()), child::stop_signal()) {
            (Some(error), Some(signal)) if error.kind() == io::ErrorKind::TimedOut => {
                child::die_by(signal)
            }
            (Some(error), _) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(child::end_as(status)),
        }
    }

    fn each_pipe(&mut self, action: impl FnMut(&mut Pipe<'a>)) {
        self.pipes.iter_mut().flatten().for_each(action);
    }

    fn is_open(&self) -> bool {
        self.pipes.iter().flatten().any(|pipe| pipe.from.is_some())
    }

    /// Waits for one round of events, and acts on them. Returns the program's status if it is new.
    fn pump(&mut self, deadline: Option<Instant>) -> io::Result<Option<ExitStatus>> {
        if child::take_stop_request() {
            self.release_at.get_or_insert(Instant::now() + GRACE);
        }
        let deadline = deadline.into_iter().chain(self.release_at).min();
        let (has_news, events) = self.poll(deadline)?;
        for (pipe, (is_readable, reader_has_gone)) in self.pipes.iter_mut().zip(events) {
            match pipe {
                Some(pipe) if reader_has_gone => pipe.fail(io::ErrorKind::BrokenPipe.into()),
                Some(pipe) if is_readable => _ = pipe.read(&mut self.buffer),
                _ => {}
            }
        }
        if has_news && let Some(status) = self.running.status()? {
            return Ok(Some(status));
        }
        if self
            .release_at
            .take_if(|at| *at <= Instant::now())
            .is_some()
        {
            for pipe in self.pipes.iter_mut().flatten() {
                pipe.drain(&mut self.buffer);
                pipe.release();
            }
        }
        self.close_unneeded();
        Ok(None)
    }

    /// Whether a signal came, and for each pipe whether it is readable and whether our reader left.
    fn poll(&self, deadline: Option<Instant>) -> io::Result<(bool, [(bool, bool); 2])> {
        let open = self.pipes.each_ref().map(|pipe| {
            let pipe = pipe.as_ref()?;
            Some((pipe.from.as_ref()?.as_fd(), pipe.to.fd))
        });
        let mut polled = vec![PollFd::new(self.running.news(), PollFlags::POLLIN)];
        for &(from, to) in open.iter().flatten() {
            polled.push(PollFd::new(from, PollFlags::POLLIN));
            // With no event asked for, `poll` reports only an error or a hangup.
            polled.push(PollFd::new(to, PollFlags::empty()));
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
        let mut events = polled.iter().map(|fd| fd.any().unwrap_or(true));
        let mut next = || events.next() == Some(true);
        let has_news = next();
        let events = open.map(|pipe| pipe.map_or((false, false), |_| (next(), next())));
        Ok((has_news, events))
    }

    /// Closes our stdin, stdout and stderr as soon as only the program needs them. Stderr is last,
    /// since a failure of stdout is told there.
    fn close_unneeded(&mut self) {
        let Some(nothing) = self.nothing.as_ref().filter(|_| !self.retryable) else {
            return;
        };
        let is_done = |index: usize| self.pipes[index].iter().all(Pipe::is_done);
        loop {
            let _ = match self.replaced {
                0 => dup2_stdin(nothing),
                1 if is_done(0) => dup2_stdout(nothing),
                2 if is_done(1) => dup2_stderr(nothing),
                _ => return,
            };
            self.replaced += 1;
        }
    }
}
