//! All that a killed git leaves in a git directory, and that its name gives away.
//!
//! The table follows the callers of `hold_lock_file_for_update`, `odb_mkstemp`, `mks_tempfile` and
//! `register_tempfile` in git's source. Three leftovers are missing on purpose, because a user may
//! have made the same name: a pack's `.keep` file, a pack whose index was never written, and the
//! `tXXXXXX` with which `git init` tries the filesystem.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use crate::sys::{Stat, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Debris {
    /// Fails or skips the next command that wants it. git may hold it closed and untouched.
    Lock,
    /// Only takes space. It has a random name, so only a git that is older than it can own it.
    Temporary,
    /// As `Temporary`, but a whole directory: objects that were never moved into place.
    TemporaryDir,
    /// git writes no empty index, and refuses to read one.
    EmptyIndex,
}

impl Debris {
    pub fn description(self) -> &'static str {
        match self {
            Debris::Lock => "a git lock",
            Debris::Temporary => "a temporary file of git",
            Debris::TemporaryDir => "a temporary directory of git",
            Debris::EmptyIndex => "an empty git index",
        }
    }
}

/// `?` is one character and `*` any number of them, within one name. `**` also passes `/`.
/// A newer git may write `NAME~pid.lock` beside `NAME.lock`, which [`debris`] treats alike.
const LOCKS: &[&str] = &[
    "*HEAD.lock",
    "AUTO_MERGE.lock",
    "MERGE_AUTOSTASH.lock",
    "MERGE_MSG.lock",
    "MERGE_RR.lock",
    "config.lock",
    "config.worktree.lock",
    "gc.log.lock",
    "gc.pid",
    "gc.pid.lock",
    "index.lock",
    "index.stash.*.lock",
    "info/sparse-checkout.lock",
    "logs/**.lock",
    "next-index-*.lock",
    "objects/info/alternates.lock",
    "objects/info/commit-graph.lock",
    "objects/info/commit-graphs/commit-graph-chain.lock",
    "objects/loose-object-idx.lock",
    "objects/maintenance.lock",
    "objects/pack/multi-pack-index.d/multi-pack-index-chain.lock",
    "objects/pack/multi-pack-index.lock",
    "objects/schedule.lock",
    "packed-refs.lock",
    // It is made exclusively under a fixed name, so it blocks like a lock.
    "packed-refs.new",
    "rebase-merge/*.lock",
    "refs/**.lock",
    "reftable/*.ref.lock",
    "reftable/tables.list.lock",
    "sequencer/*.lock",
    "shallow.lock",
];

const TEMPORARY: &[&str] = &[
    "index.stash.*",
    "info/refs_??????",
    "lfs/incomplete/*",
    "lfs/tmp/*",
    "objects/??/*.temp",
    "objects/??/*.prev",
    "objects/??/tmp_obj_*",
    "objects/bitmap-ref-tips_??????",
    "objects/bulk_fsync_??????",
    "objects/bundles/tmp_uri_*",
    "objects/info/commit-graphs/tmp_graph_*",
    "objects/info/packs_??????",
    "objects/pack/.tmp-*-pack-*",
    "objects/pack/multi-pack-index.d/tmp_midx_*",
    "objects/pack/pack-*.temp",
    "objects/pack/tmp_bitmap_*",
    "objects/pack/tmp_idx_*",
    "objects/pack/tmp_mtimes_*",
    "objects/pack/tmp_pack_*",
    "objects/pack/tmp_rev_*",
    "objects/tmp_obj_*",
    "reftable/*.temp.??????",
    "shallow_??????",
    "sharedindex_??????",
];

const TEMPORARY_DIRS: &[&str] = &["objects/tmp_objdir-*", "ref_migration.??????"];

/// What the entry at `path` is, if a killed git leaves such a one.
///
/// `path` is relative to the nearest git directory: a submodule's or a worktree's, if it is in one.
pub fn debris(path: &Path, stat: &Stat) -> Option<Debris> {
    classify(path.as_os_str().as_bytes(), stat.kind, stat.size)
}

/// For each first byte of a glob, a bit for each second byte.
static STARTS: LazyLock<[u128; 128]> = LazyLock::new(|| {
    let mut starts = [0; 128];
    for glob in [LOCKS, TEMPORARY, TEMPORARY_DIRS].concat() {
        starts[usize::from(glob.as_bytes()[0])] |= 1 << glob.as_bytes()[1];
    }
    starts
});

/// Rules out nearly every path by its first two bytes, because a sweep asks about every entry. It
/// says nothing of a path that ends in `.lock`, since `*HEAD.lock` starts with a wildcard.
fn has_known_start(starts: &[u128; 128], path: &[u8]) -> bool {
    matches!(path, [a @ ..128, b @ ..128, ..] if starts[usize::from(*a)] >> b & 1 == 1)
}

fn classify(path: &[u8], kind: Type, size: u64) -> Option<Debris> {
    if let Some(locked) = path.strip_suffix(b"~pid.lock") {
        return classify(&[locked, b".lock"].concat(), kind, size);
    }
    if !path.ends_with(b".lock") && !has_known_start(&STARTS, path) {
        return None;
    }
    let is_in = |table: &[&str]| table.iter().any(|glob| matches(glob.as_bytes(), path));
    match kind {
        Type::File if path == b"index" && size == 0 => Some(Debris::EmptyIndex),
        Type::File if is_in(LOCKS) => Some(Debris::Lock),
        Type::File if is_in(TEMPORARY) => Some(Debris::Temporary),
        Type::Dir if is_in(TEMPORARY_DIRS) => Some(Debris::TemporaryDir),
        _ => None,
    }
}

/// Whether `path`, relative to anything, is debris if one of the directories above it is a git
/// directory. It makes no system call, so a sweep can ask it of every entry.
pub fn may_be_debris(path: &Path, stat: &Stat) -> bool {
    let (mut rest, starts) = (path.as_os_str().as_bytes(), &*STARTS);
    let is_lock = rest.ends_with(b".lock");
    loop {
        if (is_lock || has_known_start(starts, rest))
            && classify(rest, stat.kind, stat.size).is_some()
        {
            return true;
        }
        // Names are short, so a plain loop is quicker than `memchr`.
        let Some(slash) = rest.iter().position(|&byte| byte == b'/') else {
            return false;
        };
        rest = &rest[slash + 1..];
    }
}

/// Compiling the table with `globset` would cost a shim more than all the rest of its work.
fn matches(glob: &[u8], path: &[u8]) -> bool {
    match (glob, path) {
        ([b'*', b'*', suffix @ ..], _) => path.ends_with(suffix),
        ([b'*', rest @ ..], _) => {
            let name = memchr::memchr(b'/', path).unwrap_or(path.len());
            (0..=name).any(|skipped| matches(rest, &path[skipped..]))
        }
        ([wanted, glob @ ..], [found, path @ ..]) => {
            (wanted == found || (*wanted == b'?' && *found != b'/')) && matches(glob, path)
        }
        _ => glob.is_empty() && path.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(path: &str) -> Option<Debris> {
        classify(path.as_bytes(), Type::File, 1)
    }

    #[test]
    fn what_git_leaves_is_debris() {
        for lock in [
            "HEAD.lock",
            "ORIG_HEAD.lock",
            "index~pid.lock",
            "packed-refs.new",
            "refs/remotes/origin/feature/x.lock",
            "objects/info/commit-graph.lock",
            "reftable/tables.list.lock",
        ] {
            assert_eq!(file(lock), Some(Debris::Lock), "{lock}");
        }
        for temporary in [
            "objects/ab/tmp_obj_Ab12Cd",
            "objects/pack/.tmp-77-pack-0a1b.pack",
            "shallow_Ab12Cd",
        ] {
            assert_eq!(file(temporary), Some(Debris::Temporary), "{temporary}");
        }
        assert_eq!(classify(b"index", Type::File, 0), Some(Debris::EmptyIndex));
        assert_eq!(
            classify(b"objects/tmp_objdir-incoming-Ab12Cd", Type::Dir, 0),
            Some(Debris::TemporaryDir)
        );
    }

    #[test]
    fn what_git_or_a_user_keeps_is_not() {
        for kept in [
            "index",
            "Chart.lock",
            "hooks/index.lock",
            "modules/lib/index.lock",
            "refs/heads/tmp_pack_1",
            "refs/heads/gc.pid",
            "objects/pack/pack-0a1b.keep",
            "objects/ab/cd/tmp_obj_1",
            "shallow",
        ] {
            assert_eq!(file(kept), None, "{kept}");
        }
        assert_eq!(classify(b"refs/heads/x.lock", Type::Dir, 0), None);
    }
}
