//! Every shipped manifest, built by real kustomize or helm and judged by a real API server.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::images::IMAGE;
use crate::inject::injected;
use crate::node::list;
use crate::render::{
    find, generic, objects, pod_of, with_components, with_operator, with_values, workspace,
};

/// Components that an operator may list together, and the stand-in that they go on.
const COMBINATIONS: &[(&str, &[&str])] = &[
    ("argocd", &["argocd"]),
    ("argocd", &["argocd-cmp"]),
    ("argocd", &["argocd-shims", "argocd-cmp"]),
    ("argocd", &["argocd-cmp-shims"]),
    ("argocd", &["argocd-shims", "argocd-cmp-shims"]),
    ("argocd", &["argocd-shims", "plain-container"]),
    (
        "argocd",
        &[
            "argocd",
            "argocd-cmp",
            "argocd-shared-processes",
            "scrape-annotations",
        ],
    ),
    (
        "argocd",
        &["argocd", "argocd-shared-processes", "plain-container"],
    ),
    ("kapp-controller", &["kapp-controller"]),
    (
        "kapp-controller",
        &["kapp-controller", "plain-container", "scrape-annotations"],
    ),
    ("flux", &["flux"]),
    ("flux", &["flux", "plain-container", "scrape-annotations"]),
];
const VALUES: &[&str] = &[
    POLICY,
    "argo-cd-plain.yaml",
    "argo-cd-shims.yaml",
    "argo-cd.yaml",
];
/// It goes with any of the others.
const POLICY: &str = "argo-cd-network-policy.yaml";

fn everything() -> Vec<Value> {
    let components = COMBINATIONS
        .iter()
        .flat_map(|(base, components)| with_components(base, components));
    let with_policy = |file| with_values(&format!("{file} --values manifests/helm/{POLICY}"));
    let charts = VALUES[1..].iter().flat_map(with_policy);
    components
        .chain(charts)
        .chain(with_operator())
        .chain(
            ["argocd", "kapp-controller", "flux"]
                .iter()
                .flat_map(|base| injected(base, "")),
        )
        .chain(["Pod", "Job"].map(generic))
        .chain(objects(
            &workspace().read("manifests/monitoring/network-policy.yaml"),
        ))
        .collect()
}

/// The pod that a workload's controller would create.
pub fn pod(object: &Value) -> Option<Value> {
    let mut pod = pod_of(&mut object.clone()).take();
    pod["spec"]["containers"].as_array()?;
    (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
    pod["metadata"]["name"] = object["metadata"]["name"].clone();
    Some(pod)
}

pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    list(&pod["spec"]["initContainers"])
        .iter()
        .chain(list(&pod["spec"]["containers"]))
}

#[test]
fn no_shipped_file_is_left_out_of_these_tests() {
    let scratch = workspace();
    let tested: BTreeSet<_> = COMBINATIONS
        .iter()
        .flat_map(|(_, names)| *names)
        .copied()
        .collect();
    assert_eq!(scratch.list("manifests/components"), Vec::from_iter(tested));
    assert_eq!(
        scratch.list("manifests/helm"),
        [VALUES, &["post-renderer"]].concat()
    );
    assert_eq!(
        scratch.list("manifests/operator"),
        ["argocd.yaml", "network-policy.yaml"]
    );
}

#[test]
fn all_are_accepted_where_restricted_is_enforced() {
    let cluster = Cluster::start();
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {
        "name": "restricted",
        "labels": {"pod-security.kubernetes.io/enforce": "restricted"},
    }});
    cluster.create(&namespace, &[]).unwrap();
    let admit = |mut object: Value| {
        object["metadata"]["namespace"] = json!("restricted");
        cluster.create(&object, &["--dry-run=server"])
    };

    let mut unconfined = generic("Pod");
    unconfined["spec"]["initContainers"][0]["securityContext"] = json!({});
    assert!(
        admit(unconfined)
            .unwrap_err()
            .contains("violates PodSecurity")
    );

    for object in everything() {
        // The level is enforced on pods, not on the workloads that hold their templates.
        for object in pod(&object).into_iter().chain([object]) {
            admit(object.clone()).unwrap_or_else(|error| panic!("{error}\n{object:#}"));
        }
    }
}

#[test]
fn each_sidecar_is_confined_gates_its_generator_and_has_no_later_probe() {
    let pods = everything();
    let pods = pods.iter().filter_map(pod);
    for pod in pods.filter(|pod| pod["metadata"]["name"] != "helm-controller") {
        let (ours, theirs): (Vec<_>, Vec<_>) =
            containers(&pod).partition(|container| container["image"] == IMAGE);
        let user = match pod["metadata"]["labels"]["tailbound"].as_str() {
            Some("argocd") => [999, 999],
            Some("kapp-controller") => [1000, 0],
            Some("flux") => [65534, 65534],
            Some("generic") => [1000, 1000],
            _ => panic!("the PodMonitor would not find {pod:#}"),
        };
        for container in &ours {
            let security = &container["securityContext"];
            let setting = |name| {
                security
                    .get(name)
                    .unwrap_or(&pod["spec"]["securityContext"][name])
            };
            assert_eq!(
                ["runAsUser", "runAsGroup"].map(|name| setting(name).clone()),
                user
            );
            assert_eq!(security["readOnlyRootFilesystem"], true);
            assert_eq!(container["resources"], measured_resources());
            assert!(container["readinessProbe"].is_null() && container["livenessProbe"].is_null());
            for mount in list(&container["volumeMounts"]) {
                let mut used = theirs
                    .iter()
                    .flat_map(|container| list(&container["volumeMounts"]));
                assert!(
                    used.any(|theirs| theirs["name"] == mount["name"]
                        && theirs["mountPath"] == mount["mountPath"]),
                    "{mount}"
                );
            }
        }

        let gate = &pod["spec"]["initContainers"][0];
        if gate["restartPolicy"] == "Always" {
            let probe = json!({"path": "/readyz", "port": gate["ports"][0]["containerPort"]});
            assert_eq!(gate["startupProbe"]["httpGet"], probe);
        } else {
            assert_eq!(gate["args"], json!(["once"]));
            // An old API server drops `restartPolicy`, and the pod would wait for a daemon to end.
            assert!(containers(&pod).all(|container| container["restartPolicy"].is_null()));
        }
        // `kubectl logs` and many patches take the first container for the generator.
        assert_ne!(pod["spec"]["containers"][0]["image"], IMAGE);

        // A Service finds a port by name in any container of the pod.
        for key in ["name", "containerPort"] {
            let ports = containers(&pod).flat_map(|container| list(&container["ports"]));
            let all: Vec<_> = ports
                .filter_map(|port| port.get(key))
                .map(Value::to_string)
                .collect();
            assert_eq!(all.len(), BTreeSet::from_iter(&all).len(), "{all:?}");
        }
    }
}

/// What docs/deploy.md gives measurements for.
fn measured_resources() -> Value {
    json!({
        "requests": {"cpu": "10m", "memory": "16Mi"},
        "limits": {"cpu": "500m", "memory": "64Mi"},
    })
}

#[test]
fn processes_are_shared_only_on_request() {
    let shared = |components| {
        let deployment = find(with_components("argocd", components), "Deployment");
        deployment["spec"]["template"]["spec"]["shareProcessNamespace"] == true
    };
    assert!(!shared(&["argocd"]));
    assert!(shared(&["argocd", "argocd-shared-processes"]));
}

#[test]
fn scraping_is_let_in_without_taking_the_generators_own() {
    let ports = |objects: Vec<Value>| -> Vec<Value> {
        let policy = find(objects, "NetworkPolicy");
        let rules = list(&policy["spec"]["ingress"]).iter();
        rules.map(|rule| rule["ports"][0]["port"].clone()).collect()
    };
    let annotated = |objects: &[Value]| -> Vec<Value> {
        let pods = objects.iter().filter_map(pod);
        pods.map(|pod| pod["metadata"]["annotations"]["prometheus.io/port"].clone())
            .collect()
    };
    let argocd = with_components("argocd", &["argocd", "argocd-cmp", "scrape-annotations"]);
    assert_eq!(annotated(&argocd), ["9847"]);
    assert_eq!(ports(argocd), [8084, 9847, 9848]);
    let flux = with_components("flux", &["flux", "scrape-annotations"]);
    assert_eq!(annotated(&flux), ["8080"; 3]);
    assert_eq!(ports(flux), [8080, 9847]);
}

#[test]
fn the_charts_policy_is_widened_only_where_it_exists() {
    let kinds = |flags: &str| -> Vec<Value> {
        let files = format!("argo-cd.yaml --values manifests/helm/{POLICY} {flags}");
        with_values(&files)
            .iter()
            .map(|it| it["kind"].clone())
            .collect()
    };
    assert_eq!(kinds(""), ["NetworkPolicy", "Deployment"]);
    assert_eq!(
        kinds("--set global.networkPolicy.create=false"),
        ["Deployment"]
    );
}
