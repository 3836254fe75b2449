//! Takes helm and kustomize out of a working directory that is sealed, deleted or another clone's.
//!
//! An older repo-server lets them inherit its own, which Argo CD may seal at any moment. kustomize
//! then fails with "unable to make loader", although it was given an absolute path. We move only a
//! command that we know to mean the same in every directory, so an unknown flag keeps the fault.

use std::ffi::OsString;
use std::path::Path;

use super::clone_above;
use crate::config::Settings;

/// Nothing seals or deletes it.
const SAFE_DIRECTORY: &str = "/";

/// Flags that take no value. Any other is taken to have one, unless a flag follows it.
const SWITCHES: &[&str] = &[
    "--client",
    "--debug",
    "--enable-alpha-plugins",
    "--enable-exec",
    "--enable-helm",
    "--include-crds",
    "--short",
    "--skip-schema-validation",
    "--skip-tests",
];

/// Flags whose value is never a path.
const FLAGS_WITHOUT_PATHS: &[&str] = &[
    "--api-versions",
    "--helm-api-versions",
    "--helm-kube-version",
    "--kube-version",
    "--load-restrictor",
    "--load_restrictor",
    "--name-template",
    "--namespace",
    "--reorder",
    "--set",
    "--set-string",
    "--version",
];

pub fn leave_if_unsafe(settings: &Settings, arguments: &[OsString]) {
    if let Some(target) = absolute_target(arguments)
        && !is_safe(settings, target)
    {
        let _ = std::env::set_current_dir(SAFE_DIRECTORY);
    }
}

/// Whether the working directory stays usable while a command works on `target`.
fn is_safe(settings: &Settings, target: &Path) -> bool {
    // `current_dir` fails for a deleted directory, and `metadata` at or below a sealed one.
    let Ok(cwd) = std::env::current_dir() else {
        return false;
    };
    if cwd.join(".").metadata().is_err() {
        return false;
    }
    let Some(clone) = clone_above(settings, &cwd) else {
        return true;
    };
    // A clone stays open for as long as a request builds from it.
    target.canonicalize().is_ok_and(|it| it.starts_with(clone))
}

/// What the command works on, if it means the same in every directory.
fn absolute_target(arguments: &[OsString]) -> Option<&Path> {
    let is_flag = |word: &str| word.starts_with('-');
    let words: Option<Vec<&str>> = arguments.iter().map(|word| word.to_str()).collect();
    let mut words = words?.into_iter().peekable();
    let mut operands = Vec::new();
    while let Some(word) = words.next() {
        if !is_flag(word) {
            operands.push(word);
            continue;
        }
        let (flag, value) = match word.split_once('=') {
            Some((flag, value)) => (flag, Some(value)),
            None if SWITCHES.contains(&word) => continue,
            None => (word, words.next_if(|next| !is_flag(next))),
        };
        // A short flag may have its value attached, as in `-oout.yaml`.
        let is_plain = flag.len() == 2 || (flag.starts_with("--") && flag.len() > 2);
        if !is_plain || !value.is_none_or(|value| means_the_same(flag, value)) {
            return None;
        }
    }
    match operands[..] {
        ["version"] => Some(Path::new(SAFE_DIRECTORY)),
        ["build" | "template", target] | ["template" | "show" | "dependency", _, target]
            if target.starts_with('/') =>
        {
            Some(Path::new(target))
        }
        _ => None,
    }
}

fn means_the_same(flag: &str, value: &str) -> bool {
    let is_on_path = flag == "--helm-command" && !value.contains('/');
    is_on_path
        || SWITCHES.contains(&flag)
        || FLAGS_WITHOUT_PATHS.contains(&flag)
        // helm takes several files with commas between them.
        || value.split(',').all(|path| path.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_move(command: &str) -> bool {
        let arguments: Vec<OsString> = command.split(' ').map(Into::into).collect();
        absolute_target(&arguments).is_some()
    }

    #[test]
    fn absolute_commands_may_move() {
        for command in [
            "version --short",
            "build /a",
            "build --enable-helm /a --helm-command helm3 --load-restrictor=LoadRestrictionsNone",
            "build /a --later-switch --helm-api-versions apps/v1 -o /out",
            "template web /a --values /b,/c --set a=b --include-crds",
            "show values /a",
        ] {
            assert!(may_move(command), "{command}");
        }
    }

    #[test]
    fn whatever_may_be_relative_stays() {
        for command in [
            "build",
            "build .",
            "build -o /out",
            "build /a -o out",
            "build /a -oout",
            "build /a --output=out",
            "build /a --helm-command ./helm",
            "build /a --later-flag value",
            "build -- /a",
            "edit add resource /a",
            "template /a --values /b,c",
            "template /a --set-file a=b",
            "template web .",
            "pull /a",
        ] {
            assert!(!may_move(command), "{command}");
        }
    }
}
