//! What only a stream does: it keeps the manifests at its end, and passes data as it comes.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use super::{EVENT, MANIFEST, RECORD, numbered};
use crate::support::*;

const LIMIT: usize = 100_000;

/// What `bound` and `exec` print, which must be the same.
fn bounded(scratch: &Scratch, flags: &str, input: &str) -> String {
    scratch.write("in", input);
    let run = |script: String| {
        scratch
            .sh(&script)
            .env("TAILBOUND_MAX_BYTES", LIMIT.to_string())
            .ok()
    };
    let output = run(format!("cat in | ./tailbound bound {flags}"));
    assert!(output == run(format!("./tailbound exec {flags} -- cat in")));
    output
}

fn objects(count: usize) -> String {
    numbered(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: app-§",
        count,
    )
}

#[test]
fn manifests_at_the_end_stay_whole_behind_a_log_of_any_length() {
    let scratch = Scratch::new();
    let log = numbered(EVENT, 20_000);
    let holds_a_log =
        format!("{MANIFEST}  last.log: |\n") + &numbered("    12:00:00 INFO line §", 9000);
    let json = "{\n  \"apiVersion\": \"v1\",\n  \"kind\": \"Pod\",\n  \"name\": \"a§\"\n}";
    for manifests in [
        objects(10),
        objects(3000),
        objects(3000).replace('\n', "\r\n"),
        objects(1500) + "W0101 12:00:00 1 a.go:1] v1 is deprecated\n" + &objects(1500),
        holds_a_log,
        numbered("--- !!map\napiVersion: v1\nkind: Pod\nname: a§", 3000),
        numbered(
            "---\napiVersion: events.k8s.io/v1\nkind: Event\nnote: pulled a§",
            3000,
        ),
        format!(
            r#"{{"data":{{"a":"{}"}},"kind":"Secret","apiVersion":"v1"}}"#,
            "b".repeat(2 * LIMIT)
        ),
        numbered("---\n{apiVersion: v1, kind: Secret, data: {a: b§}}", 3000),
        numbered(json, 3000),
        numbered(
            r#"{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a§"}}"#,
            3000,
        ),
    ] {
        for flags in ["", "--compact"] {
            let output = bounded(&scratch, flags, &(log.clone() + &manifests));
            let before = output.strip_suffix(&manifests).expect(&manifests[..60]);
            assert!(before.starts_with(NOTICE) && before.contains("applied app-19999"));
            let counted = if manifests.len() < LIMIT {
                &output
            } else {
                before
            };
            assert!(counted.len() <= LIMIT);
        }
    }
}

#[test]
fn manifests_stay_whole_behind_progress_that_ends_in_a_carriage_return() {
    let manifest = MANIFEST.to_owned() + &numbered("  key§: value", 9000);
    let input = numbered(EVENT, 20_000) + "Receiving objects: 100%\r" + &manifest;
    assert!(bounded(&Scratch::new(), "", &input).ends_with(&manifest));
}

#[test]
fn a_log_that_fits_is_not_cut_for_the_manifests_behind_it() {
    let input = numbered(EVENT, 3000) + &objects(3000);
    assert!(bounded(&Scratch::new(), "", &input) == input);
}

#[test]
fn a_log_that_only_quotes_manifests_is_bounded_until_they_reach_4_mib() {
    let scratch = Scratch::new();
    let log = numbered(EVENT, 20_000);
    let large = MANIFEST.to_owned() + &numbered("  key§: value", 9000);
    for quotation in [
        objects(3000) + &numbered(EVENT, 10),
        objects(3000) + &numbered("status: waiting for app §", 9000),
        objects(3000) + &numbered("- 1767225600 node-§ INFO cache error corrected", 9000),
        large + "Error: it is too large\n",
    ] {
        assert!(bounded(&scratch, "", &(log.clone() + &quotation)).len() <= LIMIT);
    }
    let line = format!("  key§: {}", "x".repeat(1000));
    let rest = format!("---\n{MANIFEST}{}", numbered(&line, 500)).repeat(10) + &log;
    let output = bounded(&scratch, "", &(log + &rest));
    assert!(output.strip_suffix(&rest).unwrap().len() <= LIMIT);
}

#[test]
fn treat_as_overrules_the_name_and_the_content() {
    let scratch = Scratch::new();
    let (log, manifests) = (numbered(EVENT, 300), objects(100));
    scratch.write("a.log", &log);
    scratch.write("a.yaml", &manifests);
    let bound = |arguments: &str, input: &str| {
        let mut command = scratch.tailbound(&format!("bound --max-bytes 2Ki {arguments}"));
        text(&command.feed(input).stdout)
    };
    assert_eq!(bound("--treat-as data", &log), log);
    assert_eq!(bound("--treat-as data a.log", ""), log);
    for output in [
        bound("--treat-as log", &manifests),
        bound("--treat-as log a.yaml", ""),
    ] {
        assert!(output.starts_with(NOTICE) && output.len() <= 2048);
    }
    for wrong in ["--treat-as text", "--treat-as log --json"] {
        let output = scratch.tailbound(&format!("bound {wrong}")).feed("");
        assert_eq!(output.status.code(), Some(2));
    }
}

/// Sends each question through `exec -- cat` and waits for it to come back. Then sends `rest`, and
/// returns all further output. `timeout` ends a dialogue that hangs.
fn converse(questions: &[String], rest: &str) -> String {
    let scratch = Scratch::new();
    let mut command = scratch.sh("exec timeout 60 ./tailbound exec --max-bytes 2Ki -- cat");
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).start();
    let mut stdin = process.0.stdin.take().unwrap();
    let mut stdout = BufReader::new(process.0.stdout.take().unwrap());
    for question in questions {
        stdin.write_all(question.as_bytes()).unwrap();
        let mut answer = vec![0; question.len()];
        stdout.read_exact(&mut answer).expect(question);
        assert_eq!(text(&answer), *question);
    }
    stdin.write_all(rest.as_bytes()).unwrap();
    drop(stdin);
    stdout.lines().map(|line| line.unwrap() + "\n").collect()
}

#[test]
fn a_caller_that_waits_for_an_answer_in_data_gets_it() {
    for (answer, count) in [
        ("{\"id\":§}\n", 500),
        ("{\"sum\":§}\n", 5),
        ("{\"id\":§,\"result\":{}}", 1),
        ("{\n  \"id\": §\n}\n", 5),
        ("---\napiVersion: v1\nkind: Pod\nname: a§\n", 200),
        ("username=a§\n", 5),
    ] {
        let questions = Vec::from_iter((0..count).map(|n| answer.replace('§', &n.to_string())));
        assert_eq!(converse(&questions, ""), "");
    }
}

#[test]
fn json_log_records_are_bounded_also_behind_an_answer() {
    let records = numbered(RECORD, 1000);
    let answer = "{\"id\":1}\n".to_owned();
    for questions in [&[][..], &[answer]] {
        let output = converse(questions, &records);
        assert!(output.starts_with(NOTICE) && output.ends_with("app-999\"}\n"));
        assert!(questions.concat().len() + output.len() <= 2048);
    }
}
