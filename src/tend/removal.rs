//! Removes children of a root that are provably idle: whole, or not at all.

use std::collections::HashMap;
use std::ffi::{CStr, CString};

use super::clones::is_sealed;
use super::idle::{Idle, Obstacle, prove};
use super::pass::{Pass, action};
use super::permissions::explain;
use super::sweep::as_path;
use crate::config::Care;
use crate::error::{Context, Error, Reason, Result};
use crate::report::Deed;
use crate::volume::{Claim, Dir, Place, Stat, Time, Trash, Type, delete};

/// Returns the bytes that were freed, if the child went.
pub fn if_stale(pass: &Pass, place: Place, stat: &Stat, care: Care) -> Option<u64> {
    let age = pass.settings.stale_after;
    let idle = Idle::since(pass.cutoff(age));
    if stat.changed > idle.since && stat.changed <= Time::now() {
        return None;
    }
    let why = format!("unchanged for {}", humantime::format_duration(age));
    if_idle(pass, place, stat, care, idle, Deed::Stale, &why)
}

pub fn if_idle(
    pass: &Pass,
    place: Place,
    stat: &Stat,
    care: Care,
    idle: Idle,
    deed: Deed,
    why: &str,
) -> Option<u64> {
    if stat.kind == Type::Socket {
        return None;
    }
    let proven = prove(pass, place, idle, None).and_then(|_| recheck(pass, place, idle, false));
    let obstacle = match proven {
        Ok(bytes) => {
            let still_idle = |trash: Place| {
                recheck(
                    pass,
                    trash,
                    Idle {
                        moved: true,
                        ..idle
                    },
                    stat.is_dir(),
                )
            };
            let removed = pass.act(place.path, action(deed, bytes, why), || {
                remove(pass, place, stat, still_idle)
            });
            return pass.check(place.path, removed);
        }
        Err(obstacle) => obstacle,
    };
    match obstacle {
        Obstacle::Recent => {}
        Obstacle::Held(error) => pass.note(place.path, error),
        // The repair that comes next either opens it, or says why it cannot.
        Obstacle::Unreadable(_) if care.repair => {}
        Obstacle::Unreadable(error) | Obstacle::Fault(error) => pass.failed(place.path, error),
    }
    None
}

pub fn recheck(pass: &Pass, place: Place, idle: Idle, fresh: bool) -> Result<u64, Obstacle> {
    let users = pass.users(fresh).map_err(Obstacle::Fault)?;
    prove(pass, place, idle, Some(&users))
}

/// Whether anyone uses an entry that was renamed away. It is out of its generator's reach there, so
/// a sealed one can be opened and looked into, and sealed again if it must stay.
pub fn recheck_trash(pass: &Pass, trash: Place, seen: &Stat, fresh: bool) -> Result<u64, Obstacle> {
    let node = trash
        .dir
        .pin(trash.name, seen)
        .to("open it")
        .map_err(Obstacle::Fault)?;
    let mode = node.stat.mode;
    let is_opened =
        is_sealed(&node.stat) && !pass.settings.dry_run && node.chmod(mode | 0o700).is_ok();
    let proven = recheck(pass, trash, Idle::since(Time(i64::MAX)), fresh);
    if is_opened && proven.is_err() {
        let _ = node.chmod(mode);
    }
    proven
}

/// Renames an entry away, and deletes it if `still_idle` agrees. If someone took it between our
/// last look and the rename, they get it back whole, and the result is `NotFound`.
pub fn remove(
    pass: &Pass,
    place: Place,
    seen: &Stat,
    still_idle: impl FnOnce(Place) -> Result<u64, Obstacle>,
) -> Result<u64> {
    let taken = || Error::new(Reason::NotFound, "it was taken into use");
    let _claim = Claim::to_change(place.dir, seen.id)
        .to("claim it")?
        .ok_or_else(taken)?;
    if place.dir.stat(place.name).to("look at it")?.changed != seen.changed {
        return Err(taken());
    }
    let trash = match Trash::put(place, seen).to("remove it") {
        // A full volume may have no room for another name. A file goes whole without one.
        Err(error) if error.reason == Reason::InsufficientStorage && !seen.is_dir() => {
            return delete(place, || true).to("remove it");
        }
        put => put.map_err(|error| explain(error, seen))?,
    };
    let error = match still_idle(trash.place()) {
        Ok(_) => return delete(trash.place(), || pass.host.go_on()).to("remove it"),
        Err(Obstacle::Recent | Obstacle::Held(_)) => taken(),
        Err(Obstacle::Unreadable(error) | Obstacle::Fault(error)) => error,
    };
    trash.put_back().to("put it back")?;
    Err(error)
}

/// Deletes what was put away by a run that ended before it could.
pub fn finish(pass: &Pass, place: Place, stat: &Stat) {
    let Some(Some(_claim)) = pass.check(
        place.path,
        Claim::to_change(place.dir, stat.id).to("claim it"),
    ) else {
        return;
    };
    // Someone may have got in just before the rename, and the run could not give it back.
    match recheck_trash(pass, place, stat, false) {
        Err(Obstacle::Held(error)) => return pass.note(place.path, error),
        Err(Obstacle::Fault(error)) if error.reason == Reason::TooManyOpenFiles => {
            return pass.failed(place.path, error);
        }
        _ => {}
    }
    let finished = pass.act(
        place.path,
        action(Deed::Recovery, 0, "its removal was interrupted"),
        || delete(place, || pass.host.go_on()).to("finish its removal"),
    );
    pass.check(place.path, finished);
}

/// The children of rules whose newest child is live, by the rule's prefix.
#[derive(Default)]
pub struct Newest(HashMap<&'static str, Vec<(CString, Stat, Care)>>);

impl Newest {
    pub fn consider(&mut self, pass: &Pass, name: &CStr, stat: &Stat, care: Care) {
        if let Some(rule) = care
            .keep_newest
            .then(|| pass.root.spec.layout.rule(name.to_bytes()))
            .flatten()
        {
            self.0
                .entry(rule.prefix)
                .or_default()
                .push((name.into(), *stat, care));
        }
    }

    /// Returns the bytes that were freed. A child that is the newest by either time stays.
    pub fn expire_others(self, pass: &Pass, dir: &Dir) -> u64 {
        let born = |stat: &Stat| stat.born.unwrap_or(stat.changed);
        let mut freed = 0;
        for children in self.0.values() {
            let last_born = children.iter().map(|(_, stat, _)| born(stat)).max();
            let last_modified = children.iter().map(|(_, stat, _)| stat.modified).max();
            for (name, stat, care) in children {
                if Some(born(stat)) != last_born && Some(stat.modified) != last_modified {
                    freed += if_stale(
                        pass,
                        Place {
                            dir,
                            name,
                            path: as_path(name),
                        },
                        stat,
                        *care,
                    )
                    .unwrap_or(0);
                }
            }
        }
        freed
    }
}
