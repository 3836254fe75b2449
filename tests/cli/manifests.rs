//! Manifests and binary files are recognised, checked and left whole.

use serde_json::json;

use crate::support::*;

fn config_map(name: &str, count: usize) -> String {
    let data: String = lines(0..count)
        .lines()
        .map(|line| format!("    {line}\n"))
        .collect();
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  labels:\n    name: other\n  name: \
         {name}\ndata:\n  text: |\n{data}"
    )
}

fn object(name: &str, bytes: usize) -> serde_json::Value {
    json!({
        "apiVersion": "a.test/v1", "kind": "Thing", "metadata": {"name": name},
        "spec": {"message": "x".repeat(bytes)},
    })
}

#[test]
fn what_is_not_text_is_never_cut_by_any_route() {
    let scratch = Scratch::new();
    let (yaml, json, long) = (config_map("a", 500), object("a", 5000), "x".repeat(70_000));
    let samples: Vec<(&str, Vec<u8>)> = vec![
        ("values.yaml", lines(0..1000).into()),
        ("VALUES.YML", lines(0..1000).into()),
        ("rendered", yaml.clone().into()),
        (
            "commented.txt",
            format!("{}---\n{yaml}", "# comment\n".repeat(6000)).into(),
        ),
        (
            "windows",
            format!("\u{feff}{}", yaml.replace('\n', "\r\n")).into(),
        ),
        (
            "flow",
            format!(
                "---\n{{\n  apiVersion: \"v1\",\n  kind: \"Pod\",\n  x: \"{}\",\n}}\n",
                "x".repeat(5000)
            )
            .into(),
        ),
        (
            "json-in-yaml",
            format!("---\n{json:#}\n---\n{json:#}\n").into(),
        ),
        (
            "quoted",
            format!("\"apiVersion\": \"v1\"\n\"data\": \"{long}\"\n\"kind\": \"Secret\"\n").into(),
        ),
        (
            "quoted-once",
            format!("# by hand\n'kind': Secret\ndata: {long}\n").into(),
        ),
        (
            "late-kind",
            format!(
                "---\n{:#}\n",
                json!({"apiVersion": "v1", "data": long, "kind": "Secret"})
            )
            .into(),
        ),
        (
            "bare-list",
            format!("- apiVersion: v1\n  data: {long}\n  kind: Secret\n").into(),
        ),
        ("object", json.to_string().into()),
        ("objects", format!("{json}\n{json}\n").into()),
        ("array", json!([json, json]).to_string().into()),
        (
            "list",
            json!({"apiVersion": "v1", "kind": "List", "items": [json]})
                .to_string()
                .into(),
        ),
        ("wrapped", json!({"object": json}).to_string().into()),
        ("incomplete", json.to_string()[..4000].into()),
        ("chart.tgz", [&b"\x1f\x8b\x08"[..], &[b'x'; 5000]].concat()),
        (
            "utf-16",
            lines(0..1000)
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect(),
        ),
    ];
    for (name, content) in &samples {
        scratch.write(format!("out/{name}"), content);
        let copy = scratch
            .tailbound(&format!("bound --max-bytes 1Ki out/{name}"))
            .feed("");
        assert!(
            copy.stdout == *content && text(&copy.stderr).contains("copied whole"),
            "{name}"
        );
        if !name.to_lowercase().starts_with("values") {
            assert!(
                scratch
                    .tailbound("exec --max-bytes 1Ki -- cat")
                    .feed(content)
                    .stdout
                    == *content,
                "{name}"
            );
        }
    }
    let before = scratch.snapshot("out");
    let pass = scratch.once("--output-dirs out --max-bytes 1Ki");
    assert_eq!(scratch.snapshot("out"), before);
    assert_eq!(pass.findings("Oversized").len(), 2);
    assert_eq!(pass.findings("Invalid").len(), 1);
    assert_eq!(pass.notes("Oversized").len(), 14);
}

#[test]
fn what_only_looks_structured_is_text() {
    let scratch = Scratch::new();
    let starts: [(&str, &[u8]); 7] = [
        ("bad-record.err", b"{\"n\": NaN}\n{\"n\": 1}\n"),
        ("diff.log", b"apiVersion: v1\nkind: Pod\n\0"),
        ("bracket.err", b"[INFO] starting\n"),
        ("date.err", b"2026-01-01 starting\n"),
        ("quoted.err", b"\"a\" is quoted\n"),
        ("indented.err", b"changes:\n  apiVersion: v1\n  kind: Pod\n"),
        ("latin-1.err", b"caf\xe9\n"),
    ];
    for (name, start) in starts {
        scratch.write(
            format!("out/{name}"),
            [start, lines(0..1000).as_bytes()].concat(),
        );
    }
    scratch.once("--output-dirs out --max-bytes 1Ki").clean();
    for (name, _) in starts {
        assert_eq!(
            scratch.read(format!("out/{name}")),
            bounded_lines(1000, 1024),
            "{name}"
        );
    }
}

#[test]
fn each_object_that_is_too_large_is_a_finding_of_its_own() {
    let scratch = Scratch::new();
    let indent = |yaml: String| format!("- {}\n", yaml.trim_end().replace('\n', "\n  "));
    let (small, medium, huge) = (
        config_map("small", 10),
        config_map("medium", 20_000),
        config_map("huge", 100_000),
    );
    scratch.write("out/many.yaml", format!("{small}---\n").repeat(10_000));
    scratch.write(
        "out/stream.yaml",
        format!("{small}---\n{huge}---\n{medium}"),
    );
    scratch.write(
        "out/list.yaml",
        format!(
            "apiVersion: v1\nitems:\n{}{}kind: List\n",
            indent(huge),
            indent(small)
        ),
    );
    scratch.write(
        "out/list.json",
        json!([object("fine", 10), object("big", 2 << 20)]).to_string(),
    );

    let pass = scratch.once("--output-dirs out");
    let messages = |list: Vec<serde_json::Value>| -> Vec<String> {
        list.iter()
            .map(|item| {
                item["message"]
                    .as_str()
                    .unwrap()
                    .split(" is about")
                    .next()
                    .unwrap()
                    .into()
            })
            .collect()
    };
    assert_eq!(
        messages(pass.findings("RequestEntityTooLarge")),
        ["Thing big", "ConfigMap huge", "ConfigMap huge"]
    );
    assert_eq!(
        messages(pass.notes("AnnotationTooLarge")),
        ["ConfigMap medium"]
    );
    assert_eq!(pass.0["findings"].as_array().unwrap().len(), 3);
    let size = go_size(&object("big", 2 << 20));
    assert!(
        pass.0["findings"][0]["message"]
            .as_str()
            .unwrap()
            .contains(&format!("{size} bytes"))
    );
}

#[test]
fn an_archive_behind_a_long_script_is_left_whole() {
    let scratch = Scratch::new();
    scratch.write("script", lines(0..5000));
    scratch
        .sh("mkdir out; { cat script; tar c script; } > out/installer.run")
        .ok();
    let before = scratch.snapshot("out");
    assert_eq!(
        scratch
            .once("--output-dirs out --max-bytes 1Ki")
            .findings("Oversized")
            .len(),
        1
    );
    assert_eq!(scratch.snapshot("out"), before);
}
