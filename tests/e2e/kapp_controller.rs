//! The shims under a stand-in for kapp-controller, with a real API server and a real kubelet.

use std::io::Read;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::node::Node;
use crate::render::{find, with_components};
use crate::support::{NOTICE, Run, Scratch, http_get, text, until};

const MARKER: &str = " ---- applying ";
/// How often the real controller copies kapp's output. The stand-in is ten times as quick.
const POLL: Duration = Duration::from_millis(2000 / 10);

/// An App whose last reconcile succeeded, and tools that are shell scripts behind real shims.
struct Controller {
    cluster: Cluster,
    files: Scratch,
}

impl Controller {
    fn start() -> Controller {
        let controller = Controller {
            cluster: Cluster::start(),
            files: Scratch::new(),
        };
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "apps.example.test"},
            "spec": {
                "group": "example.test", "scope": "Cluster",
                "names": {"plural": "apps", "kind": "App"},
                "versions": [{
                    "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": schema},
                }],
            },
        });
        controller.cluster.create(&definition, &[]).unwrap();
        let app = json!({
            "apiVersion": "example.test/v1", "kind": "App", "metadata": {"name": "a"},
            "spec": {"inline": "x".repeat(250 << 10)},
        });
        until("the App is accepted", || {
            controller.cluster.create(&app, &[]).is_ok()
        });
        controller.write(&condition("ReconcileSucceeded"));
        let shims = "--shim kapp --shim vendir --shim ytt --shim sops";
        let install = format!("install bin {shims}");
        controller.files.tailbound(&install).ok();
        controller
    }

    fn tool(&self, name: &str, script: &str) -> std::process::Command {
        self.files.write("script", format!("#!/bin/sh\n{script}\n"));
        self.files
            .sh(&format!("install -D script real/{name}"))
            .ok();
        let mut command = self.files.sh(&format!("PATH=bin:real:$PATH; exec {name}"));
        command.env("TAILBOUND_PRESET", "kapp-controller");
        command
    }

    #[track_caller]
    fn write(&self, status: &Value) {
        let patch = "patch app a --subresource=status --type=merge --patch-file=/dev/stdin";
        let mut kubectl = self.cluster.kubectl();
        kubectl.args(patch.split(' '));
        let output = kubectl.feed(json!({"status": status}).to_string());
        assert!(output.status.success(), "{}", text(&output.stderr));
    }

    fn status(&self) -> Value {
        let app = self.cluster.kubectl().args(["get", "app/a", "-ojson"]).ok();
        serde_json::from_str::<Value>(&app).unwrap()["status"].take()
    }

    /// A deploy after a change of source alone. As the real controller does, it polls kapp's
    /// stdout, and writes no status until that holds the marker or kapp has ended.
    fn deploy(&self, script: &str, mut on_write: impl FnMut()) {
        let mut kapp = self.tool("kapp", script).stdout(Stdio::piped()).start();
        let mut pipe = kapp.0.stdout.take().unwrap();
        let stdout = Arc::new(Mutex::new(Vec::new()));
        let shared = stdout.clone();
        let copier = std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                shared.lock().unwrap().extend(&buffer[..count]);
            }
        });
        let status = |kind| {
            let mut status = condition(kind);
            status["deploy"] = json!({"stdout": text(&stdout.lock().unwrap())});
            status
        };
        until("kapp ends", || {
            std::thread::sleep(POLL);
            if text(&stdout.lock().unwrap()).contains(MARKER) {
                self.write(&status("Reconciling"));
                on_write();
            }
            kapp.0.try_wait().unwrap().is_some()
        });
        copier.join().unwrap();
        let kind = if kapp.ended().success() {
            "ReconcileSucceeded"
        } else {
            "ReconcileFailed"
        };
        self.write(&status(kind));
    }

    /// What a CI gate asks.
    fn gate_passes(&self) -> bool {
        let wait = "wait app/a --for=condition=ReconcileSucceeded --timeout=0";
        let output = self.cluster.kubectl().args(wait.split(' ')).feed("");
        output.status.success()
    }
}

fn condition(kind: &str) -> Value {
    json!({"conditions": [{"type": kind, "status": "True"}]})
}

#[test]
fn an_app_does_not_say_succeeded_during_a_failing_rollout() {
    let controller = Controller::start();
    for diff in [3, 200_000] {
        controller.write(&condition("ReconcileSucceeded"));
        assert!(controller.gate_passes());
        // The rollout fails only once the gate has been asked.
        let kapp = format!(
            "seq -f '+ line %g of a diff' {diff}; echo '1:00:00PM:{MARKER}1 changes ----'
            until [ -e asked{diff} ]; do sleep 0.05; done; echo 'fail: timed out'; exit 1"
        );
        controller.deploy(&kapp, || {
            assert!(!controller.gate_passes());
            controller.files.write(format!("asked{diff}"), "");
        });
        let status = controller.status();
        let stdout = status["deploy"]["stdout"].as_str().unwrap();
        assert_eq!(status["conditions"][0]["type"], "ReconcileFailed");
        assert_eq!(stdout.starts_with(NOTICE), diff > 3);
        assert!(stdout.ends_with("of a diff\nfail: timed out\n"));
    }
}

#[test]
fn a_cancelled_deploy_shows_its_output() {
    let controller = Controller::start();
    // The controller cancels with SIGKILL, for the process that it started: the keeper's parent.
    let cancel = "kill -9 $(cut -d ' ' -f 4 /proc/$PPID/stat); exec sleep 100";
    controller.deploy(
        &format!("seq -f '+ line %g of a diff' 200000; {cancel}"),
        || {},
    );
    let status = controller.status();
    let stdout = status["deploy"]["stdout"].as_str().unwrap();
    assert!(stdout.starts_with(NOTICE) && stdout.ends_with("+ line 200000 of a diff\n"));
}

#[test]
fn a_status_with_every_field_full_fits_beside_a_large_spec() {
    let controller = Controller::start();
    let flood = "echo 'Error: the cause'; yes '<&> ü' | head -c 3000000";
    let script = format!("({flood}) >&2; echo 'not: a manifest'; {flood}");
    let [kapp, vendir, ytt, sops] = ["kapp", "vendir", "ytt", "sops"].map(|name| {
        let output = controller.tool(name, &script).feed("");
        let stderr = text(&output.stderr);
        assert!(stderr.starts_with(&format!("{NOTICE}Error: the cause\n")));
        assert_eq!(
            output.stdout.len() > 3_000_000,
            matches!(name, "ytt" | "sops")
        );
        json!({"stdout": text(&output.stdout), "stderr": stderr})
    });
    // A step keeps its fields from an earlier reconcile when one before it fails.
    controller.write(&json!({
        "fetch": vendir, "template": {"stderr": ytt["stderr"]}, "deploy": kapp, "inspect": kapp,
        "usefulErrorMessage": vendir["stderr"],
    }));
    let error = &sops["stderr"];
    controller.write(&json!({
        "template": {"stderr": null, "error": error}, "conditions": [{"message": error}],
        "friendlyDescription": error, "usefulErrorMessage": error,
    }));
}

fn deployment() -> Value {
    let objects = with_components("kapp-controller", &["kapp-controller"]);
    find(objects, "Deployment")
}

fn has_metric(line: &str) -> bool {
    let (_, metrics) = http_get("127.0.0.1:9847", "/metrics").unwrap();
    metrics.contains(&format!("\ntailbound_{line}\n"))
}

#[test]
fn in_a_pod_a_cancel_leaves_no_zombie_and_a_shadowed_shim_is_a_finding() {
    let mut deployment = deployment();
    // As if a later patch had taken `launch` out, in one container.
    let sidecarexec = &mut deployment["spec"]["template"]["spec"]["containers"][1];
    sidecarexec["command"].as_array_mut().unwrap().drain(..3);
    let node = Node::run(deployment).ready();

    let cancel = r#"cd /etc/kappctrl-mem-tmp
        printf '#!/bin/sh\necho $$ > pid; exec sleep 1000\n' > kapp; chmod +x kapp
        PATH=/opt/tailbound:$PWD:/bin kapp > /dev/null 2>&1 &
        until [ -s pid ]; do sleep 0.05; done; kill -9 $!; cat pid"#;
    let pid = node.sh("kapp-controller", cancel).ok();
    until("kapp has been reaped", || {
        let mut is_gone = node.sh("kapp-controller", &format!("test ! -e /proc/{pid}"));
        is_gone.feed("").status.success()
    });

    node.sh_with_shims("kapp-controller", "vendir > /dev/null 2>&1 || true")
        .ok();
    until("the run is counted", || {
        has_metric(r#"shim_runs_total{program="vendir"} 1"#)
    });
    // The stand-in's image has three of the tools.
    until("they are noticed", || {
        has_metric(r#"findings{reason="ShimBypassed"} 3"#)
    });
    let warning = "runs vendir without its shim";
    assert!(node.logs("kapp-controller-sidecarexec").contains(warning));
    assert!(!node.logs("kapp-controller").contains(warning));
}
