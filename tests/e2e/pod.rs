//! The shipped manifests and the real image, under a real kubelet and containerd.

use serde_json::{Value, json};

use crate::node::Node;
use crate::render::{find, generic, with_components};
use crate::support::{NOTICE, Run, http_get, text, until};

const ADDRESS: &str = "127.0.0.1:9847";
const MIB: usize = 1 << 20;
const CLONES: &str = "/tmp/_argocd-repo";
const STUCK: &str = "11111111-1111-4111-8111-111111111111";
const IDLE: &str = "22222222-2222-4222-8222-222222222222";

fn deployment(generator: &str, components: &[&str]) -> Value {
    find(with_components(generator, components), "Deployment")
}

/// Puts a copy of the generator that runs `script` before every other container.
fn run_first(spec: &mut Value, script: &str) {
    let mut container = spec["containers"][0].clone();
    container["name"] = json!("earlier");
    container["ports"] = json!([]);
    run(&mut container, script);
    spec["initContainers"]
        .as_array_mut()
        .unwrap()
        .insert(0, container);
}

fn run(container: &mut Value, script: &str) {
    container["command"] = json!(["sh", "-ec"]);
    container["args"] = json!([script]);
}

fn set(container: &mut Value, name: &str, value: &str) {
    container["env"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": name, "value": value}));
}

/// The log of a container, once it has this many lines.
fn log_lines(node: &Node, container: &str, count: usize) -> Vec<String> {
    until("the container has logged", || {
        node.logs(container).lines().count() >= count
    });
    node.logs(container).lines().map(str::to_owned).collect()
}

fn assert_bounded(output: &str, limit: usize, end: &str) {
    assert!(
        output.starts_with(NOTICE) && output.ends_with(end),
        "{output:.200}"
    );
    assert!(
        (limit * 8 / 10..=limit).contains(&output.len()),
        "{} bytes",
        output.len()
    );
}

/// What `doctor` says in the sidecar, which must be that nothing is wrong.
fn doctor(node: &Node, container: &str) -> String {
    node.in_pod("exec", container)
        .args(["--", "tailbound", "doctor"])
        .ok()
}

#[test]
fn the_generic_pod_repairs_before_the_first_read_and_bounds_afterwards() {
    let mut pod = generic("Pod");
    // Enough of it that the generator would win a race with the first pass.
    let damage = "cd /data; mkdir -p cache/repo/base output
        echo 'configMapGenerator: [{name: repaired}]' >cache/repo/base/kustomization.yaml
        seq 1000000 >output/old.log
        cd cache; seq 5000 | xargs mkdir; chmod 0 repo/base/* repo/base *";
    run_first(&mut pod["spec"], damage);
    let script = &mut pod["spec"]["containers"][0]["args"][0];
    let first_read = "ls /data/cache/* >/dev/null; wc -c </data/output/old.log
        kustomize build /data/cache/repo/base | grep -o repaired\n";
    *script = json!(first_read.to_owned() + script.as_str().unwrap());
    let node = Node::run(pod).ready();

    let log = log_lines(&node, "generator", 5);
    assert_eq!(log[1], "repaired");
    assert_eq!(log[4], "with the archive: 300000 lines");
    for line in [&log[0], &log[2], &log[3]] {
        let size = line.split(' ').find_map(|word| word.parse().ok());
        assert!((MIB - 32..=MIB).contains(&size.unwrap()), "{log:?}");
    }
    let file = node.sh("generator", "cat /data/output/deploy.log").ok();
    assert_bounded(&file, MIB, "one more line of output\n");
    assert_bounded(
        &node.sh_with_shims("generator", "seq 1000000").ok(),
        MIB,
        "\n1000000\n",
    );
    doctor(&node, "tailbound");
    // The image listens on every address of both families.
    for address in [ADDRESS, "[::1]:9847"] {
        assert_eq!(http_get(address, "/metrics").unwrap().0, 200);
    }
}

#[test]
fn a_killed_sidecar_leaves_the_generator_running_and_catches_up() {
    let node = Node::run(generic("Pod")).ready();
    log_lines(&node, "generator", 2);
    let before = node.status("generator");
    let sidecar = node.pid("tailbound");
    let status = std::fs::read_to_string(format!("/proc/{sidecar}/status")).unwrap();
    for line in [
        "CapBnd:\t0000000000000000",
        "NoNewPrivs:\t1",
        "Seccomp:\t2",
        "Uid:\t1000",
    ] {
        assert!(status.contains(line), "{status}");
    }
    let mounts = std::fs::read_to_string(format!("/proc/{sidecar}/mountinfo")).unwrap();
    assert!(mounts.contains(" / / ro,"), "{mounts}");

    nix::sys::signal::kill(sidecar, nix::sys::signal::SIGKILL).unwrap();
    // Neither the generator nor its shim needs the daemon.
    let meanwhile = "/bin/seq 1000000 >/data/output/meanwhile.log; seq 1000000";
    assert_bounded(
        &node.sh_with_shims("generator", meanwhile).ok(),
        MIB,
        "\n1000000\n",
    );
    until("the sidecar is back", || {
        let status = node.status("tailbound");
        status["restartCount"] == 1 && status["started"] == true
    });
    let node = node.ready();
    let file = node.sh("generator", "cat /data/output/meanwhile.log").ok();
    assert_bounded(&file, MIB, "\n1000000\n");
    assert_eq!(node.status("generator"), before);
}

#[test]
fn a_storm_fits_the_shipped_memory_limit() {
    let node = Node::run(generic("Pod")).ready();
    log_lines(&node, "generator", 2);
    let report = |when: &str| {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", node.pid("tailbound"))).unwrap();
        let resident = status
            .lines()
            .find(|line| line.starts_with("VmHWM"))
            .unwrap();
        let [now, peak, kernel] = ["usage", "max_usage", "kmem.max_usage"].map(|name| {
            node.memory("tailbound", &format!("memory.{name}_in_bytes"))
                .trim()
                .parse::<u64>()
                .unwrap()
                >> 10
        });
        println!(
            "{when}: {resident}; cgroup {now} KiB, at most {peak} KiB, kernel at most {kernel} KiB"
        );
    };
    report("idle");
    let storm = "cd /data/output
        for directory in $(/bin/seq 1000); do
            mkdir $directory; (cd $directory; touch $(/bin/seq 100))
        done
        yes 'a writer at full speed' | head -c 1000000000 >storm.log
        tailbound wait --timeout 80s; cat storm.log";
    assert_bounded(&node.sh_with_shims("generator", storm).ok(), MIB, "");
    report("storm");
    assert_eq!(node.status("tailbound")["restartCount"], 0);
    assert!(
        node.memory("tailbound", "memory.oom_control")
            .contains("oom_kill 0")
    );
}

#[test]
fn the_job_completes() {
    let node = Node::run(generic("Job"));
    until("the Job is complete", || node.is("jobs", "Complete"));
    assert!(node.logs("generator").starts_with("file: 10485"));
    // It left on SIGTERM, and was not killed at the end of the grace period.
    assert_eq!(
        node.status("tailbound")["state"]["terminated"]["exitCode"],
        0
    );
}

fn job(script: &str) -> Node {
    let mut job = generic("Job");
    job["spec"]["template"]["spec"]["containers"][0]["args"] = json!([script]);
    Node::run(job)
}

/// How the generator ended, once it has.
fn ended(node: &Node) -> Value {
    let state = || node.status("generator")["state"]["terminated"].take();
    until("the generator has ended", || state().is_object());
    state()
}

/// A cause that no tail of 4 KiB would hold.
const NOISY_FAILURE: &str = "seq -f 'compiled module %g' 2000
    echo 'error: chart web has no version 9.9.9' >&2
    seq -f 'cleaned up module %g' 2000";
const CAUSE: &str = "error: chart web has no version 9.9.9";

#[test]
fn a_failed_job_shows_its_cause_and_keeps_its_whole_log() {
    let node = job(&format!("{NOISY_FAILURE}; exit 3"));
    let ended = ended(&node);
    assert_eq!(ended["exitCode"], 3);
    assert!(
        ended["message"].as_str().unwrap().contains(CAUSE),
        "{ended}"
    );
    let described = node.cluster.kubectl().args(["describe", "pod"]).ok();
    // Once in the script, and once in the message.
    assert_eq!(described.matches(CAUSE).count(), 2, "{described}");
    assert_eq!(node.logs("generator").lines().count(), 4001);
}

#[test]
fn the_summary_outlasts_a_kill_of_the_whole_container() {
    let node = job(&format!("{NOISY_FAILURE}; sleep infinity")).ready();
    until("the summary has the cause", || {
        let summary = node.sh("generator", "cat /dev/termination-log").ok();
        summary.contains(CAUSE)
    });
    // With cgroup v1 an OOM kill takes one process. This takes them all at once, as v2 does.
    node.kill("generator");
    let ended = ended(&node);
    assert_eq!(ended["exitCode"], 137);
    assert!(ended["message"].as_str().unwrap().contains(CAUSE));
}

#[test]
fn a_plugin_and_the_repo_server_each_report_to_their_own_sidecar() {
    let node = Node::run(deployment("argocd", &["argocd-shims", "argocd-cmp-shims"])).ready();
    // With the environment that the container's own command gave to its server.
    let build = "export $(grep -ahz '^PATH=/opt\\|^TAILBOUND_' /proc/[0-9]*/environ | tr '\\0' ' ')
        mkdir -p /tmp/app
        echo 'configMapGenerator: [{name: built}]' >/tmp/app/kustomization.yaml
        kustomize build /tmp/app";
    for container in ["argocd-repo-server", "plugin", "plugin"] {
        assert!(node.sh(container, build).ok().contains("name: built"));
    }
    for (address, runs) in [(ADDRESS, 1), ("127.0.0.1:9848", 2)] {
        let count = format!("tailbound_shim_runs_total{{program=\"kustomize\"}} {runs}\n");
        until("the runs are counted", || {
            http_get(address, "/metrics").unwrap().1.contains(&count)
        });
    }

    // The shim also works in a sealed clone, and leaves it sealed.
    let script = format!(
        "mkdir {CLONES}/{STUCK}
        cd {CLONES}/{STUCK}; chmod 0 {CLONES}/{STUCK}
        kustomize build /tmp/app; stat -c %a {CLONES}/{STUCK}"
    );
    let output = node.sh_with_shims("argocd-repo-server", &script).ok();
    assert!(
        output.contains("name: built") && output.ends_with("\n0\n"),
        "{output}"
    );
}

#[test]
fn argocd_heals_a_stuck_cwd_across_different_mount_paths() {
    let mut deployment = deployment(
        "argocd",
        &["argocd", "argocd-cmp", "argocd-shared-processes"],
    );
    let spec = &mut deployment["spec"]["template"]["spec"];
    let sidecar = &mut spec["initContainers"][1];
    sidecar["volumeMounts"][0]["mountPath"] = json!("/elsewhere");
    set(sidecar, "TAILBOUND_ROOT", "/elsewhere");
    let node = Node::run(deployment).ready();

    // `kustomize` inherits the cwd, as it does from the repo-server.
    let script = format!(
        "mkdir /tmp/app {CLONES}/{IDLE} {CLONES}/{STUCK}
        echo 'configMapGenerator: [{{name: healed}}]' >/tmp/app/kustomization.yaml
        cd {CLONES}/{STUCK}
        chmod 0 {CLONES}/{IDLE} {CLONES}/{STUCK}
        for attempt in $(seq 600); do kustomize build /tmp/app && break; sleep 0.1; done
        stat -c %a {CLONES} {CLONES}/{STUCK} {CLONES}/{IDLE}"
    );
    let output = node.sh("argocd-repo-server", &script).ok();
    assert!(
        output.contains("name: healed") && output.ends_with("300\n700\n0\n"),
        "{output}"
    );
    doctor(&node, "tailbound");
    doctor(&node, "tailbound-cmp");
}

#[test]
fn kapp_controller_finds_a_shim_in_each_container() {
    let node = Node::run(deployment("kapp-controller", &["kapp-controller"])).ready();
    for (container, tool) in [
        ("kapp-controller", "kapp"),
        ("kapp-controller-sidecarexec", "vendir"),
    ] {
        let output = node.sh_with_shims(container, tool).feed("");
        assert_eq!(output.status.code(), Some(7));
        assert_bounded(&text(&output.stdout), 180 << 10, "\n1000000\n");
        let stderr = text(&output.stderr).replace("command terminated with exit code 7\n", "");
        assert_bounded(&stderr, 180 << 10, "\n1000000\n");
    }
    doctor(&node, "tailbound");
    let first_process = node
        .sh("kapp-controller", "tr '\\0' ' ' </proc/1/cmdline")
        .ok();
    assert!(
        first_process.starts_with("/opt/tailbound/tailbound exec "),
        "{first_process}"
    );
}

#[test]
fn flux_loses_a_leaked_directory_and_nothing_else() {
    let mut objects = with_components("flux", &["flux"]).into_iter();
    let mut deployment = objects
        .find(|object| object["metadata"]["name"] == "kustomize-controller")
        .unwrap();
    let sidecar = &mut deployment["spec"]["template"]["spec"]["initContainers"][0];
    set(sidecar, "TAILBOUND_STALE_AFTER", "1s");
    set(sidecar, "TAILBOUND_SWEEP_INTERVAL", "1s");
    let node = Node::run(deployment).ready();
    node.sh(
        "manager",
        "mkdir /tmp/other; mkdir -p /tmp/kustomization-123/base",
    )
    .ok();
    until("the leak is gone", || {
        node.sh("manager", "ls -A /tmp").ok() == "other\n"
    });
}

#[test]
fn the_plain_form_holds_the_generator_until_a_pass_is_done() {
    let mut deployment = deployment("argocd", &["argocd", "plain-container"]);
    let spec = &mut deployment["spec"]["template"]["spec"];
    run_first(spec, &format!("mkdir -m 0 {CLONES}"));
    run(
        &mut spec["containers"][0],
        &format!("stat -c %a {CLONES}; exec sleep infinity"),
    );
    let node = Node::run(deployment).ready();
    assert_eq!(log_lines(&node, "argocd-repo-server", 1), ["300"]);
    assert_eq!(
        node.status("tailbound-once")["state"]["terminated"]["exitCode"],
        0
    );
    until("the daemon is ready", || {
        matches!(http_get(ADDRESS, "/readyz"), Ok((200, _)))
    });
}
