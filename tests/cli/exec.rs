//! `exec`, `install` and the shims.

mod parity;
mod summary;

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;

use crate::support::*;

fn exec(scratch: &Scratch, settings: &str, script: &str) -> Command {
    let mut command = scratch.tailbound(&format!("exec {settings} -- sh -c"));
    command.arg(script);
    command
}

/// A shim called `kapp` in `bin`, and behind it on `PATH` a real one that runs `script`.
fn shim(scratch: &Scratch, script: &str) -> Command {
    scratch
        .tailbound("install bin --shim kapp --shim vendir")
        .ok();
    scratch.write("script", format!("#!/bin/sh\n{script}\n"));
    scratch.sh("install -D script real/kapp").ok();
    let mut command = scratch.command(scratch.path("bin/kapp"));
    command.env(
        "PATH",
        format!("{0}/bin:{0}/real:/usr/bin:/bin", scratch.path("").display()),
    );
    command
}

fn first_line(process: &mut Process) -> String {
    let mut line = String::new();
    BufReader::new(process.0.stdout.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    line
}

#[test]
fn both_streams_are_bounded_and_the_rest_passes_through() {
    let scratch = Scratch::new();
    let script =
        r#"cat; printf 'kind: quoted\n%s' "$GIVEN" >&2; printf %s "$1" > argument; exit 42"#;
    let mut command = exec(&scratch, "--max-bytes 1Ki", script);
    command
        .args([OsStr::new("sh"), OsStr::from_bytes(b"--max-bytes \xff")])
        .env("GIVEN", lines(0..2000));
    let output = command.feed(lines(0..100_000));
    assert_eq!(
        (text(&output.stdout), text(&output.stderr)),
        (bounded_lines(100_000, 1024), bounded_lines(2000, 1024))
    );
    assert_eq!(output.status.code(), Some(42));
    assert_eq!(
        std::fs::read(scratch.path("argument")).unwrap(),
        b"--max-bytes \xff"
    );
}

#[test]
fn death_by_signal_passes_through_after_the_output() {
    let scratch = Scratch::new();
    for signal in [9, 13, 15] {
        let output = exec(&scratch, "", &format!("echo last words; kill -{signal} $$")).feed("");
        assert_eq!(
            (output.status.signal(), text(&output.stdout)),
            (Some(signal), "last words\n".into())
        );
    }
}

#[test]
fn signals_are_forwarded_and_a_kill_takes_the_child_along() {
    let scratch = Scratch::new();
    let script = "trap 'exit 7' TERM; echo $$; while :; do sleep 0.01; done";
    let start = || {
        exec(&scratch, "--exec-live-bytes 100", script)
            .stdout(Stdio::piped())
            .start()
    };
    let mut process = start();
    first_line(&mut process);
    process.signal(Signal::SIGTERM);
    assert_eq!(process.ended().code(), Some(7));

    let mut process = start();
    let pid = first_line(&mut process);
    process.signal(Signal::SIGKILL);
    until("the child is dead", || {
        process_state(&pid).is_none_or(|state| state == 'Z')
    });
}

#[test]
fn a_kill_leaves_the_bounded_output_with_the_caller_and_all_of_it_in_the_archive() {
    let scratch = Scratch::new();
    scratch.write("text", lines(0..100_000));
    let script = "cat text; echo waiting >&2; touch started; exec sleep 100";
    let mut command = exec(&scratch, "--max-bytes 1Ki --archive-dir archive", script);
    let mut process = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .start();
    until("it has written all", || scratch.exists("started"));
    process.signal(Signal::SIGKILL);
    let stdout = std::io::read_to_string(process.0.stdout.take().unwrap()).unwrap();
    let stderr = std::io::read_to_string(process.0.stderr.take().unwrap()).unwrap();
    assert!(stdout.starts_with(NOTICE) && stdout.ends_with(&lines(99_960..100_000)));
    assert!(stdout.len() <= 1024 && stderr == "waiting\n");
    let mut cat = scratch.sh("./tailbound cat --archive-dir archive archive/sh@*");
    until("the archive has it all", || {
        text(&cat.feed("").stdout) == lines(0..100_000)
    });
}

#[test]
fn a_caller_that_waits_for_a_short_answer_gets_it() {
    let scratch = Scratch::new();
    let script = r#"mkfifo questions answers
        ./tailbound exec -- cat < questions > answers &
        exec 3> questions 4< answers
        for question in 42 43 44 yes 'Paris, of course'; do
            echo "$question" >&3; read answer <&4; echo "$answer" >> got
        done"#;
    let mut caller = scratch.sh(script).start();
    assert!(caller.ended().success());
    assert_eq!(scratch.read("got"), "42\n43\n44\nyes\nParis, of course\n");
}

#[test]
fn treat_as_overrules_what_stdout_looks_like() {
    let scratch = Scratch::new();
    let run = |kind: &str, input: &str| {
        let flags = format!("--max-bytes 1Ki --treat-as {kind}");
        text(&exec(&scratch, &flags, "cat").feed(input).stdout)
    };
    assert!(run("data", &lines(0..10_000)) == lines(0..10_000));
    let cut = run("log", &"---\napiVersion: v1\nkind: Pod\n".repeat(10_000));
    assert!(cut.starts_with(NOTICE) && cut.len() <= 1024);
}

#[test]
fn live_bytes_count_against_the_limit() {
    let scratch = Scratch::new();
    let run = |input: String| {
        text(
            &exec(&scratch, "--max-bytes 1Ki --exec-live-bytes 100", "cat")
                .feed(input)
                .stdout,
        )
    };
    assert_eq!(run(lines(0..64)), lines(0..64));
    assert_eq!(
        run(lines(0..1000)),
        lines(0..6) + &bounded_lines(1000, 1024 - 96)
    );
    assert_eq!(
        run("x".repeat(2000)),
        format!(
            "{}\n{NOTICE}{}",
            "x".repeat(100),
            "x".repeat(1024 - 101 - 19)
        )
    );
}

#[test]
fn memory_is_constant_for_endless_output() {
    let scratch = Scratch::new();
    let output = scratch
        .sh("ulimit -d 16384; ./tailbound exec -- sh -c 'yes 123456789 | head -c 300000000'")
        .ok();
    assert_eq!(
        output,
        NOTICE.to_owned() + &"123456789\n".repeat(((1 << 20) - NOTICE.len()) / 10)
    );
}

#[test]
fn what_the_child_leaves_running_neither_holds_us_nor_loses_its_output() {
    let scratch = Scratch::new();
    scratch.sh("mkfifo go").ok();
    let mut process = exec(
        &scratch,
        "",
        "echo early; (read -r line < go; echo late) & exit 3",
    )
    .stdout(Stdio::piped())
    .start();
    assert_eq!(process.ended().code(), Some(3));
    scratch.sh("echo > go").ok();
    let mut output = String::new();
    process
        .0
        .stdout
        .take()
        .unwrap()
        .read_to_string(&mut output)
        .unwrap();
    assert_eq!(output, "early\nlate\n");
}

#[test]
fn a_reader_that_leaves_ends_the_child_and_lost_output_is_a_failure() {
    let scratch = Scratch::new();
    assert_eq!(
        scratch
            .sh("./tailbound exec -- yes 'kind: Pod' | head -1")
            .ok(),
        "kind: Pod\n"
    );
    let output = scratch
        .sh("./tailbound exec -- echo 'kind: Pod' > /dev/full")
        .feed("");
    assert!(output.status.code() == Some(1) && text(&output.stderr).contains("No space left"));
}

#[test]
fn a_shim_is_silent_about_bad_settings_and_passes_flags_on() {
    let scratch = Scratch::new();
    let settings = [
        ("TAILBOUND_MAX_BYTES", "lots"),
        ("TAILBOUND_PRESET", "none"),
        ("TAILBOUND_TYPO", "1"),
    ];
    let output = shim(&scratch, r#"echo "$@""#)
        .args(["--help", "--", "-y"])
        .envs(settings)
        .feed("");
    assert_eq!(
        (
            text(&output.stdout),
            text(&output.stderr),
            output.status.code()
        ),
        ("--help -- -y\n".into(), "".into(), Some(0))
    );
    assert_eq!(exec(&scratch, "", "echo ran").envs(settings).ok(), "ran\n");
}

#[test]
fn a_shim_never_finds_itself_or_another() {
    let scratch = Scratch::new();
    scratch
        .sh("./tailbound install one --shim missing; ./tailbound install two --shim missing")
        .ok();
    for script in [
        "PATH=$PWD/one:$PWD/two:one:$PATH missing",
        "PATH=two:$PATH one/missing",
        "PATH=one:$PATH ./tailbound exec -- missing",
    ] {
        let output = scratch.sh(script).feed("");
        assert!(
            output.status.code() == Some(127)
                && text(&output.stderr).contains("cannot run missing"),
            "{script}"
        );
    }
}

#[test]
fn install_can_be_repeated_under_a_running_shim_and_overwrites_no_program() {
    let scratch = Scratch::new();
    let mut command = shim(&scratch, "touch started; cat");
    let mut running = command.stdin(Stdio::piped()).start();
    until("it runs", || scratch.exists("started"));
    scratch.sh("bin/tailbound install bin --shim kapp").ok();
    assert_eq!(scratch.list("bin"), ["kapp", "tailbound", "vendir"]);
    drop(running.0.stdin.take());
    assert!(running.ended().success());

    assert_eq!(
        scratch
            .tailbound("install real --shim kapp")
            .feed("")
            .status
            .code(),
        Some(1)
    );
    assert_eq!(
        scratch
            .tailbound("install real --shim ../x")
            .feed("")
            .status
            .code(),
        Some(2)
    );
    assert_eq!(scratch.list("real"), ["kapp"]);
}

#[test]
fn the_kapp_preset_leaves_256_kib_beside_seven_of_the_worst_fields() {
    let scratch = Scratch::new();
    let mut command = shim(&scratch, "cat");
    let output = command
        .env("TAILBOUND_PRESET", "kapp-controller")
        .feed(format!("kind: Pod\n{}", "<".repeat(2 << 20)));
    let field = go_size(&text(&output.stdout).into());
    assert!(
        output.stdout.starts_with(NOTICE.as_bytes())
            && field > 170 << 10
            && 7 * field + (256 << 10) <= 1536 << 10
    );
}
