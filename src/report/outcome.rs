//! The one type that says what happened to a path.

use std::path::PathBuf;

use serde::Serialize;

use crate::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Deed {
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

impl Deed {
    /// The values of `repairs_total{kind}`.
    pub const REPAIRS: [Deed; 7] = [
        Deed::Permissions,
        Deed::Stale,
        Deed::Git,
        Deed::Eviction,
        Deed::Clone,
        Deed::Restart,
        Deed::Recovery,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Deed::Truncate => "truncate",
            Deed::Free => "free",
            Deed::Permissions => "permissions",
            Deed::Stale => "stale",
            Deed::Git => "git",
            Deed::Eviction => "eviction",
            Deed::Clone => "clone",
            Deed::Restart => "restart",
            Deed::Recovery => "recovery",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Action {
    pub deed: Deed,
    /// Why it is done.
    pub reason: String,
    /// Dropped from a file, or reclaimed from the volume.
    pub bytes: u64,
}

#[derive(Clone, Debug)]
pub enum What {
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
    pub what: What,
}
