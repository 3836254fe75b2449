//! A user's steps with `inject`, in a real pod whose volume outlasts each rollout.

use std::path::PathBuf;

use serde_json::json;

use crate::images::{self, IMAGE};
use crate::inject::shell;
use crate::node::{Node, list};
use crate::render::{find, kustomize, workspace};
use crate::support::{Run, Scratch, http_get, until};

const SERVER: &str = "argocd-repo-server";
const CLONE: &str = "/tmp/_argocd-repo/11111111-1111-4111-8111-111111111111";
/// A name that the preset knows as one request's files.
const LEAK: &str = "volume/22222222-2222-4222-8222-222222222222";

struct Installation {
    node: Node,
    /// Its directory `volume` is the repo-server's `/tmp`.
    scratch: Scratch,
}

impl Installation {
    fn start(components: &[&str], images: Vec<PathBuf>) -> Installation {
        let scratch = workspace();
        let objects =
            kustomize(json!({"resources": ["fixtures/argocd"], "components": components}));
        let mut deployment = find(objects, "Deployment");
        // The pods share the node's ports.
        deployment["spec"]["strategy"] = json!({"type": "Recreate"});
        let spec = &mut deployment["spec"]["template"]["spec"];
        spec["terminationGracePeriodSeconds"] = json!(1);
        let mut volumes = spec["volumes"].as_array_mut().unwrap().iter_mut();
        let tmp = volumes.find(|volume| volume["name"] == "tmp").unwrap();
        *tmp = json!({"name": "tmp", "hostPath": {"path": scratch.mkdir("volume")}});

        let node = Node::with_images(deployment, images).ready();
        Installation { node, scratch }
    }

    /// The README's pipe. It returns when the new pod is ready.
    fn inject(&self, flags: &str) {
        let old = self.node.get("pods")["metadata"]["uid"].take();
        let script = format!(
            "kubectl rollout status deployment {SERVER} --timeout 80s
            kubectl get deployment {SERVER} -o yaml | tailbound inject {flags} | kubectl apply -f -"
        );
        shell(&self.node.cluster, &self.scratch, &script);
        until("a new pod is ready", || {
            let uid = self.node.get("pods")["metadata"]["uid"].take();
            uid.is_string() && uid != old && self.node.is("pods", "Ready")
        });
    }

    /// A script with the `PATH` that the repo-server's own process has, below tini.
    fn as_server(&self, script: &str) -> std::process::Command {
        let script = format!(
            "grep -q tini /proc/1/comm
            server=$(grep -lx sleep /proc/[0-9]*/comm)
            export $(grep -az ^PATH= ${{server%comm}}environ | tr -d '\\0')
            {script}"
        );
        self.node.sh(SERVER, &script)
    }

    /// Makes an origin and a clone of it, with the commands that Argo CD uses.
    fn clone_once(&self) {
        let script = format!(
            "/bin/git init -q -b main /tmp/origin; cd /tmp/origin; echo first >file; /bin/git add file
            /bin/git -c user.name=test -c user.email= commit -qm first
            mkdir -p {CLONE}; cd {CLONE}
            git init -q; git remote add origin file:///tmp/origin"
        );
        self.as_server(&script).ok();
        assert!(self.request());
    }

    /// Whether a request's fetch and checkout give the origin's file.
    fn request(&self) -> bool {
        let script = format!(
            "cd {CLONE}; git fetch origin --tags --force --prune
            git checkout --force $(/bin/git -C /tmp/origin rev-parse main); git clean -ffdx; cat file"
        );
        self.as_server(&script)
            .feed("")
            .stdout
            .ends_with(b"first\n")
    }

    fn break_clone(&self) {
        let script = format!("echo garbage >{CLONE}/.git/HEAD");
        self.node.sh(SERVER, &script).ok();
    }
}

#[test]
fn add_observe_enable_and_remove() {
    let argocd = Installation::start(&[], Vec::new());
    let spec = || argocd.node.get("deployments")["spec"].take();
    let before = spec();
    argocd.clone_once();
    argocd.break_clone();
    argocd.scratch.mkdir(LEAK);
    let stale = "--set STALE_AFTER=1s --set SWEEP_INTERVAL=1s";

    argocd.inject(&format!("--image {IMAGE} {stale} --set DRY_RUN=true"));
    let path = argocd.as_server("echo $PATH").ok();
    assert_eq!(path, "/opt/tailbound:/custom-tools:/bin\n");
    until("the sidecar says what it would remove", || {
        argocd.node.logs("tailbound").contains("22222222-")
    });
    assert!(!argocd.request() && argocd.scratch.exists(LEAK));

    argocd.inject(&format!("--image {IMAGE} {stale}"));
    assert!(argocd.request());
    until("the leak is gone", || !argocd.scratch.exists(LEAK));

    argocd.inject("--remove");
    assert_eq!(spec(), before);
    assert!(argocd.request());
}

#[test]
#[ignore = "builds release 0.1.0 from git's history: LONG_TESTS=1"]
fn an_upgrade_from_the_first_release_keeps_a_used_volume() {
    let components = ["fixtures/first-release/components/argocd-shims"];
    let argocd = Installation::start(&components, images::first_release());
    let runs = |version: &str| {
        let (_, metrics) = http_get("127.0.0.1:9847", "/metrics").unwrap();
        metrics.contains(&format!("tailbound_build_info{{version=\"{version}\"}}"))
    };
    assert!(runs("0.1.0"));
    argocd.clone_once();
    // The release repairs the clone, so the volume has whatever that leaves.
    argocd.break_clone();
    assert!(argocd.request());
    let objects = format!("stat -c %i {CLONE}/.git/objects");
    let before = argocd.node.sh(SERVER, &objects).ok();

    argocd.inject(&format!("--image {IMAGE}"));
    assert!(runs(env!("CARGO_PKG_VERSION")));
    assert!(argocd.request());
    assert_eq!(argocd.node.sh(SERVER, &objects).ok(), before);
    argocd.break_clone();
    assert!(argocd.request());
    let mut doctor = argocd.node.in_pod("exec", "tailbound");
    doctor.args(["--", "tailbound", "doctor"]).ok();

    argocd.inject("--remove");
    let pod = argocd.node.get("pods");
    assert_eq!(list(&pod["spec"]["initContainers"]).len(), 1);
    assert!(argocd.request());
}
