//! Only logs are cut: by their name, their content, their place in a clone, or a rule.

mod files;
mod streams;

use serde_json::json;

use crate::support::*;

const ONCE: &str = "--output-dirs out --max-bytes 2Ki";
const MANIFEST: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  k: v\n";
const EVENT: &str = "12:00:00 applied app-§";
const RECORD: &str = r#"{"level":"info","msg":"applied app-§"}"#;

/// `count` lines, each with its number in the place of `§`.
fn numbered(line: &str, count: usize) -> String {
    String::from_iter((0..count).map(|n| line.replace('§', &n.to_string()) + "\n"))
}

fn is_cut(scratch: &Scratch, name: &str) -> bool {
    let content = std::fs::read(scratch.path("out").join(name)).unwrap();
    text(&content[..40]).contains(NOTICE.trim_end())
}

/// Whether a stream is cut must not depend on its route, its line ends or a byte order mark.
#[track_caller]
fn assert_cut_by_every_route(texts: &[String], expected: bool) {
    let scratch = Scratch::new();
    let forms = |text: &String| {
        [
            text.clone(),
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
        ]
    };
    let texts = Vec::from_iter(texts.iter().flat_map(forms));
    for (index, content) in texts.iter().enumerate() {
        scratch.write(format!("out/{index}.stdout"), content);
        for command in ["bound", &format!("bound out/{index}.stdout"), "exec -- cat"] {
            let mut command = scratch.tailbound(&format!("--max-bytes 2Ki {command}"));
            let output = command.feed(content).stdout;
            let start = &content[..content.floor_char_boundary(80)];
            assert!(
                (output != content.as_bytes()) == expected,
                "{command:?}: {start}"
            );
        }
    }
    let pass = scratch.once(ONCE).clean();
    for (index, content) in texts.iter().enumerate() {
        let is_cut = scratch.read(format!("out/{index}.stdout")) != *content;
        assert!(
            is_cut == expected,
            "{}",
            &content[..content.floor_char_boundary(80)]
        );
    }
    assert_eq!(
        pass.notes("Oversized").len(),
        if expected { 0 } else { texts.len() }
    );
}

#[test]
fn data_in_a_stream_stays_whole_and_is_reported() {
    let data = [
        ("", "key§: some words about it"),
        ("", "- applying change §"),
        ("", "error: it broke for app §\n---"),
        ("log: |\n", "    12:00:00 INFO line §"),
        (
            "Saving 2 charts\nDownloading a from repo\n",
            "---\nkind: Pod\nname: a§",
        ),
        ("Warning: v1 is deprecated\n", r#"{"id":§,"name":"a"}"#),
        ("", "\x1e{\"id\":§}"),
        (
            "time,level,message\n",
            "2026-03-04T12:00:00Z,INFO,user § logged in",
        ),
        (
            "Report\nMade at 10:00:00 by a tool\n\nid;name;cost\n",
            "§;app-§;1,5",
        ),
        (
            "id,note\n",
            "§,\"first line\nerror: second line here\nthird\"",
        ),
        ("NAME    READY   STATUS\n", "app-§   0/1     Completed"),
        ("", "10.0.0.1 host-§.example.test"),
        (
            "<testsuite name=\"a\">\n",
            "<failure>\n12:00:00 ERROR case §\n</failure>",
        ),
        ("", "kubectl apply -f app-§.yaml"),
        ("#!/bin/sh\n", "mount /dev/loop§"),
        ("", ".a§ { color: red; }"),
        (
            "--- a/x\n+++ b/x\n@@ -0,0 +1,300 @@\n",
            "+12:00:00 INFO line §",
        ),
        ("", "KEY_§=value"),
        ("gcc\n", "  Depends: lib§"),
        ("", "registry.example.test/app-§:1.0"),
        ("", "http_requests_total{code=\"§\"} 1"),
        (
            "",
            "dGhlIHF1aWNrIGJyb3duIGZveCBqdW1wcyBvdmVyIHRoZSBsYXp5IGRvZw§",
        ),
        ("", "Host web-§\nUser deploy\nPort 22"),
        ("", "§ 3 * * * root /usr/bin/backup --shard §"),
        ("", "0.§7§ 1§.25"),
        (
            "",
            "10:00:00 AM    all    0.§    0.00    0.50    0.00    99.50",
        ),
        (
            "",
            "Name        : app-§\nVersion     : 1\nBuild Date  : Tue 15 Oct 2019 11:09:08 AM PDT",
        ),
        (
            "",
            r#"{"order":§,"time":"2026-01-01T00:00:00Z","status":"shipped"}"#,
        ),
        ("", "1000000§0\n1000000§3"),
        // Tables whose cells hold log lines.
        (
            "LineId,Date,Time,Level,Component,Content,EventTemplate\n",
            "§,17/06/09,20:10:40,INFO,executor,Running task § now,Running task <*>",
        ),
        ("", "§|2026-01-01 12:00:00|ERROR|no answer from the node"),
        (
            "",
            "2026-01-01 12:00:00\tdone\torder § was left at the door",
        ),
        ("", "2026-01-01 12:00:00  Ann Lee   failed   §.50"),
        ("", "§\t2026-01-01 12:00:00 ERROR no answer from node §"),
        ("", "2026-01-01 12:00:00 INFO user § logged in,normal"),
        (
            "",
            "Jun 14 10:00:00 web sshd[§]: authentication failure for root \tanomaly",
        ),
        ("", "\"§\",\"[INFO] started\n12:00:00 ERROR it broke\""),
        // Nested configuration in languages that tailbound does not know.
        (
            "",
            "task build§\n  step compile the sources\n  step upload\n    retry 3",
        ),
        ("", "interface Gi0/§\n no ip address\n logging enabled\n!"),
        ("", "job backup-§\n  at 10:00:00 every day\n  run now"),
        ("lines:\n", "- 2026-01-01T12:00:00Z INFO line § is quoted"),
        (
            "",
            r#"{"level":"warning","message":"unused name","rule":"F401","line":§}"#,
        ),
    ];
    let mut texts = data
        .map(|(start, line)| start.to_owned() + &numbered(line, 300))
        .to_vec();
    let objects = format!("---\n{MANIFEST}").repeat(100);
    texts.push(numbered(EVENT, 2) + &objects + &numbered(EVENT, 2));
    assert_cut_by_every_route(&texts, false);
}

#[test]
fn a_log_in_a_stream_is_cut_whatever_it_quotes_or_begins_with() {
    let huge = json!({"level": "info", "msg": "x".repeat(400_000)}).to_string() + "\n";
    let logs = [
        ("", "node § did not answer"),
        ("", "- - GET /a/§ HTTP/1.1 404 142 - 0.359 ms"),
        (
            "",
            "- § 2026.01.01 node-7 2026-01-01-10.00.00.000000 node-7 APP INFO parity error corrected",
        ),
        (
            "",
            "- 1767225600 2026.01.01 n§ Jan 1 12:01:01 crond[7]: session closed for root",
        ),
        (
            "",
            "§ node-7 unix.hw state_change 1767225600 1 Component is in the unavailable state",
        ),
        (
            "",
            "2026-01-01 12:00:00,123 copied 1,234,567 bytes of part §",
        ),
        ("", "20260101-22:15:29:606|Step|3000|flush sensor data §"),
        ("", "Building app-§\n  compiled a\n  linked b"),
        (
            "Require stack:\n- /a.js\n",
            "    at load (node:internal/loader:§:15)",
        ),
        ("Archive: a.zip\n", "  inflating: a/b§.txt"),
        (
            "Archive: a.zip\n",
            "   creating: a§/\n  inflating: a/b\n  inflating: a/c\n  inflating: a/d\n  inflating: a/e",
        ),
        ("", "[0.045s][info][class,load] java.lang.A§ source: file"),
        ("", "aws_instance.a[§]: Creating..."),
        ("", "step §: 3 of 7"),
        ("", "2026-01-01 12:00:00,123:INFO:root:request § handled"),
        ("", "user=ann n=§ event=\"queue depth is high\" level=info"),
        ("", "[ 12%] Building C object src/part§.o"),
        ("", "src/main.cpp(§): unused variable"),
        ("", "\x1b_bk;t=1767225600§\x07\x1b(B\x1b[mPulling layer §"),
        ("", &format!("web-1  | {RECORD}")),
        ("", &format!("[pod/web-1/app] {RECORD}")),
        (
            "",
            r#"{"time":"2026-01-01T00:00:00Z","url":"/§","status":200}"#,
        ),
        (
            "",
            "* connect to a port 1 failed: refused\n* Closing connection §",
        ),
        (
            "",
            "  % Total    % Received   Time\n\r  0     §  --:--:--\n* Closing connection 0",
        ),
        ("", "[    §.123456] usb 1-1: new device"),
        ("", "ok: [web-§] => {\n    \"msg\": \"hello\"\n}"),
        (
            "",
            "src/a.ts:§:21 - error TS2307: Cannot find module 'b'.\n\n§ import b from 'b';\n    ~",
        ),
        ("", "kapp: Error: waiting on reconcile §"),
        (
            "",
            "goroutine § [running]:\nmain.f(0x1)\n\t/src/main.go:9 +0x1d\n",
        ),
        (
            "",
            "::1 - - [04/Mar/2026:12:00:00 +0000] \"GET /§ HTTP/1.1\" 200 12",
        ),
        (
            "",
            r#"{"level":"info","msg":"a§","apiVersion":"v1","kind":"Pod"}"#,
        ),
        (
            "",
            &format!("12:00:00 INFO applying §\n---\n{MANIFEST}12:00:01 INFO applied it"),
        ),
        (MANIFEST, EVENT),
        ("{\"level\":\"info\",\"ms\n", RECORD),
        ("fo\",\"msg\":\"a\"}\n", RECORD),
        (&huge, RECORD),
    ];
    let mut texts = logs
        .map(|(start, line)| start.to_owned() + &numbered(line, 300))
        .to_vec();
    texts.push(numbered(EVENT, 1) + &MANIFEST.repeat(6000) + &numbered(EVENT, 3000));
    assert_cut_by_every_route(&texts, true);
}

#[test]
fn a_name_decides_where_it_can() {
    let scratch = Scratch::new();
    let (log, table) = (numbered(EVENT, 300), numbered("§,app,3", 900));
    let archive = scratch.sh("seq 9000 > a; tar c a").feed("").stdout;
    let files = [
        ("app.log.1", table.as_bytes(), true),
        ("app.log-20260101", table.as_bytes(), true),
        ("deploy.sh.out", log.as_bytes(), true),
        ("events.csv", log.as_bytes(), false),
        ("values.yaml.tmp", log.as_bytes(), false),
        ("archive.log", &archive, false),
    ];
    for (name, content, _) in files {
        scratch.write(format!("out/{name}"), content);
    }
    assert_eq!(scratch.once(ONCE).findings("Oversized").len(), 1);
    for (name, _, expected) in files {
        assert_eq!(is_cut(&scratch, name), expected, "{name}");
    }
}

#[test]
fn under_a_temporary_name_only_what_is_plainly_a_log_is_cut() {
    let scratch = Scratch::new();
    let names = [
        "sedAb12Cd",
        "tmp.k3Fq9ZbX1c",
        ".notes.Ab12Cd",
        "2871634952",
        "a.part",
    ];
    for name in names {
        scratch.write(format!("out/plain/{name}"), lines(0..300));
        scratch.write(format!("out/events/{name}"), numbered(EVENT, 300));
    }
    let pass = scratch.once(ONCE).clean();
    assert_eq!(pass.notes("Oversized").len(), names.len());
    for name in names {
        assert!(!is_cut(&scratch, &format!("plain/{name}")), "{name}");
        assert!(is_cut(&scratch, &format!("events/{name}")), "{name}");
    }
}

#[test]
fn a_new_file_with_a_temporary_name_gets_time_to_be_renamed() {
    let scratch = Scratch::new();
    scratch.mkdir("out");
    let _daemon = scratch.daemon(ONCE);
    let events = numbered(EVENT, 300);
    scratch.write("out/sedAb12Cd", &events);
    // Files are looked at in the order of their events.
    scratch.write("out/later.log", &events);
    until("the later file is cut", || is_cut(&scratch, "later.log"));
    std::fs::rename(scratch.path("out/sedAb12Cd"), scratch.path("out/a.csv")).unwrap();
    assert_eq!(scratch.read("out/a.csv"), events);
}

fn git(scratch: &Scratch, script: &str) -> String {
    scratch.write(
        ".gitconfig",
        "[user]\nname = t\nemail = t@example.invalid\n",
    );
    scratch.sh(script).ok()
}

#[test]
fn nothing_of_gits_is_cut_or_removed_but_an_untracked_log_is() {
    let scratch = Scratch::new();
    scratch.write("log", numbered(EVENT, 300));
    scratch.write(
        "status",
        json!({"status": {"stdout": lines(0..300)}}).to_string(),
    );
    let script = r#"mkdir out; cd out
        make() {
          name=$1; shift; git init -q "$@" $name; mkdir $name/a
          cp ../log $name/a/kept.log; cp ../status $name/status.json
          git -C $name add .; git -C $name commit -qm add
        }
        make plain; make packed; make split; make sha256 --object-format=sha256
        git -C packed update-index --index-version 4
        git -C split -c index.threads=2 update-index --split-index
        git -C plain worktree add -q ../linked; git clone -q --bare --no-local plain bare
        for name in plain packed split sha256 linked; do cp ../log $name/a/new.log; done
        cp ../log plain/.git/gc.log; cp ../log bare/gc.log"#;
    git(&scratch, script);
    let clones = ["plain", "packed", "split", "sha256", "linked"];
    let assert_gits_are_whole = || {
        assert!(!is_cut(&scratch, "plain/.git/gc.log") && !is_cut(&scratch, "bare/gc.log"));
        for clone in clones {
            assert_eq!(
                git(&scratch, &format!("git -C out/{clone} status -suno")),
                ""
            );
        }
    };

    // A root can lie inside the working tree.
    scratch
        .once("--output-dirs out/plain/a --max-bytes 2Ki")
        .clean();
    let notes = scratch.once(ONCE).clean().notes("Oversized");
    let tracked = notes
        .iter()
        .filter(|it| it["message"].as_str().unwrap().contains("tracked"));
    assert_eq!(tracked.count(), 2 * clones.len());
    assert_gits_are_whole();
    assert!(
        clones
            .iter()
            .all(|it| is_cut(&scratch, &format!("{it}/a/new.log")))
    );

    scratch.age(1000);
    scratch.once(&format!("{ONCE} --output-max-age 1s"));
    assert_gits_are_whole();
    assert!(!scratch.exists("out/plain/a/new.log"));
}

#[test]
fn a_log_in_a_clone_waits_while_the_index_cannot_tell() {
    let scratch = Scratch::new();
    git(&scratch, "git init -q out; touch out/.git/index.lock");
    scratch.write("out/a.log", lines(0..300));
    let daemon = scratch.daemon(ONCE);
    assert!(!is_cut(&scratch, "a.log"));
    git(
        &scratch,
        "echo damaged > out/.git/index; rm out/.git/index.lock",
    );
    daemon.settle();
    assert!(!is_cut(&scratch, "a.log"));
    git(&scratch, "rm out/.git/index");
    daemon.settle();
    assert!(is_cut(&scratch, "a.log"));
}

#[test]
fn a_rule_overrules_either_way_but_not_in_gits_own_directory() {
    let scratch = Scratch::new();
    let status = json!({"status": {"stdout": lines(0..300)}}).to_string();
    for name in ["a.csv", ".git/a.csv", "audit.log"] {
        scratch.write(format!("out/{name}"), lines(0..300));
    }
    git(&scratch, "git init -q out; git -C out add a.csv");
    scratch.write("out/rows.jsonl", numbered(r#"{"id":§,"name":"a"}"#, 300));
    scratch.write("out/audit.json", &status);
    let rules = r#"[{"match":"audit.*","treatAs":"data"},{"match":"*","treatAs":"log"}]"#;
    scratch.once(&format!("{ONCE} --rules {rules}")).clean();
    assert!(is_cut(&scratch, "a.csv") && !is_cut(&scratch, ".git/a.csv"));
    assert!(!is_cut(&scratch, "audit.log") && scratch.read("out/audit.json") == status);
    assert!(scratch.read("out/rows.jsonl").starts_with("{\"message\":"));
}

#[test]
fn json_that_is_not_for_a_cluster_is_left_alone() {
    let scratch = Scratch::new();
    let log = lines(0..1000);
    let documents = [
        (json!({"status": {"stdout": log}}), true),
        (json!({"exitCode": 1, "stderr": log}), true),
        (json!({"error": log}), true),
        (
            json!([{"op": "add", "path": "/status/stdout", "value": log}]),
            true,
        ),
        (
            json!({"version": "2.1.0", "runs": [{"results": [{"message": log}]}]}),
            false,
        ),
        (json!({"tests": [{"name": "a", "stdout": log}]}), false),
        (
            json!({"serial": 1, "resources": Vec::from_iter(0..5000)}),
            false,
        ),
        (json!([{"message": log}]), false),
    ];
    for (index, (document, _)) in documents.iter().enumerate() {
        scratch.write(format!("out/{index}.json"), document.to_string());
    }
    let pass = scratch
        .once(&format!("{ONCE} --max-object-bytes 8Ki"))
        .clean();
    assert_eq!(pass.notes("Oversized").len(), 4);
    for (index, (document, is_shortened)) in documents.iter().enumerate() {
        let [before, after] = [
            document.to_string(),
            scratch.read(format!("out/{index}.json")),
        ];
        let is_whole = before == after;
        assert_eq!(is_whole, !is_shortened, "{index}");
    }
}

#[test]
fn no_cure_has_a_manifest_cut() {
    let scratch = Scratch::new();
    scratch.write("out/rendered", format!("---\n{MANIFEST}").repeat(100));
    let note = &scratch.once(ONCE).notes("Oversized")[0];
    assert!(note["message"].as_str().unwrap().contains("a manifest"));
    assert!(!note["cure"].as_str().unwrap().contains("log"));
}
