//! Reads and edits the fields of a pod that is held as plain JSON.
//!
//! Kubernetes's own types would drop each field that they do not know. Plain JSON keeps all, but
//! has no schema, so [`check_types`] must pass before a pod is edited.

use serde_json::Value;

use super::Editing;
use crate::display;

pub const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];

/// The items of a list. Anything else has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string, or "" for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn name(value: &Value) -> &str {
    text(&value["name"])
}

/// The item of a list with this name. Of two variables with one name, the last counts.
pub fn named<'a>(list: &'a Value, wanted: &str) -> Option<&'a Value> {
    items(list).iter().rfind(|item| name(item) == wanted)
}

pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    CONTAINER_LISTS
        .iter()
        .flat_map(|list| items(&pod["spec"][list]))
}

/// The list in a field, which is created if it is missing.
pub fn list_mut<'a>(object: &'a mut Value, field: &str) -> &'a mut Vec<Value> {
    let list = &mut object[field];
    if list.is_null() {
        *list = Value::Array(Vec::new());
    }
    list.as_array_mut().expect("types that were checked")
}

/// Takes the matching items out of a list, and returns them with the index that each had.
pub fn take_items(
    object: &mut Value,
    field: &str,
    matches: impl Fn(&Value) -> bool,
) -> Vec<(usize, Value)> {
    let mut taken = Vec::new();
    if let Some(Value::Array(list)) = object.get_mut(field) {
        for (index, item) in std::mem::take(list).into_iter().enumerate() {
            if matches(&item) {
                taken.push((index, item));
            } else {
                list.push(item);
            }
        }
    }
    taken
}

pub fn take_field(object: &mut Value, field: &str) -> Option<Value> {
    object.as_object_mut()?.remove(field)
}

pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(list) => list.is_empty(),
        Value::Object(map) => map.is_empty(),
        _ => value.is_null(),
    }
}

/// Refuses a pod in which a field that may be edited is not of the type that Kubernetes requires.
pub fn check_types(pod: &Value) -> Editing {
    check_map(pod, "metadata")?;
    check_map(&pod["metadata"], "labels")?;
    check_map(&pod["metadata"], "annotations")?;
    for field in ["containers", "initContainers", "volumes"] {
        check_list(&pod["spec"], field, "named items", has_name)?;
    }
    for container in containers(pod) {
        let checked = check_list(container, "env", "named items", has_name)
            .and_then(|()| check_list(container, "volumeMounts", "named items", has_name))
            .and_then(|()| check_list(container, "command", "strings", Value::is_string))
            .and_then(|()| check_list(container, "args", "strings", Value::is_string));
        checked.map_err(|why| about(container, why))?;
    }
    Ok(())
}

/// A message about one container.
pub fn about(container: &Value, message: impl std::fmt::Display) -> String {
    format!("container {}: {message}", display::name(name(container)))
}

fn has_name(item: &Value) -> bool {
    item["name"].is_string()
}

fn check_map(object: &Value, field: &str) -> Editing {
    if object[field].is_null() || object[field].is_object() {
        return Ok(());
    }
    Err(format!("`{field}` is not a map"))
}

fn check_list(object: &Value, field: &str, of: &str, is_valid: fn(&Value) -> bool) -> Editing {
    match &object[field] {
        Value::Null => Ok(()),
        Value::Array(list) if list.iter().all(is_valid) => Ok(()),
        _ => Err(format!("`{field}` is not a list of {of}")),
    }
}
