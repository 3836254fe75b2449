//! Runs programs one after another, and passes a request to stop on to the one that is running.
//!
//! Signals are blocked and waited for, so there is no handler and no second process. The price is
//! that a signal to the whole process group reaches the program twice. That suits a program which
//! ends at the first one, as git does.

use std::cell::Cell;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, kill, killpg, signal};
use nix::sys::time::TimeSpec;
use nix::unistd::Pid;

use super::{Ended, tied_to_us};

const STOP_SIGNALS: [Signal; 4] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
];

/// It must be made on the only thread. The signals stay blocked until the process ends.
pub struct Foreground {
    callers_mask: SigSet,
    stop_signal: Cell<Option<Signal>>,
}

impl Foreground {
    pub fn new() -> io::Result<Foreground> {
        // If our caller ignores SIGCHLD, the kernel would discard the program's exit status.
        // SAFETY: the default action runs no code of ours.
        unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        Ok(Foreground {
            callers_mask: awaited_signals().thread_swap_mask(SigmaskHow::SIG_BLOCK)?,
            stop_signal: Cell::new(None),
        })
    }

    /// The signal that has asked us to stop, if one has.
    pub fn stop_signal(&self) -> Option<Signal> {
        let pending = next_signal(&SigSet::from_iter(STOP_SIGNALS), Some(Duration::ZERO));
        self.stop_signal.set(self.stop_signal.get().or(pending));
        self.stop_signal.get()
    }

    /// Runs the program that our caller asked for. It gets the signals that we get.
    pub fn run(&self, command: &mut Command) -> io::Result<Ended> {
        let pid = self.spawn(command)?;
        self.wait(pid, None, |signal| kill(pid, signal))
    }

    /// Runs a program of our own. At a request to stop, and at `deadline`, it ends with all its
    /// children.
    pub fn run_own(&self, command: &mut Command, deadline: Option<Instant>) -> io::Result<Ended> {
        let pid = self.spawn(command.process_group(0))?;
        self.wait(pid, deadline, |_| killpg(pid, Signal::SIGTERM))
    }

    fn spawn(&self, command: &mut Command) -> io::Result<Pid> {
        let mask = self.callers_mask;
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { tied_to_us(command).pre_exec(move || Ok(mask.thread_set_mask()?)) };
        Ok(Pid::from_raw(command.spawn()?.id() as i32))
    }

    fn wait(
        &self,
        pid: Pid,
        mut deadline: Option<Instant>,
        stop: impl Fn(Signal) -> nix::Result<()>,
    ) -> io::Result<Ended> {
        loop {
            let timeout = deadline.map(|it| it.saturating_duration_since(Instant::now()));
            match next_signal(&awaited_signals(), timeout) {
                Some(Signal::SIGCHLD) => {}
                Some(signal) => {
                    self.stop_signal.set(Some(signal));
                    stop(signal)?;
                }
                None if timeout == Some(Duration::ZERO) => {
                    deadline = None;
                    stop(Signal::SIGTERM)?;
                }
                None => {}
            }
            if let Some(ended) = reap(pid)? {
                return Ok(ended);
            }
        }
    }
}

fn awaited_signals() -> SigSet {
    SigSet::from_iter(STOP_SIGNALS) | Signal::SIGCHLD
}

/// Takes one of these blocked signals. `None` at the timeout, or if the wait was interrupted.
fn next_signal(signals: &SigSet, timeout: Option<Duration>) -> Option<Signal> {
    let timeout = timeout.map(TimeSpec::from_duration);
    let timeout = timeout.as_ref().map_or(std::ptr::null(), |it| it.as_ref());
    // SAFETY: the set and the timeout outlive the call, which allows both null pointers.
    let number = unsafe { libc::sigtimedwait(signals.as_ref(), std::ptr::null_mut(), timeout) };
    Signal::try_from(number).ok()
}

fn reap(pid: Pid) -> io::Result<Option<Ended>> {
    let mut status = 0;
    // SAFETY: all zeros is a valid `rusage`.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: `status` and `usage` outlive the call.
    let reaped = unsafe { libc::wait4(pid.as_raw(), &mut status, libc::WNOHANG, &mut usage) };
    if Errno::result(reaped)? == 0 {
        return Ok(None);
    }
    Ok(Some(Ended {
        status: ExitStatus::from_raw(status),
        peak_bytes: usage.ru_maxrss as u64 * 1024,
    }))
}
