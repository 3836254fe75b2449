//! Processes whose working directory was deleted, and whether processes can be seen at all.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

use serde::Serialize;

use super::context::Context;
use super::plan::Plan;
use crate::error::{Error, ErrorContext, Reason};
use crate::report::{Action, ActionKind, OutcomeKind};
use crate::sys::{Dir, Process, Stat};
use crate::{Locked, display};

const FOR_RESTARTS: &str = "set shareProcessNamespace on the pod, and run tailbound with the \
    generator's uid and gid; or unset TAILBOUND_RESTART_PROCESSES";
const FOR_CWD: &str = "nothing from Argo CD 2.10.1 on; only if an older one fails with \"unable to \
    make loader\", install the shims, or else set shareProcessNamespace";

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
        let is_ours = |process: &Process| {
            process
                .short_name()
                .is_ok_and(|name| name.starts_with(b"tailbound"))
        };
        let others: Vec<Process> = Process::others()
            .unwrap_or_default()
            .into_iter()
            .filter(|other| !is_ours(other))
            .collect();
        // In a shared namespace PID 1 is the pod's pause process, and at first the only other one.
        match (
            others.iter().any(|process| process.pid == 1),
            others.iter().any(|process| process.cwd().is_ok()),
        ) {
            (false, _) => ProcVisibility::OwnNamespace,
            (true, false) if others.len() > 1 => ProcVisibility::OtherUser,
            (true, _) => ProcVisibility::Shared,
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

pub fn reconcile(cx: &Context, root: &Dir) {
    let here = Path::new("");
    note_if_hidden(cx);
    let others = cx
        .check(here, Process::others().context("list processes"))
        .unwrap_or_default();
    for process in others
        .into_iter()
        .filter(|process| process.has_deleted_cwd())
    {
        let Ok(cwd) = process.cwd() else { continue };
        let cwd = cwd.as_os_str().as_bytes();
        let cwd = Path::new(std::ffi::OsStr::from_bytes(
            cwd.strip_suffix(b" (deleted)").unwrap_or(cwd),
        ));
        // Of nested roots, the innermost reports it.
        let top = cwd.ancestors().find_map(|above| {
            let id = Stat::of_path(&process.view(above)).ok()?.id;
            cx.reconciler
                .roots
                .iter()
                .any(|root| root.id() == Some(id))
                .then_some((above, id))
        });
        if let Some((top, _)) = top.filter(|(_, id)| *id == root.id) {
            stranded(cx, process, cwd.strip_prefix(top).unwrap_or(here));
        }
    }
}

/// Only two things need shared processes. The version of Argo CD cannot be seen from here.
fn note_if_hidden(cx: &Context) {
    let (what, cure) = if cx.root.index == 0 && !cx.settings.restart_processes.is_empty() {
        ("RESTART_PROCESSES", FOR_RESTARTS)
    } else if cx.root.spec.has_clones() && !cx.settings.open_clones && !cx.root.clones.has_shims() {
        ("the repair of a cwd in a sealed clone", FOR_CWD)
    } else {
        return;
    };
    let visibility = ProcVisibility::now();
    if visibility != ProcVisibility::Shared {
        let why = format!("{what} is off: {}", visibility.describe());
        let error = Error::new(Reason::ProcessesHidden, why).with_cure(cure);
        cx.note(Path::new(""), error);
    }
}

fn stranded(cx: &Context, process: Process, path: &Path) {
    let why =
        format!("{process} has this deleted directory as its cwd, and so will all that it starts");
    cx.record(
        path,
        &process.pid.to_string(),
        OutcomeKind::Finding(Error::new(Reason::DeletedCwd, why)),
    );

    let names = [process.name(), process.short_name().unwrap_or_default()]
        .map(|name| display::bytes(&name));
    let Some(name) = cx
        .settings
        .restart_processes
        .iter()
        .find(|wanted| names.contains(wanted))
    else {
        return;
    };
    let mut restarts = cx.reconciler.restarts.locked();
    if cx.is_excluded(path)
        || restarts
            .get(name)
            .is_some_and(|last| last.elapsed() < cx.settings.restart_interval)
    {
        return;
    }
    let why = format!("SIGTERM to {process}, whose cwd was deleted");
    let plan = Plan::new(path, Action::new(ActionKind::Restart, 0, why), || {
        restarts.insert(name.clone(), Instant::now());
        let sent = process.terminate(|| process.has_deleted_cwd());
        sent.map(|()| Some(0)).context(format!("signal {process}"))
    });
    cx.check(path, plan.apply(cx));
}
