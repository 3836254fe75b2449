//! Remembers the state that our caller gave this process, so that a child gets the same.
//!
//! Before `main`, Rust's runtime opens `/dev/null` on a closed standard descriptor, and ignores
//! SIGPIPE. To see the originals we must look earlier still, which costs every start four calls.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::libc;

static CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
static SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);
static SIGCHLD_IGNORED: AtomicBool = AtomicBool::new(false);

/// The C library calls this before Rust's runtime starts.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember;

extern "C" fn remember() {
    for (fd, closed) in (0..).zip(&CLOSED) {
        // SAFETY: F_GETFD only reads.
        closed.store(unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0, Relaxed);
    }
    SIGPIPE_IGNORED.store(is_ignored(libc::SIGPIPE), Relaxed);
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Whether our caller had this signal ignored, as `nohup` does.
pub fn is_ignored_by_caller(signal: i32) -> bool {
    match signal {
        libc::SIGPIPE => SIGPIPE_IGNORED.load(Relaxed),
        libc::SIGCHLD if SIGCHLD_IGNORED.load(Relaxed) => true,
        _ => is_ignored(signal),
    }
}

/// While SIGCHLD is ignored, the kernel discards the exit status of every child.
pub fn stop_ignoring_sigchld() {
    // SAFETY: the default action runs no code of ours.
    let before = unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    SIGCHLD_IGNORED.store(before == libc::SIG_IGN, Relaxed);
}

/// Closes stdin, stdout and stderr, in a process that will neither use them nor keep a file open.
pub fn close_standard() {
    for fd in 0..3 {
        // SAFETY: no value owns these, and std takes a closed one for an empty one.
        unsafe { libc::close(fd) };
    }
}

/// Whether this process was started with that standard descriptor closed.
pub fn was_closed(fd: BorrowedFd) -> bool {
    CLOSED
        .get(fd.as_raw_fd() as usize)
        .is_some_and(|closed| closed.load(Relaxed))
}

/// Closes the descriptors above stderr that our caller gave us, once the child has its own.
/// They may be a lock, or a pipe whose end someone waits for.
pub fn close_inherited() {
    let Ok(entries) = std::fs::read_dir("/proc/self/fd") else {
        return;
    };
    for entry in entries.flatten() {
        let Some(fd @ 3..) = entry.file_name().to_str().and_then(|fd| fd.parse().ok()) else {
            continue;
        };
        // SAFETY: all that this process opens itself is close-on-exec, so nothing owns any other.
        unsafe {
            if libc::fcntl(fd, libc::F_GETFD) == 0 {
                libc::close(fd);
            }
        }
    }
}

/// For a child, just before its `exec`.
pub fn restore() -> io::Result<()> {
    let on_sigpipe = if SIGPIPE_IGNORED.load(Relaxed) {
        libc::SIG_IGN
    } else {
        libc::SIG_DFL
    };
    // SAFETY: neither action runs code of ours, and nothing uses the descriptors again.
    unsafe {
        libc::signal(libc::SIGPIPE, on_sigpipe);
        if SIGCHLD_IGNORED.load(Relaxed) {
            libc::signal(libc::SIGCHLD, libc::SIG_IGN);
        }
        for (fd, closed) in (0..).zip(&CLOSED) {
            if closed.load(Relaxed) {
                libc::close(fd);
            }
        }
    }
    Ok(())
}
