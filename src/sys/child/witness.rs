//! Tells a signal to our process group from one to us alone.
//!
//! The child has had the first kind already, and must not get it twice, but Linux delivers both
//! alike. So a third process, the witness, stands in the group with every signal blocked. If a
//! signal is pending there too, it went to the group. Linux signals a group's newest member first,
//! so the witness has it before our handler asks.
//!
//! The witness shares our memory and descriptors. That makes it nearly as cheap as a thread, and
//! it keeps no pipe open that we have closed.

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::Duration;

use nix::libc::{self, c_int, c_void};

/// Our end of the connection to the witness, or -1.
static ASK: AtomicI32 = AtomicI32::new(-1);

const STACK_WORDS: usize = 4 << 10;
/// For a witness that someone has stopped or killed.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Witness {
    pid: libc::pid_t,
    _ours: UnixStream,
    _theirs: Box<(UnixStream, libc::pid_t)>,
    _stack: Vec<u128>,
}

impl Witness {
    /// Signals must be blocked. Without a witness, as under qemu-user, every signal is forwarded.
    pub fn start() -> Option<Witness> {
        let (ours, theirs) = UnixStream::pair().ok()?;
        ours.set_read_timeout(Some(PATIENCE)).ok()?;
        let theirs = Box::new((theirs, nix::unistd::getpid().as_raw()));
        let mut stack: Vec<u128> = Vec::with_capacity(STACK_WORDS);
        // With no exit signal, it is hidden from any `wait` that does not ask for such children.
        let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_FS;
        // SAFETY: `serve` only makes system calls. Its stack and argument outlive it.
        let pid = unsafe {
            let top = stack.as_mut_ptr().add(STACK_WORDS);
            libc::clone(
                serve,
                top.cast(),
                flags,
                (&raw const *theirs).cast_mut().cast(),
            )
        };
        (pid > 0).then(|| {
            ASK.store(ours.as_raw_fd(), SeqCst);
            Witness {
                pid,
                _ours: ours,
                _theirs: theirs,
                _stack: stack,
            }
        })
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        ASK.store(-1, SeqCst);
        // SAFETY: the pid is our child's until this wait.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            while libc::waitpid(self.pid, std::ptr::null_mut(), libc::__WALL) < 0
                && nix::errno::Errno::last_raw() == libc::EINTR
            {}
        }
    }
}

/// Whether `signal` is pending at the witness, which then forgets it. Async-signal-safe.
pub fn has_had(signal: c_int) -> bool {
    let socket = ASK.load(SeqCst);
    let mut byte = signal as u8;
    // SAFETY: `byte` outlives both calls.
    let answered = socket >= 0
        && unsafe {
            libc::write(socket, (&raw const byte).cast(), 1) == 1
                && libc::read(socket, (&raw mut byte).cast(), 1) == 1
        };
    if !answered {
        ASK.store(-1, SeqCst);
    }
    answered && byte == 1
}

extern "C" fn serve(argument: *mut c_void) -> c_int {
    // SAFETY: the argument is the box of `start`, and every pointer is to a live local. `errno` is
    // shared too, but a call here fails only while the handler that asked has it saved.
    unsafe {
        let (socket, parent) = &*argument.cast::<(UnixStream, libc::pid_t)>();
        let mut socket: &UnixStream = socket;
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        // Under our name, `pkill` would signal us both, which would pass for a signal to the group.
        libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
        let mut asked = [0];
        while libc::getppid() == *parent && socket.read_exact(&mut asked).is_ok() {
            let mut only: libc::sigset_t = std::mem::zeroed();
            libc::sigaddset(&mut only, asked[0].into());
            let at_once: libc::timespec = std::mem::zeroed();
            let had = libc::sigtimedwait(&only, std::ptr::null_mut(), &at_once) > 0;
            let _ = socket.write_all(&[had.into()]);
        }
    }
    0
}
