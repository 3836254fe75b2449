//! What a run of `inject` takes over from a tailbound that the pod has already.
//!
//! The earlier flags are read from the sidecars themselves, so this also works for those of
//! `manifests/`. Where the user has changed a sidecar so that we cannot tell, we refuse.

use serde_json::Value;

use super::Editing;
use super::fields::{name, named, text};
use super::remove::Removed;
use super::request::{self, HELM_ROOT, LISTEN, PRESET, ROOT, Request, SHIMS};
use crate::config::PREFIX;
use crate::display;

/// An upgrade keeps the flags of the last run, so that a new image cannot end a dry run or change a
/// uid. With the same image, the user's flags replace them. Returns a note for each one too.
pub fn with_earlier_flags(given: &Request, earlier: &Removed) -> Editing<(Request, Vec<String>)> {
    let mut request = given.clone();
    let Some(sidecar) = earlier.sidecars.first() else {
        return Ok((request, Vec::new()));
    };
    let is_upgrade = sidecar["image"] != given.image;
    let mut omitted = Vec::new();
    for variable in &earlier.set {
        if given.variables.contains_key(variable) {
            continue;
        }
        if is_upgrade {
            let Some(value) = common_value(&earlier.sidecars, variable)? else {
                continue;
            };
            request.variables.insert(variable.clone(), value.into());
        }
        omitted.push(format!("--set {}", display::name(variable)));
    }
    // The sidecar alone from 0.1.0 has no `SHIMS`, and is upgraded to one with shims.
    let has_chosen =
        preset(sidecar) == "kapp-controller" || named(&sidecar["env"], SHIMS).is_some();
    if has_chosen && earlier.volumes.is_empty() && given.shims {
        request.shims = !is_upgrade;
        omitted.push("--no-shims".into());
    }
    // Without this flag, each of our containers has a uid and a seccomp profile.
    let lacks = |field| sidecar["securityContext"][field].is_null();
    if (lacks("runAsUser") || lacks("seccompProfile")) && !given.openshift {
        request.openshift = is_upgrade;
        omitted.push("--openshift".into());
    }

    let what_happens = if is_upgrade {
        "is kept in this upgrade. To drop it, run inject once more"
    } else {
        "is dropped, because this run does not repeat it"
    };
    let note = |flag| format!("the earlier {flag} {what_happens}");
    Ok((request, omitted.into_iter().map(note).collect()))
}

/// The value that all sidecars have for a variable. `None` if the user has deleted it from all.
fn common_value<'a>(sidecars: &'a [Value], variable: &str) -> Editing<Option<&'a str>> {
    let entry_in = |sidecar: &'a Value| named(&sidecar["env"], variable);
    let first = entry_in(&sidecars[0]);
    // Each sidecar has a port of its own.
    let is_common = variable == LISTEN || sidecars.iter().all(|it| entry_in(it) == first);
    if !is_common || first.is_some_and(|entry| !entry["valueFrom"].is_null()) {
        let variable = display::name(variable);
        return Err(format!(
            "cannot tell which value {variable} should keep, because it was changed after --set: \
             give it with --set again"
        ));
    }
    // The API server leaves an empty value out.
    Ok(first.map(|entry| text(&entry["value"])))
}

/// We work these variables out anew in each run. That must not undo one that was set by hand.
pub fn check_nothing_is_lost(ours: &[Value], earlier: &Removed) -> Editing {
    for old in &earlier.sidecars {
        let Some(new) = ours.iter().find(|new| name(new) == name(old)) else {
            continue;
        };
        for variable in [ROOT, HELM_ROOT, LISTEN] {
            let is_lost = named(&old["env"], variable).is_some_and(|it| !is_default(new, it))
                && named(&new["env"], variable).is_none()
                && !earlier.set.iter().any(|set| set == variable);
            if is_lost {
                return Err(format!(
                    "its sidecar has a {variable} that the manifest does not explain: give it with \
                     --set to keep it, or use --remove first"
                ));
            }
        }
    }
    Ok(())
}

/// Whether this entry of an `env` only repeats the default of the sidecar's preset.
fn is_default(sidecar: &Value, entry: &Value) -> bool {
    let setting = name(entry).trim_start_matches(PREFIX);
    entry["value"] == request::defaults(preset(sidecar)).effective[setting].value
}

fn preset(sidecar: &Value) -> &str {
    named(&sidecar["env"], PRESET).map_or("", |entry| text(&entry["value"]))
}
