//! Real followers beside the daemon: each gets every line once.

use std::fs::OpenOptions;
use std::io::Write;
use std::time::Duration;

use crate::support::*;

/// With the promise, an appender's file would shrink if it were not for its follower.
const OUT: &str = "--output-dirs out --max-bytes 64Ki --append-writers --open-slack 0";
const STEADY: usize = 20_000;
/// Lines of 6 MB.
const BURST: usize = 375_000;

const TAIL: &str = "tail -n +1 -F out/a.log >shipped";
const RSYSLOG: &str = "/usr/sbin/rsyslogd -n -f rsyslog.conf -i $PWD/rsyslog.pid";

/// With a second worker, which a burst starts, rsyslog writes batches out of order.
fn configure_rsyslog(scratch: &Scratch) {
    let here = scratch.path("").display().to_string();
    let settings = format!(
        r#"global(workDirectory="{here}.")
        main_queue(queue.workerThreads="1")
        module(load="imfile")
        template(name="plain" type="string" string="%msg%\n")
        input(type="imfile" file="{here}out/a.log" tag="a" ruleset="ship" reopenOnTruncate="on")
        ruleset(name="ship") {{ action(type="omfile" file="{here}shipped" template="plain") }}
        *.* action(type="omfile" file="{here}own")"#
    );
    scratch.write("rsyslog.conf", settings);
}

/// `daemon` is the command line that starts it.
fn ships_every_line_once(follower: &str, daemon: &str) {
    let scratch = Scratch::new();
    configure_rsyslog(&scratch);
    let path = scratch.write("out/a.log", lines(0..1));
    let mut file = OpenOptions::new().append(true).open(path).unwrap();
    let follower = scratch.sh(&format!("exec {follower}")).start();
    let shipped = |count: usize| {
        let last = lines(count - 1..count);
        until("the last line is shipped", || {
            scratch.exists("shipped") && scratch.read("shipped").ends_with(&last)
        });
        let (got, written) = (scratch.read("shipped"), lines(0..count));
        let mut pairs = got.lines().zip(written.lines());
        assert_eq!(pairs.find(|(got, written)| got != written), None);
        assert_eq!(got.len(), written.len());
    };
    shipped(1);
    let daemon = Daemon::start(&mut scratch.sh(&format!("exec {daemon}"))).ready();

    for part in lines(1..STEADY).as_bytes().chunks(1600) {
        file.write_all(part).unwrap();
        std::thread::sleep(Duration::from_millis(2));
    }
    let mut count = STEADY;
    for _ in 0..rounds(1, 10) {
        file.write_all(lines(count..count + BURST).as_bytes())
            .unwrap();
        count += BURST;
        daemon.settle();
        shipped(count);
        until("its head is freed", || {
            allocated(&file) <= most_after_hole(64 << 10)
        });
    }

    drop(file);
    daemon.settle();
    assert_eq!(daemon.findings("Sparse").len(), 1);
    shipped(count);
    drop(follower);
    daemon.settle();
    assert!(scratch.read("out/a.log") == bounded_lines(count, 64 << 10));
}

#[test]
fn tail_gets_every_line_once() {
    ships_every_line_once(TAIL, &format!("./tailbound {OUT}"));
}

#[test]
fn rsyslog_gets_every_line_once() {
    ships_every_line_once(RSYSLOG, &format!("./tailbound {OUT}"));
}

#[test]
fn rsyslog_in_another_container_gets_every_line_once_with_keep_for() {
    let container = "unshare --map-current-user --pid --mount-proc --kill-child";
    let daemon = format!("{container} ./tailbound {OUT} --keep-for 8s");
    ships_every_line_once(RSYSLOG, &daemon);
}
