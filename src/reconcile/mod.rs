//! Finds what is wrong below the roots, and mends it.
//!
//! A duty inspects and returns a [`plan::Plan`], which one step checks again and applies. The
//! daemon, `once` and `doctor` all come through [`Reconciler`].

mod agenda;
mod apply;
mod argocd;
mod clock;
mod context;
mod decision;
mod describe;
mod event;
mod eviction;
mod file_change;
mod git;
mod idle;
mod inventory;
mod output;
mod permissions;
mod plan;
mod processes;
mod reads;
mod removal;
mod reporter;
mod root;
mod scheduler;
mod scope;
mod setup;
mod shared;
mod space;
mod stale;
mod sweep;
mod trash;
mod tree;
mod units;

use std::path::Path;
use std::time::Instant;

pub use agenda::Agenda;
pub use apply::{Act, Applied, Change, Sink, apply};
use context::Context;
pub use decision::{Decision, Skip};
pub use describe::Description;
pub use file_change::{FileChange, Operation};
pub use output::LOST_LOGS;
pub use processes::ProcVisibility;
pub use reporter::Reporter;
pub use root::Root;
pub use scheduler::{Cost, Scheduler, Trigger, WRITE_DELAY};
pub use scope::Scope;
pub use shared::Reconciler;
pub use space::Pressure;

use crate::config::Role;
use crate::error::{Error, Reason, Result};
use crate::report::shims::CloneResult;
use crate::report::{Contents, Evicted};
use crate::sys::Time;

impl Reconciler {
    /// A full pass over one root.
    pub fn sweep(&self, root: &Root, trigger: Trigger, scheduler: &dyn Scheduler) {
        for earlier in space::first_to_make_room(self, root) {
            self.sweep_alone(earlier, trigger, scheduler);
        }
        self.sweep_alone(root, trigger, scheduler);
    }

    fn sweep_alone(&self, root: &Root, trigger: Trigger, scheduler: &dyn Scheduler) {
        let began = self.report.sweeping(root.index);
        let cx = Context::new(self, root, trigger, scheduler);
        let contents = setup::open(&cx).map_or_else(Contents::default, |open| {
            let contents = sweep::root(&cx, &open);
            space::reconcile(&cx, &open.dir);
            contents
        });
        if !scheduler.is_cancelled() {
            root.files.forget_unseen();
            root.reads.forget_unseen();
            self.report.swept(root.index, began, contents);
        }
    }

    /// A look at one path. Returns whether anything was done.
    pub fn visit(
        &self,
        root: &Root,
        path: &Path,
        trigger: Trigger,
        scheduler: &dyn Scheduler,
    ) -> bool {
        let cx = Context::new(self, root, trigger, scheduler);
        match root.current() {
            Some(open) if root.id_now() == Some(open.dir.id) => {
                let began = Instant::now();
                event::path(&cx, &open.dir, path);
                event::await_retries(&cx, &open.dir);
                // The sweep that handed a file off has kept its findings open until now.
                if trigger == Trigger::Handoff && cx.is_output() {
                    (self.report).looked(root.index, &root.spec.absolute(path), began);
                }
            }
            // It was moved away, and what is in it is no longer ours.
            Some(_) => cx.sweep_soon(),
            None => {}
        }
        cx.has_acted()
    }

    /// Measures the volume of a root, and says whether that calls for a sweep.
    pub fn pressure(&self, root: &Root) -> Pressure {
        space::pressure(self, root)
    }

    /// A file in a cache was read.
    pub fn was_read(&self, root: &Root, path: &Path) {
        if root.clones.is_own_read(path) {
            return;
        }
        let above = path.ancestors().filter(|it| !it.as_os_str().is_empty());
        for (height, unit) in above.enumerate() {
            if self.settings.policy(&root.spec, unit, height > 0).is_unit() {
                root.reads.record(unit, Time::now());
            }
        }
    }

    /// The kernel's queue of reads overflowed, so any entry of a cache may have been read just now.
    pub fn lost_reads(&self) {
        for root in &self.roots {
            root.reads.record_loss();
        }
    }

    /// A shim has sent a report.
    pub fn shim_reported(&self, report: &crate::report::shims::ShimReport) {
        report.clone.iter().for_each(|it| self.shim_ended(it));
    }

    /// A `git` shim tells how a command ended in a clone.
    pub fn shim_ended(&self, result: &CloneResult) {
        (self.roots.iter()).for_each(|root| argocd::shim_ended(root, result));
    }

    /// Removes the idle cache entries that `name` stands for.
    pub fn evict(&self, name: &str, dry_run: bool, scheduler: &dyn Scheduler) -> Result<Evicted> {
        let (mut actions, dry_run) = (Vec::new(), dry_run || self.settings.dry_run);
        let caches = self.roots.iter().filter(|it| it.spec.role == Role::Cache);
        let open = caches.clone().filter_map(Root::current);
        if open.filter(|it| eviction::has_named(&it.dir, name)).count() > 1 {
            let why = "several caches have an entry of that name: give its whole path";
            return Err(Error::new(Reason::Conflict, why));
        }
        for root in caches {
            let cx = Context::with(self, root, Trigger::Barrier, scheduler, dry_run);
            if let Some(open) = root.current() {
                actions.extend(eviction::by_name(&cx, &open.dir, name)?);
            }
        }
        if actions.is_empty() {
            let name = crate::display::name(crate::git::without_credentials(name));
            let why = format!("no cache entry is called {name}: tailbound status lists them");
            return Err(Error::new(Reason::NotFound, why));
        }
        Ok(Evicted { actions, dry_run })
    }

    /// What a path below a root that has been swept is taken for.
    pub fn describe(
        &self,
        root: &Root,
        path: &Path,
        scheduler: &dyn Scheduler,
    ) -> Result<Description> {
        let cx = Context::new(self, root, Trigger::Sweep, scheduler);
        let unread = || Error::new(Reason::NotFound, "its root cannot be opened");
        describe::path(&cx, &root.current().ok_or_else(unread)?.dir, path)
    }
}
