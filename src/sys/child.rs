//! A child that stands in for us: it gets our signals, dies with us, and we end as it did.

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
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid};

pub use inherited::{close_inherited, was_closed};
pub use signals::{child_has_ended, die_by, stop_signal, take_stop_request, with_last_words};
use witness::Witness;

pub struct Running {
    pid: Pid,
    news: BorrowedFd<'static>,
    witness: Option<Witness>,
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

/// Starts `command`. Any other thread of this process must have every signal blocked.
pub fn spawn(command: &mut Command) -> io::Result<Running> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let started = signals::catch().and_then(|news| {
        let restore = move || {
            signals::uncatch();
            inherited::restore()?;
            Ok(mask.thread_set_mask()?)
        };
        // SAFETY: the closure only makes system calls.
        let child = unsafe { tied_to_us(command).pre_exec(restore) }.spawn()?;
        let pid = Pid::from_raw(child.id() as i32);
        signals::forward_to(Some(pid));
        // Second, so that it never vouches for a signal that the child was too young to get.
        let witness = Witness::start();
        Ok(Running { pid, news, witness })
    });
    // What our caller had blocked is blocked in the child, so we may take and forward it.
    SigSet::empty().thread_set_mask()?;
    started
}

impl Running {
    /// Readable after any signal, until [`Running::status`] is called.
    pub fn news(&self) -> BorrowedFd<'static> {
        self.news
    }

    /// How the child ended, told once. As a container's PID 1, this also reaps its orphans.
    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        // Once the child is waited for, its number may be given to another process.
        SigSet::all().thread_block()?;
        let _ = nix::unistd::read(self.news, &mut [0; 8]);
        let is_init = getpid().as_raw() == 1;
        let wanted = if is_init { -1 } else { self.pid.as_raw() };
        let mut ended = None;
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        while let pid @ 1.. = unsafe { libc::waitpid(wanted, &mut status, libc::WNOHANG) } {
            if pid == self.pid.as_raw() {
                ended = Some(ExitStatus::from_raw(status));
                signals::forward_to(None);
                self.witness = None;
            }
        }
        SigSet::all().thread_unblock()?;
        Ok(ended)
    }
}

/// Goes on in a copy of this process that no one waits for. Returns true in the copy.
pub fn detach() -> io::Result<bool> {
    // SAFETY: the only other thread that can exist is a stalled one of the archive. It holds no
    // lock that the copy takes but the allocator's, which `fork` looks after.
    Ok(matches!(unsafe { fork() }?, ForkResult::Child))
}

/// Dies by the child's signal, or returns its exit code.
pub fn end_as(status: ExitStatus) -> ExitCode {
    let Some(number) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    die_by(number)
}
