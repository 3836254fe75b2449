//! Finds what is wrong below the roots, and mends it. One file is one duty.
//!
//! The daemon, `once` and `doctor` all come through [`Reconciler`]. A dry run differs in one place,
//! [`context::Context::act`].

mod budget;
mod clock;
mod clones;
mod context;
mod file_state;
mod git;
mod git_users;
mod idle;
mod output;
mod permissions;
mod processes;
mod removal;
mod root;
mod sweep;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clock::Clock;
use context::Context;
pub use processes::ProcVisibility;
pub use root::Root;

use crate::config::Settings;
use crate::report::Report;
use crate::volume::{self, Id};

/// A file that is being written gets this long to be closed, before it is treated as open.
pub const WRITE_DELAY: Duration = Duration::from_millis(25);

/// Why a path is looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// The first sweep, which also looks for what a kill left.
    Start,
    /// A sweep that someone is waiting for.
    Barrier,
    Sweep,
    Event,
    /// Long work that was handed off.
    Handoff,
}

impl Trigger {
    /// Whether a brief hindrance is waited out, instead of coming back later.
    fn is_patient(self) -> bool {
        matches!(self, Trigger::Start | Trigger::Barrier | Trigger::Handoff)
    }
}

/// What the duties need from whoever runs them. Paths are relative to the root.
pub trait Scheduler {
    /// Called often during long work. True asks for it to be given up.
    fn is_cancelled(&self) -> bool;

    /// A directory is about to be listed. True if its changes went unseen until now.
    fn watch(&self, _root: &Root, _path: &Path, _id: Id) -> bool {
        false
    }

    /// Asks for another look.
    fn later(&self, _root: &Root, _path: &Path, _delay: Duration) {}

    /// Offers long work to another thread. False means: do it now.
    fn hand_off(&self, _root: &Root, _path: &Path) -> bool {
        false
    }

    /// Asks for an early sweep.
    fn sweep_soon(&self, _root: &Root) {}
}

pub struct Reconciler {
    pub settings: Arc<Settings>,
    pub report: Report,
    pub roots: Vec<Root>,
    clock: Clock,
    restarts: processes::Restarts,
}

impl Reconciler {
    pub fn new(settings: Settings, max_actions: usize) -> Reconciler {
        volume::ignore_lease_breaks();
        let settings = Arc::new(settings);
        Reconciler {
            report: Report::new(settings.clone(), max_actions),
            roots: settings
                .roots
                .iter()
                .cloned()
                .enumerate()
                .map(|(index, spec)| Root::new(index, spec))
                .collect(),
            clock: Clock::new(),
            restarts: processes::Restarts::default(),
            settings,
        }
    }

    /// A full pass over one root.
    pub fn sweep(&self, root: &Root, trigger: Trigger, scheduler: &dyn Scheduler) {
        let epoch = self.report.sweeping(root.index);
        let cx = Context::new(self, root, trigger, scheduler);
        let allocated = root::open(&cx).map_or(0, |open| sweep::root(&cx, &open));
        if !scheduler.is_cancelled() {
            root.states.forget_unseen();
            self.report.swept(root.index, epoch, allocated);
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
            Some(open) if root.id_now() == Some(open.dir.id) => sweep::path(&cx, &open, path),
            // It was moved away, and what is in it is no longer ours.
            Some(_) => scheduler.sweep_soon(root),
            None => {}
        }
        cx.has_acted()
    }
}
