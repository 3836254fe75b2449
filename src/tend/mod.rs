//! Finds what is wrong below the roots, and mends it. One file is one duty.
//!
//! The daemon, `once` and `doctor` all come through [`Tender`]. A dry run differs in one place,
//! [`pass::Pass::act`].

mod budget;
mod clock;
mod clones;
mod git;
mod git_users;
mod idle;
mod memo;
mod output;
mod pass;
mod permissions;
mod processes;
mod removal;
mod root;
mod sweep;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clock::Clock;
use pass::Pass;
pub use processes::Sight;
pub use root::Root;

use crate::config::Settings;
use crate::report::Report;
use crate::volume::{self, Id};

/// A file that is being written gets this long to be closed, before it is treated as open.
pub const WRITE_DELAY: Duration = Duration::from_millis(25);

/// Why a path is looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The first sweep, which also looks for what a kill left.
    Start,
    /// A sweep that someone is waiting for.
    Barrier,
    Sweep,
    Event,
    /// Long work that was handed off.
    Handoff,
}

impl Cause {
    /// Whether a brief hindrance is waited out, instead of coming back later.
    fn is_patient(self) -> bool {
        matches!(self, Cause::Start | Cause::Barrier | Cause::Handoff)
    }
}

/// What the duties need from whoever runs them. Paths are relative to the root.
pub trait Host {
    /// Called often during long work. False asks for it to be given up.
    fn go_on(&self) -> bool;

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

pub struct Tender {
    pub settings: Arc<Settings>,
    pub report: Report,
    pub roots: Vec<Root>,
    clock: Clock,
    restarts: processes::Restarts,
}

impl Tender {
    pub fn new(settings: Settings, max_actions: usize) -> Tender {
        volume::ignore_lease_breaks();
        let settings = Arc::new(settings);
        Tender {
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
    pub fn sweep(&self, root: &Root, cause: Cause, host: &dyn Host) {
        let epoch = self.report.sweeping(root.index);
        let pass = Pass::new(self, root, cause, host);
        let allocated = root::open(&pass).map_or(0, |open| sweep::root(&pass, &open));
        if host.go_on() {
            root.memos.forget_unseen();
            self.report.swept(root.index, epoch, allocated);
        }
    }

    /// A look at one path. Returns whether anything was done.
    pub fn visit(&self, root: &Root, path: &Path, cause: Cause, host: &dyn Host) -> bool {
        let pass = Pass::new(self, root, cause, host);
        match root.current() {
            Some(open) if root.id_now() == Some(open.dir.id) => sweep::path(&pass, &open, path),
            // It was moved away, and what is in it is no longer ours.
            Some(_) => host.sweep_soon(root),
            None => {}
        }
        pass.has_acted()
    }
}
