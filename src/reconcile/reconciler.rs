//! What lasts from one pass to the next, and the ways to start a pass.
//!
//! Several threads use it at once. It hands each duty only its own root, so that no duty can reach
//! back up here.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use super::agenda::Agenda;
use super::clock::Clock;
use super::describe::{self, Description};
use super::generator::Generator;
use super::pass::Pass;
use super::processes::{self, Restarts};
use super::reporter::Reporter;
use super::room::{self, Credits, Pressure, Volumes};
use super::root::Root;
use super::scheduler::{Scheduler, Trigger};
use super::scope::Scope;
use super::{event, setup, sweep, units};
use crate::archive::Archive;
use crate::config::{Role, RootSpec, Settings};
use crate::error::{Error, Reason, Result};
use crate::report::shims::ShimReport;
use crate::report::{Contents, Evicted, Outcome, OutcomeKind, Report};
use crate::sys::{self, Dir, Time};
use crate::{display, git};

pub struct Reconciler {
    pub settings: Arc<Settings>,
    pub report: Report,
    pub roots: Vec<Root>,
    /// In the order of the roots.
    generators: Vec<Option<Box<dyn Generator>>>,
    archive: Option<Archive>,
    clock: Clock,
    credits: Credits,
    restarts: Restarts,
}

/// What a pass has before its root is open.
struct Views<'a> {
    scope: Scope<'a>,
    reporter: Reporter<'a>,
    agenda: Agenda<'a>,
}

impl Reconciler {
    /// The last `max_actions` actions are remembered.
    pub fn new(
        settings: Settings,
        max_actions: usize,
        generator_of: fn(&RootSpec) -> Option<Box<dyn Generator>>,
    ) -> Reconciler {
        sys::ignore_lease_breaks();
        let settings = Arc::new(settings);
        let specs = settings.roots.iter().cloned().enumerate();
        Reconciler {
            report: Report::new(settings.clone(), max_actions),
            roots: specs.map(|(index, spec)| Root::new(index, spec)).collect(),
            generators: settings.roots.iter().map(generator_of).collect(),
            archive: settings.archive.as_ref().map(Archive::new),
            clock: Clock::new(),
            credits: Credits::default(),
            restarts: Restarts::default(),
            settings,
        }
    }

    fn views<'a>(
        &'a self,
        root: &Root,
        trigger: Trigger,
        scheduler: &'a dyn Scheduler,
        dry_run: bool,
    ) -> Views<'a> {
        let scope = Scope::new(&self.settings, &self.roots, root.index, &self.clock);
        Views {
            scope,
            reporter: Reporter::new(&self.report, scope, trigger, scheduler, dry_run),
            agenda: Agenda::new(root.index, trigger, scheduler),
        }
    }

    fn pass<'a>(&'a self, views: &'a Views<'a>, dir: &'a Dir) -> Pass<'a> {
        Pass {
            scope: views.scope,
            reporter: &views.reporter,
            agenda: &views.agenda,
            root: views.scope.root(),
            dir,
            archive: self.archive.as_ref(),
        }
    }

    fn generator(&self, root: &Root) -> Option<&dyn Generator> {
        self.generators[root.index].as_deref()
    }

    fn volumes(&self) -> Volumes<'_> {
        Volumes {
            settings: &self.settings,
            roots: &self.roots,
            report: &self.report,
            credits: &self.credits,
        }
    }

    /// A full pass over one root. On a short volume, the roots whose losses cost less go first.
    pub fn sweep(&self, root: &Root, trigger: Trigger, scheduler: &dyn Scheduler) {
        for earlier in self.volumes().first_to_make_room(root) {
            self.sweep_alone(earlier, trigger, scheduler);
        }
        self.sweep_alone(root, trigger, scheduler);
    }

    fn sweep_alone(&self, root: &Root, trigger: Trigger, scheduler: &dyn Scheduler) {
        let began = self.report.sweeping(root.index);
        let views = self.views(root, trigger, scheduler, self.settings.dry_run);
        let mut contents = Contents::default();
        if let Some(open) = setup::open(views.scope, &views.reporter, &views.agenda) {
            let pass = self.pass(&views, &open.dir);
            contents = sweep::root(&pass, self.generator(root), &self.volumes(), open.listable);
            processes::reconcile(views.scope, &views.reporter, &self.restarts);
            self.volumes().report_shortage(root, &views.reporter);
        } else {
            // This sweep renews no watch, and forgets the reads of the entries that it did not see.
            root.reads.record_loss();
        }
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
        let Some(open) = root.current() else {
            return false;
        };
        if root.id_now() != Some(open.dir.id) {
            // The root was moved away, and what is in it is no longer ours.
            scheduler.sweep_soon(root.index);
            return false;
        }
        let views = self.views(root, trigger, scheduler, self.settings.dry_run);
        let (pass, began) = (self.pass(&views, &open.dir), Instant::now());
        event::path(&pass, self.generator(root), path);
        event::await_retries(&pass, self.generator(root));
        // The sweep that handed a file off has kept its findings open until now.
        if trigger == Trigger::Handoff && pass.scope.is_output() {
            let path = root.spec.absolute(path);
            self.report.looked(root.index, &path, began);
        }
        views.reporter.has_acted()
    }

    /// Measures the volume of a root, and says whether that calls for a sweep.
    pub fn pressure(&self, root: &Root) -> Pressure {
        self.volumes().pressure(root)
    }

    /// A file in a cache was read.
    pub fn was_read(&self, root: &Root, path: &Path) {
        if root.reads.is_own(path) {
            return;
        }
        for unit in units::parents(path).chain([path]) {
            let is_dir = unit != path;
            if self.settings.policy(&root.spec, unit, is_dir).is_unit() {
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

    pub fn shim_reported(&self, report: &ShimReport) {
        for generator in self.generators.iter().flatten() {
            generator.shim_reported(report);
        }
    }

    /// Removes the idle cache entries that `name` stands for.
    pub fn evict(&self, name: &str, dry_run: bool, scheduler: &dyn Scheduler) -> Result<Evicted> {
        let (mut actions, dry_run) = (Vec::new(), dry_run || self.settings.dry_run);
        let caches = self.roots.iter().filter(|it| it.spec.role == Role::Cache);
        let caches = Vec::from_iter(caches.filter_map(|root| Some((root, root.current()?))));
        let named = caches.iter().filter(|it| room::has_named(&it.1.dir, name));
        if named.count() > 1 {
            let why = "several caches have an entry of that name: give its whole path";
            return Err(Error::new(Reason::Conflict, why));
        }
        for (root, open) in &caches {
            let views = self.views(root, Trigger::Barrier, scheduler, dry_run);
            let pass = self.pass(&views, &open.dir);
            actions.extend(room::evict_by_name(&pass, self.generator(root), name)?);
        }
        if actions.is_empty() {
            let name = display::name(git::without_credentials(name));
            let why = format!("no cache entry is called {name}: tailbound status lists them");
            return Err(Error::new(Reason::NotFound, why));
        }
        Ok(Evicted { actions, dry_run })
    }

    /// What a path is taken for. Its root must have been swept.
    pub fn describe(
        &self,
        root: &Root,
        path: &Path,
        scheduler: &dyn Scheduler,
    ) -> Result<Description> {
        let Some(open) = root.current() else {
            return Err(Error::new(Reason::NotFound, "its root cannot be opened"));
        };
        let views = self.views(root, Trigger::Sweep, scheduler, true);
        describe::path(&self.pass(&views, &open.dir), path)
    }

    /// Keeps the archive to its size and age.
    pub fn trim_archive(&self) {
        let (Some(archive), Some(settings)) = (&self.archive, &self.settings.archive) else {
            return;
        };
        if self.settings.dry_run {
            return;
        }
        if let Err(error) = archive.trim() {
            let error = Error::io("trim the archive", &error);
            let finding = OutcomeKind::Finding(Error::new(Reason::ArchiveGap, error.message));
            self.report
                .record(Outcome::new(None, settings.dir.clone(), finding));
        }
        self.report.metrics.archive_bytes.set(archive.size() as i64);
    }
}
