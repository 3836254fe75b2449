//! Shims under a preset: the awaited line, `stdout: pass`, the archive and bad variables.

mod reports;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use crate::support::*;

const APPLYING: &str = "1:00:00PM: ---- applying 1 changes [0/1 done] ----\n";

/// The shim `name` under the kapp preset, before a real program that runs `script`.
fn tool(scratch: &Scratch, name: &str, script: &str) -> Command {
    scratch
        .tailbound(&format!("install bin --shim {name}"))
        .ok();
    scratch.write("script", format!("#!/bin/sh\n{script}\n"));
    scratch.sh(&format!("install -D script real/{name}")).ok();
    let mut command = scratch.sh(&format!("PATH=$PWD/bin:$PWD/real:$PATH; exec {name}"));
    command.env("TAILBOUND_PRESET", "kapp-controller");
    command
}

#[test]
fn the_awaited_line_passes_while_kapp_runs() {
    // How many lines come before it, the live bytes, and what stands before it.
    for (count, live, before) in [
        (3, "0", String::new()),
        (100_000, "0", NOTICE.to_owned()),
        (3, "1Ki", lines(0..3)),
        (100_000, "34", lines(0..2) + NOTICE),
    ] {
        let scratch = Scratch::new();
        scratch.write("early", lines(0..count) + APPLYING);
        let script = "cat early; until [ -e go ]; do sleep 0.01; done; echo Succeeded";
        let mut kapp = tool(&scratch, "kapp", script)
            .env("TAILBOUND_EXEC_LIVE_BYTES", live)
            .stdout(std::fs::File::create(scratch.path("out")).unwrap())
            .start();
        until("the line is out", || scratch.read("out").contains(APPLYING));
        assert_eq!(scratch.read("out"), before + APPLYING);
        scratch.write("go", "");
        assert!(kapp.ended().success());
        let output = scratch.read("out");
        assert!(output.contains(&lines(count - 3..count)) && output.ends_with("\nSucceeded\n"));
        assert!(go_size(&output.as_str().into()) <= (180 << 10) + 2);
        assert_eq!(output.matches(APPLYING).count(), 1);
    }
}

#[test]
fn a_template_tool_has_only_its_stderr_bounded() {
    for name in ["ytt", "kbld", "helm", "cue", "sops", "git", "imgpkg"] {
        let scratch = Scratch::new();
        scratch.write("text", lines(0..100_000));
        let script = "cat text; printf '\\nError: the cause\\n' >&2; cat text >&2; exit 1";
        let output = tool(&scratch, name, script).feed("");
        let stderr = text(&output.stderr);
        assert!(text(&output.stdout) == lines(0..100_000), "{name}");
        assert!(stderr.starts_with(&format!("{NOTICE}Error: the cause\nline ")));
        assert!(stderr.ends_with(&lines(99_500..100_000)) && stderr.len() <= 16 << 10);
    }
}

#[test]
fn stdout_that_passes_is_not_cut_when_stderr_shares_its_pipe() {
    let scratch = Scratch::new();
    let rules = "[{program: sh, stdout: pass, maxBytes: 1Ki}]";
    let mut command = scratch.sh("./tailbound exec -- sh -c 'echo first >&2; cat' 2>&1");
    let output = command.env("TAILBOUND_RULES", rules).feed(lines(0..10_000));
    assert!(text(&output.stdout) == format!("first\n{}", lines(0..10_000)));
}

#[test]
fn a_dry_run_leaves_the_output_untouched() {
    let scratch = Scratch::new();
    let input = lines(0..50_000) + APPLYING;
    scratch.write("text", &input);
    let script = "cat text; cat text >&2; exit 3";
    let mut exec = scratch.tailbound("exec --dry-run --max-bytes 1Ki -- sh -c");
    let mut shim = tool(&scratch, "kapp", script);
    for command in [exec.arg(script), shim.env("TAILBOUND_DRY_RUN", "true")] {
        let output = command.feed("");
        assert!(text(&output.stdout) == input && text(&output.stderr) == input);
        assert_eq!(output.status.code(), Some(3));
    }
}

#[test]
fn a_shim_runs_in_a_sealed_or_deleted_directory() {
    let scratch = Scratch::new();
    scratch.tailbound("install bin --shim echo").ok();
    for damage in ["chmod 0 .", "rmdir $PWD"] {
        let script = format!("cd $(mktemp -dp $PWD); {damage}; PATH=$HOME/bin:$PATH env echo ran");
        assert_eq!(scratch.sh(&script).ok(), "ran\n");
    }
}

#[test]
fn the_archive_gets_all_of_a_stream_that_is_cut_and_nothing_else() {
    let scratch = Scratch::new();
    let input = lines(0..3) + APPLYING + &lines(3..100_000);
    let output = tool(&scratch, "kapp", "cat; echo short >&2")
        .env("TAILBOUND_ARCHIVE_DIR", "archive")
        .feed(&input);
    assert!(text(&output.stdout).starts_with(&format!("{APPLYING}{NOTICE}")));
    let kept = scratch.sh("ls -d archive/kapp*").ok();
    assert!(
        kept.lines().count() == 1 && kept.contains("stdout"),
        "{kept}"
    );
    assert!(scratch.tailbound(&format!("cat {kept}")).ok() == input);
}

#[test]
fn a_shim_that_is_given_no_path_takes_that_of_its_caller() {
    let scratch = Scratch::new();
    tool(&scratch, "helm", "echo ran");
    let mut caller = scratch.sh("/usr/bin/env -i bin/helm; true");
    assert_eq!(caller.env("PATH", "bin:real").ok(), "ran\n");
}

#[test]
fn no_bad_variable_stops_exec_or_a_shim() {
    let scratch = Scratch::new();
    let page = include_str!("../../docs/settings.md");
    let names = page.lines().filter_map(|line| {
        let name = line.strip_prefix("| `")?.split('`').next()?;
        Some(format!("TAILBOUND_{name}"))
    });
    let names: Vec<String> = names.collect();
    assert!(names.len() > 25);
    let mut shim = tool(&scratch, "kapp", "cat");
    let mut exec = scratch.tailbound("exec --max-bytes 1Ki --exec-live-bytes 100 -- cat");
    let mut plain = scratch.tailbound("exec -- cat");
    let huge = u64::MAX.to_string();
    let values = ["-1", "0", "64", "[{", "/", &huge, "9999999Gi"];
    let values = values.map(str::as_bytes).into_iter().chain([&b"\xff"[..]]);
    for value in values.map(OsStr::from_bytes) {
        for command in [&mut shim, &mut exec, &mut plain] {
            let output = command.envs(names.iter().map(|name| (name, value)));
            let output = output.feed("input\n");
            assert_eq!(
                (output.status.code(), text(&output.stdout)),
                (Some(0), "input\n".into()),
                "{value:?}: {}",
                text(&output.stderr)
            );
        }
    }
}

#[test]
fn the_preset_removes_every_directory_that_the_controller_leaks() {
    let scratch = Scratch::new();
    let leaked = "fetch-template-deploy app_metadata template-values template-ytt-inline \
        template-sops-config fetch-one fetch-git fetch-helm-chart helm-template-values";
    for id in leaked.split(' ').chain(["unknown"]) {
        let path = format!("tmp/kapp-controller-{id}123/.vendir-tmp-4/git-auth/private-key");
        scratch.write(path, "secret");
    }
    scratch.age(30);
    let once = "once --preset kapp-controller --root tmp --stale-after 10ms";
    scratch.tailbound(once).ok();
    assert_eq!(scratch.list("tmp"), ["kapp-controller-unknown123"]);
}
