//! Tells git's own directories from a user's files that look like them.
//!
//! Where a look fails, each answer is the one that leads to no removal.

use std::path::Path;

use crate::sys::{Dir, Type, if_visible};

fn may_exist(root: &Dir, path: &Path) -> bool {
    !matches!(if_visible(root.stat_below(path)), Ok(None))
}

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
    let mut above = dir.ancestors().skip(1);
    !dir.iter().any(|part| part == ".git") && above.any(|it| may_exist(root, &it.join(".git")))
}

pub fn may_be_repository(dir: &Dir) -> bool {
    let has = |name: &str| may_exist(dir, name.as_ref());
    has(".git") || has("HEAD") && (has("objects") && has("refs") || has("commondir"))
}
