//! The keeper's side of signals: it acts on the front's notices, and on the front's death.
//!
//! This is done in a handler, not in the relay's loop, so that it also works while the relay waits
//! for a slow reader. The handler interrupts that wait, and records what came. All other signals
//! stay blocked in the keeper, so one that is sent to both processes arrives once.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc::{self, c_int};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, getppid};

static FRONT: AtomicI32 = AtomicI32::new(0);
static FRONT_WAS_KILLED: AtomicBool = AtomicBool::new(false);
/// The program's pid, or 0 once it has been reaped.
static CHILD: AtomicI32 = AtomicI32::new(0);
/// An eventfd that each signal makes readable.
static WAKEUP: AtomicI32 = AtomicI32::new(-1);
static STOP_REQUEST: AtomicBool = AtomicBool::new(false);
static STOP_SIGNAL: AtomicI32 = AtomicI32::new(0);
/// The signal of the latest notice.
static LAST_NOTICE: AtomicI32 = AtomicI32::new(0);

/// For a front that someone has suspended.
const ECHO_TIMEOUT: Duration = Duration::from_secs(1);

/// Says that the front got a signal. It travels as the value of a real-time signal, because the
/// kernel queues those in order.
pub struct SignalNotice {
    pub signal: c_int,
    pub delivery: Delivery,
    /// Whether it ends a program that has no handler for it.
    pub is_fatal: bool,
}

/// Who must still get the signal.
#[derive(Clone, Copy)]
pub enum Delivery {
    ToProgram,
    /// It went to a group that the front leads. If the program has made a group of its own, that
    /// would have been the same group without us.
    ToItsOwnGroup,
    /// It went to the caller's process group, which the program is in.
    Done,
}

impl SignalNotice {
    pub fn send(&self, keeper: Pid) {
        let bytes = [
            self.signal as u8,
            self.delivery as u8,
            self.is_fatal.into(),
            0,
        ];
        let value = libc::sigval {
            sival_ptr: std::ptr::without_provenance_mut(u32::from_le_bytes(bytes) as usize),
        };
        // SAFETY: the value is a number, and nothing reads through it.
        unsafe { libc::sigqueue(keeper.as_raw(), libc::SIGRTMIN(), value) };
    }

    fn from_value(value: libc::sigval) -> SignalNotice {
        let [signal, delivery, is_fatal, _] = (value.sival_ptr.addr() as u32).to_le_bytes();
        SignalNotice {
            signal: signal.into(),
            delivery: match delivery {
                0 => Delivery::ToProgram,
                1 => Delivery::ToItsOwnGroup,
                _ => Delivery::Done,
            },
            is_fatal: is_fatal != 0,
        }
    }

    fn obey(&self) {
        use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
        let child = CHILD.load(SeqCst);
        if child != 0 {
            // SAFETY: these take no pointers.
            unsafe {
                match self.delivery {
                    Delivery::ToProgram => libc::kill(child, self.signal),
                    Delivery::ToItsOwnGroup if libc::getpgid(child) == child => {
                        libc::kill(-child, self.signal)
                    }
                    _ => 0,
                }
            };
        }
        LAST_NOTICE.store(self.signal, SeqCst);
        let asks_to_stop = matches!(self.signal, SIGHUP | SIGINT | SIGQUIT | SIGTERM);
        if self.is_fatal && (asks_to_stop || child == 0 || self.signal == libc::SIGKILL) {
            STOP_REQUEST.store(true, SeqCst);
            STOP_SIGNAL.store(self.signal, SeqCst);
        }
    }
}

/// Starts to act on signals, and returns a descriptor that each one makes readable. Every signal
/// must be blocked.
pub fn listen(front: Pid, child: Pid) -> io::Result<BorrowedFd<'static>> {
    FRONT.store(front.as_raw(), SeqCst);
    CHILD.store(child.as_raw(), SeqCst);
    // SAFETY: it takes no pointers.
    let wakeup = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
    WAKEUP.store(Errno::result(wakeup)?, SeqCst);

    let mut others = *SigSet::all().as_ref();
    // SAFETY: all zeros is a valid `sigaction` and `timespec`, every pointer is to a local, and
    // `on_signal` is async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_signal as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        action.sa_mask = others;
        for signal in [libc::SIGCHLD, libc::SIGRTMIN()] {
            libc::sigaction(signal, &action, std::ptr::null_mut());
            libc::sigdelset(&mut others, signal);
        }
        // These went to the process group while the keeper was in it, perhaps before the program
        // existed.
        let at_once: libc::timespec = std::mem::zeroed();
        while let signal @ 1.. = libc::sigtimedwait(&others, std::ptr::null_mut(), &at_once) {
            libc::kill(child.as_raw(), signal);
        }
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGRTMIN() as libc::c_ulong);
        check_front();
        libc::pthread_sigmask(libc::SIG_SETMASK, &others, std::ptr::null_mut());
    }
    // SAFETY: it is never closed.
    Ok(unsafe { BorrowedFd::borrow_raw(wakeup) })
}

pub fn forget_child() {
    CHILD.store(0, SeqCst);
}

/// Waits until the front has told of any request to stop that it has had. A signal to the process
/// group can end the program sooner than that. The program must have been reaped.
///
/// It sends the front a harmless signal and waits for the notice of it. Linux hands out pending
/// signals by number, so each that asks to stop is told before this one.
pub fn await_notices() {
    const ECHO: Signal = Signal::SIGURG;
    LAST_NOTICE.store(0, SeqCst);
    if stop_signal().is_some() || kill(Pid::from_raw(FRONT.load(SeqCst)), ECHO).is_err() {
        return;
    }
    let start = Instant::now();
    while LAST_NOTICE.load(SeqCst) != ECHO as c_int
        && stop_signal().is_none()
        && start.elapsed() < ECHO_TIMEOUT
    {
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// Whether a [`stop_signal`] came since the last call.
pub fn take_stop_request() -> bool {
    STOP_REQUEST.swap(false, SeqCst)
}

/// The last signal with which the caller tried to end the run: SIGHUP, SIGINT, SIGQUIT, SIGTERM or
/// SIGKILL, or any fatal one that came after the program had ended.
pub fn stop_signal() -> Option<i32> {
    match STOP_SIGNAL.load(SeqCst) {
        0 => None,
        signal => Some(signal),
    }
}

pub fn front_was_killed() -> bool {
    FRONT_WAS_KILLED.load(SeqCst)
}

/// Whether there is no child, or one that only has to be waited for.
pub fn child_has_ended() -> bool {
    let child = Pid::from_raw(CHILD.load(SeqCst));
    child.as_raw() == 0 || !is_live_child(child)
}

/// Whether `pid` is a child of this process that has not ended.
pub fn is_live_child(pid: Pid) -> bool {
    let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    waitid(Id::Pid(pid), peek) == Ok(WaitStatus::StillAlive)
}

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let errno = Errno::last_raw();
    // SAFETY: the kernel passes a valid `info`. Its value is set if the code is `SI_QUEUE`.
    unsafe {
        if signal != libc::SIGCHLD && (*info).si_code == libc::SI_QUEUE {
            SignalNotice::from_value((*info).si_value()).obey();
        }
    }
    check_front();
    // SAFETY: it reads eight bytes of a constant.
    unsafe { libc::write(WAKEUP.load(SeqCst), (&1u64 as *const u64).cast(), 8) };
    Errno::set_raw(errno);
}

/// The front dies before the keeper only by SIGKILL, which was meant for the program.
fn check_front() {
    if getppid().as_raw() != FRONT.load(SeqCst) && !FRONT_WAS_KILLED.swap(true, SeqCst) {
        let kill = SignalNotice {
            signal: libc::SIGKILL,
            delivery: Delivery::ToProgram,
            is_fatal: true,
        };
        kill.obey();
    }
}

pub fn die_by(signal: c_int) -> ! {
    // A core dump of ours would only overwrite the child's.
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let mut only = *SigSet::empty().as_ref();
    // SAFETY: the default action runs no code of ours, and `only` outlives the calls.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::sigaddset(&mut only, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, std::ptr::null_mut());
        // PID 1 survives its own signals.
        libc::_exit(128 + signal)
    }
}
