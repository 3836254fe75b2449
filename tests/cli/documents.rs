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
            "{{ \"z\": 1.50, \"big\": 12345678901234567890123,\r\n\t\"note\": \"\\u00e9\\/\", \"stdout\": \"{stdout}\", \"error\": \"a \\ud83d\\ude00 and a lone \\ud800 stay as they were\" }}\n"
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
            format!(r#"{{"data":"{long}"}}"#),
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
        r#"(printf '{{"a":['; for i in $(seq 100); do {field}; done; echo '0]}}') | (ulimit -d 32768; ./tailbound bound --json)"#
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
