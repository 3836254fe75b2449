//! Finds the directories that a batch of removals has emptied, so that they can go too.
//!
//! Each is a removal of its own, with a check and a log line. A dry run sees only what one batch
//! would empty.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::change::{Method, Removal};
use super::check::TreeSize;
use super::criteria::IdleCriteria;
use crate::config::Unit;
use crate::reconcile::apply::{Act, Applied};
use crate::reconcile::pass::Pass;
use crate::reconcile::units;
use crate::report::{Action, ActionKind};
use crate::sys::{Entry, Stat, Step, Walk};

pub struct Emptied {
    /// What was removed, or would be.
    gone: HashSet<PathBuf>,
    /// The directories to look at, by their depth, each with the kind of the removal below it.
    waiting: BTreeMap<usize, BTreeMap<PathBuf, ActionKind>>,
}

pub fn emptied_by(pass: &Pass, results: &[(Act<Removal>, Applied)]) -> Emptied {
    let mut emptied = Emptied {
        gone: HashSet::new(),
        waiting: BTreeMap::new(),
    };
    emptied.add(results);
    for (act, _) in results {
        let has_parent = units::parents(&act.path).next().is_some();
        if act.change.method != Method::Trash || !has_parent || !emptied.gone.contains(&act.path) {
            continue;
        }
        // A known cache needs its own directory. Terraform's holds HOST/NAMESPACE/TYPE.
        let is_dir = act.change.seen.is_dir();
        let most = match (pass.scope.policy(&act.path, is_dir).is_recognized, is_dir) {
            (true, true) => 3,
            (true, false) => 0,
            (false, _) => 32,
        };
        for parent in units::parents(&act.path).take(most) {
            let level = emptied.waiting.entry(parent.iter().count()).or_default();
            level.insert(parent.into(), act.action.kind);
        }
    }
    emptied
}

impl Emptied {
    pub fn add(&mut self, results: &[(Act<Removal>, Applied)]) {
        for (act, applied) in results {
            if matches!(applied, Applied::Done | Applied::Planned) {
                self.gone.insert(act.path.clone());
            }
        }
    }

    /// The removals of the deepest directories that are empty now. `None` if there are no more.
    pub fn next_level(&mut self, pass: &Pass) -> Option<Vec<Act<Removal>>> {
        while let Some((_, level)) = self.waiting.pop_last() {
            let mut acts = Vec::new();
            for (path, kind) in level {
                let seen = pass.dir.reach(&path, |entry| self.if_empty(entry));
                if let Ok(Ok(Some(seen))) = seen
                    && units::policy(pass.scope, &path, true).unit != Unit::Kept
                {
                    acts.push(removal(&path, seen, kind));
                }
            }
            if !acts.is_empty() {
                return Some(acts);
            }
        }
        None
    }

    fn if_empty(&self, entry: Entry) -> io::Result<Option<Stat>> {
        let stat = entry.dir.stat(entry.name)?;
        let dir = entry.dir.open_dir(entry.name, &stat)?;
        let mut walk = Walk::inside(&dir);
        while let Some(step) = walk.step() {
            if matches!(step, Step::Failed(_)) || !self.gone.contains(&entry.path.join(walk.path()))
            {
                return Ok(None);
            }
        }
        Ok(Some(stat))
    }
}

fn removal(path: &Path, seen: Stat, kind: ActionKind) -> Act<Removal> {
    let removal = Removal {
        path: path.into(),
        seen,
        idle: IdleCriteria::ANY_AGE,
        method: Method::EmptyDir,
        extent: TreeSize::default(),
    };
    let action = Action::new(
        kind,
        seen.allocated,
        "a directory whose last entry has gone",
    );
    Act::new(path, action, removal)
}
