//! Lets a bare `doctor` judge the volume as the daemon beside it does.

use std::time::Duration;

use crate::cli::client;
use crate::config::{Input, Origin, PREFIX, SPECS, Settings};

pub const TIMEOUT: Duration = Duration::from_secs(2);
/// These say how to reach the daemon and how to speak, and not what to do to a volume.
const OWN: [&str; 3] = ["LISTEN", "LOG", "LOG_FORMAT"];

/// The daemon's settings, unless none answers or `own` has any that it does not share. A shell in
/// its container has its variables, and only lacks its flags.
pub fn of_daemon(own: &Settings, input: &Input) -> Option<Settings> {
    let mut set = own
        .effective
        .iter()
        .filter(|(name, _)| !OWN.contains(&name.as_str()));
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
    for (spec, set) in SPECS
        .iter()
        .filter_map(|it| Some((it, daemons.settings.get(it.name)?)))
    {
        let value = set.value.as_str().into();
        match set.origin {
            Origin::Flag => borrowed.flags.insert(spec.name, value),
            Origin::Variable => {
                (borrowed.variables).insert(format!("{PREFIX}{}", spec.name), value)
            }
            _ => None,
        };
    }
    let mut settings = Settings::load(&borrowed, daemons.cwd.as_ref());
    settings.listen = own.listen;
    settings.is_borrowed = true;
    settings.warnings = daemons.warnings;
    Some(settings)
}
