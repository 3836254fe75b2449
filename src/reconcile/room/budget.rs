//! Removes from one root until its budget and `MIN_FREE` hold. From a cache go whole idle entries,
//! least recently used first, and from an output directory closed logs, oldest first.
//!
//! The volume is measured once, and what is freed is then counted. What others write meanwhile is
//! left to the next sweep, which comes early.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::emptied;
use super::inventory::Candidate;
use super::space::Volumes;
use crate::config::{Policy, Role};
use crate::error::{Error, Reason};
use crate::reconcile::apply::{Act, Applied};
use crate::reconcile::generator::{Eviction, Generator};
use crate::reconcile::pass::Pass;
use crate::reconcile::removal::{self, Batch, IdleCriteria, KeepReason, Method, Removal};
use crate::reconcile::{git, output, tree};
use crate::report::{Action, ActionKind};
use crate::sys::{Entry, Stat, Time};
use crate::{Locked, display};

/// The removal of an entry of a cache, if it is idle.
pub fn if_idle(
    pass: &Pass,
    generator: Option<&dyn Generator>,
    entry: Entry,
    stat: &Stat,
    policy: &Policy,
    eviction: Eviction,
) -> Result<Act<Removal>, KeepReason> {
    if let Some(generator) = generator
        && policy.clone
    {
        return generator.if_idle(pass, entry, stat, eviction);
    }
    let idle = IdleCriteria {
        reads_count: true,
        ..IdleCriteria::since(pass.scope.cutoff(pass.scope.settings.cache_idle_after))
    };
    removal::propose(pass, entry, stat, idle, Method::Trash, eviction.action)
}

/// How much must still leave one root.
pub struct SpaceBudget<'a> {
    pass: &'a Pass<'a>,
    generator: Option<&'a dyn Generator>,
    volumes: &'a Volumes<'a>,
    limit: Option<u64>,
    /// What counted against the limit at the start.
    counted: u64,
    /// What `MIN_FREE` lacked at the start.
    shortfall: u64,
    /// The clone that was used last.
    newest_clone: Option<PathBuf>,
    /// The counted size of what has gone, and of what a dry run would have removed.
    evicted: u64,
    planned: u64,
    /// What the sweep had freed at the start.
    freed_before: u64,
}

impl<'a> SpaceBudget<'a> {
    pub fn new(
        pass: &'a Pass<'a>,
        generator: Option<&'a dyn Generator>,
        volumes: &'a Volumes<'a>,
        counted: u64,
        newest_clone: Option<PathBuf>,
    ) -> SpaceBudget<'a> {
        let freed_before = pass.reporter.freed();
        volumes.credit(pass.root, freed_before);
        SpaceBudget {
            pass,
            generator,
            volumes,
            limit: pass.scope.settings.space_budget(pass.scope.spec),
            counted,
            shortfall: volumes.shortfall(pass.root),
            newest_clone,
            evicted: 0,
            planned: 0,
            freed_before,
        }
    }

    fn over_limit(&self) -> u64 {
        let remaining = self.counted.saturating_sub(self.evicted + self.planned);
        self.limit
            .map_or(0, |limit| remaining.saturating_sub(limit))
    }

    /// What was really freed. It differs from what was counted where files have hard links, or the
    /// size of a clone was not known.
    fn freed(&self) -> u64 {
        self.pass.reporter.freed() - self.freed_before
    }

    fn excess(&self) -> u64 {
        let shortfall = self.shortfall.saturating_sub(self.freed() + self.planned);
        self.over_limit().max(shortfall)
    }

    pub fn is_over(&self) -> bool {
        // From a work root, things go only for their age.
        self.pass.scope.spec.role != Role::Work
            && self.excess() > 0
            && !self.pass.agenda.is_cancelled()
    }

    /// Removes candidates in their order until enough have gone, and tells `gone` of each.
    pub fn enforce(&mut self, candidates: Vec<Candidate>, mut gone: impl FnMut(&Path)) {
        let (mut candidates, mut batch) = (candidates.into_iter().peekable(), Batch::default());
        while self.is_over() && candidates.peek().is_some() {
            while batch.bytes < self.excess()
                && !batch.is_full()
                && !self.pass.agenda.is_cancelled()
                && let Some(candidate) = candidates.next()
            {
                self.evict(&candidate, &mut batch);
            }
            for (act, applied) in batch.remove(self.pass) {
                self.count(applied, act.action.bytes);
                if applied == Applied::Done {
                    gone(&act.path);
                }
            }
        }
    }

    /// A log goes at once, and an entry of a cache joins the batch.
    fn evict(&mut self, candidate: &Candidate, batch: &mut Batch) {
        let (pass, Candidate { path, bytes, .. }) = (self.pass, candidate);
        if self.is_working_set(candidate) {
            let why = "is the clone that was used last";
            return pass.reporter.left_alone(path, why);
        }
        let action = Action::new(ActionKind::Eviction, *bytes, self.why());
        let _ = tree::reach(pass, path, |entry, stat, policy| {
            if pass.scope.is_output() {
                let applied = output::expire(&pass.output(), entry, stat, policy, action);
                self.count(applied, *bytes);
                if applied == Applied::Done {
                    self.evicted += emptied::mark_parent(pass, path);
                }
            } else if policy.is_unit() {
                let eviction = Eviction {
                    unused_since: Time::now(),
                    is_ordered: false,
                    action,
                };
                let proposed = if_idle(pass, self.generator, entry, stat, &policy, eviction);
                if let Some(removal) = removal::or_report(pass, path, stat, proposed) {
                    batch.push(removal);
                }
            }
        });
    }

    /// The next request would only fetch this clone again, so `MIN_FREE` gains nothing by its loss.
    /// A budget still takes it: that guards a `sizeLimit`, beyond which the pod is evicted.
    fn is_working_set(&self, candidate: &Candidate) -> bool {
        let scope = self.pass.scope;
        self.over_limit() == 0
            && self.newest_clone.as_ref() == Some(&candidate.path)
            && candidate.last_used > scope.cutoff(scope.settings.cache_idle_after)
    }

    fn count(&mut self, applied: Applied, bytes: u64) {
        match applied {
            Applied::Done => self.evicted += bytes,
            Applied::Planned => self.planned += bytes,
            Applied::Outdated | Applied::Failed => {}
        }
    }

    fn exceeded_limit(&self) -> Option<u64> {
        if self.over_limit() > 0 {
            self.limit
        } else {
            None
        }
    }

    fn why(&self) -> String {
        let (which, of) = if self.pass.scope.is_output() {
            ("the oldest closed log", "directory")
        } else {
            ("least recently used", "cache")
        };
        match self.exceeded_limit() {
            Some(limit) => format!("{which}, with the {of} over {}", display::size(limit)),
            None => format!("{which}, with the volume below MIN_FREE"),
        }
    }

    /// Reports a budget that could not be met. Returns the counted size of what has gone.
    pub fn finish(self) -> u64 {
        let pass = self.pass;
        self.volumes.credit(pass.root, self.freed());
        if let Some(limit) = self.exceeded_limit() {
            let [size, limit] = [limit + self.over_limit(), limit].map(display::size);
            let over = |why| {
                let why = format!("{size} is over the budget of {limit}: {why}");
                Error::new(Reason::OverBudget, why)
            };
            let error = if pass.scope.is_output() {
                let cure =
                    "raise TAILBOUND_OUTPUT_MAX_BYTES, or have the generator remove its data";
                over("what is left is data, the newest log, or logs that are open or kept")
                    .with_cure(cure)
            } else if git::may_be_repository(pass.dir) {
                over("it is one git repository, and no part of it can go alone")
            } else {
                over("what is left is in use, was used too lately, or is kept by a rule")
            };
            pass.reporter.error(Path::new(""), error);
        }
        if self.evicted > 0 {
            pass.root.state.locked().evicted_at = Some(Instant::now());
        }
        self.evicted
    }
}
