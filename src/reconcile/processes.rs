//! Processes whose working directory was deleted, and whether processes can be seen at all.
//!
//! Such a process cannot be repaired from outside. It is reported, and is sent SIGTERM only if
//! `RESTART_PROCESSES` names it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use serde::Serialize;

use super::apply::{Act, Change, apply};
use super::reporter::Reporter;
use super::scope::Scope;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::report::{Action, ActionKind, OutcomeKind};
use crate::sys::Process;
use crate::{Locked, display};

const CURE_HIDDEN: &str = "set shareProcessNamespace on the pod, and run tailbound with the \
    generator's uid and gid; or unset TAILBOUND_RESTART_PROCESSES";

/// How much of the pod's other processes can be seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ProcVisibility {
    Shared,
    /// This container has a process namespace of its own.
    OwnNamespace,
    /// There are other processes, but none with this uid and gid.
    OtherUser,
}

impl ProcVisibility {
    pub fn now() -> ProcVisibility {
        let is_ours = |it: &Process| {
            it.short_name()
                .is_ok_and(|name| name.starts_with(b"tailbound"))
        };
        let mut others = Process::others().unwrap_or_default();
        others.retain(|other| !is_ours(other));
        // In a shared namespace PID 1 is the pod's pause process, and at first the only other one.
        if !others.iter().any(|process| process.pid == 1) {
            ProcVisibility::OwnNamespace
        } else if others.len() > 1 && others.iter().all(|process| process.cwd().is_err()) {
            ProcVisibility::OtherUser
        } else {
            ProcVisibility::Shared
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            ProcVisibility::Shared => "processes with this uid and gid can be seen",
            ProcVisibility::OwnNamespace => "other containers' processes cannot be seen",
            ProcVisibility::OtherUser => "no other process runs with this uid and gid",
        }
    }
}

/// When each name of `RESTART_PROCESSES` last got a signal.
#[derive(Default)]
pub struct Restarts(Mutex<HashMap<String, Instant>>);

/// Sends SIGTERM to a process that goes by this name.
struct Restart {
    process: Process,
    name: String,
}

impl Change<&Restarts> for Restart {
    fn recheck(&self, _: &mut &Restarts) -> Result<bool> {
        Ok(self.process.has_deleted_cwd())
    }

    fn perform(&self, restarts: &mut &Restarts) -> Result<Option<u64>> {
        let process = self.process;
        restarts
            .0
            .locked()
            .insert(self.name.clone(), Instant::now());
        let sent = process.terminate(|| process.has_deleted_cwd());
        sent.map(|()| Some(0)).context(format!("signal {process}"))
    }
}

pub fn reconcile(scope: Scope, reporter: &Reporter, mut restarts: &Restarts) {
    let here = Path::new("");
    if scope.root().index == 0 && !scope.settings.restart_processes.is_empty() {
        let visibility = ProcVisibility::now();
        if visibility != ProcVisibility::Shared {
            let why = format!("RESTART_PROCESSES is off: {}", visibility.describe());
            reporter.note(
                here,
                Error::new(Reason::ProcessesHidden, why).with_cure(CURE_HIDDEN),
            );
        }
    }
    let others = Process::others().context("list processes");
    for process in reporter.check(here, others).unwrap_or_default() {
        let Some(path) = deleted_cwd(scope, process) else {
            continue;
        };
        let why = format!(
            "{process} has this deleted directory as its cwd, and so will all that it starts"
        );
        let finding = OutcomeKind::Finding(Error::new(Reason::DeletedCwd, why));
        reporter.record(&path, &process.pid.to_string(), finding);
        if let Some(act) = restart(scope, restarts, process, &path) {
            apply(&act, &mut restarts, reporter);
        }
    }
}

/// The path of its working directory from this root, if that was here and is deleted.
fn deleted_cwd(scope: Scope, process: Process) -> Option<PathBuf> {
    if !process.has_deleted_cwd() {
        return None;
    }
    let cwd = process.cwd().ok()?;
    let cwd = cwd.as_os_str().as_bytes();
    let cwd = Path::new(OsStr::from_bytes(
        cwd.strip_suffix(b" (deleted)").unwrap_or(cwd),
    ));
    // Of nested roots, the innermost reports it.
    let (top, id) = cwd.ancestors().find_map(|above| {
        let id = Some(process.look_at(above).ok()??.id);
        let root = scope.roots().iter().find(|root| root.id() == id)?;
        Some((above, root.id()))
    })?;
    if id != scope.root().id() {
        return None;
    }
    Some(cwd.strip_prefix(top).ok()?.into())
}

fn restart(
    scope: Scope,
    restarts: &Restarts,
    process: Process,
    path: &Path,
) -> Option<Act<Restart>> {
    let names = [process.name(), process.short_name().unwrap_or_default()];
    let names = names.map(|name| display::bytes(&name));
    let mut wanted = scope.settings.restart_processes.iter();
    let name = wanted.find(|wanted| names.contains(wanted))?.clone();
    let last = restarts.0.locked().get(&name).copied();
    let is_too_soon = last.is_some_and(|last| last.elapsed() < scope.settings.restart_interval);
    if scope.is_excluded(path) || is_too_soon {
        return None;
    }
    let why = format!("SIGTERM to {process}, whose cwd was deleted");
    let action = Action::new(ActionKind::Restart, 0, why);
    Some(Act::new(path, action, Restart { process, name }))
}
