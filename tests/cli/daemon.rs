//! Watching, the barrier, HTTP and the log.

use std::fs;
use std::io::Write;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::*;

const OUT: &str = "--output-dirs out --max-bytes 1Ki --open-slack 0";

#[track_caller]
fn is_bounded_by_events(scratch: &Scratch, path: &str) {
    scratch.write(path, lines(0..1000));
    until("it is bounded", || scratch.stat(path).len() <= 1024);
    assert_eq!(scratch.read(path), bounded_lines(1000, 1024));
}

#[test]
fn new_moved_and_remade_directories_are_watched() {
    let scratch = Scratch::new();
    let _daemon = scratch.daemon(OUT);
    is_bounded_by_events(&scratch, "out/a/b/c/1.log");
    scratch.sh("mv out/a out/moved").ok();
    is_bounded_by_events(&scratch, "out/moved/b/c/2.log");
    for _ in 0..20 {
        fs::remove_dir_all(scratch.path("out/moved")).unwrap();
        is_bounded_by_events(&scratch, "out/moved/b/3.log");
        is_bounded_by_events(&scratch, "out/moved/b/4.log");
    }
    scratch.write("elsewhere/sub/5.log", lines(0..1000));
    scratch.sh("mv elsewhere out/").ok();
    until("what was moved in is bounded", || {
        scratch.stat("out/elsewhere/sub/5.log").len() <= 1024
    });
}

#[test]
fn a_root_that_appears_late_or_is_replaced_is_taken_up() {
    let scratch = Scratch::new();
    scratch.sh("mkdir -m 500 locked").ok();
    let daemon = scratch.daemon("--output-dirs locked/out --max-bytes 1Ki");
    assert_eq!(daemon.findings("NotFound").len(), 1);
    scratch.chmod("locked", 0o700);
    is_bounded_by_events(&scratch, "locked/out/sub/a.log");
    until("the finding is closed", || {
        daemon.metric("findings{reason=\"NotFound\"}") == 0.0
    });

    scratch.sh("mv locked/out old").ok();
    is_bounded_by_events(&scratch, "locked/out/sub/b.log");
    is_bounded_by_events(&scratch, "locked/out/sub/c.log");
    scratch.write("old/sub/outside.log", lines(0..1000));
    scratch.sh("rm -r locked/out").ok();
    until("it is made again", || scratch.exists("locked/out"));
    is_bounded_by_events(&scratch, "locked/out/d.log");
    assert_eq!(scratch.read("old/sub/outside.log"), lines(0..1000));
}

#[test]
fn a_root_that_was_moved_away_is_left_alone_at_once() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon(OUT);
    std::fs::rename(scratch.path("out"), scratch.path("archive")).unwrap();
    scratch.write("archive/a.log", lines(0..1000));
    is_bounded_by_events(&scratch, "out/b.log");
    daemon.settle();
    assert_eq!(scratch.read("archive/a.log"), lines(0..1000));
}

#[test]
fn ready_means_that_the_first_pass_has_ended() {
    let scratch = Scratch::new();
    let mut reader = Some(fs::File::open(scratch.write("out/held.log", lines(0..1000))).unwrap());
    (0..500).for_each(|n| _ = scratch.write(format!("out/{n}.log"), lines(0..100)));
    let daemon = Daemon::start(&mut scratch.tailbound(OUT));
    until("it is ready", || {
        let (code, body) = daemon.get("/readyz");
        assert!(code == 200 || (code == 503 && body.contains("ServiceUnavailable")));
        assert_eq!(daemon.get("/healthz").0, 200);
        reader.take();
        code == 200
    });
    assert!((0..500).all(|n| scratch.stat(format!("out/{n}.log")).len() <= 1024));
}

#[test]
fn wait_covers_a_write_that_no_event_told_of() {
    let scratch = Scratch::new();
    let path = scratch.write("out/a.log", "");
    let daemon = scratch.daemon(OUT);
    // Written through a name outside the root, so the directory's watch sees nothing.
    fs::hard_link(&path, scratch.path("other")).unwrap();
    fs::File::create(scratch.path("other"))
        .unwrap()
        .write_all(lines(0..1000).as_bytes())
        .unwrap();
    fs::remove_file(scratch.path("other")).unwrap();
    scratch
        .tailbound(&format!("wait --listen {}", daemon.address))
        .ok();
    assert_eq!(
        scratch.stat("out/a.log").len(),
        bounded_lines(1000, 1024).len() as u64
    );
}

#[test]
fn settle_covers_long_work_too() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon(OUT);
    scratch.write(
        "out/status.json",
        format!(r#"{{"stdout":"{}"}}"#, "x".repeat(40 << 20)),
    );
    daemon.settle();
    assert!(scratch.stat("out/status.json").len() < 1100);
}

#[test]
fn wait_gives_up_with_a_clear_error() {
    let scratch = Scratch::new();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let output = scratch
        .tailbound(&format!(
            "wait --timeout 100ms --listen {}",
            silent.local_addr().unwrap()
        ))
        .feed("");
    assert!(
        output.status.code() == Some(1) && text(&output.stderr).contains("gave up after 100ms")
    );
}

#[test]
fn lost_events_are_made_up_for() {
    let capacity: usize = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    // Writes have a queue of their own.
    for floods_writes in [false, true] {
        let scratch = Scratch::new();
        let mut files = ["out/a", "out/b", "out/open.log"]
            .map(|path| fs::File::create(scratch.write(path, "")).unwrap());
        let daemon = scratch.daemon(OUT);
        daemon.process.freeze();
        // Two files in turn, so that the kernel cannot merge the events.
        for file in files[..2].iter().cycle().take(2 * capacity) {
            match floods_writes {
                true => file.set_len(0).unwrap(),
                false => file
                    .set_permissions(file.metadata().unwrap().permissions())
                    .unwrap(),
            }
        }
        scratch.write("out/new/a.log", lines(0..1000));
        files[2].write_all(lines(0..20_000).as_bytes()).unwrap();
        daemon.process.signal(Signal::SIGCONT);
        until("both are bounded", || {
            scratch.stat("out/new/a.log").len() <= 1024 && allocated(&files[2]) <= 64 << 10
        });
        until("the loss is counted", || {
            daemon.metric("watch_overflows_total") >= 1.0
        });
        is_bounded_by_events(&scratch, "out/new/b.log");
    }
}

#[test]
fn its_own_work_does_not_wake_it() {
    let scratch = Scratch::new();
    scratch.write("lines", lines(0..20_000));
    let daemon = scratch.daemon(OUT);
    let _writer = scratch.holding("exec 3>out/open.log; cat lines >&3; cp lines out/a.yaml; cp lines out/a.log; chmod 400 out/a.log; mkdir -m 0 out/d");
    daemon.settle();
    let switches = || {
        let tasks = fs::read_dir(format!("/proc/{}/task", daemon.process.0.id())).unwrap();
        let mut statuses =
            tasks.map(|task| fs::read_to_string(task.unwrap().path().join("status")).unwrap());
        let events = statuses
            .find(|status| status.starts_with("Name:\tevents"))
            .unwrap();
        events
            .lines()
            .find(|line| line.starts_with("voluntary"))
            .unwrap()
            .to_owned()
    };
    until("the event thread sleeps through sweeps", || {
        let before = switches();
        (0..5).for_each(|_| daemon.settle());
        scratch.age(300);
        switches() == before
    });
}

#[test]
fn each_action_is_one_line_and_each_finding_is_logged_once() {
    let scratch = Scratch::new();
    scratch.write("out/chart\n\u{1b}.tgz", vec![0; 5000]);
    scratch.write("out/a.log", lines(0..1000));
    let mut daemon = scratch.daemon(OUT);
    (0..3).for_each(|_| daemon.settle());
    assert_eq!(daemon.metric("errors_total{reason=\"Oversized\"}"), 1.0);
    assert_eq!(daemon.metric("findings{reason=\"Oversized\"}"), 1.0);
    assert_eq!(daemon.metric("truncations_total"), 1.0);
    assert_eq!(
        daemon.metric("dropped_bytes_total"),
        (16_000 - 62 * 16) as f64
    );
    assert!(!daemon.get("/metrics").1.contains("a.log"));
    assert_eq!(daemon.status()["actions"][0]["action"], "truncate");

    daemon.process.signal(Signal::SIGTERM);
    assert_eq!(daemon.process.ended().code(), Some(0));
    until("the log is complete", || {
        daemon
            .log()
            .iter()
            .any(|line| line["message"] == "stopping")
    });
    let about = |end: &str| -> Vec<Value> {
        daemon
            .log()
            .into_iter()
            .filter(|line| {
                line["path"]
                    .as_str()
                    .is_some_and(|path| path.ends_with(end))
            })
            .collect()
    };
    let (action, finding) = (about("out/a.log"), about(r"out/chart\n\u{1b}.tgz"));
    assert!(
        action.len() == 1
            && action[0]["reason"]
                .as_str()
                .unwrap()
                .contains("over the limit")
    );
    assert!(
        finding.len() == 1 && finding[0]["reason"] == "Oversized" && finding[0]["cure"].is_string()
    );
}

#[test]
fn a_steadily_written_log_makes_few_lines() {
    let scratch = Scratch::new();
    let mut file = fs::File::create(scratch.write("out/a.log", "")).unwrap();
    let mut daemon = scratch.daemon(OUT);
    for _ in 0..30 {
        file.write_all(lines(0..2000).as_bytes()).unwrap();
        daemon.settle();
    }
    assert!(daemon.metric("truncations_total") >= 30.0);
    daemon.process.signal(Signal::SIGTERM);
    until("the log is complete", || {
        daemon
            .log()
            .iter()
            .any(|line| line["message"] == "stopping")
    });
    assert!(daemon.process.ended().success());
    let mut about = daemon.log();
    about.retain(|line| {
        line["path"]
            .as_str()
            .is_some_and(|path| path.ends_with("a.log"))
    });
    assert!((2..=6).contains(&about.len()), "{about:#?}");
}

#[test]
fn many_long_paths_take_little_memory_and_are_still_swept() {
    let scratch = Scratch::new();
    let deep = format!("out{}", format!("/{:0249}", 0).repeat(14));
    let count = rounds(3000, 16_000);
    (0..count).for_each(|number| _ = scratch.mkdir(format!("{deep}/{number}")));
    let daemon = scratch.daemon(OUT);
    let paths = [0, count - 1]
        .map(|number| scratch.write(format!("{deep}/{number}/a.log"), lines(0..1000)));
    daemon.settle();
    assert!(paths.iter().all(|path| scratch.stat(path).len() <= 1024));
    assert_eq!(daemon.findings("WatchLimit").len(), 1);
    let peak = daemon.process.figure("status", "VmHWM");
    assert!(peak < 40 << 10, "{peak} KiB");
}

#[test]
fn findings_fail_once_only_if_strict_and_doctor_always() {
    let scratch = Scratch::new();
    scratch.write("out/binary", vec![0; 5000]);
    scratch.write("not-a-directory", "");
    let code = |command: &str| {
        scratch
            .tailbound(&format!("{command} {OUT}"))
            .feed("")
            .status
            .code()
    };
    assert_eq!(
        [
            code("once"),
            code("once --strict"),
            code("doctor"),
            code("doctor --json")
        ],
        [0, 1, 1, 1].map(Some)
    );
    assert_eq!(
        scratch
            .once("--work-dirs not-a-directory")
            .findings("BadRequest")
            .len(),
        1
    );
}

#[test]
fn http_errors_are_status_objects() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon(OUT);
    let (code, body) = daemon.get("/nothing");
    let status: Value = serde_json::from_str(&body).unwrap();
    assert!(
        code == 404
            && status["kind"] == "Status"
            && status["code"] == 404
            && status["reason"] == "NotFound"
    );
    let second = scratch
        .tailbound(&format!("{OUT} --listen {}", daemon.address))
        .feed("");
    assert!(second.status.code() == Some(1) && text(&second.stderr).contains("cannot listen on"));
}
