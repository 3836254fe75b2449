//! The removal check under failing system calls, other PID namespaces, image layers and short volumes.

use std::os::unix::process::CommandExt;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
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

/// One pass as root without this capability. A container has no `CAP_LEASE` by default.
fn once_as_root_without(scratch: &Scratch, capability: &str) -> Pass {
    let once = format!("setpriv --bounding-set -{capability} ./tailbound {WORK} >pass");
    as_root(scratch, &once);
    Pass(serde_json::from_str(&scratch.read("pass")).unwrap())
}

#[test]
fn root_that_gets_no_lease_still_removes_and_a_refused_repair_is_a_finding() {
    let scratch = Scratch::new();
    scratch.write("work/old/file", "x");
    scratch.age(30);
    let pass = once_as_root_without(&scratch, "lease");
    assert_eq!(pass.clean().actions(), ["stale"]);

    scratch.chmod(scratch.write("work/new/file", "x"), 0);
    scratch.sh("touch -d '50 seconds' work/new/file").ok();
    let findings = once_as_root_without(&scratch, "fowner").findings("Forbidden");
    assert!(
        findings[0]["message"]
            .as_str()
            .unwrap()
            .contains("repair its mode")
    );
}

#[test]
fn a_tree_that_stays_for_another_users_secret_is_a_finding() {
    let scratch = Scratch::new();
    scratch.chmod(scratch.write("work/job/key", "x"), 0o600);
    as_root(&scratch, "chown 1234 work/job/key");
    scratch.age(30);
    let pass = scratch.once("--work-dirs work --stale-after 10ms");
    let findings = pass.findings("Forbidden");
    assert!(findings[0]["message"].as_str().unwrap().contains("1234"));
    assert!(scratch.exists("work/job/key"));
}

/// tailbound is stopped at its last look at the processes before the rename, and a request begins.
#[test]
fn a_clone_that_a_request_opens_during_its_check_is_not_locked_leased_or_renamed() {
    let scratch = Scratch::new();
    let clone = "tmp/_argocd-repo/11111111-1111-4111-8111-111111111111";
    // A namespace of its own gives each run the same calls.
    let start = |inject: &str| {
        let script = format!(
            "rm -rf tmp; : >trace; git init -q {clone}; git -C {clone} remote add origin /origin
             chmod 0 {clone}; sleep 0.03
             exec unshare --map-current-user --pid --kill-child --mount-proc \
             strace -o trace -e trace=openat,flock,fcntl,renameat2 {inject} \
             ./tailbound once --preset argocd --root tmp --cache-max-age 10ms"
        );
        scratch.sh(&script).process_group(0).start()
    };
    assert!(start("").ended().success() && !scratch.exists(clone));
    let trace = scratch.read("trace");
    let before_rename = trace.lines().take_while(|it| !it.starts_with("renameat2"));
    let opens = Vec::from_iter(before_rename.filter(|it| it.starts_with("openat")));
    // The last is the look for the sealed clone's name, and the one before it is the batch's scan.
    let mut scans = (1..=opens.len()).filter(|n| opens[n - 1].contains("\"/proc\""));
    let scan = scans.nth_back(1).unwrap();

    let mut once = start(&format!("-e inject=openat:signal=SIGSTOP:when={scan}"));
    let stop = "stopped by SIGSTOP";
    until("it is stopped", || scratch.read("trace").contains(stop));
    scratch.chmod(clone, 0o700);
    killpg(Pid::from_raw(once.0.id() as i32), Signal::SIGCONT).unwrap();
    assert!(once.ended().success() && scratch.exists(clone));
    let trace = scratch.read("trace");
    for call in ["flock(", "F_SETLEASE", "renameat2("] {
        assert!(!trace.split_once(stop).unwrap().1.contains(call), "{trace}");
    }
}
