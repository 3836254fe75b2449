//! Walks one entry and all below it, and hands each to the duties that apply.
//!
//! This runs for every file of every root, so an entry that needs nothing must cost no more than
//! its `stat`.

use std::path::Path;

use super::output::{self, Looked};
use super::pass::Pass;
use super::permissions::{self, Repair};
use super::room::Usage;
use super::scheduler::Trigger;
use super::{git, removal, units};
use crate::config::{Policy, Unit};
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::sys::{Entry, Stat, Step, Trash, Type, Walk, is_own, journal_of};

/// An event does not wait for a tree larger than this: a sweep takes over.
const MAX_EVENT_ENTRIES: usize = 2000;

/// What a sweep does beside the duties of each entry. An event does nothing more.
pub trait Visitor {
    /// Takes over a unit that lies below the top of a walk.
    fn unit(&mut self, _entry: Entry, _stat: &Stat, _policy: Policy) -> Option<Usage> {
        None
    }

    /// A file of an output root, once it has been bounded. True if it stays but may go for a budget.
    fn log(&mut self, _entry: Entry, _stat: &Stat, _policy: Policy, _usage: &Usage) -> bool {
        false
    }

    /// A directory of an output root. True if it has been removed.
    fn output_directory(&mut self, _entry: Entry, _stat: &Stat) -> bool {
        false
    }
}

impl Visitor for () {}

pub struct Tree<'a> {
    pass: &'a Pass<'a>,
    visitor: &'a mut dyn Visitor,
    /// The size of each directory above the current entry that does not count against the budget
    /// of an output root. One counts once it holds a log that may go, since it can then be emptied.
    uncounted: Vec<u64>,
    /// The sum of those that have come to count.
    counted: u64,
}

impl<'a> Tree<'a> {
    pub fn new(pass: &'a Pass<'a>, visitor: &'a mut dyn Visitor) -> Tree<'a> {
        Tree {
            pass,
            visitor,
            uncounted: Vec::new(),
            counted: 0,
        }
    }

    pub fn walk(mut self, top: Entry, stat: &Stat, top_policy: Policy) -> Usage {
        if !stat.is_dir() {
            return self.file(top, stat, top_policy, true);
        }
        let (pass, mut usage) = (self.pass, Usage::default());
        let (mut walk, mut entries) = (Walk::from(top), 0);
        while !pass.agenda.is_cancelled()
            && let Some(step) = walk.step()
        {
            entries += 1;
            if pass.agenda.trigger == Trigger::Event && entries > MAX_EVENT_ENTRIES {
                pass.agenda.sweep_soon();
                break;
            }
            self.uncounted.truncate(walk.depth());
            let seen = match step {
                Step::Entry(stat) if walk.depth() == 0 => {
                    self.directory(&mut walk, &stat, top_policy)
                }
                Step::Entry(stat) => self.below(&mut walk, &stat),
                Step::Failed(error) => Err(Error::io("read the directory", &error)),
                Step::Left => continue,
            };
            match seen {
                Ok(seen) => usage.add(seen),
                Err(error) => {
                    usage.partial |= error.reason != Reason::NotFound;
                    // Where nothing is repaired, a closed directory is its generator's own affair.
                    let is_repaired = pass.scope.policy(walk.path(), true).repair;
                    if error.reason != Reason::Forbidden || is_repaired {
                        pass.reporter.error(walk.path(), error);
                    }
                }
            }
        }
        usage.excess = usage.excess.saturating_sub(self.counted);
        usage
    }

    fn below(&mut self, walk: &mut Walk, stat: &Stat) -> Result<Usage> {
        let entry = walk.entry();
        if is_passed_over(self.pass, entry, stat) {
            return Ok(Usage::default());
        }
        let policy = units::policy(self.pass.scope, entry.path, stat.is_dir());
        let mut usage = if policy.is_unit()
            && let Some(usage) = self.visitor.unit(entry, stat, policy)
        {
            usage
        } else if stat.is_dir() {
            self.directory(walk, stat, policy)?
        } else {
            self.file(entry, stat, policy, false)
        };
        usage.divided |= policy.unit != Unit::No;
        Ok(usage)
    }

    /// Repairs and watches a directory, and has the walk go into it if there is a reason to.
    fn directory(&mut self, walk: &mut Walk, stat: &Stat, policy: Policy) -> Result<Usage> {
        let (pass, scope, mut usage) = (self.pass, self.pass.scope, usage_of(stat, true));
        if scope.is_output() {
            if self.visitor.output_directory(walk.entry(), stat) {
                return Ok(Usage::default());
            }
            usage.excess = usage.allocated;
            self.uncounted.push(usage.allocated);
        }
        let repair = self.repair(walk.entry(), stat, &policy);
        if policy.git && git::reconcile(pass, walk.entry(), stat) {
            return Ok(Usage::default());
        }
        // The watch comes before the listing, so that no new file falls between the two.
        let hears_reads = || scope.settings.evicts_from(scope.spec) && !scope.spec.has_clones();
        let is_newly_watched = (policy.repair || policy.bound || hears_reads())
            && pass.agenda.watch(walk.path(), stat.id);
        let partial = Usage {
            partial: true,
            ..usage
        };
        let is_event = pass.agenda.trigger == Trigger::Event;
        if is_event && !is_newly_watched && repair == Repair::NotNeeded {
            return Ok(partial);
        }
        match walk.enter(stat).context("open the directory") {
            Ok(_) => Ok(usage),
            Err(error) if error.reason == Reason::Forbidden && repair == Repair::Outstanding => {
                Ok(partial)
            }
            Err(error) => Err(permissions::explain(error, stat)),
        }
    }

    fn repair(&self, entry: Entry, stat: &Stat, policy: &Policy) -> Repair {
        if !policy.repair {
            return Repair::NotNeeded;
        }
        permissions::reconcile(self.pass.scope.settings, self.pass.reporter, entry, stat)
    }

    /// Anything but a directory. Returns how it stands afterwards.
    fn file(&mut self, entry: Entry, stat: &Stat, policy: Policy, is_top: bool) -> Usage {
        let pass = self.pass;
        if pass.scope.is_output()
            && let Some(inode) = journal_of(entry.name.to_bytes())
        {
            output::settle_journal(&pass.output(), entry, stat, inode);
            return Usage::default();
        }
        let repaired;
        let stat = match self.repair(entry, stat, &policy) {
            Repair::Made => {
                let Ok(now) = entry.dir.stat(entry.name) else {
                    return Usage::default();
                };
                repaired = now;
                &repaired
            }
            Repair::Outstanding if stat.mode & 0o400 == 0 => return usage_of(stat, is_top),
            Repair::Outstanding | Repair::NotNeeded => stat,
        };
        if stat.kind != Type::File {
            return usage_of(stat, is_top);
        }
        if policy.git && git::reconcile(pass, entry, stat) {
            return Usage::default();
        }
        if policy.bound {
            return self.bound(entry, stat, policy, is_top);
        }
        if pass.scope.is_output() {
            let why = "matches no glob of INCLUDE";
            pass.reporter.left_alone(entry.path, why);
        }
        usage_of(stat, is_top)
    }

    fn bound(&mut self, entry: Entry, stat: &Stat, policy: Policy, is_top: bool) -> Usage {
        let looked = output::reconcile(&self.pass.output(), entry, stat, policy);
        let stat = match looked {
            Looked::Unchanged => Ok(*stat),
            Looked::MayHaveChanged | Looked::ToBeCut => entry.dir.stat(entry.name),
        };
        let Ok(stat) = stat else {
            return Usage::default();
        };
        let mut usage = usage_of(&stat, is_top);
        if looked == Looked::ToBeCut {
            usage.excess = usage.allocated.saturating_sub(policy.max_bytes as u64);
        }
        if self.visitor.log(entry, &stat, policy, &usage) {
            self.counted += self.uncounted.iter_mut().map(std::mem::take).sum::<u64>();
        }
        usage
    }
}

/// Whether an entry does not belong to this root, or is trash, whose removal is finished here.
pub fn is_passed_over(pass: &Pass, entry: Entry, stat: &Stat) -> bool {
    // A generator may have adopted trash, which is then judged as its clone.
    if Trash::is(entry.name, stat) && !pass.scope.policy(entry.path, stat.is_dir()).clone {
        if pass.agenda.trigger != Trigger::Event {
            removal::finish_trash(pass, entry, stat);
        }
        return true;
    }
    let Some(why) = pass.scope.skip_reason(entry, stat) else {
        return false;
    };
    pass.reporter.left_alone(entry.path, why);
    true
}

/// Calls `work` with what is at `path` now. If that, or a directory above it, does not belong to
/// this root, the inner error says why, and completes "it …".
pub fn reach<T>(
    pass: &Pass,
    path: &Path,
    work: impl FnOnce(Entry, &Stat, Policy) -> T,
) -> std::io::Result<Result<T, &'static str>> {
    let scope = pass.scope;
    if units::parents(path).any(|above| scope.is_skipped(above)) {
        let why = "lies in a directory that is excluded, or has its own root";
        return Ok(Err(why));
    }
    if path.iter().any(is_own) && !scope.policy(path, true).clone {
        return Ok(Err("is tailbound's own"));
    }
    pass.dir.reach(path, |entry| {
        let stat = entry.dir.stat(entry.name)?;
        Ok(match scope.skip_reason(entry, &stat) {
            Some(why) => Err(why),
            None => Ok(work(
                entry,
                &stat,
                units::policy(scope, path, stat.is_dir()),
            )),
        })
    })?
}

fn usage_of(stat: &Stat, is_top: bool) -> Usage {
    Usage {
        allocated: stat.share(),
        last_used: units::last_use(stat, is_top, true),
        ..Usage::default()
    }
}
