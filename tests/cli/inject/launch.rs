//! `launch`: the shims first on `PATH`, and nothing else changed.

use crate::support::{Run, Scratch, text};

fn installed() -> Scratch {
    let scratch = Scratch::new();
    scratch.tailbound("install shims --shim seq").ok();
    scratch
}

#[test]
fn it_extends_any_path_once_and_becomes_the_program() {
    let scratch = installed();
    let shims = scratch.path("shims").display().to_string();
    let launch = "shims/tailbound launch --";
    let script = format!("echo $$; exec {launch} {launch} /bin/sh -c 'echo $$; echo $PATH'");
    let output = scratch.sh(&script).env("PATH", "/mine::/bin").ok();
    let lines = Vec::from_iter(output.lines());
    assert_eq!(lines, [lines[0], lines[0], &format!("{shims}:/mine::/bin")]);

    let without = format!("unset PATH; {launch} sh -c 'echo $PATH'");
    let path = scratch.sh(&without).ok();
    assert!(
        path.starts_with(&format!("{shims}:/usr/local/sbin:")),
        "{path}"
    );
}

#[test]
fn its_flags_reach_the_shims_and_a_bad_variable_does_not_stop_it() {
    let scratch = installed();
    let script = "shims/tailbound launch --max-bytes 40 -- sh -c 'seq 1000'";
    let output = scratch.sh(script).env("TAILBOUND_MEASURE", "bad").ok();
    assert_eq!(output, "[output truncated]\n996\n997\n998\n999\n1000\n");
}

#[test]
fn a_script_finds_no_shim_of_a_program_that_is_absent() {
    let scratch = Scratch::new();
    for _again in 0..2 {
        let install = "install shims --if-present --shim seq --shim absent";
        scratch.tailbound(install).ok();
    }
    let launch = "shims/tailbound launch --max-bytes 40 --";
    let script = format!("{launch} {launch} sh -c 'command -v absent || seq 1000'");
    assert_eq!(
        scratch.sh(&script).ok(),
        "[output truncated]\n996\n997\n998\n999\n1000\n"
    );
}

#[test]
fn it_exits_as_a_shell_does_if_it_cannot_start_the_program() {
    let scratch = Scratch::new();
    scratch.write("plain", "");
    for (program, code) in [("./missing", 127), ("./plain", 126)] {
        let output = scratch.tailbound(&format!("launch -- {program}")).feed("");
        assert_eq!(output.status.code(), Some(code));
        assert!(text(&output.stderr).contains(program));
    }
}
