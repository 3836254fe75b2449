//! Adds tailbound to Kubernetes manifests, and takes it out again.
//!
//! To add it, whatever is there of tailbound is first taken out. So a second run, an upgrade and a
//! change of flags are all the same operation. The trade-off is that a run with the same image must
//! be given all of its flags again. Only an upgrade to another image keeps those of the last run.

mod add;
mod containers;
mod fields;
mod generator;
mod record;
mod remove;
mod request;
mod resources;
mod scalar;
mod service;
mod shims;
mod splice;
mod stream;
mod upgrade;
mod yaml;

use serde_json::Value;

use crate::display;
use crate::error::{Error, Reason, Result};
use fields::{items, text};
use record::LABEL;
pub use request::Request;
pub use scalar::typed_scalar;

/// The error says why the manifests cannot be edited, and what the user can do.
type Editing<T = ()> = std::result::Result<T, String>;

/// Returns the manifests with tailbound, and notes for the user.
pub fn add(input: &str, request: &Request) -> Result<(String, Vec<String>)> {
    let mut found = false;
    let mut notes = Vec::new();
    let output = edit_pods(input, |workload, pod| {
        found = true;
        for note in add::add(pod, request)? {
            notes.push(format!("{workload}: {note}"));
        }
        Ok(())
    })?;
    if !found {
        let why = "found nothing to serve: no container in the input runs Argo CD's repo-server or \
                   a plugin of it, kapp-controller, or Flux's kustomize- or source-controller";
        return Err(Error::new(Reason::NotFound, why));
    }
    Ok((output, notes))
}

pub fn remove(input: &str) -> Result<String> {
    edit_pods(input, |_, pod| remove::remove(pod).map(drop))
}

/// Calls `edit` with the name and the pod of each workload that runs a generator.
fn edit_pods(input: &str, mut edit: impl FnMut(&str, &mut Value) -> Editing) -> Result<String> {
    let edited = stream::edit(input, &mut |object| edit_object(object, &mut edit));
    edited.map_err(|why| Error::new(Reason::BadRequest, why))
}

fn edit_object(object: &mut Value, edit: &mut dyn FnMut(&str, &mut Value) -> Editing) -> Editing {
    let kind = text(&object["kind"]).to_owned();
    if kind.ends_with("List")
        && let Some(Value::Array(members)) = object.get_mut("items")
    {
        return members
            .iter_mut()
            .try_for_each(|member| edit_object(member, edit));
    }
    // `kubectl get all` also lists the copies that a controller made of a workload.
    let owners = items(&object["metadata"]["ownerReferences"]);
    if ["Pod", "ReplicaSet", "Job"].contains(&&*kind) && !owners.is_empty() {
        return Ok(());
    }

    let workload = display::name(format!("{kind} {}", text(&object["metadata"]["name"])));
    let pointer = match &*kind {
        "Pod" => "",
        "CronJob" => "/spec/jobTemplate/spec/template",
        _ => "/spec/template",
    };
    let Some(pod) = object.pointer_mut(pointer) else {
        return Ok(());
    };
    if generator::find_all(pod).is_empty() {
        return Ok(());
    }
    let was_labelled = pod["metadata"]["labels"].get(LABEL).is_some();
    let edited = fields::check_types(pod).and_then(|()| edit(&workload, pod));
    edited.map_err(|why| format!("{workload}: {why}"))?;
    if was_labelled && pod["metadata"]["labels"].get(LABEL).is_none() {
        remove::unlabel_workload(object);
    }
    Ok(())
}
