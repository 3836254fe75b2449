//! Takes tailbound out of one pod.
//!
//! Our parts are known by their names and their form. So this also takes out what the files in
//! `manifests/` added, those of 0.1.0 included, but not a copy that the user has renamed.

use serde_json::{Value, json};

use super::Editing;
use super::containers::{KAPP_ENTRYPOINT, LAUNCH, REAPER, SHIM_VOLUMES, is_ours};
use super::fields::{
    CONTAINER_LISTS, containers, is_empty, items, list_mut, name, take_field, take_items, text,
};
use super::record::{LABEL, Record};

/// Where a container's command is not known, `manifests/` sets `PATH` to this and one of the next.
const PATH_PREFIX: &str = "/opt/tailbound:";
const IMAGE_PATHS: [&str; 2] = [
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "/:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
];

/// What was taken out, for an upgrade to inherit from.
#[derive(Default)]
pub struct Removed {
    /// They have only those variables left that the user gave them.
    pub containers: Vec<Value>,
    pub volumes: Vec<Value>,
    /// The variables of the last `--set`.
    pub set: Vec<String>,
}

pub fn remove(pod: &mut Value) -> Editing<Removed> {
    let mut removed = Removed::default();
    if !containers(pod).any(is_ours) {
        return Ok(removed);
    }
    let record = Record::take(pod)?;
    let spec = &mut pod["spec"];
    for list in CONTAINER_LISTS {
        for (_, mut container) in take_items(spec, list, is_ours) {
            take_items(&mut container, "env", |entry| record.owns(entry));
            removed.containers.push(container);
        }
        if let Some(Value::Array(list)) = spec.get_mut(list) {
            list.iter_mut().for_each(|it| remove_shims(it, &record));
        }
    }
    record.restore(spec, "initContainers");
    for (_, volume) in take_items(spec, "volumes", is_shim_volume) {
        removed.volumes.push(volume);
        record.restore(spec, "volumes");
    }

    if !record.keeps_label
        && let Some(labels) = pod.pointer_mut("/metadata/labels")
    {
        take_field(labels, LABEL);
        record.restore(&mut pod["metadata"], "labels");
        record.restore(pod, "metadata");
    }
    removed.set = record.set;
    Ok(removed)
}

/// The components also put the label on the workload, for other components to select it by.
pub fn unlabel_workload(workload: &mut Value) {
    if let Some(labels) = workload.pointer_mut("/metadata/labels")
        && take_field(labels, LABEL).is_some()
        && is_empty(labels)
    {
        take_field(&mut workload["metadata"], "labels");
    }
}

/// It holds for a volume and for a mount of it.
fn is_shim_volume(item: &Value) -> bool {
    SHIM_VOLUMES.contains(&name(item))
}

fn remove_shims(container: &mut Value, record: &Record) {
    if take_items(container, "volumeMounts", is_shim_volume).is_empty() {
        return;
    }
    record.restore(container, "volumeMounts");

    let was_launched = remove_launch(container, "command") || remove_launch(container, "args");
    if remove_prefix(container, "command", &REAPER) {
        if container["command"] == json!([KAPP_ENTRYPOINT]) {
            container["command"] = Value::Null;
        }
        record.restore(container, "command");
    }

    take_items(container, "env", |entry| record.owns(entry));
    let replaced = record.replaced.get(name(container));
    for (index, entry) in replaced.into_iter().flatten() {
        let env = list_mut(container, "env");
        env.insert(env.len().min(*index), entry.clone());
    }
    if !was_launched {
        remove_from_path(container);
    }
    record.restore(container, "env");
}

/// Removes `launch`, its flags and its `--` from the start of a list. Returns whether it was there.
fn remove_launch(container: &mut Value, field: &str) -> bool {
    let Some(end) = items(&container[field]).iter().position(|it| it == "--") else {
        return false;
    };
    if !remove_prefix(container, field, &LAUNCH[..2]) {
        return false;
    }
    list_mut(container, field).drain(..end - 1);
    true
}

fn remove_prefix(container: &mut Value, field: &str, prefix: &[&str]) -> bool {
    let words = Vec::from_iter(items(&container[field]).iter().map(text));
    if !words.starts_with(prefix) {
        return false;
    }
    list_mut(container, field).drain(..prefix.len());
    true
}

fn remove_from_path(container: &mut Value) {
    list_mut(container, "env").retain_mut(|entry| {
        let rest = text(&entry["value"]).strip_prefix(PATH_PREFIX);
        match rest.map(str::to_owned) {
            Some(rest) if name(entry) == "PATH" => {
                entry["value"] = json!(rest);
                !IMAGE_PATHS.contains(&&*rest)
            }
            _ => true,
        }
    });
}
