//! Opens and reads the file or stdin of `bound` and `submit`.
//!
//! A daemon may be cutting the same file. The reader holds a lock against that, so it may have to
//! wait for the daemon, but it never sees half of a cut.

use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::bound::{Fitted, Fitter, MAX_DOCUMENT, Name, Notice, Verdict, is_stream_name};
use crate::config::{Policy, Settings};
use crate::display;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::sys::{Dir, File, InodeLock, Interrupted, PathFd, Stat, Type, enlarge_pipe};

/// Larger reads are slower: they keep the pipe's writer waiting, and leave the processor's cache.
const READ_SIZE: usize = 64 << 10;
/// How long a daemon gets to finish with the file. It needs milliseconds, unless it is frozen.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Source {
    file: std::fs::File,
    label: String,
    pub name: Name,
    pub is_stdin: bool,
    /// It is stdin, or its name or `INCLUDE` says that it holds a program's output.
    pub is_stream: bool,
    /// By its name alone: JSON Lines stay so when a rule says that they are a log.
    pub notice: Notice,
    pub policy: Policy,
    /// Set for a regular file, which can be read at any offset.
    pub seekable: Option<Seekable>,
}

pub struct Seekable {
    pub file: File,
    pub size: u64,
    pub interrupted: Option<Interrupted>,
    /// Keeps a daemon from cutting the file while we read it.
    _lock: Option<InodeLock>,
}

impl Source {
    pub fn open(settings: &Settings, path: Option<&Path>) -> Result<Source> {
        let path = path.filter(|path| *path != Path::new("-"));
        let label = path.map_or("stdin".into(), display::name);
        let opened = path.map_or_else(
            || io::stdin().as_fd().try_clone_to_owned().map(Into::into),
            std::fs::File::open,
        );
        let mut file = opened.context(format!("open {label}"))?;
        let stat = Stat::of(&file).context(format!("open {label}"))?;
        // Files of /proc and /sys have no true size.
        let is_seekable = stat.kind == Type::File
            && stat.allocated > 0
            && file.stream_position().is_ok_and(|at| at == 0);
        let mut seekable = None;
        if is_seekable {
            seekable = Some(Seekable::new(&file, &stat).context(format!("read {label}"))?);
        }
        let policy = settings.policy_of_file(path.unwrap_or(Path::new("-")));
        let name = path.and_then(Path::file_name).unwrap_or_default();
        let is_stream =
            is_stdin(path) || policy.matches_include || is_stream_name(name.as_encoded_bytes());
        Ok(Source {
            is_stream,
            is_stdin: is_stdin(path),
            file,
            label,
            name: policy.name(name.as_encoded_bytes()),
            notice: Name::of(name.as_encoded_bytes()).notice(),
            policy,
            seekable,
        })
    }

    /// The whole input. It holds the lock for as long as it lives.
    pub fn into_reader(mut self) -> Result<impl Read> {
        let mut restored = Vec::new();
        if let Some(found) = self.seekable.as_mut().and_then(|it| it.interrupted.take()) {
            restored = [found.head, found.body].concat();
            self.file
                .seek(io::SeekFrom::Start(found.appended))
                .context(format!("read {}", self.label))?;
        }
        enlarge_pipe(self.file.as_fd());
        Ok(io::Cursor::new(restored).chain(self))
    }

    /// Feeds the input to `take` in pieces, until `take` returns false.
    pub fn read(self, mut take: impl FnMut(&[u8]) -> Result<bool>) -> Result<()> {
        let verb = format!("read {}", self.label);
        let mut reader = self.into_reader()?;
        let mut buffer = vec![0; READ_SIZE];
        loop {
            let count = match reader.read(&mut buffer) {
                Ok(count) => count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error).context(verb),
            };
            if count == 0 || !take(&buffer[..count])? {
                return Ok(());
            }
        }
    }

    /// Refuses a file that is too large for a document, without reading it.
    pub fn check_size(&self) -> Result<()> {
        match &self.seekable {
            Some(seekable) if seekable.size > MAX_DOCUMENT => Err(Fitter::beyond_limit()),
            _ => Ok(()),
        }
    }

    /// Reads it as one JSON document, and makes that fit.
    pub fn document(self, settings: &Settings) -> Result<Fitted> {
        self.check_size()?;
        let mut fitter = Fitter::new(settings.limits_under(&self.policy));
        self.read(|piece| Ok(fitter.push(piece)))?;
        one_document(&mut fitter)
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

fn is_stdin(path: Option<&Path>) -> bool {
    path.is_none_or(|path| path == Path::new("/dev/stdin") || path.starts_with("/dev/fd"))
}

pub fn one_document(fitter: &mut Fitter) -> Result<Fitted> {
    match fitter.finish() {
        Verdict::Document(fitted) => fitted,
        Verdict::Manifest(_) => Err(Error::new(
            Reason::Invalid,
            "this is a manifest of several objects, not one document",
        )),
        Verdict::Several | Verdict::Trailer => Err(Fitter::trailer()),
    }
}

impl Seekable {
    fn new(file: &std::fs::File, stat: &Stat) -> io::Result<Seekable> {
        let path =
            std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap_or_default();
        let dir: Option<Dir> = path
            .parent()
            .and_then(|parent| PathFd::at(parent).ok()?.open_dir().ok());
        let lock = dir
            .as_ref()
            .and_then(|dir| InodeLock::to_read(dir, stat.id).ok());
        let start = Instant::now();
        while lock.as_ref().is_some_and(InodeLock::is_contested) && start.elapsed() < LOCK_TIMEOUT {
            std::thread::sleep(Duration::from_millis(1));
        }
        let file = File::from(file.as_fd().try_clone_to_owned()?);
        Ok(Seekable {
            size: file.stat()?.size,
            interrupted: Interrupted::read(&file, dir.as_ref())?,
            file,
            _lock: lock,
        })
    }
}
