//! The shims of helm, kustomize and helmfile, under the real repo-server and the real plugin server.

use serde_json::{Value, json};

use crate::argocd::harness::*;
use crate::support::*;

/// A plugin's container. Its temporary directory is `cmp-tmp`.
fn plugin_server(argo: &Argo, generate: &str) -> Process {
    let scratch = &argo.scratch;
    let plugin = json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "ConfigManagementPlugin",
        "metadata": {"name": "plugin"}, "spec": {"generate": {"command": ["sh", "-c", generate]}},
    });
    scratch.write("cmp/plugin.yaml", plugin.to_string());
    scratch.mkdir("cmp-tmp");
    let shims = "install cmp-shims --shim helm --shim kustomize --shim helmfile --if-present";
    scratch.tailbound(shims).ok();
    let script = r#"TMPDIR=$HOME/cmp-tmp \
        exec $HOME/cmp-shims/tailbound launch -- "$0" --config-dir-path cmp > cmp.log 2>&1"#;
    let server = argo
        .in_container("/bin/sh".as_ref())
        .args(["-c", script])
        .arg(argo.program())
        .env("ARGOCD_BINARY_NAME", "argocd-cmp-server")
        .env("ARGOCD_PLUGINSOCKFILEPATH", scratch.path("plugins"))
        .env("HELMFILE_UPGRADE_NOTICE_DISABLED", "1")
        .env("TAILBOUND_PRESET", "argocd-cmp")
        .env("TAILBOUND_LISTEN", argo.sidecar_address())
        .start();
    until("the plugin listens", || {
        scratch.exists("plugins/plugin.sock")
    });
    server
}

fn plugin_source(origin: &Origin) -> Source {
    Source {
        plugin: Some("plugin".into()),
        ..origin.source(".")
    }
}

#[test]
fn helmfile_as_a_plugin_leaves_nothing_and_its_error_keeps_the_cause() {
    let argo = Argo::new(NEWEST).started();
    let scratch = &argo.scratch;
    let sidecar = argo.sidecar("");
    let _server = plugin_server(&argo, "helmfile template");
    let mut origin = Origin::new(scratch, "shop");
    // A patch makes helmfile copy the chart to a temporary directory, which it never removes.
    let patch = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": "release"}, "data": {"patched": "by-helmfile"},
    });
    let release = json!({"name": "web", "chart": "./chart", "strategicMergePatches": [patch]});
    origin.write(scratch, "helmfile.yaml", format!("releases: [{release}]"));
    let mark = origin.commit(scratch);
    let manifests = argo.render(&plugin_source(&origin)).unwrap();
    assert!(
        manifests.contains(&mark) && manifests.contains("by-helmfile"),
        "{manifests}"
    );
    until("nothing is left", || {
        scratch.list("cmp-tmp") == ["_cmp_server"]
    });

    let flood = r#"{{ fail (repeat 200000 "bad value\n") }}"#;
    origin.write(scratch, "chart/templates/culprit.yaml", flood);
    for helmfile in [release, json!({"name": "web", "chart": "./chart"})] {
        origin.write(scratch, "helmfile.yaml", format!("releases: [{helmfile}]"));
        origin.commit(scratch);
        let error = argo.render(&plugin_source(&origin)).unwrap_err();
        assert!(error.contains("culprit.yaml"), "{error:.2000}");
        // gRPC writes each line end as three bytes.
        assert!(error.len() < 48 << 10, "{} bytes", error.len());
        until("nothing is left", || {
            scratch.list("cmp-tmp") == ["_cmp_server"]
        });
    }

    let runs: Vec<Value> = serde_json::from_str(&sidecar.get("/runs").1).unwrap();
    let run = runs
        .iter()
        .find(|run| run["program"] == "helmfile")
        .unwrap();
    let words = ["application", "repository", "outcome"].map(|key| &run[key]);
    assert_eq!(words, ["app", &origin.url, "failed"]);
}

#[test]
fn overlays_that_unpack_one_chart_at_once_all_render() {
    let argo = Argo::new(NEWEST).with_shims().started();
    let scratch = &argo.scratch;
    let charts = Charts::serve(scratch);
    charts.publish(scratch, "lib");
    let mut origin = Origin::new(scratch, "shop");
    let chart = json!({"name": "lib", "version": "1.0.0", "repo": charts.url, "releaseName": "r"});
    origin.write(
        scratch,
        "base/kustomization.yaml",
        format!("helmCharts: [{chart}]"),
    );
    let overlays = ["a", "b", "c", "d"];
    for overlay in overlays {
        let kustomization = format!("{{resources: [../base], namespace: {overlay}}}");
        origin.write(
            scratch,
            &format!("{overlay}/kustomization.yaml"),
            kustomization,
        );
    }
    let unshimmed = scratch.sh("command -v helm").ok();
    for helm in ["helm", unshimmed.trim()] {
        for _ in 0..rounds(1, 20) {
            // Each commit begins without the chart.
            origin.commit(scratch);
            let requests = overlays.map(|overlay| {
                let client = argo.client();
                let source = Source {
                    build_options: format!("--enable-helm --helm-command {helm}"),
                    ..origin.source(overlay)
                };
                std::thread::spawn(move || client.render(&source))
            });
            for request in requests {
                assert!(request.join().unwrap().unwrap().contains("chart-lib"));
            }
        }
    }
    assert!(!scratch.list("tmp").concat().contains("tailbound-run"));
}
