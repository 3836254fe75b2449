//! Works out what a sidecar needs to serve one container: its settings, its mounts and its ids.
//!
//! The sidecar mounts only the volumes that hold its directories, at the paths that the generator
//! uses. If the manifest does not show where a directory is, that is an error and not a guess.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Editing;
use super::fields::{items, name, named, take_field, text};
use super::generator::GeneratorKind;
use super::request::{self, HELM_ROOT, PRESET, ROOT, Request, Variables};
use crate::config::Settings;
use crate::display;

/// Containers that need the same service share one sidecar.
#[derive(Clone, PartialEq)]
pub struct Service {
    pub generator: GeneratorKind,
    /// For the sidecar and for the shims.
    pub variables: Variables,
    pub mounts: Vec<Value>,
    /// The entries of the generator's `env` that a `subPathExpr` of these mounts refers to.
    pub mount_variables: Vec<Value>,
    pub uid: Option<u64>,
    pub gid: Option<u64>,
}

impl Service {
    pub fn of(
        generator: GeneratorKind,
        container: &Value,
        pod: &Value,
        request: &Request,
    ) -> Editing<Service> {
        let variables = variables(generator, container, request)?;
        let settings = request::load(&variables);
        if let Some(problem) = settings.problems.first() {
            return Err(problem.to_string());
        }
        let mounts = mounts(container, &settings)?;
        let (uid, gid) = ids(generator, container, pod, request)?;
        Ok(Service {
            generator,
            variables,
            mount_variables: mount_variables(container, &mounts)?,
            mounts,
            uid,
            gid,
        })
    }
}

fn variables(generator: GeneratorKind, container: &Value, request: &Request) -> Editing<Variables> {
    let mut variables = Variables::from([(PRESET.into(), generator.preset().into())]);
    let defaults = request::defaults(generator.preset()).effective;
    variables.extend(request.variables.clone());

    let mut directories = vec![("ROOT", ROOT, generator.directory_variables())];
    if generator == GeneratorKind::RepoServer {
        directories.push(("HELM_ROOT", HELM_ROOT, &["HELM_CACHE_HOME"]));
    }
    for (setting, variable, sources) in directories {
        if variables.contains_key(variable) {
            continue;
        }
        let directory = directory_in(container, sources)
            .map_err(|why| format!("{why}: name it with --set {setting}=DIR"))?;
        if let Some(directory) = directory
            && Path::new(directory) != Path::new(&defaults[setting].value)
        {
            variables.insert(variable.into(), directory.into());
        }
    }
    Ok(variables)
}

/// The directory in the first of these variables that the container sets.
fn directory_in<'a>(container: &'a Value, sources: &[&str]) -> Editing<Option<&'a str>> {
    for source in sources {
        let Some(entry) = named(&container["env"], source) else {
            continue;
        };
        let value = text(&entry["value"]);
        if value.is_empty() && entry["valueFrom"].is_null() {
            continue;
        }
        if !value.starts_with('/') || value.contains("$(") {
            return Err(format!("cannot tell which directory {source} is"));
        }
        return Ok(Some(value));
    }
    Ok(None)
}

/// The container's mounts that hold a path of these settings, in the container's order.
fn mounts(container: &Value, settings: &Settings) -> Editing<Vec<Value>> {
    // Each path, and whether the sidecar can do without it.
    let mut paths: Vec<(PathBuf, bool)> = Vec::new();
    for root in &settings.roots {
        paths.push((root.path.clone(), root.optional));
    }
    if let Some(archive) = &settings.archive {
        paths.push((archive.dir.clone(), false));
    }
    if let Some(files) = settings.effective.get("RULES_FILE") {
        for file in crate::config::units::list(&files.value) {
            paths.push((settings.cwd.join(file), false));
        }
    }

    let all = items(&container["volumeMounts"]);
    let mut needed = Vec::new();
    for (path, optional) in paths {
        let holders = all.iter().filter(|it| path.starts_with(mount_path(it)));
        match holders.max_by_key(|mount| mount_path(mount).components().count()) {
            Some(innermost) => needed.push(innermost),
            None if optional => {}
            None => {
                return Err(format!(
                    "{} is on no volume, so a sidecar cannot reach it: mount one there",
                    display::name(&path)
                ));
            }
        }
    }
    let mut mounts = Vec::from_iter(all.iter().filter(|it| needed.contains(it)).cloned());
    for mount in &mut mounts {
        // Only a privileged container may have this.
        if mount["mountPropagation"] == "Bidirectional" {
            take_field(mount, "mountPropagation");
        }
    }
    Ok(mounts)
}

pub fn mount_path(mount: &Value) -> &Path {
    Path::new(text(&mount["mountPath"]))
}

fn mount_variables(container: &Value, mounts: &[Value]) -> Editing<Vec<Value>> {
    let mut entries = Vec::new();
    for mount in mounts {
        for reference in text(&mount["subPathExpr"]).split("$(").skip(1) {
            let variable = reference.split(')').next().unwrap_or_default();
            match named(&container["env"], variable) {
                Some(entry) if entries.contains(entry) => {}
                Some(entry) if !text(&entry["value"]).contains("$(") => entries.push(entry.clone()),
                _ => {
                    return Err(format!(
                        "cannot tell the subPathExpr of {}: set {} in `env`, with no $(…) in it",
                        display::name(name(mount)),
                        display::name(variable)
                    ));
                }
            }
        }
    }
    Ok(entries)
}

/// A field of the container's security context, or else of the pod's.
pub fn security<'a>(container: &'a Value, pod: &'a Value, field: &str) -> &'a Value {
    match &container["securityContext"][field] {
        Value::Null => &pod["spec"]["securityContext"][field],
        own => own,
    }
}

fn ids(
    generator: GeneratorKind,
    container: &Value,
    pod: &Value,
    request: &Request,
) -> Editing<(Option<u64>, Option<u64>)> {
    let id = |field| match security(container, pod, field) {
        Value::Null => Ok(None),
        value if value.is_u64() => Ok(value.as_u64()),
        _ => Err(format!("`{field}` is not a number")),
    };
    let (mut uid, mut gid) = (id("runAsUser")?, id("runAsGroup")?);
    if request.openshift {
        return Ok((uid, gid));
    }
    let (known_uid, known_gid) = generator.ids();
    // For a uid that its image does not list, the runtime gives the generator gid 0. With no gid
    // set, the sidecar gets the same.
    if *uid.get_or_insert(known_uid) == known_uid {
        gid.get_or_insert(known_gid);
    }
    Ok((uid, gid))
}
