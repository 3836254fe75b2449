//! Settings of this process itself: signals and the allocator.

use std::sync::atomic::{AtomicBool, Ordering};

use nix::libc;
use nix::sys::signal::{SigHandler, Signal, signal};

/// The kernel sends SIGIO when someone opens a leased file, and by default that kills. The opener
/// waits for the moment that the lease still lasts, so there is nothing to do.
pub fn ignore_lease_breaks() {
    // SAFETY: ignoring a signal runs no code.
    let _ = unsafe { signal(Signal::SIGIO, SigHandler::SigIgn) };
}

/// PID 1 has no default action for a signal, so a command that may be PID 1 needs a handler.
fn on_sigterm(handler: extern "C" fn(i32)) {
    for kind in [Signal::SIGTERM, Signal::SIGINT] {
        // SAFETY: both handlers below are async-signal-safe.
        let _ = unsafe { signal(kind, SigHandler::Handler(handler)) };
    }
}

pub fn exit_on_sigterm() {
    extern "C" fn exit(number: i32) {
        // SAFETY: `_exit` is async-signal-safe.
        unsafe { libc::_exit(128 + number) }
    }
    on_sigterm(exit);
}

/// Returns a flag that SIGTERM sets.
pub fn stop_on_sigterm() -> &'static AtomicBool {
    static STOP: AtomicBool = AtomicBool::new(false);
    extern "C" fn stop(_: i32) {
        STOP.store(true, Ordering::Relaxed);
    }
    on_sigterm(stop);
    &STOP
}

/// One heap for all threads, which [`release_memory`] can give back whole.
pub fn tune_memory() {
    // SAFETY: mallopt takes integers.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

pub fn release_memory() {
    // SAFETY: malloc_trim only returns free pages to the kernel.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
