//! Catches every signal that can be caught, and forwards it to the child.
//!
//! This is done in a handler, not in the relay's loop, so that it also works while the relay waits
//! for a slow reader. The handler interrupts that wait, and leaves a note of what came.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU64, Ordering::SeqCst};

use nix::errno::Errno;
use nix::libc::{self, c_int};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::SigSet;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use super::{inherited, witness};

/// The child's pid, or 0 while there is none.
static CHILD: AtomicI32 = AtomicI32::new(0);
/// An eventfd that each signal makes readable.
static NEWS: AtomicI32 = AtomicI32::new(-1);
/// One bit for each signal that our caller had ignored, as `nohup` does.
static IGNORED: AtomicU64 = AtomicU64::new(0);
static STOP_REQUEST: AtomicBool = AtomicBool::new(false);
static STOP_SIGNAL: AtomicI32 = AtomicI32::new(0);
static LAST_WORDS: AtomicPtr<LastWords> = AtomicPtr::new(std::ptr::null_mut());

/// For stdout and for stderr.
type LastWords<'a> = [&'a [u8]; 2];

/// SIGTTIN and SIGTTOU stop the whole group by themselves, and could not stop us if we caught them.
fn caught() -> impl Iterator<Item = c_int> {
    use libc::{SIGKILL, SIGSTOP, SIGTTIN, SIGTTOU};
    (1..32)
        .filter(|&signal| !matches!(signal, SIGKILL | SIGSTOP | SIGTTIN | SIGTTOU))
        .chain(libc::SIGRTMIN()..=libc::SIGRTMAX().min(64))
}

fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

fn was_ignored(signal: c_int) -> bool {
    IGNORED.load(SeqCst) & bit(signal) != 0
}

/// Installs the handler, and returns the action that it replaces.
fn handle(signal: c_int) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`, and `on_signal` is async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        let mut before: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_signal as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(signal, &action, &mut before);
        before.sa_sigaction
    }
}

/// Returns a descriptor that each signal makes readable. Signals must be blocked meanwhile.
pub fn catch() -> io::Result<BorrowedFd<'static>> {
    if NEWS.load(SeqCst) < 0 {
        // SAFETY: it takes no pointers.
        let news = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
        NEWS.store(Errno::result(news)?, SeqCst);
        for signal in caught() {
            let is_ignored = handle(signal) == libc::SIG_IGN;
            if is_ignored && (signal != libc::SIGPIPE || inherited::ignored_sigpipe()) {
                IGNORED.fetch_or(bit(signal), SeqCst);
            }
        }
    }
    // SAFETY: it is never closed.
    Ok(unsafe { BorrowedFd::borrow_raw(NEWS.load(SeqCst)) })
}

/// For a child before its `exec`: gives each signal the action that our caller had set.
pub fn uncatch() {
    for signal in caught() {
        let action = if was_ignored(signal) {
            libc::SIG_IGN
        } else {
            libc::SIG_DFL
        };
        // SAFETY: neither action runs code of ours.
        unsafe { libc::signal(signal, action) };
    }
}

pub fn forward_to(child: Option<Pid>) {
    CHILD.store(child.map_or(0, Pid::as_raw), SeqCst);
}

/// Whether SIGHUP, SIGINT, SIGQUIT or SIGTERM came since the last call. SIGKILL often follows them.
pub fn take_stop_request() -> bool {
    STOP_REQUEST.swap(false, SeqCst)
}

/// The last of those four, or of any fatal signal that came when there was no child to take it.
pub fn stop_signal() -> Option<i32> {
    Some(STOP_SIGNAL.load(SeqCst)).filter(|&signal| signal != 0)
}

/// Whether there is no child, or one that only has to be waited for.
pub fn child_has_ended() -> bool {
    let child = Pid::from_raw(CHILD.load(SeqCst));
    let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    child.as_raw() == 0 || waitid(Id::Pid(child), peek) != Ok(WaitStatus::StillAlive)
}

/// Runs `work`. A fatal signal in that time writes `words` to stdout and stderr, and ends us.
pub fn with_last_words<T>(words: LastWords, work: impl FnOnce() -> T) -> T {
    struct Forget;
    impl Drop for Forget {
        fn drop(&mut self) {
            LAST_WORDS.store(std::ptr::null_mut(), SeqCst);
            handle(libc::SIGCHLD);
        }
    }
    let _forget = Forget;
    // SAFETY: the default action runs no code of ours, and so interrupts no call of `work`.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    LAST_WORDS.store((&raw const words).cast_mut().cast(), SeqCst);
    work()
}

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let errno = Errno::last_raw();
    // SAFETY: the kernel passes a valid `info`, and all these calls are async-signal-safe.
    unsafe {
        let from_kernel = (*info).si_code > 0;
        match signal {
            // Our own crash.
            libc::SIGSEGV | libc::SIGBUS | libc::SIGILL | libc::SIGFPE | libc::SIGSYS
                if from_kernel =>
            {
                die_by(signal)
            }
            libc::SIGCHLD if from_kernel => {}
            // Our own write, whose error says the same.
            libc::SIGPIPE | libc::SIGXFSZ
                if (*info).si_code == libc::SI_USER && (*info).si_pid() == libc::getpid() => {}
            _ => receive(signal),
        }
        libc::write(NEWS.load(SeqCst), (&1u64 as *const u64).cast(), 8);
    }
    Errno::set_raw(errno);
}

fn receive(signal: c_int) {
    use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGURG, SIGWINCH};
    let child = CHILD.load(SeqCst);
    if child != 0 {
        forward(signal, child);
    }
    match signal {
        SIGCHLD | SIGCONT | SIGURG | SIGWINCH => {}
        _ if was_ignored(signal) => {}
        SIGTSTP => suspend(),
        _ if child == 0 || matches!(signal, SIGHUP | SIGINT | SIGQUIT | SIGTERM) => {
            STOP_REQUEST.store(true, SeqCst);
            STOP_SIGNAL.store(signal, SeqCst);
            say_last_words(signal);
        }
        _ => {}
    }
}

fn forward(signal: c_int, child: libc::pid_t) {
    // SAFETY: they take no pointers.
    unsafe {
        if !witness::has_had(signal) {
            libc::kill(child, signal);
        } else if libc::getpgid(child) == child && libc::getpgrp() == libc::getpid() {
            // The child has made a group of its own, which without us would be the signalled one.
            libc::kill(-child, signal);
        }
    }
}

/// Stops as SIGTSTP does by default, so that a shell sees its job stop.
fn suspend() {
    let only = SigSet::from(nix::sys::signal::Signal::SIGTSTP);
    // SAFETY: the default action runs no code of ours.
    unsafe {
        libc::signal(libc::SIGTSTP, libc::SIG_DFL);
        libc::raise(libc::SIGTSTP);
    }
    let _ = only.thread_unblock();
    let _ = only.thread_block();
    handle(libc::SIGTSTP);
}

fn say_last_words(signal: c_int) {
    // SAFETY: the pointer is set only while `with_last_words` borrows what it points to.
    let Some(words) = (unsafe { LAST_WORDS.load(SeqCst).as_ref() }) else {
        return;
    };
    // If the reader has stalled, another signal must still end us.
    uncatch();
    let _ = SigSet::all().thread_unblock();
    for (fd, bytes) in (libc::STDOUT_FILENO..).zip(words) {
        // SAFETY: `bytes` is valid for its length.
        unsafe { libc::write(fd, bytes.as_ptr().cast(), bytes.len()) };
    }
    die_by(signal)
}

pub fn die_by(signal: c_int) -> ! {
    // A core of ours would only overwrite the child's.
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    // SAFETY: the default action runs no code of ours.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        let _ = SigSet::all().thread_unblock();
        // PID 1 survives its own signals.
        libc::_exit(128 + signal)
    }
}
