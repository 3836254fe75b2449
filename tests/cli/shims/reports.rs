//! What shims tell the daemon, and what it makes of that.

use std::net::UdpSocket;

use serde_json::json;

use super::tool;
use crate::support::*;

fn daemon(scratch: &Scratch) -> Daemon {
    scratch.mkdir("tmp");
    scratch.daemon("--preset kapp-controller --root tmp")
}

fn runs(daemon: &Daemon, program: &str) -> f64 {
    daemon.metric(&format!("shim_runs_total{{program=\"{program}\"}}"))
}

/// Reports are taken in order, so all earlier ones count once a last one does.
fn await_reports(scratch: &Scratch, daemon: &Daemon) {
    let before = runs(daemon, "cue");
    let mut last = tool(scratch, "cue", "true");
    last.env("TAILBOUND_LISTEN", &daemon.address).ok();
    until("it is counted", || runs(daemon, "cue") > before);
}

#[test]
fn runs_cuts_and_archived_bytes_are_counted() {
    let scratch = Scratch::new();
    let daemon = daemon(&scratch);
    let input = lines(0..50_000);
    scratch.write("text", &input);
    let mut kept = 0;
    for (name, script) in [
        ("kapp", "exit 1"),
        ("kapp", "cat text; cat text >&2"),
        ("ytt", "cat text > /dev/null"),
    ] {
        let output = tool(&scratch, name, script)
            .env("TAILBOUND_LISTEN", &daemon.address)
            .env("TAILBOUND_ARCHIVE_DIR", "archive")
            .feed("");
        kept += output.stdout.len() + output.stderr.len();
    }
    await_reports(&scratch, &daemon);
    let counts = ["kapp", "ytt", "vendir"].map(|program| {
        let cuts = format!("shim_truncations_total{{program=\"{program}\"}}");
        (runs(&daemon, program), daemon.metric(&cuts))
    });
    assert_eq!(counts, [(2.0, 2.0), (1.0, 0.0), (0.0, 0.0)]);
    let dropped = 2 * (input.len() + NOTICE.len()) - kept;
    assert_eq!(daemon.metric("dropped_bytes_total"), dropped as f64);
    let archived = daemon.metric("archived_bytes_total");
    assert_eq!(archived, 2.0 * input.len() as f64);
}

#[test]
fn an_archive_that_cannot_be_written_is_a_gap_and_stops_nothing() {
    let scratch = Scratch::new();
    let daemon = daemon(&scratch);
    scratch.sh("mkdir -m 500 archive").ok();
    let output = tool(&scratch, "kapp", "cat")
        .env("TAILBOUND_LISTEN", &daemon.address)
        .env("TAILBOUND_ARCHIVE_DIR", "archive")
        .feed(lines(0..50_000));
    assert!(output.status.success() && output.stderr.is_empty());
    assert!(text(&output.stdout).ends_with(&lines(45_000..50_000)));
    await_reports(&scratch, &daemon);
    assert_eq!(daemon.metric("archive_gap_bytes_total"), 800_000.0);
    assert_eq!(daemon.findings("ArchiveGap").len(), 1);
}

#[test]
fn a_shim_that_is_missing_or_not_first_on_path_is_a_finding() {
    for (path, bypassed) in [
        ("bin:real", &[][..]),
        ("real:bin", &["kapp", "vendir"]),
        ("partial:real", &["vendir"]),
    ] {
        let scratch = Scratch::new();
        let daemon = daemon(&scratch);
        for name in ["kapp", "vendir"] {
            tool(&scratch, name, "true");
        }
        scratch.tailbound("install partial --shim kapp").ok();
        scratch.sh("install script kapp-controller").ok();
        let output = scratch
            .tailbound("exec --preset kapp-controller -- ./kapp-controller")
            .envs([("PATH", path), ("TAILBOUND_LISTEN", &daemon.address)])
            .feed("");
        assert!(output.status.success());
        await_reports(&scratch, &daemon);
        let findings = daemon.findings("ShimBypassed");
        let found = Vec::from_iter(findings.iter().map(|finding| &finding["path"]));
        assert_eq!(json!(found), json!(bypassed));
        let warnings = text(&output.stderr).matches("without its shim").count();
        assert_eq!(warnings, bypassed.len());
    }
}

#[test]
fn repairs_count_and_odd_reports_neither_stop_the_daemon_nor_multiply_its_labels() {
    let scratch = Scratch::new();
    let daemon = daemon(&scratch);
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let send = |datagram: &[u8]| socket.send_to(datagram, &daemon.address).unwrap();
    for garbage in [&b""[..], b"\xff", b"[", br#"{"cuts":-1}"#, &[b'['; 60_000]] {
        send(garbage);
    }
    let repairs = json!([{"kind": "git", "path": "a\nb"}, {"kind": "of a later release"}]);
    send(
        json!({"program": "git", "repairs": repairs})
            .to_string()
            .as_bytes(),
    );
    await_reports(&scratch, &daemon);
    for number in 0..40 {
        let report = json!({"program": format!("\"}}\n{number}"), "ran": true});
        send(report.to_string().as_bytes());
    }
    await_reports(&scratch, &daemon);
    assert_eq!(daemon.metric(r#"repairs_total{kind="git"}"#), 1.0);
    assert_eq!(runs(&daemon, "other"), 8.0);
}

#[test]
fn a_repair_that_failed_is_logged_with_its_repository_and_counted_as_an_error() {
    let scratch = Scratch::new();
    let daemon = daemon(&scratch);
    let repair = json!({"kind": "git", "path": "a", "reason": "a lock", "error": "no access"});
    let clone = json!({"path": "a", "repository": "https://example.com/a.git"});
    let report = json!({"program": "git", "repairs": [repair], "clone": clone});
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let datagram = report.to_string();
    socket
        .send_to(datagram.as_bytes(), &daemon.address)
        .unwrap();
    until("it is logged", || {
        daemon.log().iter().any(|line| {
            line["repository"] == clone["repository"] && line.to_string().contains("no access")
        })
    });
    assert_eq!(
        daemon.metric(r#"errors_total{reason="InternalError"}"#),
        1.0
    );
    assert_eq!(daemon.metric(r#"repairs_total{kind="git"}"#), 0.0);
}

#[test]
fn reports_of_the_worst_shape_leave_the_daemon_small() {
    let scratch = Scratch::new();
    let daemon = daemon(&scratch);
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    for number in 0..1200 {
        // Each of these characters takes five bytes once it is escaped.
        let long = format!("{number}{}", "\u{7f}".repeat(3000));
        let subject = json!({"application": long, "path": long, "repository": long});
        let report = json!({
            "program": long, "ran": true,
            "repairs": [{"path": long, "reason": long, "error": long}],
            "bypassed": [{"program": long, "found": long}],
            "run": {"started": u64::MAX - number, "micros": u64::MAX, "subject": subject},
        });
        let datagram = report.to_string();
        socket
            .send_to(datagram.as_bytes(), &daemon.address)
            .unwrap();
        // The socket's queue holds only a few of them.
        if number % 3 == 2 {
            let counted = format!("shim_runs_total{{program=\"other\"}} {}\n", number + 1);
            until("they are taken", || {
                daemon.get("/metrics").1.contains(&counted)
            });
        }
    }
    assert_eq!((daemon.get("/status").0, daemon.get("/runs").0), (200, 200));
    let peak_kib = daemon.process.figure("status", "VmHWM");
    assert!(peak_kib < 48 << 10, "{peak_kib} KiB");
}

#[test]
fn a_shim_never_waits_for_a_daemon_that_reads_nothing() {
    let scratch = Scratch::new();
    let stalled = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = stalled.local_addr().unwrap();
    // Fill its queue, so that the shim's report has no room.
    let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
    for _ in 0..10_000 {
        sender.send_to(&[0; 100], address).unwrap();
    }
    let mut kapp = tool(&scratch, "kapp", "echo ran");
    assert_eq!(
        kapp.env("TAILBOUND_LISTEN", address.to_string()).ok(),
        "ran\n"
    );
}
