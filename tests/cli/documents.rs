//! JSON status documents.

use serde_json::{Value, json};

use crate::support::*;

fn fit(scratch: &Scratch, settings: &str, input: impl AsRef<[u8]>) -> String {
    let output = scratch
        .tailbound(&format!("bound --json {settings}"))
        .feed(input);
    assert!(output.status.success(), "{}", text(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Every string of `after` is that of `before`, or the notice and its end. All else is equal.
fn assert_only_shortened(before: &Value, after: &Value) {
    match (before, after) {
        (Value::String(before), Value::String(after)) if before != after => {
            assert!(before.ends_with(after.strip_prefix(NOTICE).unwrap()));
        }
        (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
            before
                .iter()
                .zip(after)
                .for_each(|(before, after)| assert_only_shortened(before, after));
        }
        (Value::Object(before), Value::Object(after)) if before.keys().eq(after.keys()) => {
            before
                .values()
                .zip(after.values())
                .for_each(|(before, after)| assert_only_shortened(before, after));
        }
        _ => assert_eq!(before, after),
    }
}

#[test]
fn hostile_documents_fit_and_use_their_budget() {
    let (scratch, mut random) = (Scratch::new(), Random(2));
    for round in 0..rounds(40, 2000) {
        let budget = 60_000 + random.below(60_000);
        let status = hostile_status(&mut random, 200_000);
        let document = match round % 2 {
            0 => json!({"status": status}),
            _ => json!({"apiVersion": "a.test/v1", "kind": "App", "status": status}),
        };
        let settings = format!("--max-object-bytes {budget}");
        let fitted = fit(&scratch, &settings, document.to_string());
        let value: Value = serde_json::from_str(&fitted).unwrap();
        let size = go_size(&value);
        assert!(
            size <= budget && size >= go_size(&document).min(budget / 10 * 9),
            "round {round}: {size} of {budget}"
        );
        assert_only_shortened(&document, &value);
        assert_eq!(fit(&scratch, &settings, &fitted), fitted);
    }
}

#[test]
fn all_but_the_shortened_fields_stays_byte_for_byte() {
    let scratch = Scratch::new();
    let frame = |stdout: &str| {
        format!(
            "{{ \"z\": 1.50, \"big\": 12345678901234567890123,\r\n\t\"note\": \"\\u00e9\\/\", \
             \"stdout\": \"{stdout}\", \"error\": \"a \\ud83d\\ude00 and a lone \\ud800 stay as \
             they were\" }}\n"
        )
    };
    let escaped = |text: String| text.replace('\n', "\\n");
    let fitted = fit(&scratch, "--max-bytes 200", frame(&escaped(lines(0..1000))));
    assert_eq!(
        fitted,
        frame(&escaped(NOTICE.to_owned() + &lines(990..1000)))
    );
}

#[test]
fn only_status_is_shortened_in_an_object_even_if_its_kind_comes_last() {
    let scratch = Scratch::new();
    let (long, cut) = (lines(0..100), NOTICE.to_owned() + &lines(90..100));
    let document = |message: &str, log: &str, rest: &str| {
        format!(
            r#"{{"spec":{{"message":{}}},"status":{{"log":[{}]}}{rest}}}"#,
            json!(message),
            json!(log)
        )
    };
    let kind = r#","apiVersion":"v1","kind":"Pod""#;
    assert_eq!(
        fit(&scratch, "--max-bytes 200", document(&long, &long, kind)),
        document(&long, &cut, kind)
    );
    assert_eq!(
        fit(&scratch, "--max-bytes 200", document(&long, &long, "")),
        document(&cut, &long, "")
    );
}

#[test]
fn needless_escapes_do_not_break_the_request_limit() {
    let scratch = Scratch::new();
    let fitted = fit(
        &scratch,
        "",
        format!(r#"{{"stdout": "{}"}}"#, "\\u00e9".repeat(500_000)),
    );
    assert_eq!(fitted, format!(r#"{{"stdout":"{}"}}"#, "é".repeat(500_000)));
}

#[test]
fn a_bad_document_gets_a_typed_error_and_stays_as_it_is() {
    let scratch = Scratch::new();
    let long = "x".repeat(5000);
    for (input, reason, code, words) in [
        (
            format!(r#"{{"status":{{"data":"{long}"}}}}"#),
            "RequestEntityTooLarge",
            3,
            "cannot fit 1024",
        ),
        (format!(r#"{{"stdout":"{long}"#), "Invalid", 4, "incomplete"),
        (
            format!(r#"{{"stdout":"{long}",}}"#),
            "Invalid",
            4,
            "malformed at byte 5013",
        ),
        (
            format!(r#"{{"stdout":"{long}"}} trailing"#),
            "Invalid",
            4,
            "more follows",
        ),
        ("[".repeat(5000), "Invalid", 4, "deeper than 1000"),
    ] {
        let output = scratch
            .tailbound("bound --json --max-object-bytes 1Ki")
            .feed(&input);
        let status: Value = serde_json::from_slice(&output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), &status["reason"], &status["kind"]),
            (Some(code), &json!(reason), &json!("Status"))
        );
        assert!(
            output.stdout.is_empty() && status["message"].as_str().unwrap().contains(words),
            "{status}"
        );

        scratch.write("out/status.json", &input);
        assert_eq!(
            scratch
                .once("--output-dirs out --max-object-bytes 1Ki")
                .findings(reason)
                .len(),
            1
        );
        assert_eq!(scratch.read("out/status.json"), input);
    }
}

#[test]
fn a_document_over_the_stated_size_is_refused_unread() {
    let scratch = Scratch::new();
    scratch
        .sh(r#"printf '{"stdout":"' > huge.json; truncate -s 2G huge.json"#)
        .ok();
    let output = scratch.tailbound("bound --json huge.json").feed("");
    assert!(output.status.code() == Some(3) && text(&output.stderr).contains("over 1 GiB"));
}

#[test]
fn memory_follows_the_budget_and_not_the_input() {
    let scratch = Scratch::new();
    let field = r#"printf '{"message":"'; head -c 1000000 /dev/zero | tr '\0' x; printf '"},'"#;
    let script = format!(
        r#"(printf '{{"a":['; for i in $(seq 100); do {field}; done; echo '0]}}') |
        (ulimit -d 32768; ./tailbound bound --json)"#
    );
    let fitted: Value = serde_json::from_str(&scratch.sh(&script).ok()).unwrap();
    assert!((1200 << 10..=1280 << 10).contains(&go_size(&fitted)));
}

#[test]
fn the_daemon_fits_a_document_whatever_its_name_once_it_is_closed() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon("--output-dirs out");
    // Far below MAX_BYTES on disk, and six times that once encoded.
    let document = json!({"status": {"deploy": {"stdout": "<".repeat(300 << 10)}}}).to_string();
    scratch.write("half", &document[..200_000]);
    let writer = scratch.holding("exec 3>out/status; cat half >&3");
    daemon.settle();
    assert_eq!(daemon.status()["findings"], json!([]));
    drop(writer);

    scratch.write("out/status", &document);
    let expected = fit(&scratch, "", &document);
    until("it fits", || {
        scratch.stat("out/status").len() == expected.len() as u64
    });
    assert_eq!(scratch.read("out/status"), expected);
    assert_eq!(scratch.list("out"), ["status"]);
}

fn thing(status: Value) -> Value {
    json!({"apiVersion": "a.test/v1", "kind": "Thing", "metadata": {"name": "a"}, "status": status})
}

fn fit_value(scratch: &Scratch, settings: &str, document: &Value) -> Value {
    serde_json::from_str(&fit(scratch, settings, document.to_string())).unwrap()
}

fn is_cut(field: &Value) -> bool {
    field.as_str().unwrap().starts_with(NOTICE)
}

#[test]
fn data_in_a_status_stays_whole_under_any_key() {
    let scratch = Scratch::new();
    let numbered =
        |line: &str| String::from_iter((0..300).map(|n| line.replace('#', &n.to_string())));
    let blob = scratch.sh("head -c 6000 /dev/urandom | base64 -w0").ok();
    for data in [
        numbered("setting#: some-value\n"),
        format!(
            "apiVersion: v1\nkind: ConfigMap\ndata:\n{}",
            numbered("  key#: value\n")
        ),
        json!(Vec::from_iter(0..2000)).to_string(),
        format!("name,zone,replicas\n{}", numbered("app-#,north,3\n")),
        format!("#!/bin/sh\n{}", numbered("mount /dev/loop#\n")),
        blob,
    ] {
        for key in ["values", "log", "stdout", "message"] {
            let document = thing(json!({key: data, "stderr": lines(0..1000)}));
            let status = &fit_value(&scratch, "--max-bytes 2Ki", &document)["status"];
            assert!(
                status[key] == data && is_cut(&status["stderr"]),
                "{key}: {}",
                &data[..20]
            );
        }
    }
    let document = thing(json!({"token": "x".repeat(5000)}));
    assert_eq!(fit_value(&scratch, "--max-bytes 2Ki", &document), document);
}

#[test]
fn a_message_of_one_long_line_is_shortened_whatever_its_punctuation() {
    let scratch = Scratch::new();
    for (start, part) in [
        ("", "node-#, "),
        ("", "the node # is not in the list of those that answer "),
        ("nodes: ", "a#=down "),
        ("rpc error: code = Unknown desc = ", "map[a:{b:#}]; "),
        ("[", "spec.a[#]: Invalid value: \"b\", "),
    ] {
        let parts = String::from_iter((0..900).map(|n| part.replace('#', &n.to_string())));
        let document = thing(json!({"message": start.to_owned() + &parts}));
        let status = &fit_value(&scratch, "--max-bytes 2Ki", &document)["status"];
        assert!(is_cut(&status["message"]), "{part}");
    }
}

#[test]
fn output_fields_give_way_before_other_logs() {
    let scratch = Scratch::new();
    let document =
        thing(json!({"details": lines(0..4000), "stdout": lines(0..4000), "error": lines(0..100)}));
    let status = &fit_value(&scratch, "--max-object-bytes 100Ki", &document)["status"];
    assert!(is_cut(&status["stdout"]) && !is_cut(&status["details"]));
    let status = &fit_value(&scratch, "--max-object-bytes 40Ki", &document)["status"];
    assert!(is_cut(&status["details"]) && !is_cut(&status["error"]));
    assert!((4000..4200).contains(&go_size(&status["stdout"])));
}

#[test]
fn a_field_that_the_operator_names_is_output_whatever_it_holds() {
    let scratch = Scratch::new();
    let plan = "key: value\n".repeat(1000);
    let patch = json!({"status": {"plan": plan, "values": plan}});
    let status = &fit_value(&scratch, "--max-bytes 2Ki --fields plan", &patch)["status"];
    assert!(is_cut(&status["plan"]) && status["values"] == plan);
}

#[test]
fn a_json_patch_gives_up_only_the_output_of_a_status() {
    let scratch = Scratch::new();
    let (long, cut) = (lines(0..100), NOTICE.to_owned() + &lines(90..100));
    let patch = |output: &str| {
        let (output, long) = (json!(output), json!(long));
        format!(
            r#"[{{"op":"add","path":"/status/stdout","value":{output}}},
            {{"value":{output},"path":"/status/conditions/0/message","op":"add"}},
            {{"op":"add","path":"/status/conditions/-","value":{{"message":{output}}}}},
            {{"op":"add","path":"/spec/message","value":{long}}},
            {{"value":{long},"op":"add","path":"/status/values"}},
            {{"op":"add","path":"/data","value":{{"error":{long}}}}}]"#
        )
    };
    assert_eq!(fit(&scratch, "--max-bytes 200", patch(&long)), patch(&cut));
}

#[test]
fn the_error_names_the_largest_parts_that_cannot_be_shortened() {
    let scratch = Scratch::new();
    let projects = Vec::from_iter((0..3000).map(|n| json!({"name": format!("project-{n}")})));
    let values = "key: value\n".repeat(2000);
    let status =
        json!({"projects": projects, "history": [{"values": values}], "stdout": lines(0..50_000)});
    let output = scratch
        .tailbound("bound --json --max-object-bytes 20Ki")
        .feed(thing(status).to_string());
    let expected = format!(
        "status.projects ({} bytes in 3000 items), status.history[0].values (24000 bytes)",
        go_size(&json!(projects))
    );
    let said = text(&output.stderr);
    assert!(
        said.contains(&expected) && !said.contains("stdout"),
        "{said}"
    );
}
