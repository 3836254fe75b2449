//! What a real kube-apiserver and etcd refuse, and accept after tailbound.

use std::process::Output;

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::support::*;

const PATCH: &str =
    "kubectl patch report a --subresource=status --type=merge --patch-file=/dev/stdin";

struct Api {
    cluster: Cluster,
    scratch: Scratch,
}

impl Api {
    /// A cluster with one custom resource, whose status takes anything.
    fn start(etcd_flags: &[&str]) -> Api {
        let api = Api {
            cluster: Cluster::with_etcd_flags(etcd_flags),
            scratch: Scratch::new(),
        };
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let mut status = anything.clone();
        let mut condition = anything.clone();
        condition["properties"] = json!({"message": {"type": "string", "maxLength": 32768}});
        status["properties"] = json!({"checks": {"type": "array", "items": condition}});
        api.create(json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "reports.tailbound.test"},
            "spec": {
                "group": "tailbound.test", "scope": "Namespaced",
                "names": {"kind": "Report", "plural": "reports"},
                "versions": [{
                    "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": {
                        "type": "object", "properties": {"spec": anything, "status": status},
                    }},
                }],
            },
        }));
        until("the resource is served", || {
            api.run("kubectl get reports", "").status.success()
        });
        api.create(report("a", json!({})));
        api
    }

    fn run(&self, script: &str, input: impl AsRef<[u8]>) -> Output {
        self.scratch
            .sh(script)
            .env("KUBECONFIG", self.cluster.kubeconfig())
            .feed(input)
    }

    #[track_caller]
    fn ok(&self, script: &str, input: impl AsRef<[u8]>) -> String {
        let output = self.run(script, input);
        assert!(
            output.status.success(),
            "{script}: {}",
            text(&output.stderr)
        );
        text(&output.stdout)
    }

    fn create(&self, object: Value) {
        self.ok("kubectl create -f -", object.to_string());
    }

    /// The stored status, which is then cleared.
    fn take_status(&self) -> Value {
        let mut object: Value =
            serde_json::from_str(&self.ok("kubectl get report a -o json", "")).unwrap();
        self.ok(PATCH, r#"{"status":null}"#);
        object["status"].take()
    }

    /// The exit code and the `Status` of a `submit` that fails.
    fn refused(&self, arguments: &str, document: Value) -> (i32, Value) {
        let output = self.run(
            &format!("./tailbound submit - {arguments}"),
            document.to_string(),
        );
        (
            output.status.code().unwrap(),
            serde_json::from_slice(&output.stderr).unwrap(),
        )
    }
}

fn report(name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": "tailbound.test/v1", "kind": "Report", "metadata": {"name": name},
        "spec": spec,
    })
}

fn plain(kibibytes: usize) -> String {
    format!("{}\n", "x".repeat(255)).repeat(kibibytes * 4)
}

#[test]
fn every_status_that_is_refused_raw_is_accepted_after_tailbound() {
    let api = Api::start(&[]);
    api.ok(
        PATCH,
        json!({"status": {"stdout": plain(1470)}}).to_string(),
    );
    api.take_status();

    let coloured = "\u{1b}[32m+ port: 80\u{1b}[0m\n".repeat((1 << 20) / 20);
    for (deploy, refusal) in [
        (
            json!({"stdout": plain(1587)}),
            "etcdserver: request is too large",
        ),
        (
            json!({"stdout": plain(2253)}),
            "trying to send message larger than max",
        ),
        (
            json!({"stdout": plain(3277)}),
            "Request entity too large: limit is 3145728",
        ),
        (
            json!({"stdout": plain(1024), "stderr": plain(1024)}),
            "larger than max",
        ),
        (
            json!({"stdout": "<".repeat(300 << 10)}),
            "etcdserver: request is too large",
        ),
        (
            json!({"stdout": coloured}),
            "etcdserver: request is too large",
        ),
    ] {
        let patch = json!({"status": {"deploy": deploy}}).to_string();
        let raw = api.run(PATCH, &patch);
        assert!(
            !raw.status.success() && text(&raw.stderr).contains(refusal),
            "{}",
            text(&raw.stderr)
        );

        // With limits that shorten nothing, only a retry can succeed.
        let retried =
            format!("./tailbound submit - --max-bytes 8Mi --max-object-bytes 8Mi -- {PATCH}");
        for route in [format!("./tailbound bound --json | {PATCH}"), retried] {
            api.ok(&route, &patch);
            let stored = api.take_status();
            let tail = stored["deploy"]["stdout"]
                .as_str()
                .unwrap()
                .strip_prefix(NOTICE)
                .unwrap();
            assert!(tail.len() > 100 << 10 && deploy["stdout"].as_str().unwrap().ends_with(tail));
        }
    }

    let mut random = Random(3);
    for _ in 0..rounds(12, 300) {
        let patch = json!({"status": hostile_status(&mut random, 2 << 20)});
        let fitted = api.ok("./tailbound bound --json", patch.to_string());
        api.ok(PATCH, &fitted);
        assert!(api.take_status() == serde_json::from_str::<Value>(&fitted).unwrap()["status"]);
    }
}

#[test]
fn seven_full_fields_under_the_kapp_preset_fit_beside_a_large_spec() {
    let api = Api::start(&[]);
    api.ok(
        &PATCH.replace(" --subresource=status", ""),
        json!({"spec": {"values": plain(256)}}).to_string(),
    );
    let worst = [&b"<\xff\x01&".repeat(1 << 20)[..], "\u{2028}".as_bytes()].concat();
    let output = api
        .run(
            "./tailbound exec --preset kapp-controller -- sh -c 'cat >&2'",
            worst,
        )
        .stderr;
    // Go stores each invalid byte as an escape of six bytes.
    let field = text(&output).replace('\u{fffd}', ">");
    let both = json!({"stdout": field, "stderr": field});
    let status =
        json!({"fetch": both, "deploy": both, "inspect": both, "usefulErrorMessage": field});
    assert!(go_size(&status) > 1250 << 10);
    api.ok(PATCH, json!({"status": status}).to_string());
}

#[test]
fn submit_finds_a_lowered_limit_and_keeps_every_other_refusal_typed() {
    let api = Api::start(&["--max-request-bytes=200000"]);
    let patch = json!({"status": {"stdout": plain(4000), "message": "deployed"}});
    api.ok(
        &format!("./tailbound submit - -- {PATCH}"),
        patch.to_string(),
    );
    let stored = api.take_status();
    assert!(stored["message"] == "deployed" && (100_000..200_000).contains(&go_size(&stored)));

    api.create(json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "immutable": true,
    }));
    let change = "-- kubectl patch configmap a --patch-file=/dev/stdin";
    for (arguments, document, exit, reason, words) in [
        (
            change.into(),
            json!({"data": {"a": "b"}}),
            4,
            "Invalid",
            "field is immutable",
        ),
        (
            change.into(),
            json!({"metadata": {"annotations": {"a": plain(300)}}}),
            4,
            "Invalid",
            "Too long",
        ),
        (
            change.into(),
            json!({"metadata": {"resourceVersion": "1"}}),
            1,
            "Conflict",
            "has been modified",
        ),
        (
            change.replace(" a ", " missing "),
            json!({}),
            1,
            "NotFound",
            "\"missing\" not found",
        ),
        (
            "-- kubectl delete namespace kube-system".into(),
            json!({}),
            1,
            "Forbidden",
            "may not be deleted",
        ),
        (
            format!("-- {PATCH}"),
            json!({"status": {"data": plain(500)}}),
            3,
            "RequestEntityTooLarge",
            "too large",
        ),
    ] {
        let (code, status) = api.refused(&arguments, document);
        assert!(
            code == exit && status["reason"] == reason,
            "{code} {status}"
        );
        assert!(
            status["message"].as_str().unwrap().contains(words),
            "{status}"
        );
    }
}

#[test]
fn manifest_findings_agree_with_the_server() {
    let api = Api::start(&[]);
    let config_map = |name: &str, text: String| {
        json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name},
            "data": {"text": text},
        })
    };
    let schema = |count: usize| -> Value {
        let property = json!({
            "type": "string", "enum": ["a", "<b>"], "max": 10,
            "description": "A \"long\" line. ".repeat(9),
        });
        (0..count)
            .map(|index| (format!("field{index}"), property.clone()))
            .collect()
    };
    for (object, is_refused) in [
        (report("text-under", json!({"text": plain(1400)})), false),
        (report("text-over", json!({"text": plain(1600)})), true),
        (
            report("markup-over", json!({"text": "<a>\n".repeat(110_000)})),
            true,
        ),
        (
            report(
                "escapes-over",
                json!({"text": "a \u{1b}[0m \"b\" \n".repeat(90_000)}),
            ),
            true,
        ),
        (report("tree-under", schema(6000)), false),
        (report("tree-over", schema(7000)), true),
        (config_map("markup-under", "<a>\n".repeat(110_000)), false),
        (config_map("data-over", plain(1100)), true),
    ] {
        api.ok(
            "mkdir -p out; kubectl create --dry-run=client -o yaml -f - > out/a.yaml",
            object.to_string(),
        );
        let name = &object["metadata"]["name"];
        assert_eq!(
            api.run("kubectl create -f out/a.yaml", "").status.success(),
            !is_refused,
            "{name}"
        );
        let pass = api.scratch.once("--output-dirs out");
        assert_eq!(
            pass.findings("RequestEntityTooLarge").len(),
            usize::from(is_refused),
            "{name}"
        );
        if !is_refused {
            let message = pass.notes("AnnotationTooLarge")[0]["message"]
                .as_str()
                .unwrap()
                .to_owned();
            let estimate: f64 = message
                .split(' ')
                .find_map(|word| word.parse().ok())
                .unwrap();
            assert!(
                (estimate / go_size(&object) as f64 - 1.0).abs() < 0.03,
                "{message}, not {}",
                go_size(&object)
            );
        }
    }
}

#[test]
fn submit_keeps_to_a_fields_own_limit_and_offers_what_it_cannot_shorten() {
    let api = Api::start(&[]);
    let (long, stdout) = (lines(0..5000), lines(0..10_000));
    let status = json!({"checks": [{"message": "fine"}, {"message": long}], "stdout": stdout});
    let merge = json!({"status": status}).to_string();
    let operations = json!([{"op": "add", "path": "/status", "value": status}]).to_string();
    for (document, client) in [
        (merge.clone(), PATCH.into()),
        (api.ok("yq -y .", &merge), PATCH.into()),
        (operations, PATCH.replace("merge", "json")),
        // A pipeline hides kubectl's exit code.
        (merge, format!("sh -c '{PATCH} | cat'")),
    ] {
        api.ok(&format!("./tailbound submit - -- {client}"), document);
        let expected = json!([{"message": "fine"}, {"message": bounded_lines(5000, 32768)}]);
        assert!(
            api.take_status() == json!({"checks": expected, "stdout": stdout}),
            "{client}"
        );
    }

    let submit = format!("./tailbound submit - -- {PATCH}");
    let with_data = |kibibytes: usize| {
        let status = json!({"token": "x".repeat(kibibytes << 10), "stdout": plain(2000)});
        json!({"status": status})
    };
    api.ok(&submit, with_data(1400).to_string());
    assert!(api.take_status()["token"] == with_data(1400)["status"]["token"]);
    let (code, status) = api.refused(&format!("-- {PATCH}"), with_data(1600));
    assert!(
        code == 3
            && status["message"]
                .as_str()
                .unwrap()
                .contains("status.token ("),
        "{status}"
    );
}

#[test]
fn verdicts_on_built_in_kinds_agree_with_the_server_in_yaml_and_json() {
    let api = Api::start(&[]);
    let object = |version: &str, kind: &str, mut rest: Value| {
        rest["apiVersion"] = version.into();
        rest["kind"] = kind.into();
        rest["metadata"]["name"] = "a".into();
        rest
    };
    let core = |kind, rest| object("v1", kind, rest);
    let role = |name: String| {
        let rule = json!({
            "apiGroups": [""], "resources": ["pods"], "verbs": ["get"], "resourceNames": [name],
        });
        object(
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            json!({"rules": [rule]}),
        )
    };
    let base64 = |bytes: usize| "eHh4".repeat(bytes / 3);
    let keys = |count: usize| {
        Value::from_iter((0..count).map(|n| (format!("some-long-key-{n:05}"), "v".repeat(20))))
    };
    let mebibyte = "it's \"é\" \\\t\n...".repeat(1 << 16);
    assert_eq!(mebibyte.len(), 1 << 20);
    let (create, apply) = ("create", "apply --server-side");
    // With each object, the most convenient way in which the server takes it.
    for (index, (object, way)) in [
        (
            core("ConfigMap", json!({"binaryData": {"a": base64(900_000)}})),
            Some(apply),
        ),
        (
            core(
                "ConfigMap",
                json!({"binaryData": {"a": base64(900_000)}, "data": {"b": plain(200)}}),
            ),
            None,
        ),
        (
            core("ConfigMap", json!({"data": {"a": mebibyte}})),
            Some(apply),
        ),
        (
            core("ConfigMap", json!({"data": {"a": mebibyte, "b": "c"}})),
            None,
        ),
        (
            core("Secret", json!({"stringData": {"a": plain(1270)}})),
            None,
        ),
        (
            core("Secret", json!({"data": {"a": base64(1_040_000)}})),
            Some(apply),
        ),
        (
            core("Secret", json!({"data": {"a": base64(1_060_000)}})),
            None,
        ),
        (
            core(
                "ServiceAccount",
                json!({"metadata": {"annotations": {"a": plain(260)}}}),
            ),
            None,
        ),
        (role("<".repeat(300_000)), Some(apply)),
        (role("x".repeat(1_600_000)), None),
        (report("b", json!({"text": plain(1450)})), Some(apply)),
        (report("b", keys(25_000)), Some(create)),
    ]
    .into_iter()
    .enumerate()
    {
        api.scratch.write("out/a.json", object.to_string());
        api.scratch
            .write("out/json.yaml", format!("---\n{object:#}\n"));
        api.ok(
            "kubectl label --local -f out/a.json a- -o yaml > out/a.yaml",
            "",
        );
        let takes = |way: &str| {
            let script = format!(
                "kubectl {way} --validate=false -f out/a.json; kubectl delete --wait=false -f \
                 out/a.json"
            );
            api.run(&script, "").status.success()
        };
        assert_eq!(
            [apply, create].into_iter().find(|way| takes(way)),
            way,
            "{index}"
        );

        let pass = api.scratch.once("--output-dirs out");
        let notes = pass.notes("AnnotationTooLarge");
        let only_created = notes
            .iter()
            .filter(|note| note["message"].as_str().unwrap().contains("managedFields"));
        let each_file = |holds: bool| 3 * usize::from(holds);
        assert_eq!(
            [
                pass.findings("RequestEntityTooLarge").len(),
                notes.len(),
                only_created.count()
            ],
            [way.is_none(), way.is_some(), way == Some(create)].map(each_file),
            "{index}: {}",
            pass.0
        );
    }
}
