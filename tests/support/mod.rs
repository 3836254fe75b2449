//! What every suite needs: a scratch directory, the built binary, a daemon and patience.
//!
//! Root ignores permission bits. So when the tests start as root, a thread that makes a
//! [`Scratch`] does its file work as [`USER`] from then on, and commands run as that user too.

#![allow(dead_code, reason = "each suite uses a part")]

mod cgroup;
mod daemon;
pub mod git_faults;
mod heavy;
mod json;
mod pass;
mod scratch;
mod writer;

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Gid, Pid, Uid, setfsgid, setfsuid};

#[allow(unused_imports, reason = "each suite uses a part")]
pub use {cgroup::*, daemon::*, heavy::*, json::*, pass::*, scratch::*, writer::*};

/// The uid and gid that stand in for the generator's when the tests start as root.
pub const USER: u32 = 999;
pub const NOTICE: &str = "[output truncated]\n";

fn act_as(id: u32) -> u32 {
    setfsgid(Gid::from_raw(id));
    setfsuid(Uid::from_raw(id)).as_raw()
}

/// Runs `work` with the file permissions that the tests started with.
pub fn privileged<T>(work: impl FnOnce() -> T) -> T {
    if !Uid::effective().is_root() {
        return work();
    }
    let before = act_as(0);
    let result = work();
    act_as(before);
    result
}

/// A command that runs unprivileged, with none of our environment but `PATH`.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().current_dir("/").stdin(Stdio::null());
    command.env("PATH", std::env::var_os("PATH").unwrap());
    // So that no test reaches a daemon that is not its own.
    command.env("TAILBOUND_LISTEN", "127.0.0.1:0");
    if Uid::effective().is_root() {
        command.uid(USER).gid(USER);
    }
    command
}

/// Until its `exec`, a child has every test's files open, and tailbound rightly takes them for open.
/// Whoever gets this lock knows that no child is in that state.
fn no_fork() -> MutexGuard<'static, ()> {
    static FORK: Mutex<()> = Mutex::new(());
    FORK.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `exec` would close them too, but Linux may release them only after `spawn` has returned.
#[allow(unsafe_code)]
fn close_files_before_exec(command: &mut Command) {
    let close = || {
        for fd in 3..1024 {
            // SAFETY: these take integers, and the child uses none of our files again.
            unsafe {
                // What cannot seek stays, such as the pipe that reports a failed `exec`.
                if libc::fcntl(fd, libc::F_GETFD) == libc::FD_CLOEXEC
                    && libc::lseek(fd, 0, libc::SEEK_CUR) >= 0
                {
                    libc::close(fd);
                }
            }
        }
        Ok(())
    };
    // SAFETY: it makes only calls that are safe after a fork.
    unsafe { command.pre_exec(close) };
}

fn spawn(command: &mut Command) -> Child {
    // Only this suite runs tests side by side, and the benchmarks must not time this.
    if env!("CARGO_CRATE_NAME") == "cli" {
        close_files_before_exec(command);
    }
    let _alone = no_fork();
    command
        .spawn()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"))
}

/// The letter that `ps` shows, such as `T` for stopped. `None` once the process is gone.
pub fn process_state(pid: &str) -> Option<char> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).ok()?;
    stat.rsplit_once(") ").unwrap().1.chars().next()
}

pub trait Run {
    /// Runs to the end, with `input` on stdin.
    fn feed(&mut self, input: impl AsRef<[u8]>) -> Output;
    /// Runs to the end, requires success and returns stdout.
    fn ok(&mut self) -> String;
    /// Starts a process that is killed when the test ends.
    fn start(&mut self) -> Process;
}

impl Run for Command {
    fn feed(&mut self, input: impl AsRef<[u8]>) -> Output {
        self.stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = spawn(self);
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        std::thread::scope(|scope| {
            // A command may refuse its input before it has read all of it.
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        })
    }

    #[track_caller]
    fn ok(&mut self) -> String {
        let output = self.feed("");
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        assert!(
            output.status.success(),
            "{self:?}: {}\n{stdout}\n{stderr}",
            output.status
        );
        stdout
    }

    fn start(&mut self) -> Process {
        Process(spawn(self))
    }
}

pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    /// Stops it until `SIGCONT`.
    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
        let pid = self.0.id().to_string();
        until("it is stopped", || process_state(&pid).unwrap() == 'T');
    }

    /// A number from one of its files in `/proc`, such as `RssAnon` from `status`.
    pub fn figure(&self, file: &str, name: &str) -> u64 {
        let content = std::fs::read_to_string(format!("/proc/{}/{file}", self.0.id())).unwrap();
        let value = content
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
            .unwrap();
        value.split_whitespace().next().unwrap().parse().unwrap()
    }

    #[track_caller]
    pub fn ended(&mut self) -> std::process::ExitStatus {
        until("the process ends", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Waits for a condition. The deadline only keeps a broken test from hanging.
#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(90),
            "gave up waiting until {what}"
        );
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(200)),
        );
    }
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Lines of 16 bytes that carry their own number.
pub fn lines(numbers: std::ops::Range<usize>) -> String {
    numbers
        .map(|number| format!("line {number:010}\n"))
        .collect()
}

/// What `lines(0..count)` becomes under `limit`.
pub fn bounded_lines(count: usize, limit: usize) -> String {
    NOTICE.to_owned() + &lines(count - (limit - NOTICE.len()) / 16..count)
}

/// A seeded generator (SplitMix64).
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }
}

/// `quick` in CI, and `long` when `LONG_TESTS=1`.
pub fn rounds(quick: usize, long: usize) -> usize {
    if std::env::var_os("LONG_TESTS").is_some_and(|value| value == "1") {
        long
    } else {
        quick
    }
}
