//! The three narrow views of one pass, for the duties that have not moved to them yet.
#![allow(dead_code)]

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::agenda::Agenda;
use super::reporter::Reporter;
use super::root::Root;
use super::scheduler::{Cost, Scheduler, Trigger};
use super::scope::Scope;
use super::shared::Reconciler;
use crate::config::{Policy, Settings};
use crate::error::{Error, Result};
use crate::report::OutcomeKind;
use crate::sys::{Entry, Stat, Time};

pub struct Context<'a> {
    pub reconciler: &'a Reconciler,
    pub settings: &'a Settings,
    pub root: &'a Root,
    pub trigger: Trigger,
    pub scheduler: &'a dyn Scheduler,
    pub dry_run: bool,
    pub scope: Scope<'a>,
    pub reporter: Reporter<'a>,
    pub agenda: Agenda<'a>,
}

#[rustfmt::skip]
impl<'a> Context<'a> {
    pub fn new(reconciler: &'a Reconciler, root: &'a Root, trigger: Trigger, scheduler: &'a dyn Scheduler) -> Context<'a> {
        Context::with(reconciler, root, trigger, scheduler, reconciler.settings.dry_run)
    }
    pub fn with(reconciler: &'a Reconciler, root: &'a Root, trigger: Trigger, scheduler: &'a dyn Scheduler, dry_run: bool) -> Context<'a> {
        let settings = &reconciler.settings;
        Context {
            reconciler, settings, root, trigger, scheduler, dry_run,
            scope: Scope::new(settings, &reconciler.roots, root.index, &reconciler.clock),
            reporter: Reporter::new(&reconciler.report, root, trigger, scheduler, dry_run),
            agenda: Agenda::new(root.index, trigger, scheduler),
        }
    }
    pub fn output<'b>(&'b self, root: &'b crate::sys::Dir) -> super::output::Output<'b> {
        super::output::Output { scope: self.scope, reporter: &self.reporter, agenda: &self.agenda, files: &self.root.files, archive: self.reconciler.archive.as_ref(), root }
    }
    pub fn has_acted(&self) -> bool { self.reporter.has_acted() }
    pub fn record(&self, path: &Path, subject: &str, kind: OutcomeKind) { self.reporter.record(path, subject, kind) }
    pub fn finding(&self, path: &Path, error: Error) { self.reporter.finding(path, error) }
    pub fn note(&self, path: &Path, error: Error) { self.reporter.note(path, error) }
    pub fn renew(&self, path: &Path) { self.reporter.renew(path) }
    pub fn left_alone(&self, path: &Path, why: impl std::fmt::Display) { self.reporter.left_alone(path, why) }
    pub fn failed(&self, path: &Path, error: Error) { self.reporter.error(path, error) }
    pub fn check<T>(&self, path: &Path, result: Result<T>) -> Option<T> { self.reporter.check(path, result) }
    pub fn is_cancelled(&self) -> bool { self.agenda.is_cancelled() }
    pub fn later(&self, path: &Path, delay: Duration) { self.agenda.later(path, delay) }
    pub fn hand_off(&self, path: &Path, cost: Cost) -> bool { self.agenda.hand_off(path, cost) }
    pub fn sweep_soon(&self) { self.agenda.sweep_soon() }
    pub fn retry(&self, path: &Path, least_delay: Duration, timeout: Duration) -> bool { self.agenda.retry(path, least_delay, timeout) }
    pub fn next_retries(&self) -> Option<Vec<PathBuf>> { self.agenda.next_retries() }
    pub fn is_output(&self) -> bool { self.scope.is_output() }
    pub fn is_excluded(&self, path: &Path) -> bool { self.scope.is_excluded(path) }
    pub fn policy(&self, path: &Path, is_dir: bool) -> Policy { self.scope.policy(path, is_dir) }
    pub fn is_skipped(&self, path: &Path) -> bool { self.scope.is_skipped(path) }
    pub fn skip_reason(&self, entry: Entry, stat: &Stat) -> Option<&'static str> { self.scope.skip_reason(entry, stat) }
    pub fn cutoff(&self, age: Duration) -> Time { self.scope.cutoff(age) }
}
