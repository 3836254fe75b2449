//! What the user asked `inject` for, checked by the code that will read it in the pod.
//!
//! A sidecar with a bad setting holds its pod back, so a mistake must be refused here. Only the
//! content of `RULES_FILE` cannot be checked, because that file is in the pod.

use std::collections::BTreeMap;
use std::path::Path;

use crate::config::{Input, PREFIX, SPECS, Settings};
use crate::display;
use crate::error::{Error, Reason, Result};

pub const PRESET: &str = "TAILBOUND_PRESET";
pub const LISTEN: &str = "TAILBOUND_LISTEN";
pub const ROOT: &str = "TAILBOUND_ROOT";
pub const HELM_ROOT: &str = "TAILBOUND_HELM_ROOT";
pub const SHIMS: &str = "TAILBOUND_SHIMS";
/// The variables that `inject` works out for itself.
pub const DERIVED: [&str; 5] = [PRESET, LISTEN, ROOT, HELM_ROOT, SHIMS];

/// Values by the full name of their variable.
pub type Variables = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Request {
    pub image: String,
    pub shims: bool,
    pub openshift: bool,
    /// Those of `--set`.
    pub variables: Variables,
}

impl Request {
    pub fn check(&self) -> Result<()> {
        let mut variables = self.variables.clone();
        let mut problems = Vec::new();
        // Some settings need a preset, and any will do for this check.
        if variables.insert(PRESET.into(), "flux".into()).is_some() {
            problems.push(format!(
                "{PRESET} cannot be set: each generator gets its own"
            ));
        }
        let settings = load(&variables);
        problems.extend(settings.problems.iter().map(ToString::to_string));
        for variable in variables.keys() {
            if SPECS
                .iter()
                .any(|spec| *variable == format!("{PREFIX}{}", spec.name))
            {
                continue;
            }
            // The warning, if there is one, names the nearest setting.
            let unknown = format!("{} is not a setting", display::name(variable));
            let warning = settings.warnings.iter().find(|it| it.starts_with(&unknown));
            problems.push(warning.cloned().unwrap_or(unknown));
        }
        let listen = settings.listen;
        if variables.contains_key(LISTEN) && (!listen.ip().is_unspecified() || listen.port() == 0) {
            problems.push(format!(
                "{LISTEN}: the kubelet must reach it, so expected [::]:PORT or 0.0.0.0:PORT"
            ));
        }
        if problems.is_empty() {
            return Ok(());
        }
        Err(Error::new(Reason::InvalidSettings, problems.join("\n")))
    }
}

/// The settings of a sidecar that has only this preset.
pub fn defaults(preset: &str) -> Settings {
    load(&Variables::from([(PRESET.into(), preset.into())]))
}

/// The settings of a sidecar with these variables.
pub fn load(variables: &Variables) -> Settings {
    let mut input = Input {
        read_file: |_, _| Ok("[]".into()),
        ..Input::default()
    };
    for (name, value) in variables {
        input.variables.insert(name.clone(), value.into());
    }
    Settings::load(&input, Path::new("/"))
}
