//! `tailbound inject` beside real Helm, kustomize and kubectl, and on a real API server.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::images::{IMAGE, installed};
use crate::manifests::{containers, pod};
use crate::node::list;
use crate::render::{
    find, kustomize, objects, with_components, with_operator, with_values, workspace,
};
use crate::support::{Run, Scratch, text};

/// The stand-in for a generator's own manifests, through `inject`.
pub fn injected(generator: &str, flags: &str) -> Vec<Value> {
    let script =
        format!("./tailbound inject --image {IMAGE} {flags} fixtures/{generator}/stand-in.yaml");
    objects(&workspace().sh(&script).ok())
}

fn through_inject(input: &[Value], flags: &str) -> Vec<Value> {
    let scratch = Scratch::new();
    scratch.write(
        "input",
        String::from_iter(input.iter().map(Value::to_string)),
    );
    objects(&scratch.tailbound(&format!("inject {flags} input")).ok())
}

/// The pods of these objects, in a form in which the order of named things does not count.
fn pods(objects: &[Value]) -> BTreeMap<String, Value> {
    let mut pods = BTreeMap::new();
    for mut pod in objects.iter().filter_map(pod) {
        sort_by_name(&mut pod);
        pods.insert(pod["metadata"]["name"].to_string(), pod);
    }
    pods
}

fn sort_by_name(value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.iter_mut().for_each(sort_by_name);
            items.sort_by_key(|item| item["name"].to_string());
        }
        Value::Object(fields) => fields.values_mut().for_each(sort_by_name),
        _ => {}
    }
}

/// Where the command cannot be changed, a shipped file replaces `PATH` in place of `launch`. Where
/// `env` cannot be added to, it gives `launch` flags. This turns both into what `inject` writes.
fn with_launch_and_variables(mut objects: Vec<Value>) -> Vec<Value> {
    let deployment = objects.iter_mut().find(|it| it["kind"] == "Deployment");
    let all = &mut deployment.unwrap()["spec"]["template"]["spec"]["containers"];
    for container in all.as_array_mut().unwrap() {
        let mut env = list(&container["env"]).to_vec();
        if let Some(path) = env.iter().position(|entry| entry["name"] == "PATH") {
            let path = env.remove(path);
            assert!(
                path["value"]
                    .as_str()
                    .unwrap()
                    .starts_with("/opt/tailbound:")
            );
            let launch = ["/opt/tailbound/tailbound", "launch", "--"].map(Value::from);
            container["args"] = json!([&launch, list(&container["args"])].concat());
        }
        while let Some(flag) = container["command"][2].as_str()
            && let Some((name, value)) = flag.strip_prefix("--").and_then(|it| it.split_once('='))
        {
            env.push(json!({"name": format!("TAILBOUND_{}", name.to_uppercase()), "value": value}));
            container["command"].as_array_mut().unwrap().remove(2);
        }
        container["env"] = json!(env);
    }
    objects
}

#[test]
fn the_components_agree_with_inject() {
    for (generator, components, flags) in [
        ("argocd", &["argocd", "argocd-cmp"][..], "--no-shims"),
        ("kapp-controller", &["kapp-controller"], ""),
        ("flux", &["flux"], ""),
    ] {
        let made = with_components(generator, components);
        assert_eq!(pods(&made), pods(&injected(generator, flags)));
    }
    let made = with_components("argocd", &["argocd-shims", "argocd-cmp-shims"]);
    assert_eq!(
        pods(&with_launch_and_variables(made)),
        pods(&injected("argocd", ""))
    );
}

#[test]
fn the_values_files_and_the_operators_form_agree_with_inject() {
    let chart = workspace().sh("helm template fixtures/argo-cd-chart").ok();
    let injected = |base: &[Value], flags: &str| {
        let mut objects = through_inject(base, &format!("--image {IMAGE} {flags}"));
        // It notes the chart's empty lists for `--remove`.
        let metadata = &mut objects[0]["spec"]["template"]["metadata"];
        metadata.as_object_mut().unwrap().remove("annotations");
        pods(&objects)
    };
    let chart = objects(&chart);
    assert_eq!(
        pods(&with_values("argo-cd.yaml")),
        injected(&chart, "--no-shims")
    );
    let with_shims = with_launch_and_variables(with_values("argo-cd-shims.yaml"));
    assert_eq!(pods(&with_shims), injected(&chart, ""));

    let operator = with_operator();
    let without = through_inject(&operator, "--remove");
    assert!(!without[0].to_string().contains("tailbound"));
    assert_eq!(
        pods(&with_launch_and_variables(operator)),
        injected(&without, "")
    );
}

#[test]
fn what_the_first_release_added_is_upgraded_or_removed() {
    for (generator, component) in [
        ("argocd", "argocd"),
        ("argocd", "argocd-shims"),
        ("kapp-controller", "kapp-controller"),
    ] {
        let released = kustomize(json!({
            "resources": [format!("fixtures/{generator}")],
            "components": [format!("fixtures/first-release/components/{component}")],
        }));
        let upgraded = through_inject(&released, &format!("--image {IMAGE}"));
        assert_eq!(pods(&upgraded), pods(&injected(generator, "")));
        let removed = through_inject(&released, "--remove");
        assert_eq!(
            find(removed, "Deployment"),
            find(with_components(generator, &[]), "Deployment")
        );
    }
}

#[test]
fn kubernetes_reads_the_same_values_after_a_rewrite() {
    // The alias to the pod's own spec forces the whole document to be written anew.
    let input = r#"apiVersion: v1
kind: Pod
metadata: {name: traps}
keys: {on: 1, "y": 2, "no": 3, 0x10: 4, "1e3": 5, "~": 6, "a: b": 7, <<: {merged: 8}}
values: [on, "on", oN, yEs, tRUE, y, N, 0440, "0440", 08, 1e3, "1e3", 1e400, 1_000, 1_0.5, 0o17, 0b11,
  -0x1F, 12:30:45, 2001-01-01, inf, NaN, ~, nUll, "", =, 1.10, +1, .5, 1., 0.1.2, --5, !!str 12,
  "a\nb\n\n", " x", "é\u0085\u2028\t", "\e[31m", "- a", "a #b", "<<"]
spec: &spec
  containers:
  - {name: a, image: b, command: [argocd-repo-server], volumeMounts: [{name: t, mountPath: /tmp}]}
copy: *spec
"#;
    let output = Scratch::new().tailbound("inject --image a").feed(input);
    let output = text(&output.stdout);
    assert!(!output.contains("&spec"), "{output}");
    let (before, after) = (objects(input).remove(0), objects(&output).remove(0));
    for field in ["keys", "values", "copy"] {
        assert_eq!(before[field], after[field]);
    }
}

/// A script in a [`workspace`], with `tailbound` on `PATH` and every right on the cluster.
pub fn shell(cluster: &Cluster, scratch: &Scratch, script: &str) -> String {
    let mut bash = scratch.command("bash");
    bash.args([
        "-eo",
        "pipefail",
        "-c",
        &format!("PATH=$PWD:$PATH\n{script}"),
    ]);
    bash.env("KUBECONFIG", cluster.kubeconfig()).ok()
}

#[test]
fn helm_3_and_4_add_it_and_take_it_out_and_keep_the_users_values() {
    let (cluster, scratch) = (Cluster::start(), workspace());
    shell(
        &cluster,
        &scratch,
        "helm plugin install manifests/helm/post-renderer",
    );
    for (major, helm) in [(3, "helm-3/bin/helm"), (4, "conda/bin/helm")] {
        let upgrade = |flags: &str| -> Value {
            let script = format!(
                "helm={:?}; $helm version --short | grep -q ^v{major}
                $helm upgrade --install argocd fixtures/argo-cd-chart -n v{major} --create-namespace \
                    -f fixtures/argo-cd-chart/awkward-values.yaml {flags} >&2
                kubectl -n v{major} get configmap mine >&2
                kubectl -n v{major} get deployment argocd-repo-server -o json",
                installed(helm)
            );
            let deployment = serde_json::from_str(&shell(&cluster, &scratch, &script));
            pod(&deployment.unwrap()).unwrap()
        };
        let before = upgrade("");
        let after = upgrade(&format!(
            "--post-renderer tailbound --post-renderer-args inject --post-renderer-args --image={IMAGE}"
        ));
        let names = Vec::from_iter(containers(&after).map(|it| &it["name"]));
        assert_eq!(
            names,
            [
                "tailbound",
                "tailbound-install",
                "download-tools",
                "repo-server"
            ]
        );
        let env = |pod: &Value| list(&pod["spec"]["containers"][0]["env"]).to_vec();
        assert!(env(&after).starts_with(&env(&before)));
        let mounts = &after["spec"]["initContainers"][0]["volumeMounts"];
        assert_eq!(mounts[0]["name"], "scratch");
        assert_eq!(upgrade(""), before);
    }
}

#[test]
fn a_running_installation_gets_it_and_loses_it_where_restricted_is_enforced() {
    let (cluster, scratch) = (Cluster::start(), workspace());
    let run = |script: &str| shell(&cluster, &scratch, script);
    run(
        "kubectl label namespace default pod-security.kubernetes.io/enforce=restricted \
            pod-security.kubernetes.io/warn=restricted
        kubectl apply --kustomize fixtures/argocd",
    );
    // Returns the pod once the API server has admitted it.
    let live = || {
        let deployment = run("kubectl get deployment argocd-repo-server -o json");
        let pod = pod(&serde_json::from_str(&deployment).unwrap()).unwrap();
        cluster.create(&pod, &["--dry-run=server"]).unwrap();
        pod
    };
    let pipe = |flags: &str| {
        run(&format!(
            "kubectl get deployments -o yaml --show-managed-fields | tailbound inject {flags} |
                kubectl apply --warnings-as-errors -f -"
        ));
        live()
    };
    let before = live();

    let observing = pipe("--image tailbound:1 --set DRY_RUN=true");
    let dry_run = json!({"name": "TAILBOUND_DRY_RUN", "value": "true"});
    let dry = containers(&observing).filter(|it| list(&it["env"]).contains(&dry_run));
    assert_eq!(
        Vec::from_iter(dry.map(|it| &it["name"])),
        ["tailbound", "tailbound-cmp", "argocd-repo-server", "plugin"]
    );
    let enabled = pipe("--image tailbound:1");
    assert!(!enabled.to_string().contains("DRY_RUN"));
    // The server's defaults are no reason to change a byte.
    run(
        "kubectl get deployments -o yaml >live; tailbound inject --image tailbound:1 live | cmp - live",
    );
    let upgraded = pipe("--image tailbound:2").to_string();
    assert_eq!(
        upgraded,
        enabled.to_string().replace("tailbound:1", "tailbound:2")
    );
    assert_eq!(pipe("--remove"), before);

    // `kubectl apply` would not delete what a server-side apply has added.
    run(
        "tailbound inject --image tailbound:1 fixtures/argocd/stand-in.yaml |
            kubectl apply --server-side --force-conflicts --field-manager other -f -",
    );
    assert_ne!(live(), before);
    run("kubectl get deployments -o yaml | tailbound inject --remove | kubectl replace -f -");
    assert_eq!(live(), before);
}

#[test]
fn a_guaranteed_pod_stays_guaranteed() {
    let cluster = Cluster::start();
    let mut pod = pod(&find(with_components("argocd", &[]), "Deployment")).unwrap();
    let resources = json!({
        "requests": {"cpu": "1000m", "memory": "1024Mi"},
        "limits": {"cpu": 1, "memory": "1Gi"},
    });
    for list in ["initContainers", "containers"] {
        for container in pod["spec"][list].as_array_mut().unwrap() {
            container["resources"] = resources.clone();
        }
    }
    let injected = through_inject(&[pod], "--image tailbound:1");
    cluster.create(&injected[0], &[]).unwrap();
    let class = ["get", "pods", "-ojsonpath={.items[0].status.qosClass}"];
    assert_eq!(cluster.kubectl().args(class).ok(), "Guaranteed");
}
