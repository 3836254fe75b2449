//! A full pass over a root: the duties of each entry, then removals for age, then the budget.
//!
//! One walk remembers only the oldest entries, so that memory has a ceiling. If removing those is
//! not enough, the root is walked again.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::apply::{Act, Applied};
use super::generator::Generator;
use super::pass::Pass;
use super::removal::{Batch, Removal};
use super::room::{LargestEntries, Page, SpaceBudget, Usage, Volumes, emptied, longest_run};
use super::stale::{self, Newest};
use super::tree::{self, Tree, Visitor};
use super::{event, git, output, units};
use crate::Locked;
use crate::config::{Policy, Role};
use crate::error::Error;
use crate::report::Contents;
use crate::sys::{Entry, Stat, Step, Time, Type, Walk};

/// Before its first eviction, a daemon listens this long for what is being read.
const LISTEN: Duration = Duration::from_secs(1);

pub fn root(
    pass: &Pass,
    generator: Option<&dyn Generator>,
    volumes: &Volumes,
    is_listable: bool,
) -> Contents {
    let settings = pass.scope.settings;
    pass.root.repositories.forget_removed(pass.dir);
    if let Some(generator) = generator {
        generator.begin_sweep(pass);
    }
    let mut sweep = Sweep::new(pass, generator, Page::default());
    // Only a preset or a rule with a `root` knows that its names are those of single runs.
    if volumes.shortfall(pass.root) > 0 && !pass.scope.spec.is_plain() {
        sweep.longest_run = longest_run(pass);
    }
    if is_listable {
        sweep.walk();
    }
    let (mut listing, total) = (sweep.listing, sweep.total);
    let counted = total.allocated.saturating_sub(total.excess);
    let newest_clone = sweep.newest_clone.map(|(_, path)| path);
    let mut budget = SpaceBudget::new(pass, generator, volumes, counted, newest_clone);
    if budget.is_over() && generator.is_none() {
        let listen = LISTEN.min(settings.cache_idle_after);
        pass.agenda.pause(pass.root.reads.until_heard_for(listen));
    }
    let mut page = sweep.page;
    loop {
        let (mut candidates, next) = page.turn();
        // The newest log stays: its writer may be opening it anew for each line.
        if pass.scope.is_output() && next.is_none() {
            candidates.pop();
        }
        budget.enforce(candidates, |path| listing.remove(path));
        let Some(next) = next else { break };
        if !budget.is_over() {
            break;
        }
        let mut again = Sweep::new(pass, generator, next);
        again.walk();
        page = again.page;
    }
    let evicted = budget.finish();
    if let Some(generator) = generator {
        generator.end_sweep(pass);
    }
    // In a preset's root, what no rule names is someone else's.
    let own = if pass.scope.spec.is_plain() {
        total.allocated
    } else {
        sweep.in_units
    };
    pass.root.state.locked().own_bytes = own.saturating_sub(evicted);
    listing.into_contents(pass.root, total.allocated.saturating_sub(evicted))
}

/// One walk over a root.
struct Sweep<'a> {
    pass: &'a Pass<'a>,
    generator: Option<&'a dyn Generator>,
    /// The root is one git repository, and no part of it can go alone.
    is_repository: bool,
    /// Set while the volume is short. See [`stale::if_unchanged`].
    longest_run: Option<Duration>,
    /// Units that are old enough to go. They are walked and counted only if they stay.
    old: Batch,
    newest: Newest,
    newest_clone: Option<(Time, PathBuf)>,
    total: Usage,
    /// The part of `total` that lies in units.
    in_units: u64,
    /// The part of `total` that went for its age once it had been counted.
    expired: u64,
    page: Page,
    listing: LargestEntries,
}

impl<'a> Sweep<'a> {
    fn new(pass: &'a Pass<'a>, generator: Option<&'a dyn Generator>, page: Page) -> Sweep<'a> {
        Sweep {
            pass,
            generator,
            is_repository: pass.scope.spec.role == Role::Cache && git::may_be_repository(pass.dir),
            longest_run: None,
            old: Batch::default(),
            newest: Newest::default(),
            newest_clone: None,
            total: Usage::default(),
            in_units: 0,
            expired: 0,
            page,
            listing: LargestEntries::default(),
        }
    }

    fn walk(&mut self) {
        let pass = self.pass;
        let mut walk = Walk::inside(pass.dir);
        while !pass.agenda.is_cancelled()
            && let Some(step) = walk.step()
        {
            match step {
                Step::Entry(stat) if !tree::is_passed_over(pass, walk.entry(), &stat) => {
                    let policy = units::policy(pass.scope, walk.path(), stat.is_dir());
                    let usage = if policy.is_unit() {
                        self.unit(walk.entry(), &stat, policy).unwrap_or_default()
                    } else {
                        Tree::new(pass, self).walk(walk.entry(), &stat, policy)
                    };
                    self.total.add(usage);
                }
                Step::Failed(error) => {
                    let error = Error::io("list the directory", &error);
                    pass.reporter.error(walk.path(), error);
                }
                Step::Entry(_) | Step::Left => {}
            }
        }
        while !self.old.is_empty() {
            self.remove_old();
        }
        self.total.allocated = self.total.allocated.saturating_sub(self.expired);
        if pass.scope.is_output() {
            let staying = self.total.allocated.saturating_sub(self.total.excess);
            output::end_walk(&pass.output(), staying);
        }
        event::await_retries(pass, self.generator);
    }

    /// Does the duties inside a unit, and returns its size and last use.
    fn measure(&mut self, entry: Entry, stat: &Stat, policy: Policy) -> Usage {
        let (pass, generator) = (self.pass, self.generator);
        let mut walk = || Tree::new(pass, self).walk(entry, stat, policy);
        let mut usage = match generator {
            Some(generator) if policy.clone => generator.measure(pass, entry, stat, &mut walk),
            _ => walk(),
        };
        usage.last_used = usage.last_used.max(pass.root.reads.last_heard(entry.path));
        usage
    }

    /// A unit stays for now, and may yet go to make room.
    fn count(&mut self, path: &Path, policy: &Policy, usage: &Usage) {
        let scope = self.pass.scope;
        self.in_units += usage.allocated;
        if scope.spec.role != Role::Cache || usage.divided || self.is_repository {
            return;
        }
        self.listing.offer(path, usage);
        if scope.settings.evicts_from(scope.spec) {
            self.page.offer(path, usage.last_used, usage.allocated);
        }
        let newest = self.newest_clone.as_ref();
        if policy.clone && newest.is_none_or(|(used, _)| *used < usage.last_used) {
            self.newest_clone = Some((usage.last_used, path.into()));
        }
    }

    fn set_aside(&mut self, removal: Act<Removal>) -> Usage {
        self.old.push(removal);
        if self.old.is_full() {
            self.remove_old();
        }
        Usage::default()
    }

    fn remove_old(&mut self) {
        for (act, applied) in self.old.remove(self.pass) {
            match applied {
                Applied::Done => {}
                Applied::Planned => {
                    self.total.allocated += act.action.bytes;
                    self.total.excess += act.action.bytes;
                }
                Applied::Outdated | Applied::Failed => {
                    let _ = tree::reach(self.pass, &act.path, |entry, stat, policy| {
                        let usage = self.measure(entry, stat, policy);
                        if policy.keep_newest.is_none() {
                            self.count(entry.path, &policy, &usage);
                        }
                        self.total.add(usage);
                    });
                }
            }
        }
    }

    /// A unit of a rule with `keepNewest` is judged only once a newer one has been seen.
    fn unless_newest(&mut self, rule: usize, entry: Entry, stat: &Stat, policy: Policy) -> Usage {
        let (pass, mut usage) = (self.pass, None);
        for path in self.newest.consider(rule, entry, stat) {
            let old = tree::reach(pass, &path, |entry, stat, policy| {
                stale::if_unchanged(pass, entry, stat, &policy, None)
            });
            let Ok(Ok(Some(removal))) = old else { continue };
            if path == entry.path {
                usage = Some(Usage::default());
            } else {
                // It has been counted, and is counted again if it stays.
                self.expired += removal.action.bytes;
            }
            self.set_aside(removal);
        }
        usage.unwrap_or_else(|| self.measure(entry, stat, policy))
    }
}

impl Visitor for Sweep<'_> {
    fn unit(&mut self, entry: Entry, stat: &Stat, policy: Policy) -> Option<Usage> {
        let (pass, generator) = (self.pass, self.generator);
        let is_cache = pass.scope.spec.role == Role::Cache;
        if stat.kind == Type::File
            && generator.is_some_and(|it| it.remove_if_damaged(pass, entry, stat))
        {
            return Some(Usage::default());
        }
        if let Some(rule) = policy.keep_newest {
            return Some(self.unless_newest(rule, entry, stat, policy));
        }
        // A repair makes a tree young, so its age is looked at first.
        let old = match generator {
            Some(generator) if policy.clone => generator.if_broken(pass, entry, stat),
            _ if is_cache => None,
            _ => stale::if_unchanged(pass, entry, stat, &policy, self.longest_run),
        };
        if let Some(removal) = old {
            return Some(self.set_aside(removal));
        }
        let usage = self.measure(entry, stat, policy);
        if is_cache
            && !self.is_repository
            && let Some(removal) = stale::if_unused(pass, generator, entry, stat, &policy, &usage)
        {
            return Some(self.set_aside(removal));
        }
        self.count(entry.path, &policy, &usage);
        Some(usage)
    }

    fn log(&mut self, entry: Entry, stat: &Stat, policy: Policy, usage: &Usage) -> bool {
        let output = self.pass.output();
        if !output::may_expire(&output, entry, policy) {
            return false;
        }
        let staying = usage.allocated - usage.excess;
        match output::expire_if_old(&output, entry, stat, policy) {
            Applied::Outdated | Applied::Failed => {
                self.page.offer(entry.path, stat.modified, staying);
                return true;
            }
            Applied::Planned => self.total.excess += staying,
            Applied::Done => {
                self.expired += usage.allocated;
                emptied::mark_parent(self.pass, entry.path);
            }
        }
        false
    }

    fn output_directory(&mut self, entry: Entry, stat: &Stat) -> bool {
        emptied::remove_if_idle(self.pass, entry, stat)
    }
}
