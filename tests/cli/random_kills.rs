//! SIGKILL at random moments of a daemon's first pass.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::fd::AsFd;
use std::process::Stdio;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use serde_json::json;

use crate::support::*;

const LIMIT: usize = 1 << 20;
const ROOTS: &str = "--output-dirs out --work-dirs work --log off";
/// Lines of each file: just over the limit, where old and new place overlap, and further over it.
const COUNTS: [usize; 4] = [65_537, 66_000, 90_000, 140_000];
const TREE: usize = 40;

#[test]
fn the_tail_is_whole_and_nothing_is_left_behind() {
    let (scratch, mut random) = (Scratch::new(), Random(11));
    let all = lines(0..150_000);
    let document = json!({"stdout": all[..1_100_000]}).to_string();
    let fitted = text(&scratch.tailbound("bound --json").feed(&document).stdout);
    let (wanted, mut kills, mut in_rewrite, mut in_removal) = (rounds(60, 1000), 0, 0, 0);
    // For each kind of work, the longest delay in microseconds. It follows the machine's speed.
    let mut spans = [1000; 3];
    while kills < wanted || in_rewrite < wanted / 10 || in_removal < wanted / 20 {
        assert!(
            kills < 20 * wanted,
            "the kills miss the work: {in_rewrite} and {in_removal} of {kills}"
        );
        scratch.sh("rm -rf out work; mkdir out work").ok();
        let kind = kills % spans.len();
        match kind {
            0 => COUNTS.iter().for_each(|count| {
                _ = scratch.write(format!("out/{count}.log"), &all[..16 * count])
            }),
            1 => _ = scratch.write("out/status.json", &document),
            _ => (0..4 * TREE)
                .for_each(|n| _ = scratch.write(format!("work/{}/{}/{n}", n / TREE, n % 5), "x")),
        }
        scratch.age(15);
        let listing = || ["out", "work"].map(|dir| scratch.list(dir)).concat();
        let sizes = || {
            scratch
                .list("out")
                .iter()
                .map(|name| scratch.stat(format!("out/{name}")).len())
                .max()
        };

        let mut daemon =
            scratch.tailbound(&format!("{ROOTS} --stale-after 5ms --listen 127.0.0.1:0"));
        let changes = Inotify::init(InitFlags::IN_CLOEXEC).unwrap();
        for dir in ["out", "work"] {
            changes
                .add_watch(
                    &scratch.path(dir),
                    AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_MOVE,
                )
                .unwrap();
        }
        let daemon = daemon.stderr(Stdio::null()).start();
        // The delay counts from the first change, as starting takes longer than the work.
        assert_eq!(
            poll(
                &mut [PollFd::new(changes.as_fd(), PollFlags::POLLIN)],
                60_000u16
            ),
            Ok(1)
        );
        std::thread::sleep(Duration::from_micros(random.below(spans[kind]) as u64));
        drop(daemon);
        kills += 1;

        let is_marked = |name: &String| {
            fs::read(scratch.path("out").join(name))
                .unwrap()
                .starts_with(&[0xf7])
        };
        let has = |prefix: &str| listing().iter().any(|name| name.starts_with(prefix));
        in_rewrite +=
            usize::from(has(".tailbound-redo") || scratch.list("out").iter().any(is_marked));
        in_removal += usize::from(has(".tailbound-trash"));
        let was_late = !has(".tailbound-")
            && sizes().map_or(listing().is_empty(), |size| size <= LIMIT as u64 + 100);
        spans[kind] = if was_late {
            spans[kind] * 2 / 3 + 1
        } else {
            spans[kind] * 21 / 20 + 1
        };

        let appended = [0, 5, 1000][random.below(3)];
        for count in COUNTS.iter().filter(|_| kind == 0) {
            let mut file = OpenOptions::new()
                .append(true)
                .open(scratch.path(format!("out/{count}.log")))
                .unwrap();
            file.write_all(&all.as_bytes()[16 * count..16 * (count + appended)])
                .unwrap();
        }
        let mut names = listing();
        names.retain(|name| !name.starts_with(".tailbound-"));
        scratch.once(ROOTS).clean();
        assert_eq!(listing(), names, "kill {kills}");
        for name in names {
            let is_whole = match kind {
                0 => {
                    let end =
                        16 * (name.trim_end_matches(".log").parse::<usize>().unwrap() + appended);
                    let tail = &all[end - (LIMIT - NOTICE.len()) / 16 * 16..end];
                    scratch.read(format!("out/{name}")).strip_prefix(NOTICE) == Some(tail)
                }
                1 => scratch.read("out/status.json").trim() == fitted.trim(),
                _ => {
                    (0..5)
                        .map(|dir| scratch.list(format!("work/{name}/{dir}")).len())
                        .sum::<usize>()
                        == TREE
                }
            };
            assert!(is_whole, "{name} after kill {kills}");
        }
    }
    println!("{kills} kills: {in_rewrite} inside a rewrite, {in_removal} inside a removal");
}
