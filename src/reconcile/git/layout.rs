//! Tells git's own directories from a user's files that look like them.

use std::path::Path;

use crate::sys::{Dir, Type};

pub fn is_git_dir(root: &Dir, dir: &Path) -> bool {
    let has = |name: &str, kind: Type| {
        root.stat_below(&dir.join(name))
            .is_ok_and(|stat| stat.kind == kind)
    };
    has("HEAD", Type::File)
        && ((has("objects", Type::Dir) && has("refs", Type::Dir)) || has("commondir", Type::File))
}

/// A repository that was committed as a test fixture is a user's files, like all of a working tree.
pub fn is_checked_out(root: &Dir, dir: &Path) -> bool {
    !dir.iter().any(|part| part == ".git")
        && dir
            .ancestors()
            .skip(1)
            .any(|above| root.stat_below(&above.join(".git")).is_ok())
}

pub fn is_repository(dir: &Dir) -> bool {
    dir.stat(c".git").is_ok() || is_git_dir(dir, Path::new(""))
}
