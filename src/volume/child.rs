//! A child that stands in for this process: it gets our signals, dies with us, and we end as it did.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};

use nix::libc;
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{
    SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal, raise, sigaction, signal,
};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{ForkResult, dup2_stdin, fork, getpid, getppid};

const FORWARDED: [Signal; 8] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGWINCH,
];

/// The child's pid, or 0 once it has ended. Then a signal is for us.
static CHILD: AtomicI32 = AtomicI32::new(0);

/// A handler, unlike a loop, also works while we are blocked on a slow reader.
extern "C" fn forward(number: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let errno = nix::errno::Errno::last_raw();
    // SAFETY: the kernel passes a valid `info`, and `kill` and `_exit` are async-signal-safe.
    unsafe {
        // A terminal signals the whole group, so the child has that one already.
        let from_terminal =
            (*info).si_code == libc::SI_KERNEL && !matches!(number, libc::SIGALRM | libc::SIGHUP);
        match CHILD.load(Ordering::Relaxed) {
            0 if number != libc::SIGWINCH => libc::_exit(128 + number),
            pid @ 1.. if !from_terminal => _ = libc::kill(pid, number),
            _ => {}
        }
    }
    nix::errno::Errno::set_raw(errno);
}

pub struct Running {
    pub child: Child,
    ended: SignalFd,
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

/// Starts `command`. This process must have one thread.
pub fn spawn(command: &mut Command) -> io::Result<Running> {
    let (ended, forwarded) = (SigSet::from(Signal::SIGCHLD), SigSet::from_iter(FORWARDED));
    let inherited = (ended | forwarded).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // SAFETY: the closure only makes system calls, and the default action runs no code of ours.
    unsafe {
        // If SIGCHLD was inherited as ignored, the exit status would be thrown away.
        signal(Signal::SIGCHLD, SigHandler::SigDfl)?;
        tied_to_us(command).pre_exec(move || Ok(inherited.thread_set_mask()?));
    }
    let ended = SignalFd::with_flags(&ended, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
    let child = command.spawn()?;
    CHILD.store(child.id() as i32, Ordering::Relaxed);
    for kind in FORWARDED {
        // SAFETY: `forward` is async-signal-safe.
        unsafe {
            sigaction(
                kind,
                &SigAction::new(
                    SigHandler::SigAction(forward),
                    SaFlags::SA_RESTART,
                    SigSet::empty(),
                ),
            )?
        };
    }
    forwarded.thread_unblock()?;
    // If we kept stdin, whoever feeds it would not learn that the child has closed it.
    if let Ok(nothing) = std::fs::File::open("/dev/null") {
        dup2_stdin(nothing)?;
    }
    Ok(Running { child, ended })
}

impl Running {
    /// Readable when [`Running::status`] may have news.
    pub fn news(&self) -> BorrowedFd<'_> {
        self.ended.as_fd()
    }

    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        while self.ended.read_signal()?.is_some() {}
        // Once the child is waited for, its number may be given to another process.
        let forwarded = SigSet::from_iter(FORWARDED);
        forwarded.thread_block()?;
        let status = self.child.try_wait()?;
        if status.is_some() {
            CHILD.store(0, Ordering::Relaxed);
        }
        forwarded.thread_unblock()?;
        Ok(status)
    }
}

/// Goes on in a copy of this process that no one waits for. Returns true in the copy.
pub fn detach() -> io::Result<bool> {
    // SAFETY: this process has one thread.
    Ok(matches!(unsafe { fork() }?, ForkResult::Child))
}

/// Dies by the child's signal, or returns its exit code.
pub fn end_as(status: ExitStatus) -> ExitCode {
    let Some(number) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // A core of ours would only overwrite the child's.
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let _ = SigSet::all().thread_unblock();
    // SAFETY: the default action runs no code of ours.
    unsafe {
        libc::signal(number, libc::SIG_DFL);
        libc::raise(number);
    }
    // PID 1 survives its own signals.
    ExitCode::from(128 + number as u8)
}
