//! SIGKILL before each system call that changes the volume, which strace delivers.

use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use serde_json::json;

use super::Mount;
use crate::support::*;

const CHANGES: &str = "write,pwrite64,ftruncate,fallocate,ioctl,utimensat,unlinkat,renameat2,\
    ?chmod,fchmod,fchmodat,?rename,?renameat,?symlink,symlinkat,linkat";
const LIMIT: usize = 16 << 10;
const OUT: &str = "--output-dirs out --max-bytes 16Ki --open-slack 0";

/// A system call, and which call of it this is.
type Step = (String, usize);

/// Runs one pass with these settings.
pub struct Killer<'a>(pub &'a Scratch, pub &'a str);

impl Killer<'_> {
    fn traced(&self, option: &str) -> Command {
        let mut strace = self.0.command("strace");
        strace.args([
            "-qq",
            "-o",
            "trace",
            "-e",
            &format!("trace={CHANGES}"),
            "-e",
            option,
        ]);
        strace
            .args(["./tailbound", "once", "--log", "off"])
            .args(self.1.split(' '));
        strace
    }

    /// The steps of a pass that is left to finish.
    fn steps(&self) -> Vec<Step> {
        self.traced("signal=none").ok();
        let (trace, mut counts) = (self.0.read("trace"), HashMap::new());
        let steps = trace.lines().filter_map(|line| {
            let (call, arguments) = line.split_once('(').unwrap();
            let count = counts
                .entry(call)
                .and_modify(|count| *count += 1)
                .or_insert(1);
            (!arguments.starts_with("1, ") && !arguments.starts_with("2, "))
                .then(|| (call.to_owned(), *count))
        });
        steps.collect()
    }

    fn kill_at(&self, (call, count): &Step) {
        println!("kill at {call} {count}");
        let output = self
            .traced(&format!("inject={call}:signal=KILL:when={count}"))
            .feed("");
        assert_eq!(output.status.signal(), Some(9), "{}", text(&output.stderr));
    }

    /// Kills a pass at each step, calls `meanwhile`, and calls `check`. With `twice`, does that
    /// again for a kill at each step of the pass that recovers.
    pub fn at_each_step(
        &self,
        twice: bool,
        prepare: impl Fn(),
        meanwhile: impl Fn(),
        check: impl Fn(),
    ) {
        prepare();
        let steps = self.steps();
        assert!(steps.len() >= 3, "{steps:?}");
        for first in &steps {
            let interrupt = || {
                prepare();
                self.kill_at(first);
                meanwhile();
            };
            interrupt();
            check();
            if twice {
                interrupt();
                for second in self.steps() {
                    interrupt();
                    self.kill_at(&second);
                    check();
                }
            }
        }
    }
}

pub fn append(scratch: &Scratch, path: &str, more: &str) {
    OpenOptions::new()
        .append(true)
        .open(scratch.path(path))
        .unwrap()
        .write_all(more.as_bytes())
        .unwrap();
}

fn empty(scratch: &Scratch, dir: &str) {
    scratch
        .list(dir)
        .iter()
        .for_each(|name| fs::remove_file(scratch.path(dir).join(name)).unwrap());
}

/// `make` writes `out/stderr`, which ends in `lines(..count)`. It is judged by its content.
fn text_survives(count: usize, make: impl Fn(&Scratch)) {
    let scratch = Scratch::new();
    scratch.mkdir("out");
    for appended in [0, 3, 2000] {
        let expected = bounded_lines(count + appended, LIMIT);
        Killer(&scratch, OUT).at_each_step(
            appended == 3 || rounds(0, 1) == 1,
            || {
                empty(&scratch, "out");
                make(&scratch);
            },
            || append(&scratch, "out/stderr", &lines(count..count + appended)),
            || {
                assert!(scratch.tailbound("bound --max-bytes 16Ki out/stderr").ok() == expected);
                scratch.once(OUT).clean();
                assert!(scratch.read("out/stderr") == expected);
                assert_eq!(scratch.list("out"), ["stderr"]);
            },
        );
    }
}

#[test]
fn before_a_restart_with_a_higher_limit() {
    let (scratch, whole) = (Scratch::new(), lines(0..10_000));
    Killer(&scratch, "--output-dirs out --max-bytes 64Ki").at_each_step(
        false,
        || _ = scratch.write("out/a.log", &whole),
        || {},
        || {
            scratch.once("--output-dirs out --max-bytes 8Mi").clean();
            assert!(
                [&whole, &bounded_lines(10_000, 64 << 10)].contains(&&scratch.read("out/a.log"))
            );
        },
    );
}

#[test]
fn in_a_file_just_over_the_limit() {
    text_survives(1025, |scratch| {
        _ = scratch.write("out/stderr", lines(0..1025))
    });
}

#[test]
fn in_a_far_larger_file() {
    let content = lines(0..50_000);
    text_survives(50_000, |scratch| _ = scratch.write("out/stderr", &content));
}

#[test]
fn in_a_file_whose_head_was_freed() {
    let content = lines(0..10_000);
    text_survives(10_000, |scratch| {
        let _writer = OpenOptions::new()
            .write(true)
            .open(scratch.write("out/stderr", &content))
            .unwrap();
        assert_eq!(scratch.once(OUT).actions(), ["free"]);
    });
}

#[test]
fn in_a_file_with_a_hole_of_its_own() {
    let content = lines(0..5000);
    text_survives(5000, |scratch| {
        let file = OpenOptions::new()
            .write(true)
            .open(scratch.write("out/stderr", &content))
            .unwrap();
        file.write_all_at(content.as_bytes(), 1 << 20).unwrap();
    });
}

#[test]
#[ignore = "needs a loop device: LONG_TESTS=1"]
fn while_the_head_of_an_open_file_is_freed() {
    let scratch = Scratch::new();
    let _volume = Mount::new(&scratch, "ext4", "out");
    let settings = format!("{OUT} --append-writers");
    // Were the notice ever missing, what is left would pass for a manifest.
    let content = lines(0..8000) + &"kind: Deployment\n".repeat(500) + &lines(0..1100);
    let writer = std::cell::RefCell::new(None);
    Killer(&scratch, &settings).at_each_step(
        false,
        || {
            _ = writer.replace(
                OpenOptions::new()
                    .append(true)
                    .open(scratch.write("out/stderr", &content))
                    .ok(),
            )
        },
        || {
            writer
                .take()
                .unwrap()
                .write_all(lines(1100..1103).as_bytes())
                .unwrap()
        },
        || {
            scratch.once(&settings).clean();
            assert!(scratch.read("out/stderr") == bounded_lines(1103, LIMIT));
        },
    );
}

#[test]
fn in_a_document() {
    let scratch = Scratch::new();
    let document =
        json!({"exitCode": 1, "stdout": lines(0..5000), "stderr": "failed"}).to_string() + "\n";
    let expected = text(
        &scratch
            .tailbound("bound --json --max-bytes 16Ki")
            .feed(&document)
            .stdout,
    );
    assert!(expected.len() < 2 * LIMIT && expected.contains("line 0000004999"));
    // A pass goes by inode number. On tmpfs that order, and so its steps, are always the same.
    let _volume = Mount::new(&scratch, "tmpfs", "out");
    for appended in ["", " \n"] {
        Killer(&scratch, OUT).at_each_step(
            true,
            || {
                empty(&scratch, "out");
                scratch.write("out/status.json", &document);
            },
            || append(&scratch, "out/status.json", appended),
            || {
                let bound = scratch
                    .tailbound("bound --json --max-bytes 16Ki out/status.json")
                    .ok();
                scratch.once(OUT).clean();
                assert!(
                    [bound, scratch.read("out/status.json")]
                        .iter()
                        .all(|seen| seen.trim() == expected.trim())
                );
                assert_eq!(scratch.list("out"), ["status.json"]);
            },
        );
    }
}

#[test]
fn in_a_document_or_compaction_that_is_then_moved_within_its_root() {
    let scratch = Scratch::new();
    // A root is mostly a mount of its own.
    let _volume = Mount::new(&scratch, "tmpfs", "out");
    let settings = format!("{OUT} --compact");
    let document = json!({"exitCode": 1, "stdout": lines(0..5000)}).to_string();
    let log = "Error: the first\n".to_owned() + &lines(0..5000);
    for (content, from, to) in [
        (&document, "out/status.json", "out/done/deep/status.json"),
        (&document, "out/new/status.json", "out/status.json"),
        (&log, "out/new/a.log", "out/done/b.log"),
    ] {
        let prepare = || {
            scratch
                .sh("find out -mindepth 1 -delete; mkdir -p out/done/deep")
                .ok();
            scratch.write(from, content);
        };
        prepare();
        scratch.once(&settings).clean();
        let expected = scratch.read(from);
        Killer(&scratch, &settings).at_each_step(
            false,
            prepare,
            || fs::rename(scratch.path(from), scratch.path(to)).unwrap(),
            || {
                scratch.once(&settings).clean();
                assert!(scratch.read(to).trim() == expected.trim());
                assert_eq!(scratch.sh("find out -type f").ok().trim(), to);
            },
        );
    }
}

#[test]
fn in_a_document_whose_volume_is_then_copied() {
    let (scratch, settings) = (Scratch::new(), format!("{OUT} --archive-dir archive"));
    let _volume = Mount::new(&scratch, "tmpfs", "out");
    let document = json!({"exitCode": 1, "stdout": lines(0..5000)}).to_string();
    let prepare = || {
        scratch
            .sh("find out -mindepth 1 -delete; rm -rf archive")
            .ok();
        scratch.write("out/old/status.json", &document);
    };
    prepare();
    scratch.once(&settings).clean();
    let expected = scratch.read("out/old/status.json");
    // A pass goes by inode number, so the order of the copy decides which half it meets first.
    for names in [
        "status.json .tailbound-redo-*",
        ".tailbound-redo-* status.json",
    ] {
        let copy = format!(
            "mkdir out/new; cd out/old
             for name in {names}; do [ ! -e $name ] || cp -a $name ../new; done; rm -r ../old"
        );
        Killer(&scratch, &settings).at_each_step(
            false,
            prepare,
            || {
                // A copy shows by a birth after its last write, and file times have coarse ticks.
                scratch.age(20);
                scratch.sh(&copy).ok();
            },
            || {
                scratch.once(&settings).clean();
                let mut cat = scratch.tailbound("cat --archive-dir archive out/new/status.json");
                assert!(printed_log(&mut cat) == document);
                assert!(scratch.read("out/new/status.json").trim() == expected.trim());
                assert_eq!(scratch.list("out/new"), ["status.json"]);
            },
        );
    }
}

#[test]
fn in_a_log_with_padding() {
    let scratch = Scratch::new();
    Killer(&scratch, OUT).at_each_step(
        false,
        || _ = scratch.write("out/a.log", lines(0..5000) + &"\0".repeat(100_000)),
        || {},
        || {
            scratch.once(OUT).clean();
            assert!(scratch.read("out/a.log") == bounded_lines(5000, LIMIT));
        },
    );
}

#[test]
fn in_a_compaction() {
    let (scratch, settings) = (Scratch::new(), format!("{OUT} --compact"));
    let _volume = Mount::new(&scratch, "tmpfs", "out");
    let content = "Error: the first\n".to_owned() + &lines(0..5000);
    scratch.write("out/a.log", &content);
    assert_eq!(scratch.once(&settings).actions(), ["truncate"]);
    let expected = scratch.read("out/a.log");
    Killer(&scratch, &settings).at_each_step(
        rounds(0, 1) == 1,
        || {
            empty(&scratch, "out");
            scratch.write("out/a.log", &content);
        },
        || {},
        || {
            scratch.once(&settings).clean();
            assert!(scratch.read("out/a.log") == expected);
            assert_eq!(scratch.list("out"), ["a.log"]);
        },
    );
}

#[test]
fn in_a_removal() {
    let scratch = Scratch::new();
    let files = ["work/tree/a/b/1", "work/tree/a/2", "work/tree/3"];
    Killer(&scratch, "--work-dirs work --stale-after 10ms").at_each_step(
        rounds(0, 1) == 1,
        || {
            scratch
                .sh("mkdir -p work; chmod -R u+w work; rm -rf work")
                .ok();
            files.iter().for_each(|path| _ = scratch.write(path, "x"));
            scratch.chmod("work/tree/a", 0o500);
            scratch.age(30);
        },
        || {},
        || {
            // Under the default age nothing is stale, so only what was begun is finished.
            let is_untouched = scratch.exists("work/tree");
            scratch.once("--work-dirs work").clean();
            assert_eq!(
                scratch.list("work"),
                Vec::from_iter(is_untouched.then_some("tree"))
            );
            assert!(
                files
                    .iter()
                    .all(|path| scratch.exists(path) == is_untouched)
            );
        },
    );
}

#[test]
fn while_a_sealed_root_is_opened() {
    let scratch = Scratch::new();
    let settings = "--preset argocd --root tmp --helm-root helm";
    let (killer, root) = (
        Killer(&scratch, settings),
        scratch.mkdir("tmp/_argocd-repo"),
    );
    scratch.chmod(&root, 0o300);
    let steps = killer.steps();
    assert!(!steps.is_empty());
    for step in steps {
        killer.kill_at(&step);
        scratch.once(settings).clean();
        assert_eq!(scratch.stat(&root).mode() & 0o7777, 0o300);
    }
}
