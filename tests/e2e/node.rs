//! A one-node cluster: a real kubelet, containerd and controller manager beside the API server.
//!
//! There is no scheduler and no pod network. So a workload is bound to the node and given the
//! node's network, which is the suite's loopback, and is otherwise run as it is.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::cluster::{Cluster, logged};
use crate::images::{self, FIXTURES};
use crate::render::pod_of;
use crate::support::{Process, Run, Scratch, privileged, text, until};

/// Runs one workload, so "the pod" needs no name.
pub struct Node {
    node: Process,
    _controllers: Process,
    pub cluster: Cluster,
    files: Scratch,
}

impl Node {
    pub fn run(workload: Value) -> Node {
        Node::with_images(workload, Vec::new())
    }

    /// The same, with the archives of more images.
    pub fn with_images(mut workload: Value, mut images: Vec<PathBuf>) -> Node {
        images.extend(images::for_pods());
        let (cluster, files) = (Cluster::start(), Scratch::new());
        let registration = json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": "localhost"},
            "status": {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]},
        });
        cluster.create(&registration, &[]).unwrap();

        let controllers = logged(&files, "kube-controller-manager")
            .args(["--controllers=deployment,replicaset,job", "--secure-port=0"])
            .args(["--leader-elect=false", "--kubeconfig"])
            .arg(cluster.kubeconfig())
            .start();
        let log = File::create(files.path("node.log")).unwrap();
        let node = privileged(|| {
            Command::new(format!("{FIXTURES}/node/run"))
                .arg(cluster.kubeconfig())
                .args(images)
                .current_dir(files.path(""))
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .start()
        });
        let mut node = Node {
            node,
            _controllers: controllers,
            cluster,
            files,
        };
        until("the kubelet reports", || {
            assert!(node.node.0.try_wait().unwrap().is_none(), "the node ended");
            node.get("nodes")["status"]["capacity"].is_object()
        });

        workload["metadata"]["namespace"] = json!("default");
        let spec = &mut pod_of(&mut workload)["spec"];
        spec["nodeName"] = json!("localhost");
        spec["hostNetwork"] = json!(true);
        node.cluster.create(&workload, &[]).unwrap();
        node
    }

    /// The only object of a kind, or null.
    pub fn get(&self, kind: &str) -> Value {
        let list = self.cluster.kubectl().args(["get", kind, "-ojson"]).ok();
        serde_json::from_str::<Value>(&list).unwrap()["items"][0].clone()
    }

    /// Whether the only object of a kind has this condition.
    pub fn is(&self, kind: &str, condition: &str) -> bool {
        let object = self.get(kind);
        let mut conditions = list(&object["status"]["conditions"]).iter();
        conditions.any(|item| item["type"] == condition && item["status"] == "True")
    }

    pub fn ready(self) -> Node {
        until("the pod is ready", || {
            let state = self.status("tailbound")["state"].take();
            assert_ne!(state["waiting"]["reason"], "CrashLoopBackOff");
            self.is("pods", "Ready")
        });
        self
    }

    /// The status of one of the pod's containers.
    pub fn status(&self, container: &str) -> Value {
        let status = &self.get("pods")["status"];
        let mut all = list(&status["initContainerStatuses"])
            .iter()
            .chain(list(&status["containerStatuses"]));
        let found = all.find(|item| item["name"] == container);
        found.cloned().unwrap_or_default()
    }

    pub fn logs(&self, container: &str) -> String {
        text(&self.in_pod("logs", container).feed("").stdout)
    }

    /// A shell script in a container, through `kubectl exec`.
    pub fn sh(&self, container: &str, script: &str) -> Command {
        let mut command = self.in_pod("exec", container);
        command.args(["--", "sh", "-ec", script]);
        command
    }

    /// The same with the shims on `PATH`. `kubectl exec` does not go through the container's command.
    pub fn sh_with_shims(&self, container: &str, script: &str) -> Command {
        let mut command = self.in_pod("exec", container);
        command.args([
            "--",
            "/opt/tailbound/tailbound",
            "launch",
            "--",
            "sh",
            "-ec",
            script,
        ]);
        command
    }

    /// `kubectl VERB POD --container CONTAINER`
    pub fn in_pod(&self, verb: &str, container: &str) -> Command {
        let pod = self.get("pods");
        let mut command = self.cluster.kubectl();
        command.args([verb, pod["metadata"]["name"].as_str().unwrap()]);
        command.args(["--container", container]);
        command
    }

    /// The only process of a container, as this machine numbers it.
    pub fn pid(&self, container: &str) -> Pid {
        Pid::from_raw(
            self.memory(container, "cgroup.procs")
                .trim()
                .parse()
                .unwrap(),
        )
    }

    /// Sends SIGKILL to every process of a container. All are stopped first, so none can react.
    pub fn kill(&self, container: &str) {
        let pids = self.memory(container, "cgroup.procs");
        for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
            for pid in pids.lines() {
                let _ = nix::sys::signal::kill(Pid::from_raw(pid.parse().unwrap()), signal);
            }
        }
    }

    /// A file of a container's memory cgroup, which lies below that of these tests.
    pub fn memory(&self, container: &str, file: &str) -> String {
        let own = std::fs::read_to_string("/proc/self/cgroup").unwrap();
        let (_, own) = own
            .lines()
            .find_map(|line| line.split_once(":memory:"))
            .unwrap();
        let status = self.status(container);
        let (_, id) = status["containerID"]
            .as_str()
            .unwrap()
            .split_once("://")
            .unwrap();
        let directory = self.files.path("");
        let node = directory.file_name().unwrap().display();
        let path = format!("/sys/fs/cgroup/memory{own}/{node}/k8s.io/{id}/{file}");
        privileged(|| std::fs::read_to_string(&path)).expect(&path)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let pods = self.cluster.kubectl().args(["describe", "pods"]).feed("");
            eprintln!("{}", text(&pods.stdout));
            let mut tail = Command::new("/bin/sh");
            tail.args(["-c", "tail -n 15 *.log log/pods/*/*/*.log | cut -c -400"]);
            eprintln!(
                "{}",
                text(&tail.current_dir(self.files.path("")).feed("").stdout)
            );
        }
        if self.node.0.try_wait().unwrap().is_none() {
            self.node.signal(Signal::SIGTERM);
            self.node.0.wait().unwrap();
        }
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
