//! How long a live run can have left its working files untouched.
//!
//! A preset knows only its generator's default timeout, and an operator may have raised that. But a
//! shim's run holds an `flock` on a directory of its own, which shows how long it has really lasted.
//! A generator whose shims take no such lock has no limit that can be known: Flux, for one, writes
//! nothing for as long as it waits for health checks. Its working files never go early.

use std::io;
use std::time::Duration;

use crate::config::Role;
use crate::error::ErrorContext;
use crate::reconcile::pass::Pass;
use crate::reconcile::root::Root;
use crate::sys::{Step, Time, Walk, if_visible, is_flocked};

/// A directory that is newer than this is not tried, since its maker may be about to lock it.
const LOCK_DELAY: Duration = Duration::from_secs(1);

/// The generator's timeout, plus the age of the oldest run that still lives. The sum also covers
/// the files that an earlier command of that run's request made. `None` if it is not known.
pub fn longest_run(pass: &Pass) -> Option<Duration> {
    let settings = pass.scope.settings;
    let locks_its_runs = |name: &str| settings.program_policy(name.as_ref()).steps.is_some();
    if !settings.programs().any(locks_its_runs) {
        return None;
    }
    let timeout = settings.longest_run()?;
    let mut oldest = Duration::ZERO;
    for root in pass.scope.roots() {
        if root.spec.role == Role::Work {
            let age = oldest_lock(root).context("see which runs are alive");
            oldest = oldest.max(pass.reporter.check("".as_ref(), age)?);
        }
    }
    Some(timeout.saturating_add(oldest))
}

/// The age of the oldest locked directory at the top of `root`, rounded up to a whole second.
fn oldest_lock(root: &Root) -> io::Result<Duration> {
    let mut oldest = Duration::ZERO;
    let Some(dir) = root.open_anew()? else {
        return Ok(oldest);
    };
    let mut walk = Walk::inside(&dir);
    while let Some(step) = walk.step() {
        let stat = match step {
            Step::Entry(stat) => stat,
            Step::Left => continue,
            Step::Failed(error) => return Err(error),
        };
        let name = walk.entry().name;
        // Without a time of birth, it may be of any age.
        let age = Time::now().since(stat.born.unwrap_or(Time(0)));
        if !stat.is_dir() || age < oldest.max(LOCK_DELAY) || dir.is_mount(name, &stat) {
            continue;
        }
        if if_visible(dir.open_dir(name, &stat).and_then(is_flocked))? == Some(true) {
            oldest = Duration::from_secs(age.as_secs() + 1);
        }
    }
    Ok(oldest)
}
