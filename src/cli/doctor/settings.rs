//! Lets a bare `doctor` judge the volume as the daemon beside it does.
//!
//! A shell in the daemon's container has its variables, and lacks only its flags. So we take the
//! daemon's settings unless the user has given others, and then they may not be what the daemon has.

use std::time::Duration;

use crate::cli::client;
use crate::config::{Input, Origin, PREFIX, SPECS, Settings};

pub const TIMEOUT: Duration = Duration::from_secs(2);
/// These say how to reach the daemon and how to log, and not what to do to a volume.
const NOT_COMPARED: [&str; 3] = ["LISTEN", "LOG", "LOG_FORMAT"];

/// The daemon's settings, unless none answers or `own` has any that it does not share.
pub fn of_daemon(own: &Settings, input: &Input) -> Option<Settings> {
    let mut set = own
        .effective
        .iter()
        .filter(|(name, _)| !NOT_COMPARED.contains(&name.as_str()));
    if !own.problems.is_empty() || set.clone().any(|(_, it)| it.origin == Origin::Flag) {
        return None;
    }
    let daemons = client::status(own.listen, TIMEOUT).ok()?;
    let agrees = set.all(|(name, own)| {
        let theirs = daemons.settings.get(name);
        own.origin != Origin::Variable
            || theirs.is_some_and(|it| it.value == own.value || it.origin == Origin::Flag)
    });
    if !agrees || daemons.settings.is_empty() {
        return None;
    }
    let mut borrowed = Input {
        read_file: input.read_file,
        ..Input::default()
    };
    for spec in SPECS {
        let Some(set) = daemons.settings.get(spec.name) else {
            continue;
        };
        let value = set.value.as_str().into();
        if set.origin == Origin::Flag {
            borrowed.flags.insert(spec.name, value);
        } else if set.origin == Origin::Variable {
            let name = format!("{PREFIX}{}", spec.name);
            borrowed.variables.insert(name, value);
        }
    }
    let mut settings = Settings::load(&borrowed, daemons.cwd.as_ref());
    settings.listen = own.listen;
    settings.is_borrowed = true;
    settings.warnings = daemons.warnings;
    Some(settings)
}
