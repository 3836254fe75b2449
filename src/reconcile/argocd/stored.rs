//! Keeps the size, origin and last use of each sealed clone across a restart of the sidecar.
//!
//! The file names every clone, which the root's own mode keeps secret, so it is sealed as they are.

use std::ffi::{CStr, CString};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::memory::State;
use crate::Locked;
use crate::reconcile::context::Context;
use crate::reconcile::git;
use crate::sys::{Dir, Time, read_sealed, write_sealed};

const NAME: &CStr = c".tailbound-clones";
const MAX_BYTES: u64 = 16 << 20;

/// One line of JSON. Times are nanoseconds since 1970.
#[derive(Serialize, Deserialize)]
struct Line {
    name: String,
    inode: u64,
    born: Option<i64>,
    bytes: u64,
    repository: Option<String>,
    used: i64,
    /// Its change time when `used` was noted.
    sealed: i64,
}

/// Reads the file, once. A line that makes no sense, or whose clone is gone, is dropped.
pub fn load(cx: &Context, root: &Dir) {
    let mut stored = cx.root.clones.stored.locked();
    // Reading it takes a change of its mode.
    if stored.is_some() || cx.dry_run {
        return;
    }
    let content = stored.insert(read_sealed(root, NAME, MAX_BYTES).unwrap_or_default());
    let lines = content.split(|&byte| byte == b'\n');
    for line in lines.filter_map(|line| serde_json::from_slice::<Line>(line).ok()) {
        let name = CString::new(line.name.as_str()).unwrap_or_default();
        let is_clone = !line.name.contains('/') && cx.policy(line.name.as_ref(), true).clone;
        let Some(stat) = is_clone.then(|| root.stat(&name).ok()).flatten() else {
            continue;
        };
        if (stat.id.ino, stat.born) != (line.inode, line.born.map(Time)) {
            continue;
        }
        cx.root.clones.with(&name, &stat, |state| {
            // No volume is larger, and sums must not overflow.
            state.allocated = Some(line.bytes.min(1 << 48));
            state.used = Time(line.used);
            state.sealed_at = Time(line.sealed);
        });
        if let Some(url) = line.repository {
            git::name(cx, line.name.as_ref(), &url);
        }
    }
}

/// Writes the file if it has changed. It only spares a measurement, so a failure is no finding.
pub fn save(cx: &Context, root: &Dir) {
    let mut stored = cx.root.clones.stored.locked();
    let Some(stored) = stored.as_mut() else {
        return;
    };
    let states = cx.root.clones.states.locked();
    let lines = states
        .iter()
        .filter_map(|(name, state)| line(cx, name, state));
    let mut lines = Vec::from_iter(lines);
    drop(states);
    lines.sort_unstable();
    let content = lines.concat().into_bytes();
    if content == *stored && (content.is_empty() || root.stat(NAME).is_ok()) {
        return;
    }
    let written = match content.is_empty() {
        true => root.unlink(NAME).or(Ok(())),
        false => write_sealed(root, NAME, &content),
    };
    match written {
        Ok(()) => *stored = content,
        Err(error) => cx.left_alone(Path::new(""), format!("cannot store sizes: {error}")),
    }
}

fn line(cx: &Context, name: &CStr, state: &State) -> Option<String> {
    let name = name.to_str().ok().filter(|_| state.sealed_at > Time(0))?;
    let line = Line {
        name: name.into(),
        inode: state.identity.0,
        born: state.identity.1.map(|it| it.0),
        bytes: state.allocated?,
        repository: cx.root.repository(name.as_ref()),
        used: state.used.0,
        sealed: state.sealed_at.0,
    };
    Some(serde_json::to_string(&line).ok()? + "\n")
}
