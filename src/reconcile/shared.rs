//! What lasts from one pass to the next.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::clock::Clock;
use super::root::Root;
use crate::archive::Archive;
use crate::config::Settings;
use crate::error::{Error, Reason};
use crate::report::{Outcome, OutcomeKind, Report};
use crate::sys;

pub struct Reconciler {
    pub settings: Arc<Settings>,
    pub report: Report,
    pub roots: Vec<Root>,
    pub(super) archive: Option<Archive>,
    pub(super) clock: Clock,
    /// When each name of `RESTART_PROCESSES` last got a signal.
    pub(super) restarts: Mutex<HashMap<String, Instant>>,
}

impl Reconciler {
    /// The last `max_actions` actions are remembered.
    pub fn new(settings: Settings, max_actions: usize) -> Reconciler {
        sys::ignore_lease_breaks();
        let settings = Arc::new(settings);
        let specs = settings.roots.iter().cloned().enumerate();
        Reconciler {
            report: Report::new(settings.clone(), max_actions),
            roots: specs.map(|(index, spec)| Root::new(index, spec)).collect(),
            archive: settings.archive.as_ref().map(Archive::new),
            clock: Clock::new(),
            restarts: Mutex::default(),
            settings,
        }
    }

    /// Keeps the archive to its size and age.
    pub fn trim_archive(&self) {
        let archive = self.archive.as_ref().zip(self.settings.archive.as_ref());
        let Some((archive, settings)) = archive.filter(|_| !self.settings.dry_run) else {
            return;
        };
        if let Err(error) = archive.trim() {
            let error = Error::io("trim the archive", &error);
            let finding = OutcomeKind::Finding(Error::new(Reason::ArchiveGap, error.message));
            self.report
                .record(Outcome::new(None, settings.dir.clone(), finding));
        }
        self.report.metrics.archive_bytes.set(archive.size() as i64);
    }
}
