//! Removes what a killed git left, once no git can own it any more.

use std::io;
use std::path::Path;

use super::layout::{is_checked_out, is_git_dir};
use super::users;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::git::{Debris, debris, may_be_debris};
use crate::reconcile::context::Context;
use crate::reconcile::idle::Idle;
use crate::reconcile::permissions::explain;
use crate::reconcile::plan::{Applied, Plan};
use crate::report::{Action, ActionKind};
use crate::sys::{Dir, Entry, OpenState, Stat, Step, Time, Type, Walk, delete};

const PACKS: &str = "objects/pack";

/// An entry with a name that a killed git leaves.
struct Found<'a> {
    entry: Entry<'a>,
    stat: &'a Stat,
    kind: Debris,
    git_dir: &'a Path,
    /// It is older than the generator's container, and so than any git that runs.
    predates_start: bool,
}

/// Returns whether the entry went.
pub fn clear(cx: &Context, root: &Dir, entry: Entry, stat: &Stat) -> bool {
    if !may_be_debris(entry.path, stat) {
        return false;
    }
    let Some((git_dir, kind)) = owner(root, entry.path, stat) else {
        return false;
    };
    let started = cx.root.generator_started();
    let found = Found {
        entry,
        stat,
        kind,
        git_dir,
        predates_start: stat.touched() < started,
    };
    let cutoff = cx.cutoff(cx.settings.lock_stale_after);
    let since = cutoff.max(started);
    let is_old = match stat.is_dir() {
        true => Idle::since(since).prove(cx, entry, None).is_ok(),
        false => found.predates_start || stat.touched() <= cutoff,
    };
    if !is_old {
        cx.left_alone(entry.path, "is young enough to be a running git's");
        return false;
    }
    let plan = cx
        .check(entry.path, plan(cx, root, found, cutoff))
        .flatten();
    plan.is_some_and(|plan| cx.check(entry.path, plan.apply(cx)) == Some(Applied::Done))
}

/// Clears the two directories of a clone where debris is most often left, without a walk of it all.
/// The clone is a child of the root.
pub fn clear_top(cx: &Context, clone: Entry) {
    let git_dir = clone.path.join(".git");
    for path in [&git_dir, &git_dir.join(PACKS)] {
        let mut within = path.ancestors().take_while(|&above| above != clone.path);
        if within.any(|above| cx.is_skipped(above)) {
            continue;
        }
        // It may be sealed again at any moment. What is missed then is found at its next use.
        let _ = clone.dir.reach(path, |entry| {
            let mut walk = Walk::from(entry);
            while let Some(step) = walk.step() {
                match step {
                    Step::Entry(stat) if cx.skip_reason(walk.entry(), &stat).is_some() => {}
                    Step::Entry(stat) if walk.depth() == 0 && stat.is_dir() => {
                        _ = walk.enter(&stat)
                    }
                    Step::Entry(stat) => _ = clear(cx, clone.dir, walk.entry(), &stat),
                    Step::Left | Step::Failed(_) => {}
                }
            }
        });
    }
}

/// The git directory in which git itself would make such an entry at this path.
fn owner<'a>(root: &Dir, path: &'a Path, stat: &Stat) -> Option<(&'a Path, Debris)> {
    path.ancestors().skip(1).find_map(|dir| {
        let kind = debris(path.strip_prefix(dir).ok()?, stat)?;
        (is_git_dir(root, dir) && !is_checked_out(root, dir)).then_some((dir, kind))
    })
}

fn plan<'a>(
    cx: &'a Context,
    root: &Dir,
    found: Found<'a>,
    cutoff: Time,
) -> Result<Option<Plan<'a>>> {
    let Found { entry, stat, .. } = found;
    match user(root, &found, cutoff) {
        Ok(None) => {}
        Ok(Some(who)) => {
            let why = format!("it is old, but stays: {who} may still be working");
            cx.note(entry.path, Error::new(Reason::Busy, why));
            return Ok(None);
        }
        Err(error) => return Err(explain(error, stat)),
    }
    let what = found.kind.description();
    let age = humantime::format_duration(cx.settings.lock_stale_after);
    let why = match found.predates_start {
        true => format!("{what} from before its generator's restart"),
        false => format!("{what}, unchanged for {age}"),
    };
    let action = Action::new(ActionKind::Git, stat.allocated, why);
    Ok(Some(Plan::new(entry.path, action, move || {
        let now = entry.dir.stat(entry.name).context("look at it")?;
        if (now.id, now.changed) != (stat.id, stat.changed) {
            return Ok(None);
        }
        let freed = delete(entry, || cx.is_cancelled()).context("remove it");
        freed.map(Some).map_err(|error| explain(error, stat))
    })))
}

/// Who may still own it.
fn user(root: &Dir, found: &Found, cutoff: Time) -> Result<Option<String>> {
    // Worktrees and submodules lie inside the git directory of the repository that they belong to.
    let git_dirs = found.git_dir.ancestors().filter(|it| is_git_dir(root, it));
    let repository = match root.stat_below(git_dirs.last().unwrap_or(found.git_dir)) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            return Err(Error::new(Reason::NotFound, "it was sealed just now"));
        }
        stat => stat.context("look at the repository")?.id,
    };
    // A random name is known only to its author, which is older than it.
    let has_fixed_name = matches!(found.kind, Debris::Lock | Debris::EmptyIndex);
    let any_age = has_fixed_name && !found.predates_start;
    let at_work = users::at_work(repository, found.stat.touched(), any_age);
    if let Some(process) = at_work.context("see which gits are at work")? {
        return Ok(Some(process.to_string()));
    }
    let is_awaiting_pack =
        any_age && found.kind == Debris::Lock && is_fetching(root, found.git_dir, cutoff);
    let is_held =
        is_awaiting_pack || is_open(found.entry, found.stat).context("see who has it open")?;
    Ok(is_held.then(|| "a git".into()))
}

fn is_open(entry: Entry, stat: &Stat) -> io::Result<bool> {
    if stat.kind != Type::File {
        return Ok(false);
    }
    let file = entry.dir.pin(entry.name, stat)?.open_to_read()?;
    let users = file.users_in(entry.dir);
    Ok(matches!(users, OpenState::Readers | OpenState::Writers) || file.is_flocked())
}

/// Whether a pack has grown after `since`, or is open. A fetch holds `shallow.lock` untouched for
/// as long as its pack takes to arrive. This sign of life shows even if the process cannot be seen.
pub fn is_fetching(root: &Dir, git_dir: &Path, since: Time) -> bool {
    let packs = root.reach(&git_dir.join(PACKS), |entry| entry.dir.child(entry.name));
    let Ok(Ok(packs)) = packs else {
        return false;
    };
    let mut walk = Walk::inside(&packs);
    while let Some(step) = walk.step() {
        if let Step::Entry(stat) = step
            && debris(&Path::new(PACKS).join(walk.path()), &stat) == Some(Debris::Temporary)
            && (stat.touched() > since || is_open(walk.entry(), &stat).unwrap_or(false))
        {
            return true;
        }
    }
    false
}
