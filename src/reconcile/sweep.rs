//! A full pass over a root: the duties of each entry, then removals, then the budget.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::argocd::charts;
use super::context::Context;
use super::eviction::{self, Budget};
use super::inventory::{Listing, Page, Usage};
use super::plan::Applied;
use super::removal::{Batch, Removal};
use super::root::Open;
use super::stale::{self, Newest};
use super::tree::{self, Tree, Visitor};
use super::{argocd, event, git, output, processes, units};
use crate::config::{Policy, Role};
use crate::error::Error;
use crate::report::Contents;
use crate::sys::{Dir, Entry, Stat, Step, Walk};

/// Before its first eviction, a daemon listens this long for what is being read.
const LISTEN: Duration = Duration::from_secs(1);

pub fn root(cx: &Context, open: &Open) -> Contents {
    let root = &open.dir;
    git::forget_removed(cx, root);
    argocd::begin(cx, root);
    let mut pass = Pass::new(cx, root, Page::default());
    if open.listable {
        pass.walk();
    }
    let (mut listing, mut unmeasured) = (pass.listing, pass.unmeasured);
    let (mut page, total) = (Some(pass.page), pass.total);
    let mut budget = Budget::new(cx, root, total.allocated.saturating_sub(total.excess));
    if budget.is_over() && !cx.root.spec.has_clones() {
        let listen = LISTEN.min(cx.settings.cache_idle_after);
        cx.scheduler.pause(cx.root.reads.until_heard_for(listen));
    }
    while let Some((mut candidates, next)) = page.take().map(Page::turn) {
        // The newest log stays: its writer may be opening it anew for each line.
        if cx.is_output() && next.is_none() {
            candidates.pop();
        }
        budget.enforce(candidates, |path| {
            listing.remove(path);
            unmeasured.remove(path);
        });
        page = next.filter(|_| budget.is_over()).map(|next| {
            let mut pass = Pass::new(cx, root, next);
            pass.walk();
            pass.page
        });
    }
    let freed = budget.finish();
    argocd::end(cx, root, unmeasured.len());
    processes::reconcile(cx, root);
    listing.into_contents(cx.root, total.allocated.saturating_sub(freed))
}

/// One walk over a root.
struct Pass<'a> {
    cx: &'a Context<'a>,
    root: &'a Dir,
    /// The root is one git repository, and no part of it can go alone.
    is_repository: bool,
    /// Units that are old enough to go. They are walked and counted only if they stay.
    old: Batch,
    newest: Newest,
    total: Usage,
    /// The part of `total` that went for its age once it had been counted.
    expired: u64,
    /// Sealed clones that were never seen open.
    unmeasured: HashSet<PathBuf>,
    page: Page,
    listing: Listing,
}

impl<'a> Pass<'a> {
    fn new(cx: &'a Context<'a>, root: &'a Dir, page: Page) -> Pass<'a> {
        Pass {
            cx,
            root,
            is_repository: cx.root.spec.role == Role::Cache && git::is_repository(root),
            old: Batch::default(),
            newest: Newest::default(),
            total: Usage::default(),
            expired: 0,
            unmeasured: HashSet::new(),
            page,
            listing: Listing::default(),
        }
    }

    fn walk(&mut self) {
        let (cx, root) = (self.cx, self.root);
        let mut walk = Walk::inside(root);
        while let Some(step) = walk.step().filter(|_| !cx.is_cancelled()) {
            match step {
                Step::Entry(stat) if !tree::is_passed_over(cx, root, walk.entry(), &stat) => {
                    let policy = units::policy(cx, walk.path(), stat.is_dir());
                    let usage = match policy.is_unit() {
                        true => self.unit(walk.entry(), &stat, policy).unwrap_or_default(),
                        false => self.tree(walk.entry(), &stat, policy),
                    };
                    self.total.add(usage);
                }
                Step::Failed(error) => {
                    cx.failed(walk.path(), Error::io("list the directory", &error));
                }
                Step::Entry(_) | Step::Left => {}
            }
        }
        self.remove_old();
        for removal in std::mem::take(&mut self.newest).inspect_others(cx, root) {
            // It has been counted, and is counted again if it stays.
            self.expired += removal.action.bytes;
            self.old.push(removal);
        }
        while !self.old.is_empty() {
            self.remove_old();
        }
        if cx.is_output() {
            let staying = self
                .total
                .allocated
                .saturating_sub(self.total.excess + self.expired);
            output::end_walk(&cx.output(root), staying);
        }
        event::await_retries(cx, root);
        self.total.allocated = self.total.allocated.saturating_sub(self.expired);
    }

    fn tree(&mut self, entry: Entry, stat: &Stat, policy: Policy) -> Usage {
        let (cx, root, visitor) = (self.cx, self.root, self);
        Tree { cx, root, visitor }.walk(entry, stat, policy)
    }

    /// The duties inside a unit, and its size and last use.
    fn measure(&mut self, entry: Entry, stat: &Stat, policy: Policy) -> Usage {
        let cx = self.cx;
        let mut usage = match policy.clone {
            true => argocd::reconcile(cx, entry, stat, || self.tree(entry, stat, policy)),
            false => self.tree(entry, stat, policy),
        };
        if policy.clone && usage.partial {
            self.unmeasured.insert(entry.path.into());
        }
        usage.last_used = usage.last_used.max(cx.root.reads.last(entry.path));
        usage
    }

    fn count(&mut self, path: &Path, usage: &Usage) {
        if self.cx.root.spec.role == Role::Cache && !usage.divided && !self.is_repository {
            self.listing.offer(path, usage);
            if self.cx.settings.evicts_from(&self.cx.root.spec) {
                self.page.offer(path, usage.last_used, usage.allocated);
            }
        }
    }

    fn set_aside(&mut self, removal: Removal) -> Usage {
        self.old.push(removal);
        if self.old.is_full() {
            self.remove_old();
        }
        Usage::default()
    }

    fn remove_old(&mut self) {
        let mut staying: Vec<PathBuf> = Vec::new();
        for (Removal { path, action, .. }, applied) in self.old.remove(self.cx, self.root) {
            match applied {
                Applied::Done => _ = self.unmeasured.remove(&path),
                Applied::Planned => {
                    self.total.allocated += action.bytes;
                    self.total.excess += action.bytes;
                }
                Applied::Outdated => staying.push(path),
            }
        }
        for path in staying {
            let _ = tree::reach(self.cx, self.root, &path, |entry, stat, policy| {
                let usage = self.measure(entry, stat, policy);
                self.count(&path, &usage);
                self.total.add(usage);
            });
        }
    }
}

impl Visitor for Pass<'_> {
    fn unit(&mut self, entry: Entry, stat: &Stat, policy: Policy) -> Option<Usage> {
        let (cx, is_cache) = (self.cx, self.cx.root.spec.role == Role::Cache);
        if charts::is_chart(cx, stat, &policy) && charts::reconcile(cx, entry, stat) {
            return Some(Usage::default());
        }
        // A repair makes a tree young, so its age is looked at first.
        let old = match policy.keep_newest {
            Some(rule) => {
                self.newest.consider(rule, entry, stat, policy);
                return Some(self.measure(entry, stat, policy));
            }
            None if policy.clone => argocd::if_unfit(cx, entry, stat, policy),
            None if is_cache => None,
            None => stale::inspect(cx, entry, stat, policy),
        };
        if let Some(removal) = old {
            return Some(self.set_aside(removal));
        }
        let usage = self.measure(entry, stat, policy);
        if is_cache
            && !self.is_repository
            && let Some(removal) = eviction::if_unused(cx, entry, stat, policy, &usage)
        {
            return Some(self.set_aside(removal));
        }
        self.count(entry.path, &usage);
        Some(usage)
    }

    fn output(&mut self, entry: Entry, stat: &Stat, policy: Policy, usage: &Usage) {
        if !output::may_expire(&self.cx.output(self.root), entry, policy) {
            return;
        }
        match output::expire_if_old(&self.cx.output(self.root), entry, stat, policy) {
            super::Applied::Outdated | super::Applied::Failed => {
                (self.page).offer(entry.path, stat.modified, usage.allocated - usage.excess);
            }
            super::Applied::Planned => self.total.excess += usage.allocated - usage.excess,
            super::Applied::Done => self.expired += usage.allocated,
        }
    }
}
