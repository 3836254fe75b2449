//! `submit`, with a client that replays what kubectl prints. The end-to-end suite has the real one.

use serde_json::{Value, json};

use crate::support::*;

/// Runs `submit` with a client that refuses more than `most` bytes, and returns the sizes sent.
fn submit(scratch: &Scratch, most: usize, refusal: &str) -> (std::process::Output, Vec<usize>) {
    scratch.write(
        "patch.json",
        json!({"status": {"deploy": {"stdout": lines(0..200_000)}}}).to_string(),
    );
    scratch.write("sizes", "");
    let client = format!(
        r#"size=$(wc -c); echo "$size" >> sizes
        [ "$size" -gt {most} ] || exec echo patched; echo "$0" >&2; exit 1"#
    );
    let output = scratch
        .tailbound("submit patch.json -- sh -c")
        .args([&client, refusal])
        .feed("");
    (
        output,
        scratch
            .read("sizes")
            .lines()
            .map(|size| size.parse().unwrap())
            .collect(),
    )
}

#[test]
fn each_refusal_for_size_leads_to_a_smaller_attempt() {
    let scratch = Scratch::new();
    for refusal in [
        "Error from server: etcdserver: request is too large",
        "Error from server: rpc error: code = ResourceExhausted desc = trying to send message \
         larger than max (2307110 vs. 2097152)",
        "Error from server: rpc error: code = ResourceExhausted desc = grpc: received message \
         larger than max (1049132 vs. 724288)",
        "Error from server (RequestEntityTooLarge): Request entity too large: limit is 3145728",
    ] {
        let (output, sizes) = submit(&scratch, 300_000, refusal);
        assert_eq!(
            (output.status.code(), text(&output.stdout), sizes.len()),
            (Some(0), "patched\n".into(), 3)
        );
        let (output, sizes) = submit(&scratch, 0, refusal);
        assert_eq!((output.status.code(), sizes.len()), (Some(3), 8));
    }
}

#[test]
fn nothing_else_is_retried_and_the_reason_is_kept() {
    let scratch = Scratch::new();
    for (refusal, reason, code, exit) in [
        (
            "The Job \"a\" is invalid: spec.selector: field is immutable",
            "Invalid",
            422,
            4,
        ),
        (
            "The ConfigMap \"a\" is invalid: metadata.annotations: Too long: may not be more \
             than 262144 bytes",
            "Invalid",
            422,
            4,
        ),
        (
            "Error from server (Conflict): the object has been modified",
            "Conflict",
            409,
            1,
        ),
        (
            "Error from server (Forbidden): apps \"a\" is forbidden",
            "Forbidden",
            403,
            1,
        ),
        (
            "Error from server (NotFound): apps \"a\" not found",
            "NotFound",
            404,
            1,
        ),
        (
            "The connection to the server was refused",
            "Unknown",
            500,
            1,
        ),
    ] {
        let (output, sizes) = submit(&scratch, 0, refusal);
        let status: Value = serde_json::from_slice(&output.stderr).unwrap();
        assert_eq!(
            [&status["reason"], &status["code"], &status["message"]],
            [&json!(reason), &json!(code), &json!(refusal)]
        );
        assert_eq!((output.status.code(), sizes.len()), (Some(exit), 1));
    }
}

/// Runs `submit` on `document` with a shell script for its client.
fn submit_to(scratch: &Scratch, document: impl AsRef<[u8]>, client: &str) -> std::process::Output {
    scratch
        .tailbound("submit - -- sh -c")
        .arg(client)
        .feed(document)
}

#[test]
fn a_refusal_counts_also_where_the_client_exits_with_0() {
    let scratch = Scratch::new();
    let status = r#"{"kind":"Status","status":"Failure","reason":"Conflict","code":409}"#;
    let patch = json!({"status": {"stdout": lines(0..1000)}}).to_string();
    for (reply, reason) in [
        (
            "<html>\r\n<head><title>413 Request Entity Too Large</title></head>",
            "RequestEntityTooLarge",
        ),
        (
            "<html><body><h1>503 Service Unavailable</h1>\nNo server",
            "ServiceUnavailable",
        ),
        ("<!DOCTYPE html><title>403 Forbidden</title>", "Forbidden"),
        ("Payload Too Large", "RequestEntityTooLarge"),
        (
            "<html><h1>Error response</h1>\n<p>Error code: 413</p>",
            "RequestEntityTooLarge",
        ),
        (
            r#"{"message":"Request size limit exceeded"}"#,
            "RequestEntityTooLarge",
        ),
        (
            r#"{"type":"error","status":"403","message":"no"}"#,
            "Forbidden",
        ),
        ("404 page not found", "NotFound"),
        (
            "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 413 Too Big\r\n\r\n",
            "RequestEntityTooLarge",
        ),
        (
            "curl: (22) The requested URL returned error: 413",
            "RequestEntityTooLarge",
        ),
        (
            "Error from server: the server responded with the status code 413 but did not return \
             more information (patch apps.a.test a)",
            "RequestEntityTooLarge",
        ),
        (
            "Error from server (NotFound): apps \"a\" not found",
            "NotFound",
        ),
        (&format!("HTTP/2 409\r\n\r\n{status}"), "Conflict"),
        (&format!("{status}409"), "Conflict"),
    ] {
        scratch.write("reply", reply);
        for client in ["cat reply", "cat reply >&2", "cat reply; exit 22"] {
            let output = submit_to(&scratch, &patch, client);
            let said: Value = serde_json::from_slice(&output.stderr).expect(reply);
            assert!(
                !output.status.success() && said["reason"] == reason,
                "{reply}: {said}"
            );
        }
    }
    let output = submit_to(&scratch, &patch, "printf 413 # -w %{http_code}");
    assert_eq!(output.status.code(), Some(3));
}

#[test]
fn a_success_that_quotes_a_refusal_is_a_success() {
    let scratch = Scratch::new();
    let earlier = "Error from server (Forbidden): no";
    let patch = json!({"status": {"error": earlier}}).to_string();
    for client in [
        "cat",
        "printf 413",
        "printf 'HTTP/1.1 100 Continue\\r\\n\\r\\nHTTP/1.1 200 OK\\r\\n\\r\\n'; cat",
        &format!("echo '{earlier}'"),
        &format!("printf 'status:\\n  error: |\\n    {earlier}\\n'"),
    ] {
        let output = submit_to(&scratch, &patch, client);
        assert!(
            output.status.success(),
            "{client}: {}",
            text(&output.stderr)
        );
    }
}

#[test]
fn what_cannot_be_shortened_is_offered_once_as_it_is() {
    let scratch = Scratch::new();
    let object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}});
    let items = json!({"status": {"items": Vec::from_iter(0..250_000)}}).to_string();
    let client =
        "cat >> sent; echo 'Error from server: etcdserver: request is too large' >&2; exit 1";
    for (document, words) in [
        (&items[..], "status.items ("),
        (&json!([object, object]).to_string(), "too large"),
        ("# by hand\nstatus: {mode: 0644}\n", "too large"),
        ("kind: A\n---\nkind: B\n", "too large"),
    ] {
        scratch.write("sent", "");
        let output = submit_to(&scratch, document, client);
        assert!(output.status.code() == Some(3) && text(&output.stderr).contains(words));
        assert!(scratch.read("sent") == document);
    }
}

#[test]
fn the_archive_gets_the_input_only_if_some_of_it_was_dropped() {
    // Within the limits, over them, and too large to hold.
    for (count, streams) in [(10, 0), (1000, 1), (520_000, 1)] {
        let scratch = Scratch::new();
        scratch.mkdir("archive");
        let patch = json!({"status": {"stdout": lines(0..count)}}).to_string();
        let mut submit = scratch.tailbound("submit --max-bytes 1Ki --archive-dir archive - -- cat");
        assert!(submit.feed(&patch).status.success());
        assert_eq!(scratch.list("archive").len(), streams);
        for name in scratch.list("archive") {
            assert!(
                scratch
                    .tailbound(&format!("cat --archive-dir archive archive/{name}"))
                    .ok()
                    == patch
            );
        }
    }
}

#[test]
fn yaml_is_shortened_and_means_what_it_meant_to_kubectl() {
    let scratch = Scratch::new();
    let log = lines(0..100_000).replace("line", "    line");
    let yaml = format!(
        "\u{feff}---\nstatus:\n  mode: 0644\n  ready: yes\n  id: \"007\"\n  day: 2026-01-01\n  \
         stdout: |\n{log}"
    );
    for yaml in [yaml.replace('\n', "\r\n"), yaml] {
        let output = submit_to(&scratch, yaml, "cat");
        assert!(output.status.success(), "{}", text(&output.stderr));
        let mut sent: Value = serde_json::from_slice(&output.stdout).unwrap();
        let stdout = sent["status"]["stdout"].take();
        assert!(
            lines(0..100_000).ends_with(stdout.as_str().unwrap().strip_prefix(NOTICE).unwrap())
        );
        let rest =
            json!({"mode": 420, "ready": true, "id": "007", "day": "2026-01-01", "stdout": null});
        assert_eq!(sent["status"], rest);
    }
    for bad in ["", "just words", "a: [1", "{\"a\": 1,}"] {
        let output = submit_to(&scratch, bad, "touch ran");
        assert!(
            output.status.code() == Some(4) && !scratch.exists("ran"),
            "{bad}"
        );
    }
}

/// Runs `submit` with `cat` as its client. Returns its output and its peak memory in MiB.
fn submit_measured(scratch: &Scratch, yaml: &str) -> (std::process::Output, u64) {
    scratch.write("status.yaml", yaml);
    // The limit is the example pod's. It counts reserved memory, which is more than is resident.
    let script = r#"ulimit -d 131072
        exec ./tailbound submit status.yaml -- sh -c 'grep VmHWM /proc/$PPID/status >peak; cat'"#;
    scratch.write("peak", "VmHWM: 0 kB");
    let output = scratch.sh(script).feed("");
    let peak = scratch.read("peak");
    let kibibytes: u64 = peak.split_whitespace().nth(1).unwrap().parse().unwrap();
    (output, kibibytes >> 10)
}

fn keys(count: usize) -> String {
    String::from_iter((0..count).map(|number| format!("k{number}: 1,")))
}

#[test]
fn yaml_of_many_nodes_or_long_logs_is_submitted_in_bounded_memory() {
    let scratch = Scratch::new();
    for yaml in [
        format!("status:\n  items:\n{}", "  - a: 1\n".repeat(60_000)),
        format!("status: {{<<: {{{}}}}}", keys(62_000)),
    ] {
        let (output, peak) = submit_measured(&scratch, &yaml);
        assert!(output.stdout == yaml.as_bytes(), "{}", text(&output.stderr));
        assert!((1..32).contains(&peak), "{peak} MiB");
    }

    // The quick form is too large to hold as JSON, and the long form also as YAML.
    let count = rounds(250_000, 1_500_000);
    let log = lines(0..count).replace("line", "    line");
    let yaml = format!("status:\n  stdout: |\n{log}  stderr: |\n{log}  ready: yes\n---\n");
    let (output, peak) = submit_measured(&scratch, &yaml);
    let sent: Value = serde_json::from_slice(&output.stdout).expect("JSON");
    for field in ["stdout", "stderr"] {
        let kept = sent["status"][field].as_str().unwrap();
        assert!(kept.len() > 500_000);
        assert!(lines(0..count).ends_with(kept.strip_prefix(NOTICE).unwrap()));
    }
    assert_eq!(sent["status"]["ready"], true);
    assert!((1..56).contains(&peak), "{peak} MiB");
}

#[test]
fn yaml_past_a_limit_is_refused_as_too_large() {
    let scratch = Scratch::new();
    let mut laughs = "a0: &a0 [x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..20 {
        let aliases = format!("*a{}, ", level - 1).repeat(8);
        laughs += &format!("a{level}: &a{level} [{aliases}]\n");
    }
    let copies = format!("- &a {}\n{}", "x".repeat(1 << 20), "- *a\n".repeat(200));
    let tags = String::from_iter((0..2000).map(|number| format!("%TAG !t{number}! x\n")));
    let mut documents = vec![laughs, format!("a: 1\n---\n{copies}"), tags + "---\na: 1\n"];
    if rounds(0, 1) == 1 {
        documents.push(format!("status: {{{}}}", keys(400_000)));
        documents.push(format!("stdout: |\n{}", " a line\n".repeat(5 << 20)));
        documents.push(format!("a: {}\n---\n", "x".repeat(1 << 20)).repeat(17));
        documents.push(format!("- {}\n", "x".repeat(1 << 20)).repeat(65));
    }
    for yaml in documents {
        let (output, _) = submit_measured(&scratch, &yaml);
        let said = text(&output.stderr);
        assert_eq!(output.status.code(), Some(3), "{}: {said}", &yaml[..30]);
        assert!(said.contains("RequestEntityTooLarge") && output.stdout.is_empty());
    }
}

#[test]
fn aliases_and_merges_are_expanded_and_bad_yaml_is_invalid() {
    let scratch = Scratch::new();
    let log = lines(0..10).replace("line", "    line");
    let yaml = format!(
        "status:\n  a: &a {{x: 1.5, 7: [], z: -2}}\n  b: {{<<: *a, z: ~}}\n  \
         c: {{x: !!binary aGk=, <<: [{{z: \"}},\"}}, *a]}}\n  \
         d: {{!!merge <<: *a, z: -.nan}}\n  stdout: |\n{log}"
    );
    let mut submit = scratch.tailbound("submit --max-bytes 100 - -- cat");
    let sent: Value = serde_json::from_slice(&submit.feed(yaml).stdout).unwrap();
    assert_eq!(sent["status"]["a"], json!({"x": 1.5, "7": [], "z": -2}));
    assert_eq!(sent["status"]["b"], json!({"x": 1.5, "7": [], "z": null}));
    assert_eq!(sent["status"]["c"], json!({"x": "hi", "7": [], "z": "},"}));
    assert_eq!(
        sent["status"]["d"],
        json!({"x": 1.5, "7": [], "z": "-.nan"})
    );
    for bad in [
        &b"a: 1\na: 2\n"[..],
        b"a: 1\n---\nb: [\n",
        b"a: &a [*a]\n",
        b"a: {<<: 1}\n",
        b"a: -.inf\n",
        b"a: {[b]: 1}\n",
        b"a: \xc3",
        b"\xef\xbb\xbfa: \xff\n",
        b"\xff\xfea\0:\0 \0b\0",
        "- ".repeat(100_000).as_bytes(),
        "[".repeat(100_000).as_bytes(),
    ] {
        let output = submit_to(&scratch, bad, "cat");
        assert_eq!(output.status.code(), Some(4), "{}", text(bad));
    }
}
