//! The containers that `inject` adds: a sidecar, and an init container that installs the shims.
//!
//! They are the same as those in `manifests/`, which a test compares with them. What a user has
//! changed on an earlier one is kept, so a change of our defaults does not reach it.

use serde_json::{Value, json};

use super::fields::{containers, is_empty, items, list_mut, name, named, take_field};
use super::generator::GeneratorKind;
use super::request::{PRESET, Request, Variables};
use super::resources::is_guaranteed;
use super::service::{Service, mount_path, security};

/// Where the generator's container has the binary and the shims.
pub const SHIM_DIR: &str = "/opt/tailbound";
const SHIM_VOLUME: &str = "tailbound-bin";
/// Plugins have other shims than the repo-server, and so a volume of their own.
const PLUGIN_SHIM_VOLUME: &str = "tailbound-cmp-bin";

pub fn shim_volume(generator: GeneratorKind) -> &'static str {
    match generator {
        GeneratorKind::Plugin => PLUGIN_SHIM_VOLUME,
        _ => SHIM_VOLUME,
    }
}

/// Whether this is a volume of shims, or a mount of one.
pub fn is_shim_volume(item: &Value) -> bool {
    [SHIM_VOLUME, PLUGIN_SHIM_VOLUME].contains(&name(item))
}

/// Whether this container was added by `inject` or from `manifests/`.
pub fn is_ours(container: &Value) -> bool {
    let Some(suffix) = name(container).strip_prefix("tailbound") else {
        return false;
    };
    match suffix.trim_end_matches(|c: char| c.is_ascii_digit()) {
        "" | "-cmp" | "-once" => named(&container["env"], PRESET).is_some(),
        "-install" | "-cmp-install" => container["args"][0] == "install",
        _ => false,
    }
}

/// The entries of an `env`.
pub fn entries(variables: &Variables) -> Vec<Value> {
    let entry = |(name, value)| json!({"name": name, "value": value});
    variables.iter().map(entry).collect()
}

/// What all our containers for one generator have: the image, resources and security context.
pub fn base(service: &Service, served: &Value, pod: &Value, request: &Request) -> Value {
    let mut context = json!({
        "runAsNonRoot": service.uid != Some(0),
        "readOnlyRootFilesystem": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
    });
    for (field, id) in [("runAsUser", service.uid), ("runAsGroup", service.gid)] {
        if let Some(id) = id {
            context[field] = json!(id);
        }
    }
    // OpenShift's `nonroot` constraint, which Flux uses, refuses a pod that names a profile.
    if !request.openshift || !security(served, pod, "seccompProfile").is_null() {
        context["seccompProfile"] = json!({"type": "RuntimeDefault"});
    }
    // With other SELinux labels than the generator's, its files would be closed to us.
    if let Some(options) = served["securityContext"].get("seLinuxOptions") {
        context["seLinuxOptions"] = options.clone();
    }

    let mut container = json!({"image": request.image, "securityContext": context});
    // Resources of the whole pod decide its class, and requests of ours might not fit in them.
    if is_empty(&pod["spec"]["resources"]) {
        let limits = json!({"cpu": "500m", "memory": "64Mi"});
        let mut requests = json!({"cpu": "10m", "memory": "16Mi"});
        if containers(pod).all(is_guaranteed) {
            requests = limits.clone();
        }
        container["resources"] = json!({"requests": requests, "limits": limits});
    }
    container
}

pub fn sidecar(mut base: Value, name: &str, port: u16, service: &Service) -> Value {
    base["name"] = json!(name);
    base["restartPolicy"] = json!("Always");
    base["env"] = json!([entries(&service.variables), service.mount_variables.clone()].concat());
    base["volumeMounts"] = json!(service.mounts);
    base["ports"] = json!([{"name": name, "containerPort": port}]);
    base["startupProbe"] = json!({
        "httpGet": {"path": "/readyz", "port": port},
        "periodSeconds": 1,
        "timeoutSeconds": 5,
        "failureThreshold": 600,
    });
    base
}

pub fn installer(mut base: Value, generator: GeneratorKind) -> Value {
    let volume = shim_volume(generator);
    // `kubectl set env` gives `DRY_RUN` to every container, and without shims the generator cannot
    // start. A flag overrules a variable.
    let mut arguments = Vec::from(["install", SHIM_DIR, "--dry-run=false"].map(String::from));
    for shim in generator.shims() {
        arguments.push(format!("--shim={shim}"));
    }
    // A plugin's image is the user's own, and may lack any of these programs.
    if generator == GeneratorKind::Plugin {
        arguments.push("--if-present".into());
    }
    base["name"] = json!(volume.replace("-bin", "-install"));
    base["args"] = json!(arguments);
    base["volumeMounts"] = json!([{"name": volume, "mountPath": SHIM_DIR}]);
    base
}

/// Gives a new container what the user or the API server added to the one that it replaces.
/// `old` has lost the variables that `inject` had set.
pub fn inherit(new: &mut Value, mut old: Value, pod: &Value) {
    for entry in items(&old["env"]) {
        if named(&new["env"], name(entry)).is_none() {
            list_mut(new, "env").push(entry.clone());
        }
    }
    // Only a setting of the user's can need a mount that the new container lacks.
    let has_settings = !is_empty(&old["env"]) || !is_empty(&old["envFrom"]);
    for mount in items(&old["volumeMounts"]) {
        let mounts = list_mut(new, "volumeMounts");
        let is_free = mounts.iter().all(|it| mount_path(it) != mount_path(mount));
        if has_settings && is_free && named(&pod["spec"]["volumes"], name(mount)).is_some() {
            mounts.push(mount.clone());
        }
    }
    if is_guaranteed(new) && !is_guaranteed(&old) {
        // Our old requests made this pod Burstable. The limits may be the user's.
        let mut limits = new["resources"]["limits"].clone();
        for resource in ["cpu", "memory"] {
            if let Some(limit) = old["resources"]["limits"].get(resource) {
                limits[resource] = limit.clone();
            }
        }
        old["resources"] = json!({"requests": limits, "limits": limits});
    }
    let mut replaced = vec!["image", "env", "volumeMounts", "securityContext"];
    if new.get("args").is_some() {
        replaced.push("args");
    }
    if old["ports"][0]["containerPort"] != new["ports"][0]["containerPort"] {
        replaced.extend(["ports", "startupProbe"]);
    }
    for field in replaced {
        take_field(&mut old, field);
    }
    if let (Value::Object(new), Value::Object(old)) = (new, old) {
        new.extend(old);
    }
}
