//! Makes kustomize builds with charts run one at a time in a clone, if their helm has no shim.
//!
//! Such a helm unpacks in place, so a build beside it fails or renders half a chart. To spare the
//! builds without charts, the kustomizations are searched as plain text. That errs only toward a
//! needless lock.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{build_target, clone_above, flag_value};
use crate::config::Settings;
use crate::shim::find;
use crate::shim::steps::Call;
use crate::shim::temp_dir::TempDir;

/// Not `*.lock`, which would pass for what a killed git leaves.
const LOCK_FILE: &str = ".git/tailbound-charts";
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const MAX_FILE: u64 = 1 << 20;

/// Waits for the clone's lock if this build needs it. If it cannot be had, the build runs without.
pub fn take_if_needed(settings: &Settings, call: &Call) -> Option<File> {
    let enables_helm = |word: &std::ffi::OsString| {
        let word = word.as_encoded_bytes();
        word.starts_with(b"--enable-helm")
    };
    // A build that another build has started would wait for its own parent.
    if !call.arguments.iter().any(enables_helm) || TempDir::is_inherited() {
        return None;
    }
    let helm = Path::new(flag_value(call, "--helm-command").unwrap_or("helm"));
    let has_steps = settings.program_policy(helm.as_os_str()).steps.is_some();
    if has_steps && find::leads_to_shim(helm) {
        return None;
    }
    let target = build_target(call)?;
    let clone = clone_above(settings, &target)?;
    if !may_use_charts(target, &clone) {
        return None;
    }
    let mut options = File::options();
    let file = options
        .append(true)
        .create(true)
        .open(clone.join(LOCK_FILE));
    let file = file.ok()?;
    file.lock().ok()?;
    Some(file)
}

/// Whether the kustomization in `target` speaks of charts, or anything in `clone` that it names.
fn may_use_charts(target: PathBuf, clone: &Path) -> bool {
    let mut seen = BTreeSet::from([target.clone()]);
    let mut unread = vec![target];
    while let Some(dir) = unread.pop() {
        let text = String::from_iter(KUSTOMIZATIONS.map(|name| read(&dir.join(name))));
        if speaks_of_charts(&text) {
            return true;
        }
        // A generator's configuration can be a file of its own, here or below a directory.
        let words = text.split(|c: char| c.is_whitespace() || "\"',[]{}".contains(c));
        for word in words.filter(|word| !word.is_empty() && !word.ends_with(':')) {
            let Ok(path) = dir.join(word).canonicalize() else {
                continue;
            };
            if !path.starts_with(clone) || !seen.insert(path.clone()) {
                continue;
            }
            if path.is_dir() {
                unread.push(path);
            } else if read(&path).contains("HelmChartInflationGenerator") {
                return true;
            }
        }
    }
    false
}

/// kustomize takes its keys in any case.
fn speaks_of_charts(kustomization: &str) -> bool {
    kustomization.to_ascii_lowercase().contains("helmchart")
}

/// The start of a regular file, or nothing.
fn read(path: &Path) -> String {
    let mut bytes = Vec::new();
    if fs::metadata(path).is_ok_and(|it| it.is_file())
        && let Ok(file) = File::open(path)
    {
        let _ = file.take(MAX_FILE).read_to_end(&mut bytes);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
