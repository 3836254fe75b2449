//! Walks one entry and all below it, and hands each to the duties that apply.

use std::path::Path;

use super::context::Context;
use super::inventory::Usage;
use super::output::{self, Looked};
use super::permissions::{self, Repair};
use super::scheduler::Trigger;
use super::{git, trash, units};
use crate::config::{Policy, Unit};
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::sys::{Dir, Entry, Stat, Step, Trash, Type, Walk, journal_of};

/// An event does not wait for a tree larger than this: a sweep takes over.
const MAX_EVENT_ENTRIES: usize = 2000;

/// What a sweep does beside the duties of each entry. An event does nothing more.
pub trait Visitor {
    /// Takes over a unit that lies below the top of a walk.
    fn unit(&mut self, _entry: Entry, _stat: &Stat, _policy: Policy) -> Option<Usage> {
        None
    }

    /// A file of an output directory, once it has been bounded.
    fn output(&mut self, _entry: Entry, _stat: &Stat, _policy: Policy, _usage: &Usage) {}
}

impl Visitor for () {}

pub struct Tree<'a> {
    pub cx: &'a Context<'a>,
    pub root: &'a Dir,
    pub visitor: &'a mut dyn Visitor,
}

impl Tree<'_> {
    pub fn walk(&mut self, top: Entry, stat: &Stat, top_policy: Policy) -> Usage {
        if !stat.is_dir() {
            return self.file(top, stat, top_policy, true);
        }
        let (cx, mut usage) = (self.cx, Usage::default());
        let (mut walk, mut entries) = (Walk::from(top), 0);
        while let Some(step) = walk.step().filter(|_| !cx.is_cancelled()) {
            entries += 1;
            if cx.trigger == Trigger::Event && entries > MAX_EVENT_ENTRIES {
                cx.sweep_soon();
                break;
            }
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
                    if error.reason != Reason::Forbidden || cx.policy(walk.path(), true).repair {
                        cx.failed(walk.path(), error);
                    }
                }
            }
        }
        usage
    }

    fn below(&mut self, walk: &mut Walk, stat: &Stat) -> Result<Usage> {
        let entry = walk.entry();
        if is_passed_over(self.cx, self.root, entry, stat) {
            return Ok(Usage::default());
        }
        let policy = units::policy(self.cx, entry.path, stat.is_dir());
        let taken = (policy.is_unit()).then(|| self.visitor.unit(entry, stat, policy));
        let usage = match taken.flatten() {
            Some(usage) => usage,
            None if stat.is_dir() => self.directory(walk, stat, policy)?,
            None => self.file(entry, stat, policy, false),
        };
        let divided = usage.divided || policy.unit != Unit::No;
        Ok(Usage { divided, ..usage })
    }

    /// Repairs and watches a directory, and has the walk go into it if there is a reason to.
    fn directory(&self, walk: &mut Walk, stat: &Stat, policy: Policy) -> Result<Usage> {
        let (cx, mut usage) = (self.cx, usage_of(stat, true));
        // A writer may count on an output directory, so it stays, and must not cost a log its
        // place.
        usage.excess = usage.allocated * u64::from(cx.is_output());
        let repair = match policy.repair {
            true => permissions::reconcile(cx, walk.entry(), stat),
            false => Repair::NotNeeded,
        };
        if policy.git && git::reconcile(cx, self.root, walk.entry(), stat) {
            return Ok(Usage::default());
        }
        // The watch comes before the listing, so that no new file falls between the two.
        let spec = &cx.root.spec;
        let is_read = || cx.settings.evicts_from(spec) && !spec.has_clones();
        let is_new = (policy.repair || policy.bound || is_read())
            && cx.scheduler.watch(cx.root.index, walk.path(), stat.id);
        let partial = Usage {
            partial: true,
            ..usage
        };
        if cx.trigger == Trigger::Event && !is_new && repair == Repair::NotNeeded {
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

    /// Anything but a directory. Returns how it stands afterwards.
    fn file(&mut self, entry: Entry, stat: &Stat, policy: Policy, is_top: bool) -> Usage {
        let cx = self.cx;
        if let Some(inode) = journal_of(entry.name.to_bytes()).filter(|_| cx.is_output()) {
            output::settle_journal(&cx.output(self.root), entry, stat, inode);
            return Usage::default();
        }
        let restat = || entry.dir.stat(entry.name).ok();
        let stat = match policy
            .repair
            .then(|| permissions::reconcile(cx, entry, stat))
        {
            Some(Repair::Made) => restat(),
            Some(Repair::Outstanding) if stat.mode & 0o400 == 0 => return usage_of(stat, is_top),
            _ => Some(*stat),
        };
        let Some(stat) = stat.filter(|stat| stat.kind == Type::File) else {
            return stat.map_or_else(Usage::default, |stat| usage_of(&stat, is_top));
        };
        if policy.git && git::reconcile(cx, self.root, entry, &stat) {
            return Usage::default();
        }
        if !policy.bound {
            if cx.is_output() {
                cx.left_alone(entry.path, "matches no glob of INCLUDE");
            }
            return usage_of(&stat, is_top);
        }
        let looked = output::reconcile(&cx.output(self.root), entry, &stat, policy);
        let after = match looked {
            Looked::Unchanged => Some(stat),
            Looked::MayHaveChanged | Looked::ToBeCut => restat(),
        };
        after.map_or_else(Usage::default, |stat| {
            let mut usage = usage_of(&stat, is_top);
            if looked == Looked::ToBeCut {
                usage.excess = usage.allocated.saturating_sub(policy.max_bytes as u64);
            }
            self.visitor.output(entry, &stat, policy, &usage);
            usage
        })
    }
}

/// Whether an entry is none of this root's business, or is trash, which is finished here.
pub fn is_passed_over(cx: &Context, root: &Dir, entry: Entry, stat: &Stat) -> bool {
    // Argo CD may have adopted trash, which is then judged as a clone.
    if Trash::is(entry.name, stat) && !cx.policy(entry.path, stat.is_dir()).clone {
        if cx.trigger != Trigger::Event {
            trash::finish(cx, root, entry, stat);
        }
        return true;
    }
    let reason = cx.skip_reason(entry, stat);
    reason.map(|why| cx.left_alone(entry.path, why)).is_some()
}

/// Calls `work` with what is at `path` now, unless that or a directory above is none of this
/// root's business. No walk has come this way, and a path can outlive a rename.
pub fn reach<T>(
    cx: &Context,
    root: &Dir,
    path: &Path,
    work: impl FnOnce(Entry, &Stat, Policy) -> T,
) -> std::io::Result<Result<T, &'static str>> {
    let mut above = path.ancestors().skip(1);
    if above.any(|above| !above.as_os_str().is_empty() && cx.is_skipped(above)) {
        return Ok(Err(
            "lies in a directory that is excluded, or has its own root",
        ));
    }
    if path.iter().any(crate::sys::is_own) && !cx.policy(path, true).clone {
        return Ok(Err("is tailbound's own"));
    }
    root.reach(path, |entry| {
        let stat = entry.dir.stat(entry.name)?;
        Ok(match cx.skip_reason(entry, &stat) {
            Some(why) => Err(why),
            None => Ok(work(entry, &stat, units::policy(cx, path, stat.is_dir()))),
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
