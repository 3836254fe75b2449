//! A huge error of Helm reaches the Application, by way of the real controller and API server.

use std::net::TcpStream;

use serde_json::{Value, json};

use super::harness::*;
use crate::cluster::{Cluster, free_ports};
use crate::support::*;

const FAILING: &str = r#"{{ fail (repeat 100000 "twenty bytes a line\n") }}"#;

fn definition(kind: &str) -> Value {
    let plural = kind.to_lowercase() + "s";
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.argoproj.io")},
        "spec": {
            "group": "argoproj.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

/// Installs what the controller needs in the namespace `default`, and returns the cluster's URL.
fn install(cluster: &Cluster) -> String {
    for kind in ["Application", "AppProject"] {
        cluster.create(&definition(kind), &[]).unwrap();
    }
    let established = ["wait", "--for=condition=Established", "crd", "--all"];
    cluster.kubectl().args(established).ok();
    let config = cluster
        .kubectl()
        .args(["config", "view", "--raw", "-ojson"])
        .ok();
    let config: Value = serde_json::from_str(&config).unwrap();
    let server = &config["clusters"][0]["cluster"]["server"];
    let access = json!({
        "bearerToken": config["users"][0]["user"]["token"],
        "tlsClientConfig": {"insecure": true},
    });
    let named =
        |name: &str| json!({"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}});
    let objects = json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": named("argocd-cm")},
        {"apiVersion": "v1", "kind": "Secret", "metadata": named("argocd-secret"),
            "stringData": {"server.secretkey": "test"}},
        {"apiVersion": "v1", "kind": "Secret",
            "metadata": {"name": "here", "labels": {"argocd.argoproj.io/secret-type": "cluster"}},
            "stringData": {"name": "here", "server": server, "config": access.to_string()}},
        {"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": named("default"),
            "spec": {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}},
    ]});
    cluster.create(&objects, &[]).unwrap();
    server.as_str().unwrap().into()
}

fn controller(cluster: &Cluster, argo: &Argo) -> Process {
    let log = std::fs::File::create(argo.scratch.path("controller.log")).unwrap();
    let [metrics] = free_ports();
    let controller = (argo.scratch.command(argo.program()))
        .env("ARGOCD_BINARY_NAME", "argocd-application-controller")
        .arg("--kubeconfig")
        .arg(cluster.kubeconfig())
        .args(["--namespace=default", "--repo-server-plaintext"])
        .args(["--repo-server", &argo.address()])
        .args(["--redis", &argo.redis_address()])
        .arg(format!("--metrics-port={metrics}"))
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .start();
    // Until it has listed the projects, 2.12.3 marks each Application as having none.
    // It opens this port only after that.
    until("the controller has listed the projects", || {
        TcpStream::connect(("127.0.0.1", metrics)).is_ok()
    });
    controller
}

/// Creates an Application whose chart fails with 2 MB.
fn create(cluster: &Cluster, server: &str, argo: &Argo, name: &str) {
    let mut origin = Origin::new(&argo.scratch, name);
    origin.write(&argo.scratch, "chart/templates/failing.yaml", FAILING);
    origin.commit(&argo.scratch);
    let application = json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": name},
        "spec": {
            "project": "default",
            "source": {"repoURL": origin.url, "path": "chart", "targetRevision": "main"},
            "destination": {"server": server, "namespace": "default"},
        },
    });
    cluster.create(&application, &[]).unwrap();
}

#[test]
fn a_helm_error_of_2_mb_shows_as_a_condition() {
    let cluster = Cluster::start();
    let server = install(&cluster);
    let conditions = |name: &str| {
        let get = [
            "get",
            "application",
            name,
            "-ojsonpath={.status.conditions}",
        ];
        cluster.kubectl().args(get).ok()
    };
    let delete = || {
        cluster
            .kubectl()
            .args(["delete", "applications", "--all"])
            .ok()
    };
    for version in VERSIONS {
        let argo = Argo::new(version).started();
        let running = controller(&cluster, &argo);
        create(&cluster, &server, &argo, "alone");
        until("the status is refused", || {
            let log = argo.scratch.read("controller.log");
            log.contains("Error updating application")
        });
        assert_eq!(conditions("alone"), "");
        delete();

        let argo = argo.with_shims().started();
        create(&cluster, &server, &argo, "shimmed");
        until("the error is a condition", || {
            conditions("shimmed").contains("web/templates/failing.yaml")
        });
        let shown = conditions("shimmed");
        assert!(shown.contains("ComparisonError") && shown.contains(NOTICE.trim()));
        assert!(shown.len() < 64 << 10, "{} bytes", shown.len());
        drop(running);
        delete();
    }
}

#[test]
fn errors_are_bounded_and_what_argo_cd_parses_is_not() {
    let argo = Argo::new(NEWEST).with_shims().started();
    let scratch = &argo.scratch;
    let mut origin = Origin::new(scratch, "app");
    let values: String = (0..10_000).map(|it| format!("key{it}: value\n")).collect();
    origin.write(scratch, "large/values.yaml", values);
    let template = config_map("large", "{{ toJson .Values | quote }}");
    origin.write(scratch, "large/templates/a.yaml", template);
    let one_line = r#"{{ fail (repeat 2000000 "x") }}"#;
    origin.write(scratch, "chart/templates/failing.yaml", one_line);
    let resource = format!("resources: [{}]\n", "x".repeat(500_000));
    origin.write(scratch, "overlay/kustomization.yaml", resource);
    origin.sh(scratch, "cp chart/Chart.yaml large");
    origin.commit(scratch);

    let large = origin.source("large");
    for parsed in [
        argo.render(&large).unwrap(),
        text(&argo.details(&large).unwrap()),
    ] {
        assert!(
            (0..10_000)
                .step_by(99)
                .all(|it| parsed.contains(&format!("key{it}")))
        );
        assert!(!parsed.contains(NOTICE.trim()));
    }
    for (path, start) in [
        ("chart", "failing.yaml"),
        ("overlay", "accumulating resources"),
    ] {
        let error = argo.render(&origin.source(path)).unwrap_err();
        assert!(
            error.contains(start) && error.len() < 64 << 10,
            "{error:.500}"
        );
    }
}
