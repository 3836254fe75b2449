//! Adds tailbound to one pod.
//!
//! It only adds to lists and maps, and [`Injection`] notes the few exceptions, so all of it can be
//! undone. Our init containers go first, because a plugin may itself be an init container.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::containers::{self, shim_volume};
use super::fields::{about, containers, items, list_mut, name, named};
use super::generator::{self, GeneratorContainer, GeneratorKind};
use super::record::{Injection, LABEL};
use super::remove::{self, Removed};
use super::request::{self, LISTEN, Request, SHIMS};
use super::service::Service;
use super::{Editing, shims, upgrade};

/// Where the image listens. The first plugin's sidecar gets the next port.
const DEFAULT_LISTEN: &str = "[::]:9847";

/// One sidecar, and the containers that it serves.
struct Group {
    service: Service,
    served: Vec<GeneratorContainer>,
}

/// Returns notes for the user.
pub fn add(pod: &mut Value, request: &Request) -> Editing<Vec<String>> {
    if named(&pod["spec"]["initContainers"], "tailbound-once").is_some() {
        let why = "it has tailbound in the form for clusters before 1.29, which inject does not \
                   make: change its image where you added it, or use --remove first";
        return Err(why.into());
    }
    let earlier = remove::remove(pod)?;
    let (request, notes) = upgrade::with_earlier_flags(request, &earlier)?;
    let groups = groups(pod, &request)?;
    let label = groups[0].service.generator.label();
    let mut record = Injection::default();
    record.set = request.variables.keys().cloned().collect();

    let mut ours: Vec<Value> = Vec::new();
    let mut plugins = 0;
    for mut group in groups {
        let generator = group.service.generator;
        if generator == GeneratorKind::Plugin {
            plugins += 1;
        }
        // Plugins come last, so the count is 0 for any other generator.
        let name = match plugins {
            0 => "tailbound".into(),
            1 => "tailbound-cmp".into(),
            number => format!("tailbound-cmp{number}"),
        };
        let port = choose_port(&mut group.service, pod, &ours)?;
        if generator == GeneratorKind::RepoServer && !request.shims {
            group.service.variables.insert(SHIMS.into(), "false".into());
        }
        let base = containers::base(&group.service, &group.served[0].container, pod, &request);
        ours.push(containers::sidecar(
            base.clone(),
            &name,
            port,
            &group.service,
        ));
        if !request.shims || generator.shims().is_empty() {
            continue;
        }
        // All plugins share one volume of shims.
        if plugins <= 1 {
            ours.push(containers::installer(base, generator));
            add_volume(pod, shim_volume(generator), &earlier, &mut record)?;
        }
        for found in &group.served {
            let mut list = list_mut(&mut pod["spec"], found.list).iter_mut();
            let container = list.find(|it| **it == found.container);
            let container = container.expect("a container of this pod");
            shims::add(container, &group.service, &mut record)
                .map_err(|why| about(container, why))?;
        }
    }
    upgrade::check_nothing_is_lost(&ours, &earlier)?;
    add_containers(pod, ours, &earlier, &mut record)?;
    add_label(pod, label, &mut record);
    record.write(pod);
    Ok(notes)
}

fn groups(pod: &Value, request: &Request) -> Editing<Vec<Group>> {
    let mut all = generator::find_all(pod);
    // kapp-controller's second container works in the directory that the first one names.
    all.sort_by_key(|found| generator::words(&found.container).contains(&"--sidecarexec"));

    let mut groups: Vec<Group> = Vec::new();
    for found in all {
        if found.generator == GeneratorKind::KappController
            && let Some(first) = groups.first_mut()
            && first.service.generator == GeneratorKind::KappController
        {
            first.served.push(found);
            continue;
        }
        let service = Service::of(found.generator, &found.container, pod, request)
            .map_err(|why| about(&found.container, why))?;
        if let Some(group) = groups.iter_mut().find(|group| group.service == service) {
            group.served.push(found);
        } else if groups.is_empty() || found.generator == GeneratorKind::Plugin {
            let served = vec![found];
            groups.push(Group { service, served });
        } else {
            let why = "it is a second generator in this pod, and only plugins can be that";
            return Err(about(&found.container, why));
        }
    }
    if groups.is_empty() {
        return Err("cannot tell what it runs without tailbound".into());
    }
    Ok(groups)
}

/// Takes the first port that no container declares, and tells the sidecar and its shims of it.
fn choose_port(service: &mut Service, pod: &Value, ours: &[Value]) -> Editing<u16> {
    let default: SocketAddr = DEFAULT_LISTEN.parse().expect("an address");
    let mut listen = default;
    if service.variables.contains_key(LISTEN) {
        listen = request::load(&service.variables).listen;
    }
    let is_free = |port: &u16| {
        let all = containers(pod).chain(ours);
        let mut declared = all.flat_map(|container| items(&container["ports"]));
        declared.all(|it| it["containerPort"] != *port)
    };
    let mut candidates = listen.port()..=u16::MAX;
    if service.generator == GeneratorKind::Plugin {
        candidates.next();
    }
    let port = candidates.find(is_free);
    listen.set_port(port.ok_or("no port is free: choose a lower one with --set LISTEN")?);
    if listen != default {
        service.variables.insert(LISTEN.into(), listen.to_string());
    }
    Ok(listen.port())
}

fn add_volume(pod: &mut Value, volume: &str, earlier: &Removed, record: &mut Injection) -> Editing {
    if named(&pod["spec"]["volumes"], volume).is_some() {
        return Err(format!("it has a volume of its own named {volume}"));
    }
    let new = json!({"name": volume, "emptyDir": {}});
    let old = earlier.volumes.iter().find(|old| name(old) == volume);
    record.save_if_empty(&pod["spec"], "volumes");
    list_mut(&mut pod["spec"], "volumes").push(old.cloned().unwrap_or(new));
    Ok(())
}

fn add_containers(
    pod: &mut Value,
    mut ours: Vec<Value>,
    earlier: &Removed,
    record: &mut Injection,
) -> Editing {
    for new in &mut ours {
        if containers(pod).any(|other| name(other) == name(new)) {
            return Err(format!("it has a container of its own named {}", name(new)));
        }
        if let Some(old) = earlier.containers.iter().find(|old| name(old) == name(new)) {
            containers::inherit(new, old.clone(), pod);
        }
    }
    record.save_if_empty(&pod["spec"], "initContainers");
    list_mut(&mut pod["spec"], "initContainers").splice(..0, ours);
    Ok(())
}

fn add_label(pod: &mut Value, label: &str, record: &mut Injection) {
    let labels = &pod["metadata"]["labels"];
    if labels.get(LABEL).is_some() {
        // A selector may need the user's value, and Prometheus finds the pod with any.
        record.keeps_label = true;
        return;
    }
    record.save_if_empty(pod, "metadata");
    record.save_if_empty(&pod["metadata"], "labels");
    pod["metadata"]["labels"][LABEL] = json!(label);
}
