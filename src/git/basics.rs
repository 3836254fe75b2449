//! The files without which a directory is no clone at all.
//!
//! Only their presence and form are checked. Damage to objects, refs or the index does not show here.

use std::ffi::CStr;
use std::io::ErrorKind;

use super::{is_object_id, origin_in, read_small};
use crate::sys::Dir;

/// A clone that is still being made lacks each of these in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lack {
    GitDir,
    /// It is missing, empty, or names neither a ref nor a commit.
    Head,
    Objects,
    Refs,
    Origin,
}

impl Lack {
    pub fn description(self) -> &'static str {
        match self {
            Lack::GitDir => "a clone without .git",
            Lack::Head => "a clone without a HEAD",
            Lack::Origin => "a clone without an origin",
            Lack::Objects => "a clone without objects",
            Lack::Refs => "a clone without refs",
        }
    }
}

/// The first thing that a git directory lacks. `None` if nothing, and also if that cannot be told.
/// Git itself can do without an origin, so that comes last.
pub fn lack_in(git_dir: &Dir) -> Option<Lack> {
    let content = |name| match read_small(git_dir, name) {
        Err(error) if error.kind() == ErrorKind::NotFound => Some(Vec::new()),
        read => read.ok(),
    };
    if !is_head(&content(c"HEAD")?) {
        Some(Lack::Head)
    } else if is_missing(git_dir, c"objects") {
        Some(Lack::Objects)
    } else if is_missing(git_dir, c"refs") {
        Some(Lack::Refs)
    } else if origin_in(&content(c"config")?).is_none() {
        Some(Lack::Origin)
    } else {
        None
    }
}

fn is_missing(dir: &Dir, name: &CStr) -> bool {
    dir.stat(name)
        .is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// Whether git takes this for the content of a `HEAD`.
fn is_head(content: &[u8]) -> bool {
    match content.strip_prefix(b"ref:") {
        Some(target) => target.trim_ascii_start().starts_with(b"refs/"),
        None => content.get(..40).is_some_and(is_object_id),
    }
}
