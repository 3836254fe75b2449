//! What `/status`, `once --json` and `doctor` say, as types. Paths are escaped for display.
//!
//! A client may be of another release than the daemon, so missing keys have defaults.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::outcome::{Action, ActionKind};
use crate::config::{Effective, Role};
use crate::display;
use crate::error::Reason;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub findings: Vec<Finding>,
    pub unlisted_findings: usize,
    pub notes: Vec<Finding>,
    pub actions: Vec<ActionRecord>,
    pub planned: Vec<ActionRecord>,
    pub unlisted_planned: usize,
    /// What it took to reach the roots, or would take.
    pub setup: Vec<ActionRecord>,
    pub directories: Vec<Directory>,
    pub dry_run: bool,
    /// Only a daemon says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<bool>,
    pub settings: BTreeMap<String, Effective>,
    pub warnings: Vec<String>,
    /// What the relative paths of the settings start from. It is not escaped.
    pub cwd: String,
}

impl Status {
    pub fn has_findings(&self) -> bool {
        !self.findings.is_empty()
    }
}

/// A finding or a note.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub code: u16,
    pub reason: Reason,
    pub message: String,
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    pub cure: String,
    pub since: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ActionRecord {
    pub action: ActionKind,
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    pub reason: String,
    pub bytes: u64,
    pub time: String,
}

impl ActionRecord {
    pub fn new(
        action: &Action,
        path: String,
        repository: Option<String>,
        time: SystemTime,
    ) -> Self {
        ActionRecord {
            action: action.kind,
            path,
            repository,
            reason: action.reason.clone(),
            bytes: action.bytes,
            time: display::time(time),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Directory {
    pub path: String,
    pub role: Role,
    /// Allocated below it.
    pub bytes: u64,
    #[serde(default)]
    pub volume_free_bytes: u64,
    #[serde(default)]
    pub volume_size_bytes: u64,
    /// The largest entries of a cache.
    #[serde(default)]
    pub entries: Vec<CacheEntry>,
    #[serde(default)]
    pub unlisted_entries: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CacheEntry {
    /// Its path from the root.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    pub bytes: u64,
    pub last_used: String,
}

/// The answer to `/evict`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Evicted {
    pub actions: Vec<ActionRecord>,
    pub dry_run: bool,
}

/// What a sweep counted below a root.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    pub bytes: u64,
    pub entries: Vec<CacheEntry>,
    pub unlisted_entries: usize,
}
