//! A removal as data, and how it is checked again and carried out.
//!
//! A tree is renamed to trash, so that no one else can find it, and is checked once more there. If
//! someone got in just before the rename, it is renamed back. For that moment it is out of sight.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::io;
use std::path::PathBuf;

use nix::errno::Errno;

use super::check::{Depth, Extent, RemovalCheck};
use super::criteria::{IdleCriteria, KeepReason};
use super::holders::Holders;
use super::loans::Loans;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::reconcile::apply::{Act, Change};
use crate::reconcile::denial::explain;
use crate::reconcile::pass::Pass;
use crate::sys::{Dir, Entry, InodeLock, PathFd, Stat, Time, Trash, delete, is_full};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Removal {
    pub(super) path: PathBuf,
    pub(super) seen: Stat,
    pub(super) idle: IdleCriteria,
    pub(super) method: Method,
    pub(super) extent: Extent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// A unit: renamed to trash, checked again and deleted.
    Trash,
    /// As `Trash`, for a generator that adopts the directories that it finds when it starts.
    Disguised(&'static Disguise),
    /// It has a trash name already.
    FinishTrash,
    /// A leftover inside a tree that stays. No one looks for it, so it is deleted where it is.
    InPlace,
    /// A directory, if it is empty.
    EmptyDir,
}

/// The tree first gets a name under which its adoption does no harm, since it is still whole. It
/// gets a trash name only once it has lost what would let it be adopted.
#[derive(Debug, PartialEq, Eq)]
pub struct Disguise {
    /// Twelve hexadecimal digits complete the name.
    pub prefix: &'static str,
    /// Without these entries, it is not adopted.
    pub vital: &'static [&'static CStr],
}

/// The state of one batch while it is applied.
pub struct Removing<'a> {
    pass: &'a Pass<'a>,
    check: RemovalCheck<'a>,
    loans: Option<&'a Loans>,
    /// The right to make and delete trash below the root.
    lock: Option<InodeLock>,
    renamed: HashMap<PathBuf, Renamed>,
}

struct Renamed {
    trash: Trash,
    /// Its change time after our own last change to it.
    changed: Time,
}

impl<'a> Removing<'a> {
    pub fn new(pass: &'a Pass<'a>, loans: Option<&'a Loans>) -> Removing<'a> {
        Removing {
            pass,
            check: RemovalCheck::new(pass.scope, pass.dir, pass.agenda),
            loans,
            lock: None,
            renamed: HashMap::new(),
        }
    }

    /// False if another tailbound is removing here.
    fn claim(&mut self) -> Result<bool> {
        if self.lock.is_none() {
            let root = self.pass.dir;
            self.lock = InodeLock::to_change(root, root.id).context("claim it")?;
        }
        if self.lock.is_none() {
            self.pass.agenda.sweep_soon();
        }
        Ok(self.lock.is_some())
    }
}

impl Change<Removing<'_>> for Removal {
    /// The first half of the check: it is still old, and it is renamed.
    fn recheck(&self, removing: &mut Removing) -> Result<bool> {
        if matches!(self.method, Method::InPlace | Method::EmptyDir) {
            return Ok(true);
        }
        if !removing.claim()? {
            return Ok(false);
        }
        if self.method == Method::FinishTrash {
            return Ok(true);
        }
        let check = &removing.check;
        let renamed = check.at(&self.path, |entry| {
            check.tree(entry, &self.idle, Depth::Age)?;
            self.rename(entry)
        });
        is_permitted(renamed.map(|renamed| {
            let entry = renamed.map(|it| (self.path.clone(), it));
            removing.renamed.extend(entry);
        }))
    }

    /// One scan of the processes, after all renames, serves the second half. Every tree that must
    /// stay is renamed back before the first is deleted, which takes long.
    fn recheck_all(acts: &[Act<Removal>], removing: &mut Removing) -> Vec<Result<bool>> {
        let mut answers = Vec::from_iter(acts.iter().map(|act| act.change.recheck(removing)));
        if !answers.contains(&Ok(true)) {
            return answers;
        }
        let holders = Holders::scan(removing.loans);
        for (act, answer) in acts.iter().zip(&mut answers) {
            if *answer == Ok(true) {
                *answer = is_permitted(act.change.check_or_put_back(removing, &holders));
            }
        }
        answers
    }

    fn perform(&self, removing: &mut Removing) -> Result<Option<u64>> {
        let (pass, renamed) = (removing.pass, removing.renamed.remove(&self.path));
        let freed = pass.dir.reach(&self.path, |entry| {
            if self.method == Method::EmptyDir {
                return entry
                    .dir
                    .remove_dir(entry.name)
                    .map(|()| self.seen.allocated);
            }
            let entry = renamed.as_ref().map_or(entry, |it| it.trash.entry(entry));
            delete(entry, || pass.agenda.is_cancelled())
        });
        match freed.flatten().context("remove it") {
            Ok(freed) => Ok(Some(freed)),
            Err(error) if self.method == Method::EmptyDir && error.reason == Reason::Conflict => {
                Ok(None)
            }
            Err(error) => Err(explain(error, &self.seen)),
        }
    }
}

impl Removal {
    /// Fails unless the name still leads to what was seen.
    fn is_as_seen(&self, entry: Entry) -> Result<(), KeepReason> {
        let now = entry.dir.stat(entry.name).map_err(fault("look at it"))?;
        let is_changed = now.changed != self.seen.changed && !self.seen.may_share_times();
        if now.id != self.seen.id || is_changed {
            return Err(KeepReason::Recent);
        }
        Ok(())
    }

    /// `None` for a file on a full volume, which may have no room for another name. A file goes
    /// whole without one.
    fn rename(&self, entry: Entry) -> Result<Option<Renamed>, KeepReason> {
        self.is_as_seen(entry)?;
        let put = match self.method {
            Method::Disguised(Disguise { prefix, .. }) => {
                let name = format!("{prefix}{:012x}", Time::now().0 & 0xffff_ffff_ffff);
                Trash::put_as(entry, CString::new(name).expect("a prefix has no NUL"))
            }
            _ => Trash::put(entry, &self.seen),
        };
        let trash = match put {
            Ok(trash) => trash,
            Err(error) if is_full(&error) && !self.seen.is_dir() => return Ok(None),
            Err(error) => return Err(KeepReason::Fault(self.rename_error(&error))),
        };
        // A generator that has just opened it for use must not wait for the rest of the batch.
        let reason = match entry.dir.stat(trash.entry(entry).name) {
            Ok(now) if (now.id, now.mode) == (self.seen.id, self.seen.mode) => {
                let changed = now.changed;
                return Ok(Some(Renamed { trash, changed }));
            }
            Ok(_) => KeepReason::Recent,
            Err(error) => fault("look at it")(error),
        };
        trash.put_back(entry).map_err(fault("put it back"))?;
        Err(reason)
    }

    fn rename_error(&self, error: &io::Error) -> Error {
        // The rename stays within one directory, so only overlayfs answers this.
        if error.raw_os_error() == Some(Errno::EXDEV as i32) {
            let why = "it is old, but lies in a lower layer of an overlay mount, such as the \
                       image's: it cannot be removed whole, and deleting it would not free that layer";
            let cure = "take it out of the image, mount a volume at its root, or list it in \
                        TAILBOUND_EXCLUDE";
            return Error::new(Reason::Pinned, why).with_cure(cure);
        }
        explain(Error::io("remove it", error), &self.seen)
    }

    /// The second half of the check.
    fn check_or_put_back(
        &self,
        removing: &mut Removing,
        holders: &Result<Holders>,
    ) -> Result<(), KeepReason> {
        let (check, mut renamed) = (&removing.check, removing.renamed.get_mut(&self.path));
        let checked = check.at(&self.path, |entry| {
            let holders = holders
                .as_ref()
                .map_err(|it| KeepReason::Fault(it.clone()))?;
            match &mut renamed {
                Some(renamed) => self.check_renamed(removing.pass, check, entry, renamed, holders),
                None => self.check_in_place(check, entry, holders),
            }
        });
        if checked.is_err()
            && let Some(Renamed { trash, .. }) = removing.renamed.remove(&self.path)
        {
            check.at(&self.path, |it| {
                trash.put_back(it).map_err(fault("put it back"))
            })?;
        }
        checked
    }

    fn check_in_place(
        &self,
        check: &RemovalCheck,
        entry: Entry,
        holders: &Holders,
    ) -> Result<(), KeepReason> {
        if self.method == Method::EmptyDir {
            check.directory(entry, holders)?;
            return self.is_as_seen(entry);
        }
        if !self.is_sealed() {
            check.tree(entry, &self.idle, Depth::Leases(holders))?;
            return self.is_as_seen(entry);
        }
        let node = entry
            .dir
            .pin(entry.name, &self.seen)
            .map_err(fault("open it"))?;
        node.chmod(self.seen.mode | 0o700)
            .map_err(fault("open it"))?;
        let checked = check.tree(entry, &self.unsealed(), Depth::Leases(holders));
        if checked.is_err() {
            node.chmod(self.seen.mode).map_err(fault("seal it again"))?;
        }
        checked.map(drop)
    }

    fn check_renamed(
        &self,
        pass: &Pass,
        check: &RemovalCheck,
        entry: Entry,
        renamed: &mut Renamed,
        holders: &Holders,
    ) -> Result<(), KeepReason> {
        let node = entry.dir.pin(renamed.trash.entry(entry).name, &self.seen);
        let node = node.map_err(fault("open it"))?;
        self.is_untouched(&node, renamed)?;
        if self.is_sealed() {
            node.chmod(self.seen.mode | 0o700)
                .map_err(fault("open it"))?;
            renamed.changed = node.restat().map_or(renamed.changed, |it| it.changed);
        }
        let checked = check.tree(
            renamed.trash.entry(entry),
            &self.unsealed(),
            Depth::Leases(holders),
        );
        self.is_untouched(&node, renamed)?;
        let ready = checked.and_then(|_| self.drop_disguise(&node, entry.dir, renamed));
        if ready.is_err() && self.is_sealed() {
            pass.root.note_put_back(self.seen.id);
            node.chmod(self.seen.mode).map_err(fault("seal it again"))?;
        }
        ready
    }

    fn is_sealed(&self) -> bool {
        self.idle.sealed_is_idle && self.seen.is_sealed()
    }

    /// The criteria for a tree that is out of its generator's reach, and can be looked into.
    fn unsealed(&self) -> IdleCriteria {
        IdleCriteria {
            is_renamed: true,
            sealed_is_idle: false,
            ..self.idle
        }
    }

    /// A disguised tree that someone else has changed was adopted, and keeps its new name.
    fn is_untouched(&self, node: &PathFd, renamed: &mut Renamed) -> Result<(), KeepReason> {
        if matches!(self.method, Method::Disguised(_))
            && node.restat().map_err(fault("look at it"))?.changed != renamed.changed
        {
            renamed.trash.keep_new_name();
            return Err(KeepReason::Recent);
        }
        Ok(())
    }

    fn drop_disguise(
        &self,
        node: &PathFd,
        parent: &Dir,
        renamed: &mut Renamed,
    ) -> Result<(), KeepReason> {
        let Method::Disguised(disguise) = self.method else {
            return Ok(());
        };
        let dir = node.open_dir().map_err(fault("remove it"))?;
        for name in disguise.vital {
            let away = format!("{}-{}", name.to_string_lossy(), Time::now().0);
            match dir.rename(name, &CString::new(away).expect("a name has no NUL")) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(fault("remove it")(error));
                }
                _ => {}
            }
        }
        // If this fails, it is deleted under the name that it has.
        let _ = renamed.trash.mark_gutted(parent, self.seen.id);
        Ok(())
    }
}

/// `verb` completes "cannot …".
fn fault(verb: &'static str) -> impl Fn(io::Error) -> KeepReason {
    move |error| KeepReason::Fault(Error::io(verb, &error))
}

fn is_permitted(checked: Result<(), KeepReason>) -> Result<bool> {
    match checked {
        Ok(()) => Ok(true),
        Err(KeepReason::Unreadable(error) | KeepReason::Fault(error)) => Err(error),
        Err(_) => Ok(false),
    }
}
