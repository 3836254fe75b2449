//! The process that the caller started. It takes each signal and tells the keeper of it.
//!
//! It holds no output and none of the caller's pipes, so killing it loses nothing. Signals stay
//! blocked and are taken one by one, which needs no handler and leaves the program the signal
//! actions that our caller had set.

use std::os::unix::process::ExitStatusExt;

use nix::libc::{self, c_int};
use nix::sys::signal::{SigSet, Signal, raise};
use nix::unistd::{Pid, getpgrp, getpid};

use super::signals::{Delivery, SignalNotice, die_by};
use super::witness::Witness;
use super::{inherited, reap_any};

/// Passes signals on until the keeper ends, and then ends in the same way. As a container's PID 1,
/// it also reaps all orphans. Every signal must be blocked.
pub fn serve(keeper: Pid) -> ! {
    let mut witness = Witness::start();
    inherited::close_standard();
    inherited::close_inherited();
    // These two stop the whole process group, and must stop us with it.
    let mut taken = SigSet::all();
    taken.remove(Signal::SIGTTIN);
    taken.remove(Signal::SIGTTOU);
    let _ = taken.thread_set_mask();
    loop {
        let Some((signal, is_from_kernel)) = next_signal(&taken) else {
            continue;
        };
        if signal != libc::SIGCHLD || !is_from_kernel {
            pass_on(signal, keeper, &mut witness);
        }
        while let Some((pid, exit)) = reap_any() {
            if pid != keeper {
                continue;
            }
            drop(witness);
            if let Some(signal) = exit.status.signal() {
                die_by(signal);
            }
            std::process::exit(exit.status.code().unwrap_or(1));
        }
    }
}

/// Waits for a signal, and says whether the kernel sent it. `None` if the wait was interrupted.
fn next_signal(taken: &SigSet) -> Option<(c_int, bool)> {
    // SAFETY: all zeros is a valid `siginfo_t`.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are valid during the call.
    let signal = unsafe { libc::sigwaitinfo(taken.as_ref(), &mut info) };
    if signal <= 0 {
        return None;
    }
    Some((signal, info.si_code > 0))
}

fn pass_on(signal: c_int, keeper: Pid, witness: &mut Option<Witness>) {
    use libc::{SIGCHLD, SIGCONT, SIGTSTP, SIGURG, SIGWINCH};
    let went_to_group = witness.as_mut().is_some_and(|it| it.has_had(signal));
    let delivery = if !went_to_group {
        Delivery::ToProgram
    } else if getpgrp() == getpid() {
        Delivery::ToItsOwnGroup
    } else {
        Delivery::Done
    };
    let is_ignored = inherited::is_ignored_by_caller(signal);
    let is_harmless = matches!(signal, SIGCHLD | SIGCONT | SIGTSTP | SIGURG | SIGWINCH);
    let notice = SignalNotice {
        signal,
        delivery,
        is_fatal: !is_ignored && !is_harmless,
    };
    notice.send(keeper);
    if signal == SIGTSTP && !is_ignored {
        suspend();
    }
}

/// Stops as SIGTSTP does by default, so that a shell sees its job stop.
fn suspend() {
    let only = SigSet::from(Signal::SIGTSTP);
    let _ = raise(Signal::SIGTSTP);
    let _ = only.thread_unblock();
    let _ = only.thread_block();
}
