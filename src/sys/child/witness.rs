//! Tells a signal to our process group from one to the front alone.
//!
//! The program has had the first kind already, and must not get it twice, but Linux delivers both
//! alike. So one more process, the witness, stands in the group with every signal blocked. If a
//! signal is pending there too, it went to the group. Linux signals a group's newest member first,
//! so the witness has it before the front asks.
//!
//! The witness shares the front's memory and descriptors. That makes it nearly as cheap as a thread,
//! but it has no thread-local storage of its own, so it may use little but raw system calls.

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::libc::{self, c_int, c_long, c_void};

const STACK_WORDS: usize = 4 << 10;
/// For a witness that someone has stopped or killed.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
/// The size of the kernel's signal set.
const SET_BYTES: usize = size_of::<u64>();

pub struct Witness {
    pid: libc::pid_t,
    socket: UnixStream,
    /// After one missed answer, later ones would belong to the wrong question.
    has_failed: bool,
    _argument: Box<Argument>,
    _stack: Vec<u128>,
}

struct Argument {
    socket: UnixStream,
    parent: libc::pid_t,
}

impl Witness {
    /// Signals must be blocked. Without a witness, as under qemu-user, every signal is forwarded.
    pub fn start() -> Option<Witness> {
        let (ours, theirs) = UnixStream::pair().ok()?;
        ours.set_read_timeout(Some(ANSWER_TIMEOUT)).ok()?;
        let argument = Box::new(Argument {
            socket: theirs,
            parent: nix::unistd::getpid().as_raw(),
        });
        let mut stack: Vec<u128> = Vec::with_capacity(STACK_WORDS);
        // With no exit signal, it is hidden from any `wait` that does not ask for such children.
        let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_FS;
        // SAFETY: `serve` takes no lock and does not allocate. Its stack and its argument are freed
        // only after `drop` has reaped it.
        let pid = unsafe {
            let top = stack.as_mut_ptr().add(STACK_WORDS);
            let argument = (&raw const *argument).cast_mut();
            libc::clone(serve, top.cast(), flags, argument.cast())
        };
        if pid <= 0 {
            return None;
        }
        Some(Witness {
            pid,
            socket: ours,
            has_failed: false,
            _argument: argument,
            _stack: stack,
        })
    }

    /// Whether `signal` is pending at the witness, which then forgets it.
    pub fn has_had(&mut self, signal: c_int) -> bool {
        let mut answer = [0];
        self.has_failed = self.has_failed
            || self.socket.write_all(&[signal as u8]).is_err()
            || self.socket.read_exact(&mut answer).is_err();
        answer == [1]
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: the pid is our child's until this wait. The front has no signal handler that
        // could interrupt it.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            libc::waitpid(self.pid, std::ptr::null_mut(), libc::__WALL);
        }
    }
}

extern "C" fn serve(argument: *mut c_void) -> c_int {
    // SAFETY: the argument is the box of `start`, and every other pointer is to a local or a
    // constant. The only thread-local state that these calls can touch is the front's `errno`, when
    // they fail. Only `rt_sigtimedwait` is expected to, while the front waits for the answer. If
    // the front has given up waiting, the worst is that it misreads one error.
    unsafe {
        let Argument { socket, parent } = &*argument.cast::<Argument>();
        let socket = c_long::from(socket.as_raw_fd());
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
        // Under our name, `pkill` would signal us both, which would pass for a signal to the group.
        libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
        let at_once: libc::timespec = std::mem::zeroed();
        let mut signal = 0_u8;
        while libc::getppid() == *parent
            && libc::syscall(libc::SYS_read, socket, &raw mut signal, 1_usize) == 1
        {
            let only: u64 = 1 << (signal - 1);
            let taken = libc::syscall(
                libc::SYS_rt_sigtimedwait,
                &raw const only,
                std::ptr::null_mut::<libc::siginfo_t>(),
                &raw const at_once,
                SET_BYTES,
            );
            let answer = u8::from(taken > 0);
            libc::syscall(libc::SYS_write, socket, &raw const answer, 1_usize);
        }
    }
    0
}
