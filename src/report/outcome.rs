//! The one type that says what happened to a path.

use std::path::PathBuf;

use serde::Serialize;

use crate::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ActionKind {
    /// A closed file was bounded.
    Truncate,
    /// The head of an open file was freed.
    Free,
    Permissions,
    Stale,
    Git,
    Eviction,
    /// A sealed clone was opened.
    Clone,
    Restart,
    /// Work that a kill had cut short was finished.
    Recovery,
}

impl ActionKind {
    /// The values of `repairs_total{kind}`.
    pub const REPAIRS: [ActionKind; 7] = [
        ActionKind::Permissions,
        ActionKind::Stale,
        ActionKind::Git,
        ActionKind::Eviction,
        ActionKind::Clone,
        ActionKind::Restart,
        ActionKind::Recovery,
    ];

    pub fn name(self) -> &'static str {
        match self {
            ActionKind::Truncate => "truncate",
            ActionKind::Free => "free",
            ActionKind::Permissions => "permissions",
            ActionKind::Stale => "stale",
            ActionKind::Git => "git",
            ActionKind::Eviction => "eviction",
            ActionKind::Clone => "clone",
            ActionKind::Restart => "restart",
            ActionKind::Recovery => "recovery",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Action {
    pub kind: ActionKind,
    /// Why it is done.
    pub reason: String,
    /// Dropped from a file, or reclaimed from the volume.
    pub bytes: u64,
}

#[derive(Clone, Debug)]
pub enum OutcomeKind {
    Done(Action),
    /// A dry run would have done it.
    Planned(Action),
    /// Something is wrong, and a person must act.
    Finding(Error),
    /// Worth knowing, and no fault.
    Note(Error),
}

#[derive(Clone, Debug)]
pub struct Outcome {
    /// The index of its root.
    pub root: usize,
    pub path: PathBuf,
    /// Tells apart several outcomes of one kind for one path, such as the objects of a manifest.
    pub subject: String,
    pub kind: OutcomeKind,
}
