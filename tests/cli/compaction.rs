//! Compaction wherever text is bounded: files, `bound`, `exec` and the fields of documents.

use std::fs::OpenOptions;
use std::io::Write;

use serde_json::{Value, json};

use crate::support::*;

const SETTINGS: &str = "--compact --max-bytes 4Ki";
const FIRST_ERROR: &str = "Error: the quota of namespace web is spent\n";

/// A word that is different nearly every time.
fn name(random: &mut Random) -> String {
    (0..7)
        .map(|_| char::from(b'g' + random.below(20) as u8))
        .collect()
}

/// One early error, a hundred retries, and then a long end that neither folds nor fails.
fn deploy() -> String {
    let mut random = Random(1);
    let mut log = FIRST_ERROR.to_owned();
    for step in 0..5000 {
        if step < 100 {
            log += &format!("\x1b[31merror:\x1b[0m node-{step} is not ready\n");
        }
        log += &format!("applied {}\n", name(&mut random));
    }
    log
}

#[track_caller]
fn assert_tells_the_story(result: &str, deploys: usize) {
    let count = if deploys > 1 {
        format!("[tailbound: {deploys} times]\n")
    } else {
        String::new()
    };
    let digest = format!(
        "dropped; digest follows]\n{FIRST_ERROR}{count}error: node-0 is not ready\n\
         [tailbound: {deploys}00 times]\n[tailbound: end of digest]\n"
    );
    let (head, tail) = result
        .split_once(&digest)
        .unwrap_or_else(|| panic!("no digest in\n{result}"));
    assert!(
        head.starts_with(NOTICE) && head.lines().count() == 2,
        "{head}"
    );
    assert!(deploy().ends_with(tail) && tail.len() > result.len() / 2);
}

#[test]
fn files_pipes_and_commands_give_the_same_result() {
    let scratch = Scratch::new();
    scratch.write("out/deploy.log", deploy());
    let result = scratch
        .tailbound(&format!("bound {SETTINGS} out/deploy.log"))
        .ok();
    assert_tells_the_story(&result, 1);
    assert!((4000..=4096).contains(&result.len()));

    assert_eq!(
        text(
            &scratch
                .tailbound(&format!("bound {SETTINGS}"))
                .feed(deploy())
                .stdout
        ),
        result
    );
    let mut exec = scratch.tailbound(&format!("exec {SETTINGS} -- sh -c"));
    let output = exec
        .arg("cat out/deploy.log; cat out/deploy.log >&2")
        .feed("");
    assert_eq!(
        [text(&output.stdout), text(&output.stderr)],
        [result.as_str(); 2]
    );

    let once = || {
        scratch
            .once(&format!("--output-dirs out {SETTINGS}"))
            .clean()
            .actions()
            .len()
    };
    assert_eq!([once(), once()], [1, 0]);
    assert_eq!(scratch.read("out/deploy.log"), result);
}

#[test]
fn it_is_off_by_default() {
    let (scratch, log) = (Scratch::new(), deploy());
    let plain = text(&scratch.tailbound("bound --max-bytes 4Ki").feed(&log).stdout);
    assert!(log.ends_with(plain.strip_prefix(NOTICE).unwrap()));
}

#[test]
fn a_log_that_grows_again_keeps_one_digest() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon(&format!("--output-dirs out {SETTINGS}"));
    let path = scratch.write("out/deploy.log", "");
    for deploys in 1..=3 {
        // The daemon must not see the file open, or it would free the head.
        let grown = scratch.write("grown", scratch.read("out/deploy.log") + &deploy());
        std::fs::rename(grown, &path).unwrap();
        daemon.settle();
        assert_tells_the_story(&scratch.read("out/deploy.log"), deploys);
    }
}

#[test]
fn fields_that_share_a_document_keep_their_errors() {
    let document = json!({"status": {"deploy": {"stdout": deploy(), "stderr": deploy()}}});
    let command = "bound --json --compact --max-bytes 16Ki --max-object-bytes 8Ki";
    let fitted = Scratch::new()
        .tailbound(command)
        .feed(document.to_string())
        .stdout;
    assert!(fitted.len() <= 8 << 10);
    let fitted: Value = serde_json::from_slice(&fitted).unwrap();
    for field in ["stdout", "stderr"] {
        assert_tells_the_story(fitted["status"]["deploy"][field].as_str().unwrap(), 1);
    }
}

#[test]
fn json_lines_stay_valid() {
    let scratch = Scratch::new();
    let record = |line: &str| {
        let level = if line.contains("rror") {
            "error"
        } else {
            "info"
        };
        json!({"time": "2026-01-01T00:00:00Z", "level": level, "msg": line}).to_string() + "\n"
    };
    scratch.write(
        "out/deploy.jsonl",
        deploy().lines().map(record).collect::<String>(),
    );
    scratch
        .once(&format!("--output-dirs out {SETTINGS}"))
        .clean();
    let result = scratch.read("out/deploy.jsonl");
    let records: Vec<Value> = result
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(records[0], json!({"message": "[output truncated]"}));
    assert_eq!(records[2]["msg"], FIRST_ERROR.trim_end());
    assert_eq!(records[4], json!({"message": "[tailbound: 100 times]"}));
}

#[test]
fn a_head_that_was_freed_while_the_file_was_open_is_compacted_too() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon(&format!("--output-dirs out --open-slack 0 {SETTINGS}"));
    let mut file = OpenOptions::new()
        .write(true)
        .open(scratch.write("out/deploy.log", ""))
        .unwrap();
    file.write_all(deploy().as_bytes()).unwrap();
    daemon.settle();
    drop(file);
    daemon.settle();
    let whole = scratch
        .tailbound(&format!("bound {SETTINGS}"))
        .feed(deploy());
    let result = scratch.read("out/deploy.log");
    assert!(result.contains(FIRST_ERROR.trim()) && result == text(&whole.stdout));
}

#[test]
fn memory_does_not_grow_with_the_input() {
    let (scratch, mut random) = (Scratch::new(), Random(2));
    let daemon = scratch.daemon("--output-dirs out --compact");
    let distinct = (0..rounds(300_000, 3_000_000))
        .map(|_| format!("E: {} {}\n", name(&mut random), name(&mut random)));
    for log in [distinct.collect(), "error ".repeat(8 << 20)] {
        scratch.write("next", log);
        scratch.sh("mv next out/a.log").ok();
        daemon.settle();
        assert!(scratch.read("out/a.log").contains("digest follows]\n"));
    }
    let peak = daemon.process.figure("status", "VmHWM");
    println!("peak: {peak} KiB");
    assert!(peak < 32 << 10, "{peak} KiB");
}

#[test]
fn several_at_once_leave_the_daemon_under_40_mib() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon("--output-dirs out --compact --open-slack 0");
    let log = distinct_errors(rounds(3, 32) << 20);
    heavy_files(&scratch, "new", rounds(1, 3), log.len());
    // These keep their compactors between looks, while the closed ones are compacted.
    let open = [0, 1, 2].map(|n| {
        let path = scratch.write(format!("out/open-{n}.log"), "");
        let mut file = OpenOptions::new().append(true).open(path).unwrap();
        file.write_all(log.as_bytes()).unwrap();
        file
    });
    scratch.sh("mv new/* out").ok();
    daemon.settle();
    drop(open);
    daemon.settle();
    for name in ["0.log", "0-few.json", "open-0.log"] {
        let result = scratch.read(format!("out/{name}"));
        assert!(result.contains("digest follows]"), "{name}");
    }
    let peak = daemon.process.figure("status", "VmHWM");
    println!("peak: {peak} KiB");
    assert!(peak < 40 << 10, "{peak} KiB");
}
