//! Runs a program so that our caller cannot tell it from us, and a SIGKILL loses none of its output.
//!
//! ```text
//! caller -> front -+-> keeper -> program
//!                  +-> witness
//! ```
//!
//! The *front* is the process that the caller started. It only passes signals on, and ends as the
//! keeper did. The *keeper* runs the program and does all the work, so it can finish that work when
//! the front is killed. The price is one more fork for each run.

mod descendants;
mod front;
mod inherited;
mod signals;
mod witness;

use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, raise};
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid, getsid, setsid};

pub use inherited::{close_inherited, was_closed};
pub use signals::{
    await_notices, child_has_ended, die_by, front_was_killed, stop_signal, take_stop_request,
};

#[derive(Clone, Copy, Debug)]
pub struct Ended {
    pub status: ExitStatus,
    /// The largest resident size of the program, or of a child that it waited for.
    pub peak_bytes: u64,
}

/// Proof that this process is the keeper.
pub struct Keeper {
    front: Pid,
    /// The signals that our caller had blocked.
    callers_mask: SigSet,
}

/// The program, as the keeper sees it.
pub struct Running {
    pid: Pid,
    wakeup: BorrowedFd<'static>,
    /// The session of our caller, which the keeper has left.
    session: Pid,
}

/// Makes the command's process die when the thread that starts it does, even by SIGKILL.
pub fn tied_to_us(command: &mut Command) -> &mut Command {
    let parent = getpid();
    let tie = move || {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        if getppid() != parent {
            raise(Signal::SIGKILL)?;
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(tie) }
}

/// Replaces this process with `command`. It returns only if that fails.
pub fn replace_with(command: &mut Command) -> io::Error {
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(inherited::restore) }.exec()
}

impl Keeper {
    /// Splits this process into the front and the keeper, and returns only in the keeper.
    /// No thread may have been started.
    pub fn fork() -> io::Result<Keeper> {
        let callers_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        inherited::stop_ignoring_sigchld();
        let front = getpid();
        // SAFETY: the process has one thread, so the copy finds no lock held.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => front::serve(child),
            ForkResult::Child => Ok(Keeper {
                front,
                callers_mask,
            }),
        }
    }

    /// Makes each descendant of the program that loses its parent a child of the keeper.
    pub fn adopt_orphans(&self) {
        let _ = prctl::set_child_subreaper(true);
    }

    /// Starts the program, in our caller's process group.
    pub fn spawn(self, command: &mut Command) -> io::Result<Running> {
        let mask = self.callers_mask;
        let restore = move || {
            inherited::restore()?;
            Ok(mask.thread_set_mask()?)
        };
        // SAFETY: the closure only makes system calls.
        let child = unsafe { tied_to_us(command).pre_exec(restore) }.spawn()?;
        let pid = Pid::from_raw(child.id() as i32);
        // A SIGKILL for the caller's process group, or for the shim's name, must miss the keeper.
        let session = getsid(None)?;
        let _ = setsid();
        let _ = prctl::set_name(c"output-keeper");
        let wakeup = signals::listen(self.front, pid)?;
        Ok(Running {
            pid,
            wakeup,
            session,
        })
    }
}

impl Running {
    /// Readable after any signal, until [`Running::exit`] is called.
    pub fn wakeup(&self) -> BorrowedFd<'static> {
        self.wakeup
    }

    /// How the program ended, told once. This also reaps the orphans that were adopted.
    pub fn exit(&mut self) -> io::Result<Option<Ended>> {
        // Once the child is reaped its id may be reused, so no signal may be forwarded meanwhile.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let _ = nix::unistd::read(self.wakeup, &mut [0; 8]);
        let mut own = None;
        while let Some((pid, exit)) = reap_any() {
            if pid == self.pid {
                own = Some(exit);
                signals::forget_child();
            }
        }
        mask.thread_set_mask()?;
        Ok(own)
    }

    /// The most memory that the program has had resident so far.
    pub fn peak_bytes(&self) -> Option<u64> {
        // Our `/proc` may be that of another PID namespace, so it must name the child itself.
        let children = std::fs::read_to_string(descendants::CHILDREN).ok()?;
        let eldest = children.split_whitespace().next()?;
        let status = std::fs::read_to_string(format!("/proc/{eldest}/status")).ok()?;
        let line = status.lines().find_map(|it| it.strip_prefix("VmHWM:"))?;
        let kib: u64 = line.split_whitespace().next()?.parse().ok()?;
        Some(kib << 10)
    }

    /// Ends and reaps what the program left running. It needs [`Keeper::adopt_orphans`].
    pub fn end_descendants(&self) {
        descendants::end_all(self.session);
    }
}

/// Reaps one child that has ended, without waiting.
fn reap_any() -> Option<(Pid, Ended)> {
    let mut status = 0;
    // SAFETY: all zeros is a valid `rusage`.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: `status` and `usage` outlive the call.
    let pid = unsafe { libc::wait4(-1, &mut status, libc::WNOHANG, &mut usage) };
    if pid <= 0 {
        return None;
    }
    let exit = Ended {
        status: ExitStatus::from_raw(status),
        peak_bytes: (usage.ru_maxrss as u64) << 10,
    };
    Some((Pid::from_raw(pid), exit))
}

/// Goes on in a process that nobody waits for, and returns true in that one. It is a copy of the
/// keeper, or the keeper itself if the front is dead. Any signal ends it as it would any program.
pub fn detach() -> io::Result<bool> {
    // SAFETY: the only other thread that can exist is a stalled one of the archive. It holds no
    // lock that the copy takes but the allocator's, which `fork` looks after.
    if !front_was_killed() && unsafe { fork() }?.is_parent() {
        return Ok(false);
    }
    SigSet::empty().thread_set_mask()?;
    Ok(true)
}

/// Dies by the child's signal, or returns its exit code.
pub fn end_as(status: ExitStatus) -> ExitCode {
    match status.signal() {
        Some(number) => die_by(number),
        None => ExitCode::from(status.code().unwrap_or(1) as u8),
    }
}
