//! The same scenarios bare and under `exec`. The caller must see no difference.

use std::fmt::Debug;
use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::support::*;

/// Runs `scenario` with each of the words that go before a command, and returns its one result.
#[track_caller]
fn alike<T: PartialEq + Debug>(scenario: impl Fn(&Scratch, &str) -> T) -> T {
    let bare = scenario(&Scratch::new(), "env");
    assert_eq!(scenario(&Scratch::new(), "./tailbound exec --"), bare);
    bare
}

/// What a script prints, in which `$RUN` stands before the command.
#[track_caller]
fn prints(script: &str) -> String {
    alike(|scratch, run| {
        let mut shell = scratch.command("/bin/sh");
        let output = shell.args(["-c", script]).env("RUN", run).feed("");
        text(&output.stdout) + &text(&output.stderr)
    })
}

/// Starts `script` as the leader of a process group, with its stdout in the file `out`.
fn start(scratch: &Scratch, run: &str, script: &str) -> Process {
    scratch.write("script", script);
    let mut command = scratch.sh(&format!("exec {run} sh script > out"));
    let process = command.process_group(0).start();
    until("it has started", || scratch.exists("started"));
    process
}

fn group(process: &Process) -> Pid {
    Pid::from_raw(process.0.id() as i32)
}

/// Waits until the keeper has left the process group, and the witness stands in it.
fn await_helpers(shim: &Process) {
    let children = format!("/proc/{0}/task/{0}/children", shim.0.id());
    until("both helpers are ready", || {
        let pids = std::fs::read_to_string(&children).unwrap();
        let name = |pid| std::fs::read_to_string(format!("/proc/{pid}/comm"));
        String::from_iter(pids.split(' ').flat_map(name)) == "output-keeper\nsignal-witness\n"
    });
}

/// `true`, unlike `:`, does not end the shell if its redirection fails.
const IDLE: &str = "true > started; while :; do sleep 0.01 > /dev/null; done";

#[test]
fn every_fatal_signal_ends_it_with_its_output_written() {
    use Signal::*;
    let signals = [
        SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGUSR1, SIGSEGV, SIGPIPE, SIGALRM, SIGTERM, SIGXCPU,
        SIGVTALRM, SIGPROF, SIGIO, SIGPWR,
    ];
    for number in signals.map(|signal| signal as i32).into_iter().chain([40]) {
        let seen = alike(|scratch, run| {
            let script =
                "ulimit -c 0; echo $$ > pid; echo progress; true > started; exec sleep 100";
            // The suite may itself have been started with some signals ignored.
            let mut process = start(scratch, &format!("env --default-signal {run}"), script);
            let (pid, program) = (process.0.id(), scratch.read("pid"));
            until("the shell, which defers SIGINT, has gone", || {
                let name = std::fs::read_to_string(format!("/proc/{}/comm", program.trim()));
                name.unwrap() == "sleep\n"
            });
            scratch.sh(&format!("kill -{number} {pid}")).ok();
            (process.ended().signal(), scratch.read("out"))
        });
        assert_eq!(seen, (Some(number), "progress\n".into()));
    }
}

#[test]
fn a_second_signal_loses_nothing() {
    let seen = alike(|scratch, run| {
        // What the script leaves running keeps the pipe open.
        let script = "echo $$ > pid; echo progress; sleep 100 & true > started; wait";
        let mut process = start(scratch, run, script);
        until("it has ended", || {
            process.signal(Signal::SIGTERM);
            process.0.try_wait().unwrap().is_some()
        });
        killpg(group(&process), Signal::SIGKILL).unwrap();
        (process.ended().signal(), scratch.read("out"))
    });
    assert_eq!(seen, (Some(15), "progress\n".into()));
}

#[test]
fn output_survives_a_kill_that_follows_a_request_to_stop() {
    alike(|scratch, run| {
        let script = format!("trap 'echo not yet' TERM; echo progress; {IDLE}");
        let mut process = start(scratch, run, &script);
        process.signal(Signal::SIGTERM);
        until("the output is written", || {
            scratch.read("out") == "progress\nnot yet\n"
        });
        process.signal(Signal::SIGKILL);
        process.ended().signal()
    });
}

#[test]
fn output_survives_a_kill_of_the_process_or_of_its_group() {
    for kills_group in [false, true] {
        alike(|scratch, run| {
            let mut process = start(scratch, run, &format!("echo progress; {IDLE}"));
            if kills_group {
                if run != "env" {
                    await_helpers(&process);
                }
                killpg(group(&process), Signal::SIGKILL).unwrap();
            } else {
                process.signal(Signal::SIGKILL);
            }
            until("the output is written", || {
                scratch.read("out") == "progress\n"
            });
            process.ended().signal()
        });
    }
}

#[test]
fn a_caller_that_waits_for_an_answer_in_data_gets_it() {
    let script = r#"mkfifo questions answers
        $RUN cat < questions > answers &
        exec 3> questions 4< answers
        for id in 1 2; do echo "{\"id\":$id}" >&3; timeout 60 head -1 <&4; done"#;
    assert_eq!(prints(script), "{\"id\":1}\n{\"id\":2}\n");
}

#[test]
fn a_signal_to_the_group_arrives_once() {
    let log = alike(|scratch, run| {
        let traps = "trap 'echo USR1 >> log' USR1; trap 'echo USR2 >> log; exit' USR2";
        scratch.write("log", "");
        let mut process = start(scratch, run, &format!("exec 2> err; {traps}; {IDLE}"));
        // Two signals that come close together count as one. So ours waits until the first is in.
        if run != "env" {
            await_helpers(&process);
            process.freeze();
        }
        killpg(group(&process), Signal::SIGUSR1).unwrap();
        until("it has arrived", || scratch.read("log") == "USR1\n");
        process.signal(Signal::SIGCONT);
        process.signal(Signal::SIGUSR2);
        process.ended();
        scratch.read("log")
    });
    assert_eq!(log, "USR1\nUSR2\n");
}

#[test]
fn a_signal_to_the_group_reaches_a_command_that_makes_its_own() {
    let signal = alike(|scratch, run| {
        let script = "echo $$ > pid; exec timeout 100 sh -c 'true > started; exec sleep 100'";
        let mut process = start(scratch, run, script);
        // Until `timeout` has noted its child's id, it answers a signal with an exit code.
        let pid = scratch.read("pid");
        until("it waits for its child", || {
            process_state(&pid).unwrap() == 'S'
        });
        killpg(group(&process), Signal::SIGTERM).unwrap();
        process.ended().signal()
    });
    assert_eq!(signal, Some(15));
}

#[test]
fn a_job_is_suspended_and_continued() {
    alike(|scratch, run| {
        let mut process = start(scratch, run, &format!("echo $$ > pid; {IDLE}"));
        let is_stopped = |pid: &str| process_state(pid).unwrap() == 'T';
        let pids = [process.0.id().to_string(), scratch.read("pid")];
        process.signal(Signal::SIGTSTP);
        until("both stop", || pids.iter().all(|pid| is_stopped(pid)));
        process.signal(Signal::SIGCONT);
        until("both go on", || !pids.iter().any(|pid| is_stopped(pid)));
        process.signal(Signal::SIGTERM);
        process.ended().signal()
    });
}

#[test]
fn ignored_and_blocked_signals_are_inherited() {
    let masks = "grep -E '^Sig(Ign|Blk)' /proc/self/status";
    let plain = prints(&format!("$RUN {masks}"));
    let changed = "env --ignore-signal=HUP,PIPE,CHLD --block-signal=USR1";
    assert_ne!(prints(&format!("{changed} $RUN {masks}")), plain);
}

#[test]
fn a_stalled_reader_does_not_keep_it_from_being_stopped() {
    let signal = alike(|scratch, run| {
        let mut command = scratch.sh(&format!("exec {run} yes 'kind: Pod'"));
        let mut process = command.stdout(Stdio::piped()).start();
        let stdout = process.0.stdout.as_mut().unwrap();
        stdout.read_exact(&mut [0]).unwrap();
        process.signal(Signal::SIGTERM);
        process.ended().signal()
    });
    assert_eq!(signal, Some(15));
}

#[test]
fn the_command_finds_out_that_its_reader_has_gone() {
    for leaves_first in [true, false] {
        let signal = alike(|scratch, run| {
            // So little that all of it would be held.
            let script = "true > started; while echo a; do sleep 0.01; done";
            let (reader, writer) = std::io::pipe().unwrap();
            let reader = (!leaves_first).then_some(reader);
            let mut command = scratch.sh(&format!("exec {run} sh -c '{script}'"));
            let mut process = command.stdout(writer).start();
            until("it has started", || scratch.exists("started"));
            drop(reader);
            process.ended().signal()
        });
        assert_eq!(signal, Some(13));
    }
}

#[test]
fn one_pipe_or_file_for_both_streams_keeps_their_order() {
    let command = "$RUN sh -c 'for n in 1 2 3; do echo out $n; echo err $n >&2; done'";
    for redirect in [
        "2>&1 | cat",
        "> file 2>&1; cat file",
        ">> file 2>> file; cat file",
    ] {
        let output = prints(&format!("{command} {redirect}"));
        assert_eq!(output, "out 1\nerr 1\nout 2\nerr 2\nout 3\nerr 3\n");
    }
}

#[test]
fn a_closed_or_unwritable_descriptor_fails_as_it_would_have() {
    for script in [
        "$RUN ls / >&-",
        "$RUN ls / 1< /dev/null",
        "$RUN cat <&-",
        "$RUN sh -c 'echo lost >&2' 2>&-",
    ] {
        let output = prints(&format!("{script}; echo exit $?"));
        assert!(!output.contains("exit 0"), "{script}: {output}");
    }
}

#[test]
fn the_reader_sees_the_end_when_the_command_closes_its_stdout() {
    let command = "$RUN sh -c 'echo all; exec >&-; read -r line < go'";
    let script = format!("mkfifo go; {command} | {{ cat; echo > go; }}");
    assert_eq!(prints(&script), "all\n");
}

#[test]
fn a_lock_or_pipe_that_the_command_closes_is_not_held() {
    let command = "$RUN sh -c 'exec 3>&-; read -r line < go' 3>&1 > /dev/null";
    let script = format!("mkfifo go; {command} | {{ cat; echo closed; echo > go; }}");
    assert_eq!(prints(&script), "closed\n");

    let command = "$RUN sh -c '(exec 9>&-; echo > closed; read -r line < go) &'";
    let script = format!(
        "mkfifo go closed; (flock 9; {command}) 9> lock; cat closed > /dev/null
        flock -n lock echo free; echo > go"
    );
    assert_eq!(prints(&script), "free\n");
}

#[test]
fn the_command_gets_the_same_descriptors_and_environment() {
    prints(
        "$RUN ls /proc/self/fd 7< /dev/null; $RUN env | grep -v -e RUN= -e PWD= -e HOME= | sort",
    );
}

#[test]
fn a_script_is_found_and_named_as_a_shell_would() {
    let setup = r"mkdir bin; printf '#!/bin/sh\necho $0\n' > bin/script; chmod +x bin/script";
    let calls = "$RUN bin/script; PATH=bin:$PATH $RUN script";
    assert_eq!(
        prints(&format!("{setup}; {calls}")),
        "bin/script\n".repeat(2)
    );
    let failures = "mkdir bin; touch bin/plain; PATH=bin:/usr/bin
        for name in plain bin/plain bin absent ./absent; do $RUN $name 2> /dev/null; echo $?; done";
    assert_eq!(prints(failures), "126\n126\n127\n127\n127\n");
}

#[test]
fn timeout_around_a_script_keeps_its_log() {
    // SIGALRM tells `timeout` that its time is up, but only once it waits for its child.
    let script = r#"
        job='echo progress; sh -c "true > started; exec sleep 100"; :'
        timeout 100 $RUN sh -c "$job" > out 2>&1 &
        until [ -e started ] && grep -q ') S ' /proc/$!/stat; do sleep 0.01; done
        kill -ALRM $!; wait $!; echo exit $?; grep progress out"#;
    assert_eq!(prints(script), "exit 124\nprogress\n");
}
