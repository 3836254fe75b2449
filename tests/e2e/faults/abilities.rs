//! Filesystems that lack leases or holes, and writers that cannot be seen.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc;

use crate::support::*;

const LIMIT: usize = 64 << 10;
const OUT: &str = "--output-dirs out --max-bytes 64Ki --open-slack 0";

/// NFSv4 refuses every lease as if the file were open.
fn without_leases(command: Command) -> Command {
    refusing(command, libc::SYS_fcntl, libc::F_SETLEASE, libc::EAGAIN)
}

fn without_holes(command: Command) -> Command {
    let punch = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
    refusing(command, libc::SYS_fallocate, punch, libc::EOPNOTSUPP)
}

/// The stand-in for NFS and gVisor: a seccomp filter refuses `call` with this second argument.
#[allow(unsafe_code)]
fn refusing(mut command: Command, call: i64, argument: i32, errno: i32) -> Command {
    let step = |code: u32, jf, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, offset);
    let unless = |value, skip| step(libc::BPF_JMP | libc::BPF_JEQ, skip, value);
    let answer = |value| step(libc::BPF_RET, 0, value);
    let mut filter = [
        load(0),
        unless(call as u32, 3),
        load(24),
        unless(argument as u32, 1),
        answer(libc::SECCOMP_RET_ERRNO | errno as u32),
        answer(libc::SECCOMP_RET_ALLOW),
    ];
    let install = move || {
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_mut_ptr(),
        };
        nix::sys::prctl::set_no_new_privs()?;
        // SAFETY: `program` and the filter that it points to outlive the call.
        let set = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) };
        Ok(nix::errno::Errno::result(set).map(drop)?)
    };
    // SAFETY: `install` makes two system calls and allocates nothing.
    unsafe { command.pre_exec(install) };
    command
}

#[test]
fn where_every_lease_is_refused_a_closed_log_stays_whole() {
    let scratch = Scratch::new();
    scratch.write("lines", lines(0..20_000));
    scratch.mkdir("out");
    let daemon = Daemon::start(&mut without_leases(scratch.tailbound(OUT))).ready();
    for count in [20_000, 40_000] {
        daemon.process.freeze();
        scratch.write("out/closed.log", lines(0..count));
        daemon.process.signal(nix::sys::signal::SIGCONT);
        daemon.settle();
        assert!(scratch.read("out/closed.log") == lines(0..count));
        assert_eq!(daemon.findings("Unsupported").len(), 1);
    }
    let doctor = without_leases(scratch.tailbound(&format!("doctor {OUT}"))).feed("");
    assert!(text(&doctor.stdout).contains("leases: no"));

    // A writer that /proc shows needs no lease to tell of it.
    let _writer = scratch.holding("exec 3>out/open.log; cat lines >&3");
    daemon.settle();
    let file = std::fs::File::open(scratch.path("out/open.log")).unwrap();
    assert!(allocated(&file) <= most_after_hole(LIMIT));
}

#[test]
fn without_holes_an_open_log_stays_whole_until_it_is_closed() {
    let scratch = Scratch::new();
    let path = scratch.write("out/a.log", lines(0..20_000));
    let file = OpenOptions::new().append(true).open(path).unwrap();
    let daemon = Daemon::start(&mut without_holes(scratch.tailbound(OUT))).ready();
    assert_eq!(daemon.findings("Unsupported").len(), 1);
    assert!(scratch.read("out/a.log") == lines(0..20_000));
    drop(file);
    daemon.settle();
    assert!(scratch.read("out/a.log") == bounded_lines(20_000, LIMIT));
    assert!(daemon.findings("Unsupported").is_empty());
}

#[test]
fn without_leases_a_log_that_goes_on_growing_is_taken_to_be_open() {
    let (scratch, mut count) = (Scratch::new(), 0);
    let path = scratch.write("out/a.log", "");
    let mut file = OpenOptions::new().write(true).open(path).unwrap();
    let _daemon = Daemon::start(&mut without_leases(scratch.tailbound(OUT))).ready();
    until("its head is freed", || {
        let added = lines(count..count + 1000);
        file.write_all(added.as_bytes()).unwrap();
        count += 1000;
        allocated(&file) < 8 * count as u64
    });
    let bound = scratch.tailbound("bound --max-bytes 64Ki out/a.log").ok();
    assert!(bound == bounded_lines(count, LIMIT));
}

#[test]
fn with_neither_leases_nor_holes_a_log_stays_whole() {
    let scratch = Scratch::new();
    scratch.write("out/closed.log", lines(0..20_000));
    let _writer = scratch.holding("exec 3>out/open.log; cat out/closed.log >&3");
    let (before, once) = (scratch.snapshot("out"), format!("once --json {OUT}"));
    let printed = without_holes(without_leases(scratch.tailbound(&once))).ok();
    let pass = Pass(serde_json::from_str(&printed).unwrap());
    assert_eq!(pass.findings("Unsupported").len(), 2);
    assert_eq!(scratch.snapshot("out"), before);
}
