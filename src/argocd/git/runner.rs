//! Runs the real git: the caller's command, and our own questions and repairs.
//!
//! A git that was stopped, or lacked space or processes, has proved nothing about the clone. Such
//! a run is an [`Abort`] and not a failure, so `?` ends the repair before it can do harm. The price
//! is that we must recognise a few of git's messages, since its exit code does not tell.

use std::cell::{Cell, RefCell};
use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{self, ExitStatus, Stdio};
use std::time::Instant;

use nix::libc::{SIGABRT, SIGBUS, SIGFPE, SIGSEGV};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::Signal;

use super::clone::GitClone;
use super::command::GitCommand;
use crate::report::shims::FailureCause;
use crate::sys::foreground::Foreground;
use crate::sys::{Ended, Space};

const OUT_OF_SPACE: [&str; 3] = [
    "No space left on device",
    "Disk quota exceeded",
    "Out of diskspace",
];
const OUT_OF_OTHER_RESOURCES: [&str; 8] = [
    "cannot fork",
    "Resource temporarily unavailable",
    "unable to create thread",
    "Too many open files",
    "File too large",
    "Read-only file system",
    "unable to write file",
    "died of signal 9",
];

/// Why a command was given up. No text here quotes git, whose words may hold credentials.
#[derive(Debug)]
pub enum Abort {
    /// The caller's own command could not be started.
    CannotStart(io::Error),
    /// The caller asked us to stop, as Argo CD does at its timeout.
    Stopped(Signal),
    VolumeFull,
    /// Something is still to be fetched. Argo CD answers the failure with that fetch.
    NotFetched(&'static str),
    /// The clone is at fault, and stays so for now.
    Damaged(String),
    Other(String),
}

impl Abort {
    pub fn cause(&self) -> FailureCause {
        match self {
            Abort::Stopped(_) => FailureCause::Timeout,
            Abort::VolumeFull => FailureCause::VolumeFull,
            Abort::Damaged(_) => FailureCause::Damage,
            _ => FailureCause::Other,
        }
    }
}

impl fmt::Display for Abort {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Abort::CannotStart(error) => write!(f, "git cannot be started: {error}"),
            Abort::Stopped(signal) => write!(f, "it was stopped by {signal}"),
            Abort::VolumeFull => f.write_str("the volume is full"),
            Abort::NotFetched(what) => write!(f, "{what} not fetched yet"),
            Abort::Damaged(why) | Abort::Other(why) => f.write_str(why),
        }
    }
}

impl From<io::Error> for Abort {
    fn from(error: io::Error) -> Abort {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Abort::VolumeFull,
            _ => Abort::Other(error.to_string()),
        }
    }
}

/// What a git of our own has said.
pub struct GitOutput {
    pub succeeded: bool,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

pub struct Git<'a> {
    pub clone: &'a GitClone<'a>,
    pub command: &'a GitCommand,
    program: &'a Path,
    /// The caller's `-c` options, and then ours.
    options: RefCell<Vec<String>>,
    foreground: Foreground,
    pub started: Instant,
    /// If set, our own runs are stopped then.
    pub deadline: Cell<Option<Instant>>,
    callers_status: Cell<Option<ExitStatus>>,
    peak_bytes: Cell<u64>,
}

impl<'a> Git<'a> {
    pub fn new(
        clone: &'a GitClone<'a>,
        command: &'a GitCommand,
        program: &'a Path,
    ) -> io::Result<Git<'a>> {
        Ok(Git {
            clone,
            command,
            program,
            options: RefCell::new(command.options.clone()),
            foreground: Foreground::new()?,
            started: Instant::now(),
            deadline: Cell::new(None),
            callers_status: Cell::new(None),
            peak_bytes: Cell::new(0),
        })
    }

    /// How the last run of the caller's command on the caller's streams ended.
    pub fn callers_status(&self) -> Option<ExitStatus> {
        self.callers_status.get()
    }

    pub fn peak_bytes(&self) -> u64 {
        self.peak_bytes.get()
    }

    /// Gives every later git this `KEY=VALUE`.
    pub fn configure(&self, setting: String) {
        self.options.borrow_mut().extend(["-c".into(), setting]);
    }

    /// A git in the clone, with the caller's credentials.
    pub fn build(&self, words: &[impl AsRef<OsStr>]) -> process::Command {
        let mut git = process::Command::new(self.program);
        git.arg0("git").args(&*self.options.borrow()).args(words);
        git.current_dir(&self.clone.path);
        git
    }

    /// Runs the caller's command, with `more` arguments, on the caller's streams.
    pub fn run_for_caller(&self, more: &[&str]) -> Result<bool, Abort> {
        self.run_in_foreground(self.build(&self.command.words).args(more))
    }

    /// The same, and also returns the stderr, which reaches the caller at the end.
    pub fn run_for_caller_and_listen(&self) -> Result<(bool, String), Abort> {
        let stderr = memory_file()?;
        let mut git = self.build(&self.command.words);
        let succeeded = self.run_in_foreground(git.stderr(stderr.try_clone()?));
        let said = content(stderr)?;
        let _ = io::stderr().write_all(&said);
        Ok((succeeded?, String::from_utf8_lossy(&said).into()))
    }

    fn run_in_foreground(&self, git: &mut process::Command) -> Result<bool, Abort> {
        let ended = self.foreground.run(git).map_err(Abort::CannotStart)?;
        self.callers_status.set(Some(ended.status));
        self.succeeded(ended)
    }

    /// Runs the caller's command again, in silence.
    pub fn retry(&self, more: &[&str]) -> Result<bool, Abort> {
        let answer = self.answer(self.build(&self.command.words).args(more))?;
        Ok(answer.succeeded)
    }

    pub fn ask(&self, words: &[&str]) -> Result<GitOutput, Abort> {
        self.answer(&mut self.build(words))
    }

    /// The same in a submodule.
    pub fn ask_in(&self, dir: &Path, words: &[&str]) -> Result<GitOutput, Abort> {
        self.answer(self.build(words).current_dir(self.clone.path.join(dir)))
    }

    /// Runs a git of our own, which the caller does not see.
    pub fn answer(&self, git: &mut process::Command) -> Result<GitOutput, Abort> {
        if let Some(signal) = self.foreground.stop_signal() {
            return Err(Abort::Stopped(signal));
        }
        // Files and not pipes, since a child that git leaves behind would hold a pipe open.
        let (stdout, stderr) = (memory_file()?, memory_file()?);
        git.stdin(Stdio::null());
        git.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        git.env("LC_ALL", "C").env("GIT_TERMINAL_PROMPT", "0");
        // In a broken clone, git would go on looking for a repository in the directories above.
        git.envs(
            self.clone
                .path
                .parent()
                .map(|it| ("GIT_CEILING_DIRECTORIES", it)),
        );
        let ended = self.foreground.run_own(git, self.deadline.get())?;
        let answer = GitOutput {
            succeeded: self.succeeded(ended)?,
            stdout: content(stdout)?,
            stderr: String::from_utf8_lossy(&content(stderr)?).into(),
        };
        if !answer.succeeded {
            self.check_resources(&answer.stderr)?;
        }
        Ok(answer)
    }

    /// A git that was killed has given no answer. One that crashed has failed: it trusts its index
    /// and its packs, and maps them into memory.
    fn succeeded(&self, ended: Ended) -> Result<bool, Abort> {
        self.peak_bytes.set(self.peak_bytes().max(ended.peak_bytes));
        if ended.status.success() {
            return Ok(true);
        }
        if let Some(signal) = self.foreground.stop_signal() {
            return Err(Abort::Stopped(signal));
        }
        if self.deadline.get().is_some_and(|it| it <= Instant::now()) {
            return Err(Abort::Other("it took too long".into()));
        }
        match ended.status.signal() {
            None | Some(SIGABRT | SIGBUS | SIGFPE | SIGSEGV) => Ok(false),
            Some(signal) => Err(Abort::Other(format!("git was killed by signal {signal}"))),
        }
    }

    fn check_resources(&self, stderr: &str) -> Result<(), Abort> {
        let own_lines = || stderr.lines().filter(|line| !line.starts_with("remote:"));
        let is_said = |words: &&str| own_lines().any(|line| line.contains(words));
        let space = Space::of(&self.clone.dir)?;
        let lacking = OUT_OF_OTHER_RESOURCES.into_iter().find(is_said);
        // A checkout says that it cannot write a file, but not why.
        let is_full = space.is_out_of_blocks() || space.is_out_of_inodes;
        if OUT_OF_SPACE.iter().any(is_said) || (is_full && lacking.is_some()) {
            return Err(Abort::VolumeFull);
        }
        match lacking {
            Some(words) => Err(Abort::Other(format!("git said \"{words}\""))),
            None => Ok(()),
        }
    }

    /// What `revision` stands for in the repository that `git` runs in.
    pub fn look_up(&self, git: &mut process::Command, revision: &str) -> Result<Lookup, Abort> {
        let commit = format!("{revision}^{{commit}}");
        let answer = self.answer(git.args(["rev-parse", "--verify", "--quiet", &commit]))?;
        let is_no_commit = answer.stderr.contains("expected commit type");
        let has_error = answer.stderr.contains("error: ") || answer.stderr.contains("fatal: ");
        if answer.succeeded {
            let id = String::from_utf8_lossy(&answer.stdout);
            Ok(Lookup::Commit(id.trim().into()))
        } else if has_error && !is_no_commit {
            Ok(Lookup::Unreadable)
        } else {
            Ok(Lookup::Absent)
        }
    }

    /// [`Git::look_up`] in the clone.
    pub fn find(&self, revision: &str) -> Result<Lookup, Abort> {
        self.look_up(&mut self.build(&[] as &[&str]), revision)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Lookup {
    Commit(String),
    /// It was never fetched, which is no fault.
    Absent,
    Unreadable,
}

fn memory_file() -> io::Result<File> {
    Ok(memfd_create(c"git", MFdFlags::MFD_CLOEXEC)?.into())
}

fn content(mut file: File) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut content)?;
    Ok(content)
}
