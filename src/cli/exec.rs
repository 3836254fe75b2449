//! `tailbound exec` and the shims: a program with bounded stdout and stderr.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{AccessFlags, access};

use crate::bound::{Name, Notice, Stream};
use crate::config::Settings;
use crate::display;
use crate::volume::{self, Running, Stat, Type};

const PIECE: usize = 256 << 10;
/// How long the child's own children may keep its output open before we end without them.
const LINGER: Duration = Duration::from_millis(250);

pub fn run(settings: &Settings, words: &[OsString]) -> ExitCode {
    let (program, arguments) = words.split_first().expect("a required argument");
    let is_path = program.as_encoded_bytes().contains(&b'/');
    let real = if is_path {
        Some(program.into())
    } else {
        on_path(program).find(|path| !is_tailbound(path, program))
    };
    launch(settings, real, program, arguments)
}

/// The real program is the first one behind this shim on `PATH`. One before it may be what called us.
pub fn shim(settings: &Settings, name: &OsStr, arguments: &[OsString]) -> ExitCode {
    let candidates: Vec<PathBuf> = on_path(name).collect();
    let behind = candidates
        .iter()
        .position(|path| is_this_binary(path))
        .map_or(0, |own| own + 1);
    let real = candidates
        .into_iter()
        .skip(behind)
        .find(|path| !is_tailbound(path, name));
    launch(settings, real, name, arguments)
}

fn on_path(name: &OsStr) -> impl Iterator<Item = PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let candidates: Vec<PathBuf> = std::env::split_paths(&path)
        .map(|dir| Path::new(".").join(dir).join(name))
        .collect();
    candidates.into_iter().filter(|path| {
        access(path, AccessFlags::X_OK).is_ok()
            && Stat::of_path(path).is_ok_and(|stat| stat.kind == Type::File)
    })
}

fn is_this_binary(path: &Path) -> bool {
    let id = |path: &Path| Stat::of_path(path).ok().map(|stat| stat.id);
    id(path).is_some_and(|id_of_path| id(Path::new("/proc/self/exe")) == Some(id_of_path))
}

/// Whether `path` is a shim: of this installation, of another, or of a newer one in its place.
fn is_tailbound(path: &Path, name: &OsStr) -> bool {
    let links_to_us = || {
        std::fs::read_link(path)
            .is_ok_and(|target| target.file_name().is_some_and(super::is_own_name))
    };
    !super::is_own_name(name) && (is_this_binary(path) || links_to_us())
}

fn launch(
    settings: &Settings,
    real: Option<PathBuf>,
    program: &OsStr,
    arguments: &[OsString],
) -> ExitCode {
    let fail = |code, why: String| {
        super::say(format!(
            "tailbound: cannot run {}: {why}",
            display::name(program)
        ));
        ExitCode::from(code)
    };
    let Some(real) = real else {
        return fail(127, "it is not on PATH, other than as a shim".into());
    };
    let mut command = Command::new(real);
    command
        .arg0(program)
        .args(arguments)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let running = match volume::spawn(&mut command) {
        Ok(running) => running,
        Err(error) => {
            return fail(
                if error.kind() == io::ErrorKind::NotFound {
                    127
                } else {
                    126
                },
                error.to_string(),
            );
        }
    };
    let is_text = settings.program_policy(program).stdout == crate::config::Treatment::Log;
    relay(
        settings,
        running,
        if is_text { Name::Log } else { Name::Other },
    )
    .unwrap_or_else(|error| fail(1, error.to_string()))
}

fn relay(settings: &Settings, mut running: Running, stdout_name: Name) -> io::Result<ExitCode> {
    let (stdout, stderr) = (io::stdout(), io::stderr());
    let pipe = |from: Option<OwnedFd>, to, name| Pipe {
        from: from.map(Into::into),
        to: Out(to),
        stream: Stream::new(
            name,
            settings.budget(Notice::Text),
            settings.compact,
            settings.exec_live_bytes,
        ),
        failure: None,
    };
    let mut pipes = [
        pipe(
            running.child.stdout.take().map(Into::into),
            stdout.as_fd(),
            stdout_name,
        ),
        pipe(
            running.child.stderr.take().map(Into::into),
            stderr.as_fd(),
            Name::Log,
        ),
    ];
    let mut buffer = vec![0; PIECE];
    let status = loop {
        if pump(
            &mut pipes,
            &mut buffer,
            Some(running.news()),
            PollTimeout::NONE,
        )? && let Some(status) = running.status()?
        {
            break status;
        }
    };
    let is_open = |pipes: &[Pipe]| pipes.iter().any(|pipe| pipe.from.is_some());
    // All that the child itself wrote is in the pipes by now, however slow our reader is.
    pipes.iter_mut().for_each(|pipe| pipe.drain(&mut buffer));
    let ended = Instant::now();
    while let Some(left) = LINGER
        .checked_sub(ended.elapsed())
        .filter(|_| is_open(&pipes))
    {
        pump(
            &mut pipes,
            &mut buffer,
            None,
            left.try_into().unwrap_or(PollTimeout::ZERO),
        )?;
    }
    pipes.iter_mut().for_each(Pipe::flush);
    // Without us, whatever the child left running could go on writing. A copy of us sees to that.
    if is_open(&pipes) && volume::detach()? {
        while is_open(&pipes) {
            pump(&mut pipes, &mut buffer, None, PollTimeout::NONE)?;
        }
        pipes.iter_mut().for_each(Pipe::flush);
        return Ok(ExitCode::SUCCESS);
    }
    // Output that was lost on our side must not pass for a success.
    let lost = pipes[0]
        .failure
        .take()
        .filter(|error| status.success() && error.kind() != io::ErrorKind::BrokenPipe);
    lost.map_or_else(|| Ok(volume::end_as(status)), Err)
}

/// Moves what is ready, and returns whether `news` is readable.
fn pump(
    pipes: &mut [Pipe; 2],
    buffer: &mut [u8],
    news: Option<BorrowedFd>,
    timeout: PollTimeout,
) -> io::Result<bool> {
    let sources = [
        pipes[0].from.as_ref().map(AsFd::as_fd),
        pipes[1].from.as_ref().map(AsFd::as_fd),
        news,
    ];
    let mut polled: Vec<PollFd> = sources
        .iter()
        .flatten()
        .map(|fd| PollFd::new(*fd, PollFlags::POLLIN))
        .collect();
    match poll(&mut polled, timeout) {
        Err(Errno::EINTR) => return Ok(false),
        result => result?,
    };
    let mut events = polled.iter().map(|fd| fd.any().unwrap_or(true));
    let ready = sources.map(|source| source.is_some() && events.next() == Some(true));
    for (pipe, _) in pipes.iter_mut().zip(ready).filter(|(_, ready)| *ready) {
        pipe.read(buffer);
    }
    Ok(ready[2])
}

struct Pipe<'a> {
    from: Option<io::PipeReader>,
    to: Out<'a>,
    stream: Stream,
    failure: Option<io::Error>,
}

impl Pipe<'_> {
    /// Returns how much was read.
    fn read(&mut self, buffer: &mut [u8]) -> usize {
        let Some(from) = &mut self.from else { return 0 };
        let moved = from.read(buffer).and_then(|count| {
            // Only a pipe that was full is worth the memory of a larger one.
            if count == 64 << 10 {
                volume::enlarge_pipe(from.as_fd());
            }
            self.stream
                .push(&buffer[..count], &mut self.to)
                .map(|()| count)
        });
        match moved {
            Ok(count @ 1..) => return count,
            Ok(0) => {}
            Err(error) => self.failure = Some(error),
        }
        // If our reader has gone, this lets the child find out as it would have.
        self.from = None;
        0
    }

    /// Reads what the pipe holds now, and no more.
    fn drain(&mut self, buffer: &mut [u8]) {
        let mut left = self
            .from
            .as_ref()
            .map_or(0, |from| volume::pipe_backlog(from.as_fd()));
        while left > 0 && self.from.is_some() {
            left = left.saturating_sub(self.read(buffer));
        }
    }

    fn flush(&mut self) {
        if self.failure.is_none() {
            self.failure = self.stream.flush(&mut self.to).err();
        }
    }
}

/// An inherited descriptor, unbuffered. Its owner may have made it non-blocking.
struct Out<'a>(BorrowedFd<'a>);

impl Write for Out<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match nix::unistd::write(self.0, bytes) {
                Err(Errno::EAGAIN) => {
                    _ = poll(
                        &mut [PollFd::new(self.0, PollFlags::POLLOUT)],
                        PollTimeout::NONE,
                    )
                }
                written => return Ok(written?),
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
