//! Finds units that no one has changed or, in a cache, used for their whole age.
//!
//! The top of a unit is judged first, since that needs no walk. Most units are young, and stop
//! there.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use super::apply::Act;
use super::generator::{Eviction, Generator};
use super::pass::Pass;
use super::removal::{self, IdleCriteria, Method, Removal};
use super::room::Usage;
use crate::config::Policy;
use crate::report::{Action, ActionKind};
use crate::sys::{Entry, Stat, Time};

/// The age at which a working directory goes, and the reason to give.
///
/// `longest_run` is set while the volume is short: no live run can have left its files untouched
/// for that long. It shortens only `STALE_AFTER`, and never the age of a rule.
fn age_of_work(
    age: Duration,
    stale_after: Duration,
    longest_run: Option<Duration>,
) -> (Duration, String) {
    let unchanged = |age| format!("unchanged for {}", humantime::format_duration(age));
    match longest_run {
        Some(run) if age == stale_after && run < age => {
            let why = "which no run outlasts, with the volume below MIN_FREE";
            (run, format!("{}, {why}", unchanged(run)))
        }
        _ => (age, unchanged(age)),
    }
}

/// A unit outside a cache that nothing has changed for its whole age.
pub fn if_unchanged(
    pass: &Pass,
    entry: Entry,
    stat: &Stat,
    policy: &Policy,
    longest_run: Option<Duration>,
) -> Option<Act<Removal>> {
    let stale_after = pass.scope.settings.stale_after;
    let (age, why) = age_of_work(policy.max_age?, stale_after, longest_run);
    let idle = IdleCriteria::aged(pass.scope, policy, age, age);
    if stat.changed > idle.since && stat.changed <= Time::now() {
        pass.reporter.left_alone(entry.path, "was used too lately");
        return None;
    }
    let action = Action::new(ActionKind::Stale, 0, why);
    let removal = removal::propose(pass, entry, stat, idle, Method::Trash, action);
    removal::or_report(pass, entry.path, stat, removal)
}

/// An entry of a cache that no one has used for its whole age.
pub fn if_unused(
    pass: &Pass,
    generator: Option<&dyn Generator>,
    entry: Entry,
    stat: &Stat,
    policy: &Policy,
    usage: &Usage,
) -> Option<Act<Removal>> {
    let age = policy.max_age?;
    // Each use of a clone changes its mode, so its times are exact.
    let sure_age = if policy.clone {
        age
    } else {
        pass.root.reads.sure_age(age)
    };
    let idle = IdleCriteria::aged(pass.scope, policy, age, sure_age);
    if usage.divided || usage.last_used > idle.since {
        return None;
    }
    let why = format!("unused for {}", humantime::format_duration(age));
    let action = Action::new(ActionKind::Eviction, usage.allocated, why);
    let removal = match generator {
        Some(generator) if policy.clone => {
            let eviction = Eviction {
                unused_since: idle.since,
                is_ordered: false,
                action,
            };
            generator.if_idle(pass, entry, stat, eviction)
        }
        _ => removal::propose(pass, entry, stat, idle, Method::Trash, action),
    };
    removal::or_report(pass, entry.path, stat, removal)
}

/// For each rule with `keepNewest`, the units that are the newest so far by birth or by change.
#[derive(Default)]
pub struct Newest(HashMap<usize, Vec<(PathBuf, [Time; 2])>>);

impl Newest {
    /// Returns the units that are now known not to be the newest, which may include this one.
    pub fn consider(&mut self, rule: usize, entry: Entry, stat: &Stat) -> Vec<PathBuf> {
        let units = self.0.entry(rule).or_default();
        let times = [stat.born.unwrap_or(stat.changed), stat.modified];
        units.push((entry.path.into(), times));
        let latest = [0, 1].map(|which| units.iter().map(|(_, times)| times[which]).max());
        let is_older = |times: &[Time; 2]| [0, 1].iter().all(|&it| Some(times[it]) != latest[it]);
        let older = units.extract_if(.., |(_, times)| is_older(times));
        let older = Vec::from_iter(older.map(|(path, _)| path));
        // Units of one tick are all the newest. Forgetting one only keeps it.
        if units.len() > 1024 {
            units.swap_remove(512);
        }
        older
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_volume_shortens_only_the_default_age_and_only_to_the_longest_run() {
        for (age, longest_run, expected) in [
            (3600, None, 3600),
            (3600, Some(90), 90),
            (3600, Some(7200), 3600),
            (600, Some(90), 600),
        ] {
            let secs = Duration::from_secs;
            let decided = age_of_work(secs(age), secs(3600), longest_run.map(secs));
            assert_eq!(decided.0, secs(expected));
        }
    }
}
