//! Finds working directories that nothing has changed for their whole age.

use std::collections::HashMap;
use std::path::PathBuf;

use super::context::Context;
use super::idle::Idle;
use super::removal::{self, Removal};
use crate::config::Policy;
use crate::report::{Action, ActionKind};
use crate::sys::{Dir, Entry, Stat, Time};

pub fn inspect(cx: &Context, entry: Entry, stat: &Stat, policy: Policy) -> Option<Removal> {
    let age = policy.max_age?;
    let idle = Idle::aged(cx, &policy, age, age);
    if stat.changed > idle.since && stat.changed <= Time::now() {
        cx.left_alone(entry.path, "was used too lately");
        return None;
    }
    let why = format!("unchanged for {}", humantime::format_duration(age));
    let action = Action::new(ActionKind::Stale, 0, why);
    let removal = Removal::if_idle(cx, entry, stat, policy, idle, action);
    let report = |obstacle| removal::report(cx, entry.path, &policy, obstacle);
    removal.map_err(report).ok()
}

/// The units of each rule whose newest unit is live.
#[derive(Default)]
pub struct Newest(HashMap<usize, Vec<(PathBuf, Stat, Policy)>>);

impl Newest {
    pub fn consider(&mut self, rule: usize, entry: Entry, stat: &Stat, policy: Policy) {
        let units = self.0.entry(rule).or_default();
        units.push((entry.path.into(), *stat, policy));
    }

    /// Those that are stale. One that is the newest by either time stays.
    pub fn inspect_others(self, cx: &Context, root: &Dir) -> Vec<Removal> {
        let born = |stat: &Stat| stat.born.unwrap_or(stat.changed);
        let mut removals = Vec::new();
        for units in self.0.values() {
            let last_born = units.iter().map(|(_, stat, _)| born(stat)).max();
            let last_modified = units.iter().map(|(_, stat, _)| stat.modified).max();
            for (path, stat, policy) in units {
                if Some(born(stat)) == last_born || Some(stat.modified) == last_modified {
                    cx.left_alone(path, "is the newest of its kind");
                    continue;
                }
                let stale = root.reach(path, |entry| inspect(cx, entry, stat, *policy));
                removals.extend(stale.ok().flatten());
            }
        }
        removals
    }
}
