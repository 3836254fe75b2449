//! Readers that follow a log. Real shippers are in `tests/e2e/shippers.rs`.

use std::fs::{File, OpenOptions};
use std::io::Write;

use crate::support::*;

const OUT: &str = "--output-dirs out --max-bytes 16Ki --append-writers --open-slack 0";
const FREED: u64 = 48 << 10;

fn writer(scratch: &Scratch) -> File {
    let path = scratch.write("out/a.log", "");
    OpenOptions::new().append(true).open(path).unwrap()
}

/// A visible reader. It reads 160,000 bytes into `seen` for each line that it is sent.
fn follower(scratch: &Scratch) -> Process {
    scratch.holding(
        "exec 3<out/a.log; echo ready
         while read -r line; do dd bs=160000 count=1 status=none <&3 >>seen; done",
    )
}

#[test]
fn only_what_a_visible_reader_has_read_is_freed() {
    let scratch = Scratch::new();
    let (mut file, mut reader) = (writer(&scratch), follower(&scratch));
    let daemon = scratch.daemon(OUT);
    file.write_all(lines(0..30_000).as_bytes()).unwrap();
    daemon.settle();
    assert!(scratch.read("out/a.log") == lines(0..30_000));
    // The writer is silent from here on, so no event tells of the reader's progress.
    for unread in [320_000, 160_000, 0] {
        writeln!(reader.0.stdin.as_mut().unwrap()).unwrap();
        until("what it read is freed", || {
            allocated(&file) <= unread + FREED
        });
    }
    // Its last read can be freed before it has written that down.
    until("the reader is done", || {
        scratch.stat("seen").len() == 480_000
    });
    assert!(scratch.read("seen") == lines(0..30_000));
    assert_eq!(file.metadata().unwrap().len(), 480_000, "nothing moved");
}

#[test]
fn a_stalled_reader_is_spared_up_to_the_ceiling_and_then_reported() {
    let scratch = Scratch::new();
    let (mut file, _reader) = (writer(&scratch), follower(&scratch));
    let (daemon, mebibyte) = (scratch.daemon(OUT), lines(0..65_536));
    let mut write = |count| {
        (0..count).for_each(|_| file.write_all(mebibyte.as_bytes()).unwrap());
        daemon.settle();
        (allocated(&file) >> 20, daemon.findings("DataLoss").len())
    };
    assert_eq!(write(63), (63, 0));
    assert_eq!(write(5), (64, 1));
}

#[test]
fn a_closed_file_that_a_follower_keeps_sparse_is_a_finding() {
    let scratch = Scratch::new();
    let (mut file, mut reader) = (writer(&scratch), follower(&scratch));
    let daemon = scratch.daemon(OUT);
    file.write_all(lines(0..10_000).as_bytes()).unwrap();
    writeln!(reader.0.stdin.as_mut().unwrap()).unwrap();
    until("its head is freed", || allocated(&file) <= FREED);
    drop(file);
    let wait = || {
        let mut wait = scratch.tailbound(&format!("wait --strict --listen {}", daemon.address));
        wait.feed("").status.code()
    };
    assert_eq!(wait(), Some(1));
    assert_eq!(daemon.findings("Sparse").len(), 1);
    drop(reader);
    assert_eq!(wait(), Some(0));
    assert!(scratch.read("out/a.log") == bounded_lines(10_000, 16 << 10));
}

#[test]
fn young_output_is_neither_freed_nor_rewritten() {
    let scratch = Scratch::new();
    let mut file = writer(&scratch);
    file.write_all(lines(0..10_000).as_bytes()).unwrap();
    scratch.write("out/closed.log", lines(0..10_000));
    let pass = scratch.once(&format!("{OUT} --keep-for 1h")).clean();
    assert!(pass.actions().is_empty());

    // With no event and no sweep, both are bounded once their time has come.
    let _daemon = scratch.daemon(&format!("{OUT} --keep-for 1s"));
    until("both are bounded", || {
        allocated(&file) <= FREED && scratch.stat("out/closed.log").len() <= 16 << 10
    });
    assert_eq!(file.metadata().unwrap().len(), 160_000, "nothing moved");
}

#[test]
fn a_log_that_is_closed_between_writes_is_not_moved_while_it_has_young_output() {
    let (scratch, mut count) = (Scratch::new(), 0);
    let path = scratch.write("out/a.log", "");
    let daemon = scratch.daemon(&format!("{OUT} --keep-for 2s"));
    until("its old head is freed, and that is a finding", || {
        let mut file = OpenOptions::new().append(true).open(&path).unwrap();
        let added = lines(count..count + 1000);
        file.write_all(added.as_bytes()).unwrap();
        count += 1000;
        assert_eq!(file.metadata().unwrap().len(), 16 * count as u64);
        !daemon.findings("Sparse").is_empty()
    });
    until("it is rewritten", || {
        scratch.read("out/a.log") == bounded_lines(count, 16 << 10)
    });
    daemon.settle();
    assert!(daemon.findings("Sparse").is_empty());
}

#[test]
fn old_output_goes_while_young_output_arrives() {
    let scratch = Scratch::new();
    let mut file = writer(&scratch);
    let _daemon = scratch.daemon(&format!("{OUT} --keep-for 500ms"));
    let mut written = Vec::new();
    until("much is freed", || {
        written.push((std::time::Instant::now(), file.metadata().unwrap().len()));
        file.write_all(lines(0..2000).as_bytes()).unwrap();
        let freed = scratch.read("out/a.log").rfind('\0').unwrap_or(0) as u64;
        let is_young = |(when, _): &&(std::time::Instant, u64)| when.elapsed().as_millis() < 480;
        let young = written.iter().find(is_young);
        assert!(young.is_none_or(|(_, start)| freed <= *start));
        freed > 1_000_000
    });
}
