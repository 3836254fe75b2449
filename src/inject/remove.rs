//! Takes tailbound out of one pod.
//!
//! Our parts are known by their names and their form. So this also takes out what the files in
//! `manifests/` added, those of 0.1.0 included, but not a copy that the user has renamed.

use serde_json::Value;

use super::containers::{is_ours, is_shim_volume};
use super::fields::{CONTAINER_LISTS, containers, is_empty, named, take_field, take_items};
use super::record::{Injection, LABEL};
use super::request::PRESET;
use super::{Editing, shims};

/// What was taken out, for an upgrade to inherit from.
#[derive(Default)]
pub struct Removed {
    /// They have only those variables left that the user gave them.
    pub containers: Vec<Value>,
    pub volumes: Vec<Value>,
    /// The sidecars as they were.
    pub sidecars: Vec<Value>,
    /// The variables of the last `--set`.
    pub set: Vec<String>,
}

pub fn remove(pod: &mut Value) -> Editing<Removed> {
    let mut removed = Removed::default();
    if !containers(pod).any(is_ours) {
        return Ok(removed);
    }
    let record = Injection::take(pod)?;
    let is_sidecar = |it: &&Value| is_ours(it) && named(&it["env"], PRESET).is_some();
    removed.sidecars = containers(pod).filter(is_sidecar).cloned().collect();
    removed.set = record.set.clone();

    let spec = &mut pod["spec"];
    for list in CONTAINER_LISTS {
        for (_, mut container) in take_items(spec, list, is_ours) {
            take_items(&mut container, "env", |entry| record.owns(entry));
            removed.containers.push(container);
        }
        if let Some(Value::Array(list)) = spec.get_mut(list) {
            list.iter_mut().for_each(|it| shims::remove(it, &record));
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
