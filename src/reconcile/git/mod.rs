//! What a killed git leaves behind: locks, temporary packs and an empty index.

mod users;

use std::ffi::CStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::context::Context;
use super::permissions::explain;
use super::plan::{Applied, Plan};
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::report::{Action, ActionKind};
use crate::volume::{Dir, Entry, Id, OpenState, Stat, Step, Time, Type, Walk};

const LOCKS: [&[u8]; 4] = [
    b"index.lock",
    b"shallow.lock",
    b"packed-refs.lock",
    b"config.lock",
];
const TEMPORARY: [&[u8]; 4] = [b"tmp_pack_", b"tmp_idx_", b"tmp_rev_", b"tmp_mtimes_"];
const MAX_CONFIG: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Debris {
    Lock,
    TemporaryPack,
    EmptyIndex,
}

/// Returns whether the file went.
pub fn clear(cx: &Context, root: &Dir, entry: Entry, stat: &Stat) -> bool {
    let name = entry.name.to_bytes();
    let debris = match name {
        b"index" if stat.size == 0 => Debris::EmptyIndex,
        _ if name.ends_with(b".lock") => Debris::Lock,
        _ if is_temporary(name) => Debris::TemporaryPack,
        _ => return false,
    };
    let cutoff = cx.cutoff(cx.settings.lock_stale_after);
    let git_dir = (stat.touched() <= cutoff)
        .then(|| owner(root, entry.path, debris))
        .flatten();
    let plan = git_dir.map(|git_dir| plan(cx, root, git_dir, entry, stat, debris, cutoff));
    let plan = plan.and_then(|plan| cx.check(entry.path, plan)).flatten();
    plan.is_some_and(|plan| cx.check(entry.path, plan.apply(cx)) == Some(Applied::Done))
}

/// Clears the two directories of a clone where debris is most often left, without a walk of it all.
/// The clone is a child of the root.
pub fn clear_top(cx: &Context, clone: Entry) {
    for below in [".git", ".git/objects/pack"] {
        let path = clone.path.join(below);
        if path
            .ancestors()
            .take_while(|&above| above != clone.path)
            .any(|above| cx.is_skipped(above))
        {
            continue;
        }
        // It may be sealed again at any moment. What is missed then is found at its next use.
        let _ = clone.dir.reach(&path, |entry| {
            let mut walk = Walk::from(entry);
            while let Some(step) = walk.step() {
                match step {
                    Step::Entry(stat) if cx.skip_reason(walk.entry(), &stat).is_some() => {}
                    Step::Entry(stat) if walk.depth() == 0 && stat.is_dir() => {
                        _ = walk.enter(&stat)
                    }
                    Step::Entry(stat) if stat.kind == Type::File => {
                        clear(cx, clone.dir, walk.entry(), &stat);
                    }
                    _ => {}
                }
            }
        });
    }
}

fn plan<'a>(
    cx: &Context,
    root: &Dir,
    git_dir: &Path,
    entry: Entry<'a>,
    stat: &'a Stat,
    debris: Debris,
    cutoff: Time,
) -> Result<Option<Plan<'a>>> {
    // Worktrees and submodules lie inside the git directory of the repository that they belong to.
    let outermost = git_dir
        .ancestors()
        .filter(|above| is_git_dir(root, above))
        .last()
        .unwrap_or(git_dir);
    let repository: Id = match root.stat_below(outermost) {
        // Its generator has sealed it just now.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(None),
        stat => stat.context("look at the repository")?.id,
    };
    // Only a git that is older than a temporary pack can be its author.
    let any_age = debris != Debris::TemporaryPack;
    let user = users::at_work(repository, stat.touched(), any_age)
        .context("see which gits are at work")?;
    let is_fetching = debris == Debris::Lock && is_fetching(root, git_dir, cutoff);
    if user.is_some()
        || is_fetching
        || is_open(entry, stat)
            .context("see who has it open")
            .map_err(|error| explain(error, stat))?
    {
        let who = user.map_or("a git".into(), |process| process.to_string());
        cx.note(
            entry.path,
            Error::new(
                Reason::Busy,
                format!("it is old, but stays: {who} may still be working"),
            ),
        );
        return Ok(None);
    }
    let what = match debris {
        Debris::Lock => "a git lock",
        Debris::TemporaryPack => "a temporary pack",
        Debris::EmptyIndex => "an empty git index",
    };
    let why = format!(
        "{what}, unchanged for {}",
        humantime::format_duration(cx.settings.lock_stale_after)
    );
    let action = Action::new(ActionKind::Git, stat.allocated, why);
    Ok(Some(Plan::new(entry.path, action, move || {
        let now = entry.dir.stat(entry.name).context("look at it")?;
        if (now.id, now.changed) != (stat.id, stat.changed) {
            return Ok(None);
        }
        entry.dir.unlink(entry.name).context("remove it")?;
        Ok(Some(stat.allocated))
    })))
}

fn is_temporary(name: &[u8]) -> bool {
    TEMPORARY.iter().any(|prefix| name.starts_with(prefix))
}

/// The git directory in which git itself would make such a file at this path.
fn owner<'a>(root: &Dir, path: &'a Path, debris: Debris) -> Option<&'a Path> {
    let (parent, name) = (path.parent()?, path.file_name()?.as_bytes());
    let direct = match debris {
        Debris::TemporaryPack => parent
            .ends_with("objects/pack")
            .then(|| parent.parent()?.parent())
            .flatten(),
        Debris::Lock => (LOCKS.contains(&name) || name.ends_with(b"HEAD.lock")).then_some(parent),
        Debris::EmptyIndex => Some(parent),
    };
    let of_refs = parent
        .ancestors()
        .filter(|above| debris == Debris::Lock && above.ends_with("refs"))
        .filter_map(Path::parent);
    direct
        .into_iter()
        .chain(of_refs)
        .find(|dir| is_git_dir(root, dir) && !is_checked_out(root, dir))
}

fn is_git_dir(root: &Dir, dir: &Path) -> bool {
    let has = |name: &str, kind: Type| {
        root.stat_below(&dir.join(name))
            .is_ok_and(|stat| stat.kind == kind)
    };
    has("HEAD", Type::File)
        && ((has("objects", Type::Dir) && has("refs", Type::Dir)) || has("commondir", Type::File))
}

/// A repository that was committed as a test fixture is a user's files, like all of a working tree.
fn is_checked_out(root: &Dir, dir: &Path) -> bool {
    !dir.iter().any(|part| part == ".git")
        && dir
            .ancestors()
            .skip(1)
            .any(|above| root.stat_below(&above.join(".git")).is_ok())
}

pub fn is_repository(dir: &Dir) -> bool {
    dir.stat(c".git").is_ok() || is_git_dir(dir, Path::new(""))
}

fn is_open(entry: Entry, stat: &Stat) -> io::Result<bool> {
    let file = entry.dir.pin(entry.name, stat)?.open_to_read()?;
    Ok(matches!(
        file.users_in(entry.dir),
        OpenState::Readers | OpenState::Writers
    ) || file.is_flocked())
}

/// A fetch holds `shallow.lock` untouched for as long as its pack takes to arrive. This sign of
/// life shows even if the process cannot be seen.
fn is_fetching(root: &Dir, git_dir: &Path, cutoff: Time) -> bool {
    let Ok(Ok(packs)) = root.reach(&git_dir.join("objects/pack"), |entry| {
        entry.dir.child(entry.name)
    }) else {
        return false;
    };
    let mut walk = Walk::inside(&packs);
    while let Some(step) = walk.step() {
        if let Step::Entry(stat) = step
            && is_temporary(walk.entry().name.to_bytes())
            && (stat.touched() > cutoff || is_open(walk.entry(), &stat).unwrap_or(false))
        {
            return true;
        }
    }
    false
}

/// What a clone lacks for git to use it. `None` if nothing, and also if that cannot be told.
pub fn fault(clone: &Dir) -> Option<&'static str> {
    // `Some(None)` is a name that is surely missing.
    let find = |dir: &Dir, name: &CStr| match dir.stat(name) {
        Ok(stat) => Some(Some(stat)),
        Err(error) => (error.kind() == io::ErrorKind::NotFound).then_some(None),
    };
    let Some(git_dir) = find(clone, c".git")? else {
        return Some("a clone without .git");
    };
    let git_dir = clone.open_dir(c".git", &git_dir).ok()?;
    if find(&git_dir, c"HEAD")?.is_none_or(|head| head.size == 0) {
        return Some("a clone without a HEAD");
    }
    let config = match find(&git_dir, c"config")? {
        Some(stat) if stat.size > MAX_CONFIG => return None,
        Some(stat) => git_dir
            .pin(c"config", &stat)
            .ok()?
            .open_to_read()
            .ok()?
            .read(0..stat.size)
            .ok()?,
        None => Vec::new(),
    };
    memchr::memmem::find(&config, b"[remote \"origin\"]")
        .is_none()
        .then_some("a clone without an origin")
}
