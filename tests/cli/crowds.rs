//! A daemon that is not alone: a second daemon, unruly HTTP clients, and a log that no one reads.

use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::*;

const OUT: &str = "--output-dirs out --max-bytes 16Ki";
const LIMIT: usize = 16 << 10;

fn connect(daemon: &Daemon, sent: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&daemon.address).unwrap();
    // The daemon may hang up on a request before it is all sent.
    let _ = stream.write_all(sent.as_bytes());
    stream
}

/// All that comes until the daemon hangs up.
fn reply(mut stream: TcpStream) -> String {
    let mut reply = Vec::new();
    stream
        .set_read_timeout(Some(std::time::Duration::from_secs(90)))
        .unwrap();
    if let Err(error) = stream.read_to_end(&mut reply) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    text(&reply)
}

#[track_caller]
fn is_at_work(scratch: &Scratch, daemon: &Daemon) {
    scratch.write("out/a.log", lines(0..2000));
    daemon.settle();
    assert!(scratch.read("out/a.log") == bounded_lines(2000, LIMIT));
    assert_eq!(
        (daemon.get("/healthz").0, daemon.get("/metrics").0),
        (200, 200)
    );
}

#[test]
fn two_daemons_on_one_volume_do_each_thing_once() {
    let scratch = Scratch::new();
    let daemons =
        [0, 1].map(|_| scratch.daemon(&format!("{OUT} --work-dirs work --stale-after 10ms")));
    let settle = || {
        std::thread::scope(|scope| {
            daemons
                .iter()
                .for_each(|daemon| _ = scope.spawn(|| daemon.settle()))
        })
    };
    let total = |series: &str| {
        daemons
            .iter()
            .map(|daemon| daemon.metric(series))
            .sum::<f64>()
    };
    let document = json!({"stdout": lines(0..3000)}).to_string();
    let fitted = text(
        &scratch
            .tailbound("bound --json --max-bytes 16Ki")
            .feed(&document)
            .stdout,
    );
    let arrive = |path: &str| std::fs::rename(scratch.path("new"), scratch.path(path)).unwrap();
    let count = rounds(25, 1000);
    for round in 0..count {
        (0..10).for_each(|n| _ = scratch.write(format!("new/{n}/file"), "x"));
        arrive(&format!("work/{round}"));
        scratch.write("new", &document);
        arrive("out/status.json");
        scratch.write("new", lines(0..1025 + round));
        arrive("out/a.log");
        settle();
        assert!(scratch.read("out/a.log") == bounded_lines(1025 + round, LIMIT));
        assert!(scratch.read("out/status.json").trim() == fitted.trim());
        assert_eq!(scratch.list("out"), ["a.log", "status.json"]);
    }
    until("the stale trees are gone", || {
        settle();
        scratch.list("work").is_empty()
    });
    assert_eq!(total("truncations_total"), 2.0 * count as f64);
    assert_eq!(total("repairs_total{kind=\"stale\"}"), count as f64);
    assert_eq!(total("repairs_total{kind=\"recovery\"}"), 0.0);
}

#[test]
fn two_daemons_lose_no_line_of_an_open_file() {
    for (append, promise) in [(true, "--append-writers"), (false, "")] {
        let scratch = Scratch::new();
        let daemons = [0, 1].map(|_| {
            scratch.daemon(&format!(
                "--output-dirs out --max-bytes 64Ki --open-slack 0 {promise}"
            ))
        });
        open_file_case(&scratch, &daemons[0], "out/a.log", append);
    }
}

#[test]
fn idle_and_slow_clients_shut_no_one_out_and_are_hung_up_on() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon(OUT);
    let sent = [
        "",
        "GET /healthz HTTP/1.1\r\nHost: ",
        "POST /healthz HTTP/1.1\r\nContent-Length: 999999\r\n\r\nx",
    ];
    let clients: Vec<_> = (0..300).map(|n| connect(&daemon, sent[n % 3])).collect();
    // This one asks for more than a socket holds, and reads none of it.
    let _deaf = connect(&daemon, &"GET /metrics HTTP/1.1\r\n\r\n".repeat(2000));
    is_at_work(&scratch, &daemon);
    assert!(
        std::fs::read_dir(format!("/proc/{}/fd", daemon.process.0.id()))
            .unwrap()
            .count()
            < 160
    );
    for (n, client) in clients.into_iter().enumerate() {
        assert!(!reply(client).contains("200 OK"), "{}", sent[n % 3]);
    }
}

#[test]
fn idle_clients_do_not_push_out_one_who_waits_for_the_barrier() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon(OUT);
    // The barrier gives each reader some time to close its file.
    let hold = |n| {
        OpenOptions::new()
            .read(true)
            .open(scratch.write(format!("new/{n}.log"), lines(0..2000)))
            .unwrap()
    };
    let _readers: Vec<File> = (0..3).map(hold).collect();
    std::fs::rename(scratch.path("new"), scratch.path("out/new")).unwrap();
    let waiter = connect(&daemon, "GET /settle HTTP/1.0\r\n\r\n");
    assert_eq!(daemon.get("/healthz").0, 200);
    let _idle: Vec<_> = (0..200).map(|_| connect(&daemon, "")).collect();
    assert!(reply(waiter).contains("200 OK"));
}

#[test]
fn oversized_and_malformed_requests_are_refused() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon(OUT);
    let huge = "x".repeat(32 << 20);
    for request in [
        format!("GET /{huge} HTTP/1.1\r\n\r\n"),
        format!("GET /healthz HTTP/1.1\r\nCookie: {huge}\r\n\r\n"),
        format!("GET /healthz HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(1000)),
        format!(
            "PUT /settle HTTP/1.1\r\nContent-Length: {}\r\n\r\n{huge}",
            huge.len()
        ),
        "\u{16}\u{3}\u{1}\0\r\n\r\n".into(),
    ] {
        let reply = reply(connect(&daemon, &request));
        assert!(
            reply.is_empty() || reply.starts_with("HTTP/1.1 4"),
            "{reply}"
        );
    }
    assert!(daemon.process.figure("status", "VmHWM") < 24 << 10);
    is_at_work(&scratch, &daemon);
}

#[test]
fn a_flood_of_barriers_is_answered_by_few_sweeps() {
    let scratch = Scratch::new();
    (0..500).for_each(|n| _ = scratch.write(format!("out/{}/{n}", n % 50), ""));
    let (daemon, bursts) = (scratch.daemon(OUT), rounds(10, 500));
    for _ in 0..bursts {
        // All arrive at once, and more than may wait.
        daemon.process.freeze();
        let clients: Vec<_> = (0..100)
            .map(|_| connect(&daemon, "GET /settle HTTP/1.0\r\n\r\n"))
            .collect();
        daemon.process.signal(Signal::SIGCONT);
        assert_eq!(daemon.get("/healthz").0, 200);
        let replies: Vec<_> = clients.into_iter().map(reply).collect();
        assert!(replies[0].contains("200 OK"));
        assert!(
            replies
                .iter()
                .all(|reply| reply.contains("200 OK") || reply.contains("\"TooManyRequests\""))
        );
    }
    assert!(daemon.metric("sweep_duration_seconds_count") < (50 * bursts) as f64);
    is_at_work(&scratch, &daemon);
}

#[test]
fn a_log_reader_that_stalls_or_leaves_costs_only_log_lines() {
    let scratch = Scratch::new();
    // Each repair is a line of over 1,000 bytes.
    let dir = format!("out/{}", vec!["d".repeat(250); 4].join("/"));
    (0..3000).for_each(|n| scratch.chmod(scratch.write(format!("{dir}/{n}"), ""), 0));
    for leaves in [false, true] {
        let mut process = scratch
            .tailbound(&format!("{OUT} --listen 127.0.0.1:0"))
            .stderr(Stdio::piped())
            .start();
        let mut log = BufReader::new(process.0.stderr.take().unwrap()).lines();
        let address_in = |line: String| {
            Some(
                serde_json::from_str::<Value>(&line).ok()?["address"]
                    .as_str()?
                    .to_owned(),
            )
        };
        let address = log.find_map(|line| address_in(line.unwrap())).unwrap();
        let _stalled = (!leaves).then_some(log);

        scratch.write("out/a.log", lines(0..2000));
        assert_eq!(
            ["/settle", "/healthz"].map(|path| http_get(&address, path).unwrap().0),
            [200, 200]
        );
        assert!(scratch.read("out/a.log") == bounded_lines(2000, LIMIT));
        assert!((0..3000).all(|n| scratch.mode(format!("{dir}/{n}")) == 0o400));
        assert_eq!(
            http_get(&address, "/metrics")
                .unwrap()
                .1
                .contains("log_lines_dropped_total 0\n"),
            leaves
        );
        process.signal(Signal::SIGTERM);
        assert_eq!(process.ended().code(), Some(0));
    }
}
