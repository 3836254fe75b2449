//! The removal check under failing system calls, other PID namespaces, image layers and short volumes.

use serde_json::json;

use super::{Mount, as_root};
use crate::support::*;

const WORK: &str = "once --json --work-dirs work --stale-after 10ms";
const CALLS: &str = "statx,openat,open,getdents64,read,flock,fcntl,renameat2,unlinkat";
const MIB: usize = 1 << 20;

/// The calls of the check, each as its name and its number among the calls of that name. They lie
/// between the first look at `/proc` and the end of the check that follows the rename.
fn calls_of_the_check(trace: &str) -> Vec<(String, usize)> {
    let lines = Vec::from_iter(trace.lines());
    let first = lines
        .iter()
        .position(|it| it.contains("\"/proc\""))
        .unwrap();
    let last = lines
        .iter()
        .rposition(|it| it.contains("F_WRLCK") && it.contains("F_SETLEASE"));
    let name = |line: &str| line.split('(').next().unwrap().to_owned();
    // No answer depends on these: a hint of a file's size, a descriptor's flags, the end of a
    // lease, and the lock that only keeps two tailbounds apart.
    let is_idle = |line: &str| {
        line.contains("STATX_ALL")
            || line.starts_with("statx(0, NULL")
            || ["F_GETFD", "F_SETFD", "F_UNLCK", "F_OFD_"]
                .iter()
                .any(|it| line.contains(it))
    };
    let calls = (first..=last.unwrap()).filter(|&at| !is_idle(lines[at]));
    let number = |at: usize| {
        lines[..=at]
            .iter()
            .filter(|it| name(it) == name(lines[at]))
            .count()
    };
    calls.map(|at| (name(lines[at]), number(at))).collect()
}

#[test]
fn nothing_is_removed_if_any_system_call_of_the_check_fails() {
    let scratch = Scratch::new();
    let mut random = Random(21);
    for _ in 0..rounds(1, 10) {
        let dirs = ["", "a/", "a/b/"];
        let files =
            Vec::from_iter((0..2).map(|n| format!("work/tree/{}{n}", dirs[random.below(3)])));
        // A namespace of its own gives each run the same processes, and so the same calls.
        let run = |inject: &str| {
            scratch.sh("rm -rf work").ok();
            files.iter().for_each(|file| _ = scratch.write(file, "x"));
            scratch.age(25);
            let script = format!(
                "unshare --map-current-user --pid --fork --mount-proc \
                 strace -o trace -e trace={CALLS} {inject} ./tailbound {WORK}"
            );
            Pass(serde_json::from_str(&scratch.sh(&script).ok()).unwrap())
        };
        assert_eq!(run("").actions(), ["stale"], "without a failure it goes");
        let calls = calls_of_the_check(&scratch.read("trace"));
        assert!(calls.len() > 60, "{calls:?}");
        for (call, number) in calls {
            let error = ["EIO", "ENOMEM", "EMFILE", "ETIMEDOUT"][random.below(4)];
            let pass = run(&format!("-e inject={call}:error={error}:when={number}"));
            let trace = scratch.read("trace");
            let failed = trace.lines().find(|it| it.contains("INJECTED")).unwrap();
            assert!(files.iter().all(|file| scratch.exists(file)), "{failed}");
            assert_ne!(pass.0["findings"], json!([]), "{failed}");
        }
    }
}

#[test]
fn a_file_that_is_open_in_another_pid_namespace_keeps_its_tree() {
    let scratch = Scratch::new();
    scratch.write("work/job/deep/result", "");
    let job = scratch.holding("exec 3>work/job/deep/result");
    scratch.age(30);
    let sidecar =
        format!("unshare --map-current-user --pid --fork --mount-proc ./tailbound {WORK}");
    assert!(scratch.sh(&sidecar).ok().contains("is locked or open"));
    assert!(scratch.exists("work/job/deep/result"));
    drop(job);
    scratch.sh(&sidecar).ok();
    assert!(scratch.list("work").is_empty());
}

#[test]
fn a_tree_in_an_images_layer_is_a_finding_that_says_so() {
    let scratch = Scratch::new();
    let _layers = Mount::new(&scratch, "tmpfs", "layers");
    scratch.write("layers/low/old/file", "x");
    scratch.sh("mkdir layers/up layers/work").ok();
    let _work = Mount(scratch.mkdir("work"));
    let layers = "lowerdir=layers/low,upperdir=layers/up,workdir=layers/work,redirect_dir=off";
    as_root(
        &scratch,
        &format!("mount -t overlay -o {layers} overlay work"),
    );
    scratch.age(30);
    let findings = scratch
        .once("--work-dirs work --stale-after 10ms")
        .findings("Pinned");
    assert!(
        findings[0]["message"]
            .as_str()
            .unwrap()
            .contains("lower layer")
    );
    assert!(scratch.exists("work/old/file"));
}

#[test]
fn what_dead_runs_left_goes_before_a_clone_and_the_only_clone_stays() {
    let scratch = Scratch::new();
    let _tmp = Mount::new(&scratch, "tmpfs", "tmp");
    let clone = "tmp/_argocd-repo/11111111-1111-4111-8111-111111111111";
    scratch
        .sh(&format!(
            "git init -q {clone}; git -C {clone} remote add origin /origin"
        ))
        .ok();
    scratch.write(format!("{clone}/app/data"), vec![1; 20 * MIB]);
    scratch.write("tmp/kustomize-1/pack", vec![1; 8 * MIB]);
    let rules = r#"--rules [{"timeout":"20ms"}]"#;
    let daemon = scratch.daemon(&format!(
        "--preset argocd --root tmp --min-free 50% {rules}"
    ));
    scratch.chmod(clone, 0);
    daemon.settle();
    assert!(scratch.exists("tmp/kustomize-1"), "there is room for it");
    scratch.write("tmp/other", vec![1; 8 * MIB]);
    until("the leftover is gone", || {
        !scratch.exists("tmp/kustomize-1")
    });
    // Now only the clone's loss would meet MIN_FREE.
    scratch.write("tmp/more", vec![1; 8 * MIB]);
    until("it says so", || {
        !daemon.findings("InsufficientStorage").is_empty()
    });
    daemon.settle();
    assert!(scratch.exists(clone));
}

#[test]
fn a_volume_that_others_keep_short_is_a_finding_only_once_it_is_full() {
    let scratch = Scratch::new();
    let _node = Mount::new(&scratch, "tmpfs", "node");
    scratch.write("node/cache/entry", "x");
    scratch.write("node/images", vec![1; 40 * MIB]);
    let settings = "--cache-dirs node/cache --min-free 50%";
    assert_eq!(
        scratch
            .once(settings)
            .clean()
            .notes("InsufficientStorage")
            .len(),
        1
    );
    scratch.sh("cat /dev/zero >>node/images").feed("");
    assert_eq!(
        scratch.once(settings).findings("InsufficientStorage").len(),
        1
    );
}

#[test]
#[ignore = "needs a loop device: LONG_TESTS=1"]
fn on_btrfs_no_more_is_evicted_than_min_free_needs() {
    let scratch = Scratch::new();
    let _volume = Mount::new(&scratch, "btrfs", "volume");
    let mut random = Random(1);
    let content = Vec::from_iter((0..4 * MIB).map(|_| random.below(256) as u8));
    (0..20).for_each(|n| _ = scratch.write(format!("volume/cache/{n}"), &content));
    let free = scratch
        .sh("sync -f volume; df -B1 --output=avail volume | tail -n 1")
        .ok();
    let least = free.trim().parse::<usize>().unwrap() + 6 * MIB;
    let daemon = scratch.daemon(&format!(
        "--cache-dirs volume/cache --cache-idle-after 10ms --min-free {least}"
    ));
    (0..5).for_each(|_| daemon.settle());
    assert_eq!(scratch.list("volume/cache").len(), 18);
    assert_eq!(daemon.status()["findings"], json!([]));
}
