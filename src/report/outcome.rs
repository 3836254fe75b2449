//! The one type that says what happened to a path.
//!
//! The names of the kinds are part of the log, `/status` and the metrics, so they never change.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// A missing root was made.
    Create,
    /// A sealed root was made readable for the moment that it takes to open it.
    Open,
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
            ActionKind::Create => "create",
            ActionKind::Open => "open",
        }
    }

    /// Whether it makes a file smaller.
    pub fn is_cut(self) -> bool {
        matches!(self, ActionKind::Truncate | ActionKind::Free)
    }

    /// Whether it only gives tailbound its root, and repairs nothing.
    pub fn is_setup(self) -> bool {
        matches!(self, ActionKind::Create | ActionKind::Open)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Action {
    pub kind: ActionKind,
    /// Why it is done.
    pub reason: String,
    /// Dropped from a file, or reclaimed from the volume.
    pub bytes: u64,
}

impl Action {
    pub fn new(kind: ActionKind, bytes: u64, reason: impl Into<String>) -> Action {
        Action {
            kind,
            reason: reason.into(),
            bytes,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OutcomeKind {
    Done(Action),
    /// A dry run would have done it.
    Planned(Action),
    /// Something is wrong, and a person must act.
    Finding(Error),
    /// Worth knowing, and no fault.
    Note(Error),
    /// A note that is logged as a warning. Beyond five a minute, one line counts the rest.
    Warning(Error),
}

#[derive(Clone, Debug)]
pub struct Outcome {
    /// The index of the root whose sweeps raise it. Without one, it lasts while it is repeated.
    pub root: Option<usize>,
    pub path: PathBuf,
    /// The URL of the clone that holds the path, without credentials.
    pub repository: Option<String>,
    /// Tells apart several outcomes of one kind for one path, such as the objects of a manifest.
    pub subject: String,
    pub kind: OutcomeKind,
}

impl Outcome {
    pub fn new(root: Option<usize>, path: PathBuf, kind: OutcomeKind) -> Outcome {
        Outcome {
            root,
            path,
            repository: None,
            subject: String::new(),
            kind,
        }
    }
}
