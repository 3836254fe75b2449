//! What the working tree is known to be, and what is still owed to make it exactly that commit.
//!
//! The state is written before a checkout changes the tree, and again after each step. So a kill
//! leaves it saying "unknown", which costs one needless cleaning and never a stale render.

use std::collections::BTreeSet;
use std::io;

use serde::{Deserialize, Serialize};

use super::clone::{GitClone, TREE_STATE};
use super::memo::save;
use crate::report::ActionKind;

pub const INDEX: &str = ".git/index";
/// As a path in [`TreeState::stale_submodules`], this stands for all of them.
pub const ALL_SUBMODULES: &str = "";

/// The default, which is also what a missing file reads as, knows nothing of the tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TreeState {
    pub commit: Option<String>,
    /// While `commit` is unknown: the last one that was checked out whole.
    pub previous: Option<String>,
    /// Untracked files of another commit may be left.
    pub needs_clean: bool,
    /// The submodules are still those of another commit.
    pub needs_submodules: bool,
    /// These must be emptied before they are checked out.
    pub stale_submodules: BTreeSet<String>,
    /// The checkout was Argo CD's second try, after a fetch of this very commit.
    pub is_second_try: bool,
    /// When the index was made and last written.
    pub index_times: Option<[i64; 2]>,
}

impl TreeState {
    /// The state while a checkout is under way.
    pub fn changing_from(previous: Option<String>) -> TreeState {
        TreeState {
            previous,
            ..TreeState::default()
        }
    }

    pub fn read(clone: &GitClone) -> TreeState {
        serde_json::from_slice(&clone.read(TREE_STATE)).unwrap_or_default()
    }

    pub fn write(&self, clone: &GitClone) {
        save(clone, TREE_STATE, self);
    }

    /// Whether a commit is checked out, and a render would still see files of another.
    pub fn is_unfinished(&self) -> bool {
        self.commit.is_some() && (self.needs_clean || self.needs_submodules)
    }

    pub fn note_index(&mut self, clone: &GitClone) {
        self.index_times = index_times(clone);
    }

    /// git replaces its index, and never writes into it. It does not verify one either, so an index
    /// that was written into could make a checkout succeed with the wrong files.
    pub fn has_tampered_index(&self, clone: &GitClone) -> bool {
        match (self.index_times, index_times(clone)) {
            (Some([born, written]), Some(now)) => now[0] == born && now[1] != written,
            _ => false,
        }
    }
}

fn index_times(clone: &GitClone) -> Option<[i64; 2]> {
    let index = clone.stat(INDEX).ok()?;
    Some([index.born?.0, index.modified.0])
}

/// Throws away the index and the working tree. `.git` keeps all that git needs to make them again.
pub fn throw_away(clone: &GitClone, reason: &str) -> io::Result<()> {
    let freed = clone.remove(INDEX).and_then(|_| clone.empty(""));
    clone.record(ActionKind::Git, "", reason, freed)
}
