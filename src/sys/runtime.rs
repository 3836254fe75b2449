//! Settings of this process itself: signal handlers and the allocator.
//!
//! The allocator is tuned for a small idle daemon, and not for speed: all threads share one heap
//! and its lock.

use std::sync::atomic::{AtomicBool, Ordering};

use nix::libc;
use nix::sys::signal::{SigHandler, Signal, signal};

/// The kernel sends SIGIO when someone opens a file that we have leased, and by default that kills
/// us. Our leases are short and the opener waits for their end, so the signal can be ignored.
pub fn ignore_lease_breaks() {
    // SAFETY: ignoring a signal runs no code.
    let _ = unsafe { signal(Signal::SIGIO, SigHandler::SigIgn) };
}

/// Handles SIGTERM and SIGINT. PID 1 ignores them by default, and any command may run as PID 1.
fn on_sigterm(handler: extern "C" fn(i32)) {
    for kind in [Signal::SIGTERM, Signal::SIGINT] {
        // SAFETY: the two callers in this file pass handlers that only call `_exit` or store an
        // atomic. Both are async-signal-safe.
        let _ = unsafe { signal(kind, SigHandler::Handler(handler)) };
    }
}

/// Makes SIGTERM and SIGINT end the process at once, with a shell's exit code for that signal.
pub fn exit_on_sigterm() {
    extern "C" fn exit(number: i32) {
        // SAFETY: `_exit` is async-signal-safe.
        unsafe { libc::_exit(128 + number) }
    }
    on_sigterm(exit);
}

/// Returns a flag that SIGTERM and SIGINT set.
pub fn stop_on_sigterm() -> &'static AtomicBool {
    static STOP: AtomicBool = AtomicBool::new(false);
    extern "C" fn stop(_: i32) {
        STOP.store(true, Ordering::Relaxed);
    }
    on_sigterm(stop);
    &STOP
}

/// Makes all threads share one heap, so that [`release_memory`] can return all that is free.
pub fn tune_memory() {
    // SAFETY: mallopt takes no pointers, and locks the allocator itself.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Keeps every large buffer in a mapping of its own, where it can grow without being copied. By
/// default glibc stops doing that once it has freed one, and the next then needs twice the memory.
pub fn map_large_buffers() {
    // SAFETY: mallopt takes no pointers, and locks the allocator itself.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

/// Returns the free pages of the heap to the kernel.
pub fn release_memory() {
    // SAFETY: malloc_trim only returns free pages to the kernel.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
