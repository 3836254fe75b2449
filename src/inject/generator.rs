//! The generators that `inject` knows, and how to tell which one a container runs.
//!
//! The names of workloads and containers are never used, since every chart changes them. The
//! command decides. An image's entrypoint is not in the manifest, so without a command the image's
//! name or the generator's own variables and mounts must tell.

use serde_json::Value;

use super::fields::{CONTAINER_LISTS, items, name, named, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GeneratorKind {
    RepoServer,
    KappController,
    Flux,
    Plugin,
}

/// A container that runs a generator.
pub struct GeneratorContainer {
    pub generator: GeneratorKind,
    /// `containers` or `initContainers`.
    pub list: &'static str,
    pub container: Value,
}

/// Where a plugin and the repo-server meet.
const PLUGIN_SOCKETS: &str = "/home/argocd/cmp-server/plugins";

/// Programs that go on to run one of their arguments. So does any `*entrypoint.sh`.
const WRAPPERS: [&str; 8] = [
    "catatonit",
    "dumb-init",
    "env",
    "exec",
    "nice",
    "tailbound",
    "tini",
    "tini-static",
];
const SHELLS: [&str; 4] = ["ash", "bash", "dash", "sh"];

impl GeneratorKind {
    pub fn preset(self) -> &'static str {
        match self {
            GeneratorKind::RepoServer => "argocd",
            GeneratorKind::Plugin => "argocd-cmp",
            GeneratorKind::KappController => "kapp-controller",
            GeneratorKind::Flux => "flux",
        }
    }

    /// The value of the pod's label `tailbound`.
    pub fn label(self) -> &'static str {
        match self {
            GeneratorKind::Plugin => GeneratorKind::RepoServer.preset(),
            _ => self.preset(),
        }
    }

    /// The uid and gid in its own image.
    pub fn ids(self) -> (u64, u64) {
        match self {
            GeneratorKind::RepoServer | GeneratorKind::Plugin => (999, 999),
            GeneratorKind::KappController => (1000, 0),
            GeneratorKind::Flux => (65534, 65534),
        }
    }

    pub fn shims(self) -> &'static [&'static str] {
        match self {
            GeneratorKind::RepoServer => &["git", "helm", "kustomize"],
            GeneratorKind::Plugin => &["helm", "kustomize", "helmfile"],
            GeneratorKind::KappController => &[
                "kapp", "vendir", "git", "imgpkg", "ytt", "kbld", "helm", "cue", "sops",
            ],
            GeneratorKind::Flux => &[],
        }
    }

    /// The variables that move its temporary directory. The first one that is set counts.
    pub fn directory_variables(self) -> &'static [&'static str] {
        match self {
            GeneratorKind::RepoServer | GeneratorKind::Flux => &["TMPDIR"],
            GeneratorKind::Plugin => &["ARGOCD_CMP_WORKDIR", "TMPDIR"],
            GeneratorKind::KappController => &["KAPPCTRL_MEM_TMP_DIR"],
        }
    }

    fn of_program(program: &str) -> Option<GeneratorKind> {
        match file_name(program) {
            "argocd-repo-server" => Some(GeneratorKind::RepoServer),
            "argocd-cmp-server" => Some(GeneratorKind::Plugin),
            "kapp-controller" => Some(GeneratorKind::KappController),
            "kustomize-controller" | "source-controller" => Some(GeneratorKind::Flux),
            _ => None,
        }
    }
}

/// The containers of a pod that run a generator. Plugins come last.
pub fn find_all(pod: &Value) -> Vec<GeneratorContainer> {
    let mut found = Vec::new();
    for list in CONTAINER_LISTS {
        for container in items(&pod["spec"][list]) {
            // An init container that ends, such as the one that copies `argocd`, generates nothing.
            if list == "initContainers" && container["restartPolicy"] != "Always" {
                continue;
            }
            if let Some(generator) = identify(container) {
                found.push(GeneratorContainer {
                    generator,
                    list,
                    container: container.clone(),
                });
            }
        }
    }
    found.sort_by_key(|found| found.generator);
    found
}

fn identify(container: &Value) -> Option<GeneratorKind> {
    // `argocd` is all of Argo CD in one binary, and this variable overrides the name that it is run by.
    if let Some(variable) = named(&container["env"], "ARGOCD_BINARY_NAME")
        && !text(&variable["value"]).is_empty()
    {
        return GeneratorKind::of_program(text(&variable["value"]));
    }
    let words = words(container);
    if let Some(generator) = run_by(&words) {
        return Some(generator);
    }

    let image = image_name(text(&container["image"]));
    if image.contains("argocd") {
        // A wrapper that is not known here, such as one that fetches secrets, is given a full path.
        let mut paths = words.iter().filter(|word| word.starts_with('/'));
        if let Some(generator) = paths.find_map(|path| GeneratorKind::of_program(path)) {
            return Some(generator);
        }
    }
    if items(&container["command"]).is_empty() {
        if let Some(generator) = GeneratorKind::of_program(image) {
            return Some(generator);
        }
        // A relocated image can have any name.
        let mut variables = items(&container["env"]).iter();
        if variables.any(|variable| name(variable).starts_with("KAPPCTRL_")) {
            return Some(GeneratorKind::KappController);
        }
    }
    // A plugin may start its server from a script, but it needs these mounts wherever it does.
    let mounts = items(&container["volumeMounts"]);
    let has_mount = |path: &str| mounts.iter().any(|mount| mount["mountPath"] == path);
    if has_mount(PLUGIN_SOCKETS) && has_mount("/var/run/argocd") {
        return Some(GeneratorKind::Plugin);
    }
    None
}

/// Whether a container with no `command` has a whole command line in `args`. Its image's entrypoint
/// then runs whatever it is given, as Argo CD's tini does.
pub fn args_name_a_program(container: &Value) -> bool {
    let words = words(container);
    let is_argocd = image_name(text(&container["image"])).contains("argocd");
    run_by(&words).is_some() || (is_argocd && text(&container["args"][0]).starts_with('/'))
}

/// A container's `command`, and then its `args`.
pub fn words(container: &Value) -> Vec<&str> {
    let command = items(&container["command"]).iter();
    command.chain(items(&container["args"])).map(text).collect()
}

/// The generator that a command line starts. A name that is only an argument does not count.
fn run_by(words: &[&str]) -> Option<GeneratorKind> {
    if words.first()?.starts_with('-') {
        return None;
    }
    let mut after_shell = false;
    for (index, word) in words.iter().enumerate() {
        let word = word.trim_matches(['"', '\'']);
        let program = file_name(word);
        if after_shell && word.starts_with('-') && !word.starts_with("--") && word.contains('c') {
            let script = words[index + 1..].iter().find(|it| !it.starts_with('-'))?;
            return run_by_script(script);
        }
        after_shell |= SHELLS.contains(&program);
        let leads_on = word.starts_with('-')
            || word.contains('=')
            || WRAPPERS.contains(&program)
            || SHELLS.contains(&program)
            || program.ends_with("entrypoint.sh")
            // A command of tailbound, and words of a shell.
            || ["launch", "then", "else", "do", "pipefail"].contains(&word);
        if !leads_on {
            return GeneratorKind::of_program(word);
        }
    }
    None
}

fn run_by_script(script: &str) -> Option<GeneratorKind> {
    let script = script.replace("\\\n", " ");
    let lines = script.lines().filter(|line| !line.trim().starts_with('#'));
    let mut commands = lines.flat_map(|line| line.split([';', '&', '|']));
    commands.find_map(|command| run_by(&Vec::from_iter(command.split_whitespace())))
}

/// The name of an image, without its registry, its tag, and what vendors add to it.
fn image_name(image: &str) -> &str {
    let mut name = file_name(image)
        .split([':', '@'])
        .next()
        .unwrap_or_default();
    for prefix in ["fluxcd-", "flux-", "carvel-"] {
        name = name.strip_prefix(prefix).unwrap_or(name);
    }
    name.strip_suffix("-fips").unwrap_or(name)
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
