//! Keeps the size, origin and last use of each sealed clone across a restart of the sidecar.
//!
//! The file names every clone, which the root's own mode keeps secret, so it is sealed as they are.

use std::ffi::{CStr, CString};
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::memory::{CloneState, Clones};
use crate::Locked;
use crate::reconcile::{Pass, Sink};
use crate::sys::{Time, read_sealed, write_sealed};

const NAME: &CStr = c".tailbound-clones";
const MAX_BYTES: u64 = 16 << 20;
/// We write no longer line, so a longer one is not parsed.
const MAX_LINE: usize = 4096;

/// One line of JSON. Times are nanoseconds since 1970.
#[derive(Serialize, Deserialize)]
struct ListedClone {
    name: String,
    inode: u64,
    born: Option<i64>,
    bytes: u64,
    repository: Option<String>,
    used: i64,
    /// Its change time when `used` was noted.
    sealed: i64,
}

fn hash(content: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(content);
    hasher.finish()
}

/// Reads the file, once. A line that makes no sense, or whose clone is gone, is dropped.
pub fn load(pass: &Pass, clones: &Clones) {
    let mut stored = clones.stored.locked();
    // Reading it takes a change of its mode.
    if stored.is_some() || pass.reporter.is_dry_run() {
        return;
    }
    let content = read_sealed(pass.dir, NAME, MAX_BYTES).unwrap_or_default();
    *stored = Some(hash(&content));
    let lines = content.split(|&byte| byte == b'\n');
    let lines = lines.filter(|line| line.len() <= MAX_LINE);
    for line in lines.filter_map(|line| serde_json::from_slice::<ListedClone>(line).ok()) {
        if line.name.contains('/') || !pass.scope.policy(line.name.as_ref(), true).clone {
            continue;
        }
        let name = CString::new(line.name.as_str()).unwrap_or_default();
        let Ok(stat) = pass.dir.stat(&name) else {
            continue;
        };
        if (stat.id.ino, stat.born) != (line.inode, line.born.map(Time)) {
            continue;
        }
        clones.with(&name, &stat, |state| {
            // No volume is larger, and sums must not overflow.
            state.allocated = Some(line.bytes.min(1 << 48));
            state.used = Time(line.used);
            state.sealed_at = Time(line.sealed);
        });
        if let Some(url) = line.repository {
            pass.root.repositories.name(line.name.as_ref(), &url);
        }
    }
}

/// Writes the file if it has changed. It only spares a measurement, so a failure is no finding.
pub fn save(pass: &Pass, clones: &Clones) {
    let mut stored = clones.stored.locked();
    let Some(stored) = stored.as_mut() else {
        return;
    };
    let states = clones.states.locked();
    let lines = states.iter().map(|(name, state)| line(pass, name, state));
    let content = String::from_iter(lines.flatten());
    drop(states);
    let content = content.as_bytes();
    if hash(content) == *stored && (content.is_empty() || pass.dir.stat(NAME).is_ok()) {
        return;
    }
    let written = if content.is_empty() {
        pass.dir.unlink(NAME).or(Ok(()))
    } else {
        write_sealed(pass.dir, NAME, content)
    };
    match written {
        Ok(()) => *stored = hash(content),
        Err(error) => {
            let why = format!("cannot store sizes: {error}");
            pass.reporter.left_alone(Path::new(""), why);
        }
    }
}

fn line(pass: &Pass, name: &CStr, state: &CloneState) -> Option<String> {
    if state.sealed_at == Time(0) {
        return None;
    }
    let (name, (inode, born)) = (name.to_str().ok()?, state.identity);
    let line = ListedClone {
        name: name.into(),
        inode,
        born: born.map(|it| it.0),
        bytes: state.allocated?,
        repository: pass.root.repositories.url_of(name.as_ref()),
        used: state.used.0,
        sealed: state.sealed_at.0,
    };
    Some(serde_json::to_string(&line).ok()? + "\n")
}
