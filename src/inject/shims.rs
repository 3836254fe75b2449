//! Puts the shims into a generator's container, and takes them out again.
//!
//! This is the only edit of a container that is the user's. It changes the command and not `PATH`,
//! so the image's own `PATH` stays, but the command must be known.

use serde_json::{Value, json};

use super::Editing;
use super::containers::{self, SHIM_DIR, is_shim_volume, shim_volume};
use super::fields::{items, list_mut, name, take_items, text};
use super::generator::{self, GeneratorKind, file_name};
use super::record::Injection;
use super::service::{Service, mount_path};

/// What goes in front of the generator's command.
const LAUNCH: [&str; 3] = ["/opt/tailbound/tailbound", "launch", "--"];
/// What goes between that and kapp-controller, to reap the kapp that a cancel leaves.
const REAPER: [&str; 4] = [
    "/opt/tailbound/tailbound",
    "exec",
    "--preset=kapp-controller",
    "--",
];
/// The entrypoint of kapp-controller's image.
const KAPP_ENTRYPOINT: &str = "/kapp-controller";
/// Where a container's command is not known, `manifests/` sets `PATH` to this and one of the next.
const PATH_PREFIX: &str = "/opt/tailbound:";
const IMAGE_PATHS: [&str; 2] = [
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "/:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
];

pub fn add(container: &mut Value, service: &Service, record: &mut Injection) -> Editing {
    let mut mounts = items(&container["volumeMounts"]).iter();
    if mounts.any(|mount| mount_path(mount).starts_with(SHIM_DIR)) {
        return Err(format!("it already mounts something at {SHIM_DIR}"));
    }
    add_launch(container, service.generator, record)?;

    record.save_if_empty(container, "volumeMounts");
    let volume = shim_volume(service.generator);
    let mount = json!({"name": volume, "mountPath": SHIM_DIR, "readOnly": true});
    list_mut(container, "volumeMounts").push(mount);

    record.save_if_empty(container, "env");
    let replaced = take_items(container, "env", |entry| record.owns(entry));
    if !replaced.is_empty() {
        record.replaced.insert(name(container).into(), replaced);
    }
    list_mut(container, "env").extend(containers::entries(&service.variables));
    Ok(())
}

fn add_launch(container: &mut Value, generator: GeneratorKind, record: &mut Injection) -> Editing {
    let words = generator::words(container);
    let program = words.first().copied().unwrap_or_default();
    let has_command = !items(&container["command"]).is_empty();
    let mut field = "command";
    let mut prefix = LAUNCH.to_vec();
    if generator == GeneratorKind::KappController && !has_command {
        record.save(container, "command");
        prefix.extend(REAPER);
        prefix.push(KAPP_ENTRYPOINT);
    } else if generator == GeneratorKind::KappController {
        // `exec` would hold back the log of any other program, such as a script around this one.
        if file_name(program) == "kapp-controller" {
            prefix.extend(REAPER);
        }
        if container["command"] == json!([KAPP_ENTRYPOINT]) {
            record.save(container, "command");
        }
    } else if !has_command {
        if !generator::args_name_a_program(container) {
            let why = "cannot tell what its image starts, so the shims cannot go in front of \
                       that: give it a `command`, or use --no-shims";
            return Err(why.into());
        }
        field = "args";
    }
    list_mut(container, field).splice(..0, prefix.into_iter().map(Value::from));
    Ok(())
}

pub fn remove(container: &mut Value, record: &Injection) {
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
