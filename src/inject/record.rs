//! What `--remove` must know, and cannot see from the pod itself.
//!
//! It is kept in one annotation of the pod. Most pods need none, which keeps them the same as the
//! components make them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Editing;
use super::fields::{is_empty, name, take_field, text};
use super::request::DERIVED;

pub const ANNOTATION: &str = "tailbound/injected";
/// The label by which Prometheus finds the pod.
pub const LABEL: &str = "tailbound";

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Injection {
    /// The variables of `--set`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub set: Vec<String>,
    /// By container, the user's entries of `env` that ours replaced, each with its index.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub replaced: BTreeMap<String, Vec<(usize, Value)>>,
    /// The label was the user's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_label: bool,
    /// Fields that would be missing once ours is taken out, such as the user's `env: []`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    fields: BTreeMap<String, Value>,
}

impl Injection {
    /// Takes the record out of a pod.
    pub fn take(pod: &mut Value) -> Editing<Injection> {
        let annotations = pod.pointer_mut("/metadata/annotations");
        let Some(written) = annotations.and_then(|map| take_field(map, ANNOTATION)) else {
            return Ok(Injection::default());
        };
        let record: Injection = serde_json::from_str(text(&written))
            .map_err(|error| format!("the annotation {ANNOTATION} is damaged: {error}"))?;
        record.restore(&mut pod["metadata"], "annotations");
        Ok(record)
    }

    pub fn write(mut self, pod: &mut Value) {
        if self != Injection::default() {
            self.save_if_empty(&pod["metadata"], "annotations");
            let written = serde_json::to_string(&self).expect("keys that are strings");
            pod["metadata"]["annotations"][ANNOTATION] = json!(written);
        }
    }

    /// Whether `inject` is in charge of this entry of an `env`.
    pub fn owns(&self, entry: &Value) -> bool {
        DERIVED.contains(&name(entry)) || self.set.iter().any(|set| set == name(entry))
    }

    /// Remembers a field, if the object has it.
    pub fn save(&mut self, object: &Value, field: &str) {
        if let Some(value) = object.get(field) {
            self.fields.insert(key(object, field), value.clone());
        }
    }

    /// To be called before anything is added to a list or a map.
    pub fn save_if_empty(&mut self, object: &Value, field: &str) {
        if is_empty(&object[field]) {
            self.save(object, field);
        }
    }

    /// If a field is empty now, gives it the value that was saved, or else deletes it.
    pub fn restore(&self, object: &mut Value, field: &str) {
        if !is_empty(&object[field]) {
            return;
        }
        match self.fields.get(&key(object, field)) {
            Some(saved) if object.is_object() => object[field] = saved.clone(),
            _ => drop(take_field(object, field)),
        }
    }
}

/// A container's field is named with that container, such as `repo-server/env`.
fn key(object: &Value, field: &str) -> String {
    if ["env", "volumeMounts", "command", "args"].contains(&field) {
        return format!("{}/{field}", name(object));
    }
    field.into()
}
