//! Removes units that are provably idle: whole, or not at all.
//!
//! A unit is renamed away, proved idle once more, and deleted. Units go in batches, so that one
//! scan of `/proc` before the renames and one after them serve many.

use std::io;
use std::path::{Path, PathBuf};

use super::context::Context;
use super::idle::{Extent, Idle, Obstacle, held};
use super::permissions::explain;
use super::plan::{Applied, Changed, Plan, Results};
use super::units;
use crate::config::{Policy, Unit};
use crate::error::{ErrorContext, Reason, Result};
use crate::report::Action;
use crate::sys::{Dir, Entry, InodeLock, Stat, Trash, Type, Users, delete, is_full};

/// These bound the time for which a unit that must be put back is out of sight.
const BATCH_UNITS: usize = 1024;
const BATCH_ENTRIES: usize = 16_384;

/// Why a unit is taken to be idle.
pub trait Proof {
    /// While it still has its name.
    fn before(&self, cx: &Context, unit: Entry, users: &Users) -> Result<(), Obstacle>;

    /// Takes it out of its generator's reach.
    fn put_away(&self, unit: Entry, seen: &Stat) -> io::Result<Trash> {
        Trash::put(unit, seen)
    }

    /// Once it is there. If this succeeds, it is deleted.
    fn after(
        &self,
        cx: &Context,
        trash: &mut Trash,
        unit: Entry,
        users: &Users,
    ) -> Result<(), Obstacle>;
}

impl Proof for Idle {
    fn before(&self, cx: &Context, unit: Entry, users: &Users) -> Result<(), Obstacle> {
        self.prove(cx, unit, Some(users)).map(drop)
    }

    fn after(
        &self,
        cx: &Context,
        trash: &mut Trash,
        unit: Entry,
        users: &Users,
    ) -> Result<(), Obstacle> {
        let moved = Idle {
            moved: true,
            ..*self
        };
        moved.before(cx, trash.entry(unit), users)
    }
}

/// A unit that is old enough to go. Whether anyone holds it is not known yet.
pub struct Removal {
    pub path: PathBuf,
    pub stat: Stat,
    pub policy: Policy,
    pub action: Action,
    pub entries: usize,
    pub proof: Box<dyn Proof>,
}

impl Removal {
    /// `action` gets the bytes that it frees.
    pub fn if_idle(
        cx: &Context,
        entry: Entry,
        stat: &Stat,
        policy: Policy,
        idle: Idle,
        action: Action,
    ) -> Result<Removal, Obstacle> {
        if stat.kind == Type::Socket {
            return Err(Obstacle::Recent);
        }
        let Extent { bytes, entries } = idle.prove(cx, entry, None)?;
        Ok(Removal {
            path: entry.path.into(),
            stat: *stat,
            policy,
            action: Action { bytes, ..action },
            entries,
            proof: Box::new(idle),
        })
    }
}

/// Says why a unit stays.
pub fn report(cx: &Context, path: &Path, policy: &Policy, obstacle: Obstacle) {
    match obstacle {
        Obstacle::Recent => cx.left_alone(path, "was used too lately"),
        Obstacle::Divided => cx.left_alone(path, "holds paths that have rules of their own"),
        Obstacle::Held(error) => cx.note(path, error),
        // The repair that comes next either opens it, or says why it cannot.
        Obstacle::Unreadable(_) if policy.repair => {}
        Obstacle::Unreadable(error) | Obstacle::Fault(error) => cx.failed(path, error),
    }
}

#[derive(Default)]
pub struct Batch {
    removals: Vec<Removal>,
    entries: usize,
    /// What it would free.
    pub bytes: u64,
}

impl Batch {
    pub fn push(&mut self, removal: Removal) {
        self.entries += removal.entries;
        self.bytes += removal.action.bytes;
        self.removals.push(removal);
    }

    pub fn is_empty(&self) -> bool {
        self.removals.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.removals.len() >= BATCH_UNITS || self.entries >= BATCH_ENTRIES
    }

    /// Removes those that no one holds, and returns each with what became of it.
    pub fn remove(&mut self, cx: &Context, root: &Dir) -> Vec<(Removal, Applied)> {
        let all = std::mem::take(self).removals;
        let users = (!all.is_empty()).then(|| cx.check(Path::new(""), scan()));
        let Some(users) = users.flatten() else {
            return all.into_iter().map(|it| (it, Applied::Outdated)).collect();
        };
        let (idle, busy): (Vec<Removal>, Vec<Removal>) =
            (all.into_iter()).partition(|it| is_unheld(cx, root, it, &users));
        let applied = plan(cx, root, &idle, &users).apply_each(cx);
        let idle = idle.into_iter().zip(applied).map(|(removal, applied)| {
            let applied = cx.check(&removal.path, applied);
            (removal, applied.unwrap_or(Applied::Outdated))
        });
        let busy = busy.into_iter().map(|it| (it, Applied::Outdated));
        idle.chain(busy).collect()
    }
}

pub fn scan() -> Result<Users> {
    Users::scan().context("see what other processes hold")
}

/// The right to make and delete trash below `root`. Another tailbound may have it.
pub fn lock(root: &Dir) -> Result<Option<InodeLock>> {
    InodeLock::to_change(root, root.id).context("claim it")
}

/// The directories between a unit and its root, nearest first.
fn parents(path: &Path) -> impl Iterator<Item = &Path> {
    (path.ancestors().skip(1)).filter(|it| !it.as_os_str().is_empty())
}

fn is_unheld(cx: &Context, root: &Dir, removal: &Removal, users: &Users) -> bool {
    let is_flocked = |above: Entry| above.dir.child(above.name).is_ok_and(|it| it.is_flocked());
    let locked = parents(&removal.path).find(|it| root.reach(it, is_flocked).unwrap_or(false));
    let proved = match locked {
        Some(above) => Ok(Err(held(Reason::Busy, above, "is locked"))),
        None => root.reach(&removal.path, |unit| removal.proof.before(cx, unit, users)),
    };
    let proved = proved.unwrap_or(Err(Obstacle::Recent));
    let report = |obstacle| report(cx, &removal.path, &removal.policy, obstacle);
    proved.map_err(report).is_ok()
}

fn plan<'a>(cx: &'a Context, root: &'a Dir, removals: &'a [Removal], users: &'a Users) -> Plan<'a> {
    let actions = removals.iter();
    let actions = actions.map(|it| (it.path.clone(), it.action.clone()));
    Plan::batch(actions.collect(), move |results| {
        match (!removals.is_empty()).then(|| lock(root)) {
            Some(Ok(Some(_lock))) => remove_all(cx, root, removals, users, results),
            Some(Ok(None)) => cx.sweep_soon(),
            Some(Err(error)) => results(0, Err(error)),
            None => {}
        }
    })
}

/// What became of a unit at its rename.
enum Put {
    Away(Trash),
    Settled(Changed),
}

fn remove_all(cx: &Context, root: &Dir, removals: &[Removal], users: &Users, results: Results) {
    let mut away: Vec<(usize, Trash)> = Vec::new();
    for (index, removal) in removals.iter().enumerate() {
        // In a batch, its proof is as old as the proofs of all the others took.
        if removals.len() > 1 && !is_unheld(cx, root, removal, users) {
            continue;
        }
        let put = root.reach(&removal.path, |unit| put_away(unit, removal));
        match put.flatten().context("remove it") {
            Ok(Put::Away(trash)) => away.push((index, trash)),
            Ok(Put::Settled(changed)) => results(index, changed),
            Err(error) => results(index, Err(explain(error, &removal.stat))),
        }
    }
    let users = scan();
    // Every unit that must stay is put back before the first is deleted, which takes long.
    away.retain_mut(|(index, trash)| {
        let removal = &removals[*index];
        let kept = root.reach(&removal.path, |unit| {
            let proved = match &users {
                Ok(users) => removal.proof.after(cx, trash, unit, users),
                Err(error) => Err(Obstacle::Fault(error.clone())),
            };
            proved.err().map(|it| put_back(trash, unit, it))
        });
        let kept = kept.unwrap_or(Some(Ok(None)));
        kept.map(|changed| results(*index, changed)).is_none()
    });
    for (index, trash) in away {
        let path = &removals[index].path;
        let freed = root.reach(path, |unit| delete(trash.entry(unit), || cx.is_cancelled()));
        results(index, freed.flatten().map(Some).context("remove it"));
        if let Ok(users) = &users {
            remove_emptied_parents(cx, root, &removals[index], users);
        }
    }
}

fn put_away(unit: Entry, removal: &Removal) -> io::Result<Put> {
    let seen = &removal.stat;
    if unit.dir.stat(unit.name)?.changed != seen.changed && !seen.may_share_times() {
        return Ok(Put::Settled(Ok(None)));
    }
    let trash = match removal.proof.put_away(unit, seen) {
        // A full volume may have no room for another name. A file goes whole without one.
        Err(error) if is_full(&error) && !seen.is_dir() => {
            return delete(unit, || false).map(|freed| Put::Settled(Ok(Some(freed))));
        }
        put => put?,
    };
    // A generator that has just opened it for use must not wait for the rest of the batch.
    Ok(match unit.dir.stat(trash.entry(unit).name) {
        Ok(now) if now.mode == seen.mode => Put::Away(trash),
        _ => Put::Settled(put_back(&trash, unit, Obstacle::Recent)),
    })
}

fn put_back(trash: &Trash, unit: Entry, obstacle: Obstacle) -> Changed {
    trash.put_back(unit).context("put it back")?;
    match obstacle {
        Obstacle::Unreadable(error) | Obstacle::Fault(error) => Err(error),
        Obstacle::Recent | Obstacle::Divided | Obstacle::Held(_) => Ok(None),
    }
}

fn remove_emptied_parents(cx: &Context, root: &Dir, removal: &Removal, users: &Users) {
    let remove = |parent: Entry| {
        let dir = parent.dir.child(parent.name)?;
        let is_kept = units::policy(cx, parent.path, true).unit == Unit::Kept;
        match is_kept || users.of(dir.id).is_some() || dir.is_flocked() {
            true => Err(io::ErrorKind::ResourceBusy.into()),
            false => parent.dir.remove_dir(parent.name),
        }
    };
    // Terraform needs its cache directory, which holds HOST/NAMESPACE/TYPE.
    let most = match removal.policy.is_recognized {
        true => 3 * usize::from(removal.stat.is_dir()),
        false => usize::MAX,
    };
    for parent in parents(&removal.path).take(most) {
        if root.reach(parent, remove).flatten().is_err() {
            return;
        }
    }
}
