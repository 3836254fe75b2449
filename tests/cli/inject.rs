//! `inject` and `launch`. tests/e2e has them beside Helm, kubectl and a kubelet.

mod launch;
mod text;

use serde_json::{Value, json};

use crate::support::{Run, Scratch, text as utf8};

const LAUNCH: [&str; 3] = ["/opt/tailbound/tailbound", "launch", "--"];

fn mount(name: &str, path: &str) -> Value {
    json!({"name": name, "mountPath": path})
}

/// A container with a `/tmp` of its own and these fields.
fn container(name: &str, fields: Value) -> Value {
    let mut container = json!({"name": name, "image": "mirror.example/some/thing:1", "volumeMounts": [mount(name, "/tmp")]});
    let fields = fields.as_object().unwrap().clone();
    container.as_object_mut().unwrap().extend(fields);
    container
}

fn server(fields: Value) -> Value {
    let mut server = container("server", fields);
    server["args"] = json!(["/usr/local/bin/argocd-repo-server", "--port=8081"]);
    server
}

fn plugin(name: &str) -> Value {
    container(
        name,
        json!({"command": ["/var/run/argocd/argocd-cmp-server"]}),
    )
}

fn pod(containers: &[Value]) -> Value {
    json!({"kind": "Pod", "metadata": {"name": "any"}, "spec": {"containers": containers}})
}

/// What `inject` prints for this input, which it must accept.
#[track_caller]
fn printed(flags: &str, input: impl AsRef<[u8]>) -> String {
    let output = Scratch::new()
        .tailbound(&format!("inject {flags}"))
        .feed(input);
    assert!(output.status.success(), "{}", utf8(&output.stderr));
    utf8(&output.stdout)
}

#[track_caller]
fn edited(flags: &str, input: &Value) -> Value {
    serde_json::from_str(&printed(flags, input.to_string())).unwrap()
}

/// Injects, and requires what holds for any input: twice is once, and `--remove` undoes it.
#[track_caller]
fn injected(flags: &str, input: &Value) -> Value {
    let flags = format!("--image tailbound:1 {flags}");
    let once = edited(flags.trim(), input);
    assert_eq!(edited(flags.trim(), &once), once);
    assert_eq!(&edited("--remove", &once), input);
    once
}

#[track_caller]
fn assert_refused(flags: &str, input: impl AsRef<[u8]>, code: i32, cause: &str) {
    let arguments = format!("inject --image tailbound:1 {flags}");
    let output = Scratch::new().tailbound(arguments.trim()).feed(input);
    let stderr = utf8(&output.stderr);
    assert_eq!(output.status.code(), Some(code), "{stderr}");
    assert!(
        output.stdout.is_empty() && stderr.contains(cause),
        "{stderr}"
    );
}

#[track_caller]
fn find<'a>(pod: &'a Value, name: &str) -> &'a Value {
    let lists = ["initContainers", "containers"].map(|list| pod["spec"][list].as_array());
    let mut all = lists.into_iter().flatten().flatten();
    all.find(|it| it["name"] == name).expect(name)
}

/// A setting of a container, which must not have it twice.
fn setting<'a>(container: &'a Value, name: &str) -> Option<&'a str> {
    let all = container["env"].as_array()?.iter();
    let mut entries = all.filter(|entry| entry["name"] == format!("TAILBOUND_{name}"));
    let value = entries.next()?["value"].as_str();
    assert!(entries.next().is_none());
    value
}

#[test]
fn a_generator_is_known_by_what_its_container_runs() {
    let script =
        "set -e # argocd-cmp-server\ncp a b && FOO=1 exec entrypoint.sh \\\n argocd-repo-server";
    let kapp_volume = [mount("t", "/etc/kappctrl-mem-tmp")];
    for (fields, preset) in [
        (json!({"args": ["argocd-repo-server"]}), "argocd"),
        (
            json!({"command": ["uid_entrypoint.sh", "argocd-repo-server"]}),
            "argocd",
        ),
        (
            json!({"command": ["/usr/bin/tini", "--"], "args": ["argocd-repo-server"]}),
            "argocd",
        ),
        (
            json!({"command": ["/bin/bash", "-ec"], "args": [script]}),
            "argocd",
        ),
        (
            json!({"image": "a/argocd:3", "command": ["/vault/env", "/bin/argocd-repo-server"]}),
            "argocd",
        ),
        (
            json!({"command": ["argocd"], "env": [{"name": "ARGOCD_BINARY_NAME", "value": "argocd-repo-server"}]}),
            "argocd",
        ),
        (
            json!({"image": "host:5000/fluxcd/source-controller@sha256:12"}),
            "flux",
        ),
        (
            json!({"image": "vendor/flux-kustomize-controller-fips:1"}),
            "flux",
        ),
        (
            json!({"image": "a/kapp-controller:1", "volumeMounts": kapp_volume}),
            "kapp-controller",
        ),
        (
            json!({"env": [{"name": "KAPPCTRL_MEM_TMP_DIR", "value": "/tmp"}]}),
            "kapp-controller",
        ),
    ] {
        let pod = injected("", &pod(&[container("main", fields)]));
        assert_eq!(setting(find(&pod, "tailbound"), "PRESET"), Some(preset));
    }
}

#[test]
fn a_mention_of_a_generator_is_nothing_to_serve() {
    for fields in [
        json!({"args": ["/usr/local/bin/argocd-server", "--repo-server", "argocd-repo-server"]}),
        json!({"args": ["--repo-server", "argocd-repo-server"]}),
        json!({"command": ["sh", "-c", "kubectl rollout restart deployment/argocd-repo-server"]}),
        json!({"command": ["echo", "/usr/local/bin/argocd-repo-server"]}),
        json!({"image": "fluxcd/helm-controller:1"}),
        json!({"image": "a/kafka-source-controller:1"}),
        json!({"image": "a/kapp-controller:1", "command": ["sleep", "1"]}),
    ] {
        let input = pod(&[container("argocd-repo-server", fields)]).to_string();
        assert_refused("", &input, 1, "nothing to serve");
        assert_eq!(printed("--remove", &input), input);
    }
    assert_refused("", "", 1, "nothing to serve");
}

#[test]
fn every_kind_of_workload_is_served_but_not_a_controllers_copy() {
    let template = json!({"spec": {"containers": [server(json!({}))]}});
    let mut copy = pod(&[server(json!({}))]);
    copy["metadata"]["ownerReferences"] = json!([{"kind": "ReplicaSet"}]);
    let list = json!({"kind": "List", "items": [
        {"kind": "StatefulSet", "spec": {"template": template}, "status": {"replicas": 1}},
        {"kind": "CronJob", "spec": {"jobTemplate": {"spec": {"template": template}}}},
        copy,
    ]});
    let items = injected("", &list)["items"].take();
    find(&items[0]["spec"]["template"], "tailbound");
    find(
        &items[1]["spec"]["jobTemplate"]["spec"]["template"],
        "tailbound",
    );
    assert_eq!(items[2], copy);
}

#[test]
fn launch_goes_in_front_of_what_the_container_runs() {
    let kapp =
        json!({"image": "kapp-controller", "volumeMounts": [mount("t", "/etc/kappctrl-mem-tmp")]});
    let launched = |fields: Value, field: &str| {
        let pod = injected("", &pod(&[container("main", fields)]));
        let words = find(&pod, "main")[field].as_array().unwrap().clone();
        assert_eq!(words[..3], LAUNCH);
        Vec::from_iter(words[3..].iter().map(|word| word.as_str().unwrap())).join(" ")
    };
    assert_eq!(
        launched(json!({"args": ["argocd-repo-server"]}), "args"),
        "argocd-repo-server"
    );
    assert_eq!(
        launched(
            json!({"command": ["tini", "--", "argocd-repo-server"]}),
            "command"
        ),
        "tini -- argocd-repo-server"
    );
    let reaped = "/opt/tailbound/tailbound exec --preset=kapp-controller -- /kapp-controller";
    assert_eq!(launched(kapp.clone(), "command"), reaped);
    for (command, expected) in [
        (json!([]), reaped),
        (json!(["/kapp-controller"]), reaped),
        (
            json!(["sh", "-c", "exec /kapp-controller"]),
            "sh -c exec /kapp-controller",
        ),
    ] {
        let mut fields = kapp.clone();
        fields["command"] = command;
        assert_eq!(launched(fields, "command"), expected);
    }
}

#[test]
fn the_sidecar_mounts_the_volumes_of_its_directories_and_no_other() {
    let pod_name =
        json!({"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let needed = [
        json!({"name": "big", "mountPath": "/scratch/", "subPathExpr": "$(POD)"}),
        mount("clones", "/scratch/tmp/_argocd-repo"),
        mount("charts", "/helm"),
    ];
    let others = [
        mount("tmp", "/tmp"),
        mount("keys", "/scratch/tmp/keys"),
        mount("s", "/scr"),
    ];
    let fields = json!({
        "env": [pod_name, {"name": "TMPDIR", "value": "/scratch/tmp"}, {"name": "HELM_CACHE_HOME", "value": "/helm/cache"}],
        "volumeMounts": ([needed.clone(), others].concat()),
    });
    let pod = injected("", &pod(&[server(fields)]));
    let sidecar = find(&pod, "tailbound");
    assert_eq!(sidecar["volumeMounts"], json!(needed));
    assert_eq!(setting(sidecar, "ROOT"), Some("/scratch/tmp"));
    assert_eq!(setting(sidecar, "HELM_ROOT"), Some("/helm/cache"));
    assert!(sidecar["env"].as_array().unwrap().contains(&pod_name));
}

#[test]
fn ids_come_from_the_container_then_the_pod_then_the_image() {
    for (flags, own, of_pod, expected) in [
        ("", json!({}), json!({}), json!([999, 999, true])),
        (
            "",
            json!({"runAsUser": 5}),
            json!({"runAsUser": 6, "runAsGroup": 7}),
            json!([5, 7, true]),
        ),
        (
            "",
            json!({}),
            json!({"runAsUser": 999}),
            json!([999, 999, true]),
        ),
        (
            "",
            json!({"runAsUser": 5}),
            json!({}),
            json!([5, null, true]),
        ),
        (
            "",
            json!({"runAsUser": 0}),
            json!({}),
            json!([0, null, false]),
        ),
        (
            "--openshift",
            json!({}),
            json!({}),
            json!([null, null, true]),
        ),
        (
            "--openshift",
            json!({"runAsUser": 5}),
            json!({}),
            json!([5, null, true]),
        ),
    ] {
        let mut input = pod(&[server(json!({"securityContext": own}))]);
        input["spec"]["securityContext"] = of_pod;
        let pod = injected(flags, &input);
        for name in ["tailbound", "tailbound-install"] {
            let context = &find(&pod, name)["securityContext"];
            let ids = ["runAsUser", "runAsGroup", "runAsNonRoot"].map(|field| &context[field]);
            assert_eq!(json!(ids), expected);
        }
    }
}

#[test]
fn each_plugin_gets_a_sidecar_and_a_free_port_unless_it_shares_a_volume() {
    let mut twin = plugin("first");
    twin["name"] = json!("twin");
    let ports = json!({"ports": [{"containerPort": 9849}]});
    let mut input = pod(&[plugin("first"), server(ports), twin]);
    input["spec"]["initContainers"] = json!([plugin("native")]);
    input["spec"]["initContainers"][0]["restartPolicy"] = json!("Always");
    let pod = injected("", &input);
    for (served, sidecar, port) in [
        ("first", "tailbound-cmp", 9848),
        ("twin", "tailbound-cmp", 9848),
        ("native", "tailbound-cmp2", 9850),
    ] {
        let (served, sidecar) = (find(&pod, served), find(&pod, sidecar));
        assert_eq!(sidecar["volumeMounts"], json!([served["volumeMounts"][0]]));
        assert_eq!(sidecar["startupProbe"]["httpGet"]["port"], port);
        for container in [served, sidecar] {
            assert_eq!(
                setting(container, "LISTEN").unwrap(),
                format!("[::]:{port}")
            );
        }
    }
    let order = pod["spec"]["initContainers"].as_array().unwrap();
    assert_eq!((order.len(), &order[5]["name"]), (6, &json!("native")));
}

#[test]
fn a_setting_reaches_sidecar_and_shims_but_not_the_installer() {
    let own = json!({"env": [{"name": "TAILBOUND_DRY_RUN", "value": "false"}, {"name": "PATH", "value": "/mine"}]});
    let input = pod(&[server(own)]);
    for flags in [
        "--set DRY_RUN=true",
        "--set TAILBOUND_DRY_RUN=true",
        "--dry-run",
    ] {
        let pod = injected(flags, &input);
        for name in ["tailbound", "server"] {
            assert_eq!(setting(find(&pod, name), "DRY_RUN"), Some("true"));
        }
        assert!(find(&pod, "tailbound-install")["env"].is_null());
        assert_eq!(find(&pod, "server")["env"][0]["value"], "/mine");
        assert_eq!(edited("--image tailbound:1", &pod), injected("", &input));
    }
}

#[test]
fn without_shims_the_generator_is_untouched_and_the_sidecar_expects_none() {
    let input = pod(&[server(json!({}))]);
    let alone = injected("--no-shims", &input);
    assert_eq!(alone["spec"]["containers"], input["spec"]["containers"]);
    assert_eq!(setting(find(&alone, "tailbound"), "SHIMS"), Some("false"));
    assert_eq!(edited("--image tailbound:1", &alone), injected("", &input));
}

#[test]
fn an_upgrade_changes_the_image_and_keeps_what_the_user_changed_on_the_sidecar() {
    let mut input = pod(&[server(json!({}))]);
    input["spec"]["volumes"] = json!([{"name": "archive"}]);
    let mut old = injected("", &input);
    let sidecar = &mut old["spec"]["initContainers"][0];
    sidecar["resources"]["limits"]["memory"] = json!("256Mi");
    sidecar["imagePullPolicy"] = json!("Always");
    let variable = json!({"name": "TAILBOUND_ARCHIVE_DIR", "value": "/archive"});
    sidecar["env"].as_array_mut().unwrap().push(variable);
    let mounts = sidecar["volumeMounts"].as_array_mut().unwrap();
    mounts.push(mount("archive", "/archive"));
    let expected = old.to_string().replace("tailbound:1", "tailbound:2");
    assert_eq!(edited("--image tailbound:2", &old).to_string(), expected);
}

#[test]
fn an_upgrade_keeps_openshift_for_a_generator_with_a_uid_of_its_own() {
    let input = pod(&[server(json!({"securityContext": {"runAsUser": 999}}))]);
    let upgraded = edited("--image tailbound:2", &injected("--openshift", &input));
    assert_eq!(upgraded, edited("--image tailbound:2 --openshift", &input));
}

#[test]
fn an_upgrade_refuses_to_lose_a_setting_that_was_changed_by_hand() {
    let input = pod(&[server(json!({})), plugin("plugin")]);
    let trial = edited("--image tailbound:0 --set DRY_RUN=true", &input);
    let changed = |entry: Value| {
        let mut pod = trial.clone();
        let env = pod["spec"]["initContainers"][0]["env"]
            .as_array_mut()
            .unwrap();
        env.retain(|old| old["name"] != entry["name"]);
        env.push(entry);
        pod
    };
    let source = json!({"configMapKeyRef": {"name": "a", "key": "b"}});
    for (name, value, entry) in [
        ("DRY_RUN", "false", json!({"value": "false"})),
        ("DRY_RUN", "true", json!({"valueFrom": source})),
        ("ROOT", "/tmp/work", json!({"value": "/tmp/work"})),
        ("LISTEN", "0.0.0.0:9000", json!({"value": "0.0.0.0:9000"})),
    ] {
        let mut entry = entry;
        entry["name"] = json!(format!("TAILBOUND_{name}"));
        let old = changed(entry);
        assert_refused("", old.to_string(), 1, name);
        let new = edited(&format!("--image tailbound:1 --set {name}={value}"), &old);
        assert_eq!(setting(find(&new, "tailbound"), name), Some(value));
    }
    let default = changed(json!({"name": "TAILBOUND_ROOT", "value": "/tmp"}));
    let upgrade = |old| edited("--image tailbound:1", old);
    assert_eq!(upgrade(&default), upgrade(&trial));
}

/// `kubectl set env` gives a variable to every container of the pod.
#[test]
fn the_installer_installs_in_a_pod_that_is_set_to_a_dry_run() {
    let pod = injected("", &pod(&[server(json!({}))]));
    let words = find(&pod, "tailbound-install")["args"].as_array().unwrap();
    let words = Vec::from_iter(words.iter().map(|word| word.as_str().unwrap()));
    let scratch = Scratch::new();
    let mut install = scratch.tailbound(&words.join(" ").replace("/opt/tailbound", "shims"));
    install.env("TAILBOUND_DRY_RUN", "true").ok();
    assert_eq!(
        scratch.list("shims"),
        ["git", "helm", "kustomize", "tailbound"]
    );
}

#[test]
fn an_upgrade_keeps_the_earlier_flags_and_a_run_with_the_same_image_replaces_them() {
    let input = pod(&[server(json!({})), plugin("plugin")]);
    let flags = "--set DRY_RUN=true --no-shims --openshift";
    let trial = injected(&format!("{flags} --set MAX_BYTES=1Ki"), &input);
    let scratch = Scratch::new();
    let run = |flags: &str| {
        let mut inject = scratch.tailbound(&format!("inject {flags}"));
        let output = inject.feed(trial.to_string());
        let pod: Value = serde_json::from_slice(&output.stdout).unwrap();
        (pod, utf8(&output.stderr))
    };
    let new = "--image tailbound:2 --set MAX_BYTES=2Ki";
    let (upgraded, kept) = run(new);
    assert_eq!(upgraded, edited(&format!("{new} {flags}"), &input));
    let (enabled, dropped) = run("--image tailbound:1");
    assert_eq!(enabled, injected("", &input));
    for flag in ["TAILBOUND_DRY_RUN", "--no-shims", "--openshift"] {
        assert!(kept.contains(&format!("{flag} is kept")), "{kept}");
        assert!(dropped.contains(&format!("{flag} is dropped")), "{dropped}");
    }
}

#[test]
fn remove_gives_back_empty_fields_and_a_label_of_the_users() {
    for empty in [Value::Null, json!([])] {
        let mut input = pod(&[server(json!({"env": empty, "command": empty}))]);
        input["spec"]["initContainers"] = empty.clone();
        input["spec"]["volumes"] = empty;
        for metadata in [
            json!({}),
            json!({"labels": {}, "annotations": null}),
            json!({"labels": {"tailbound": "mine"}, "annotations": {}}),
        ] {
            input["metadata"] = metadata;
            injected("--set MAX_BYTES=1Ki", &input);
        }
    }
}

#[test]
fn what_it_cannot_tell_is_refused_with_nothing_printed() {
    let from_secret = json!({"name": "TMPDIR", "valueFrom": {"secretKeyRef": {}}});
    let sockets = ["/home/argocd/cmp-server/plugins", "/var/run/argocd", "/tmp"];
    let good = pod(&[server(json!({}))]);
    for (containers, cause) in [
        (
            vec![server(json!({"volumeMounts": []}))],
            "/tmp is on no volume",
        ),
        (
            vec![server(json!({"env": [from_secret]}))],
            "--set ROOT=DIR",
        ),
        (
            vec![server(json!({"env": {"A": "b"}}))],
            "`env` is not a list",
        ),
        (
            vec![server(json!({})), container("tailbound", json!({}))],
            "of its own named tailbound",
        ),
        (
            vec![container(
                "plugin",
                json!({"volumeMounts": sockets.map(|path| mount("v", path))}),
            )],
            "--no-shims",
        ),
    ] {
        assert_refused("", format!("{good}{}", pod(&containers)), 1, cause);
    }
    assert_refused(
        "--set ARCHIVE_DIR=/archive",
        good.to_string(),
        1,
        "/archive is on no volume",
    );
}

#[test]
fn a_bad_setting_is_refused_before_it_can_stop_a_pod() {
    let input = pod(&[server(json!({}))]).to_string();
    for (flags, cause) in [
        ("--set DRYRUN=true", "the nearest is TAILBOUND_DRY_RUN"),
        ("--set SERVICE_PORT=1", "is not a setting"),
        ("--set MAX_BYTES=lots", "TAILBOUND_MAX_BYTES=\"lots\""),
        ("--set PRESET=flux", "cannot be set"),
        ("--set LISTEN=127.0.0.1:1", "the kubelet must reach it"),
        ("--set DRY_RUN", "expected NAME=VALUE"),
        ("--image tailbound:", "expected an image"),
    ] {
        assert_refused(flags, &input, 2, cause);
    }
}
