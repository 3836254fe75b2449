//! Turns the shipped manifests into JSON objects with real kustomize, helm and kubectl.

use std::process::Command;

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::images::{CHECKOUT, FIXTURES};
use crate::node::list;
use crate::support::{Run, Scratch, text};

/// A directory with copies of `manifests/` and `fixtures/`, as an operator would have.
pub fn workspace() -> Scratch {
    let scratch = Scratch::new();
    let script = r#"cp -r "$1/manifests" "$2" "$0" && chmod -R a+rX "$0/manifests" "$0/fixtures""#;
    let mut copy = Command::new("/bin/sh");
    copy.args(["-c", script]).arg(scratch.path(""));
    copy.args([CHECKOUT, FIXTURES]).ok();
    scratch
}

/// The stand-in for a generator's own manifests, with these components.
pub fn with_components(generator: &str, components: &[&str]) -> Vec<Value> {
    let components: Vec<_> = components
        .iter()
        .map(|name| format!("manifests/components/{name}"))
        .collect();
    kustomize(json!({"resources": [format!("fixtures/{generator}")], "components": components}))
}

pub fn kustomize(kustomization: Value) -> Vec<Value> {
    let scratch = workspace();
    scratch.write("kustomization.yaml", kustomization.to_string());
    parse(&scratch, &scratch.command("kustomize").arg("build").ok())
}

/// The stand-in for the Argo CD chart, with a file of `manifests/helm` and any flags after it.
pub fn with_values(file: &str) -> Vec<Value> {
    let scratch = workspace();
    let script = format!("helm template fixtures/argo-cd-chart --values manifests/helm/{file}");
    parse(&scratch, &scratch.sh(&script).ok())
}

/// The repo-server as argocd-operator makes it from `manifests/operator`, and our policy.
pub fn with_operator() -> Vec<Value> {
    let scratch = workspace();
    let read = |name: &str| scratch.read(format!("manifests/operator/{name}"));
    let head = "apiVersion: argoproj.io/v1beta1\nkind: ArgoCD\nmetadata: {name: argocd}\n";
    let resource = parse(&scratch, &(head.to_owned() + &read("argocd.yaml"))).remove(0);
    let repo = &resource["spec"]["repo"];
    let mut deployment = find(with_components("argocd", &[]), "Deployment");
    let pod = pod_of(&mut deployment);
    pod["metadata"]["labels"]["tailbound"] = repo["labels"]["tailbound"].clone();
    let spec = &mut pod["spec"];
    let after = |own: Value, key: &str| json!([&[own][..], list(&repo[key])].concat());
    spec["initContainers"] = repo["initContainers"].clone();
    spec["volumes"] = after(json!({"name": "tmp", "emptyDir": {}}), "volumes");
    let mut server = spec["containers"][0].take();
    server["env"] = repo["env"].clone();
    server["volumeMounts"] = after(json!({"name": "tmp", "mountPath": "/tmp"}), "volumeMounts");
    spec["containers"] = json!([server]);
    [
        vec![deployment],
        parse(&scratch, &read("network-policy.yaml")),
    ]
    .concat()
}

/// The object of this kind in `manifests/generic`.
pub fn generic(kind: &str) -> Value {
    find(kustomize(json!({"resources": ["manifests/generic"]})), kind)
}

/// The first object of this kind.
pub fn find(objects: Vec<Value>, kind: &str) -> Value {
    let object = objects.into_iter().find(|object| object["kind"] == kind);
    object.unwrap_or_else(|| panic!("no {kind}"))
}

/// The objects in a YAML text, as kubectl reads them.
pub fn objects(yaml: &str) -> Vec<Value> {
    parse(&Scratch::new(), yaml)
}

fn parse(scratch: &Scratch, yaml: &str) -> Vec<Value> {
    let convert = "kubectl patch --local --filename - --type merge --patch {} --output json";
    let output = scratch.sh(convert).feed(yaml);
    assert!(output.status.success(), "{}", text(&output.stderr));
    let objects = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    objects.map(Result::unwrap).collect()
}

/// The pod in a workload, which may be the object itself.
pub fn pod_of(object: &mut Value) -> &mut Value {
    if object["kind"] == "Pod" {
        object
    } else {
        &mut object["spec"]["template"]
    }
}

impl Cluster {
    /// Creates an object. A warning, such as that of Pod Security on a workload, is a failure.
    pub fn create(&self, object: &Value, flags: &[&str]) -> Result<(), String> {
        let mut kubectl = self.kubectl();
        kubectl.args(["create", "--filename=-", "--warnings-as-errors"]);
        let output = kubectl.args(flags).feed(object.to_string());
        let created = output.status.success().then_some(());
        created.ok_or_else(|| text(&output.stderr))
    }
}
