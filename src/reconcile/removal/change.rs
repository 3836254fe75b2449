//! A removal as data, and how it is checked again and carried out.
//!
//! A tree is renamed to trash, so that no one else can find it, and is checked once more there. If
//! someone got in just before the rename, it is renamed back. For that moment it is out of sight.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::io;
use std::path::PathBuf;

use nix::errno::Errno;

use super::check::{self, Depth, TreeSize};
use super::criteria::{IdleCriteria, KeepReason};
use super::holders::ProcessScan;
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
    pub(super) extent: TreeSize,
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
    loans: Option<&'a Loans>,
    /// The right to make and delete trash below the root.
    lock: Option<InodeLock>,
    /// By their old paths.
    renamed: HashMap<PathBuf, Renamed>,
}

struct Renamed {
    name: CString,
    /// Its change time after our own last change to it.
    changed: Time,
    /// Its generator knows it by the new name, so it must keep that.
    is_adopted: bool,
}

impl Renamed {
    /// Its new name, with its old path.
    fn entry<'a>(&'a self, old: Entry<'a>) -> Entry<'a> {
        let name = &self.name;
        Entry { name, ..old }
    }

    fn put_back(&self, old: Entry) -> Result<(), KeepReason> {
        if self.is_adopted || *self.name == *old.name {
            return Ok(());
        }
        let renamed = old.dir.rename(&self.name, old.name);
        renamed.map_err(fault("put it back"))
    }
}

impl<'a> Removing<'a> {
    pub fn new(pass: &'a Pass<'a>, loans: Option<&'a Loans>) -> Removing<'a> {
        Removing {
            pass,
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
        is_permitted(check::at(removing.pass, &self.path, |entry| {
            check::tree(removing.pass, entry, &self.idle, Depth::Age)?;
            if let Some(renamed) = self.rename(entry)? {
                removing.renamed.insert(self.path.clone(), renamed);
            }
            Ok(())
        }))
    }

    /// One scan of the processes, after all renames, serves the second half. Every tree that must
    /// stay is renamed back before the first is deleted, which takes long.
    fn recheck_all(acts: &[Act<Removal>], removing: &mut Removing) -> Vec<Result<bool>> {
        let mut answers = Vec::from_iter(acts.iter().map(|act| act.change.recheck(removing)));
        if !answers.contains(&Ok(true)) {
            return answers;
        }
        let holders = ProcessScan::scan(removing.loans);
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
                entry.dir.remove_dir(entry.name)?;
                return Ok(self.seen.allocated);
            }
            let entry = renamed.as_ref().map_or(entry, |it| it.entry(entry));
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
    fn check_unchanged(&self, entry: Entry) -> Result<(), KeepReason> {
        let now = entry.dir.stat(entry.name).map_err(fault("look at it"))?;
        if !is_unchanged(&self.seen, &now) {
            return Err(KeepReason::Recent);
        }
        Ok(())
    }

    /// `None` for a file on a full volume, which may have no room for another name. A file goes
    /// whole without one.
    fn rename(&self, entry: Entry) -> Result<Option<Renamed>, KeepReason> {
        let name = match self.method {
            Method::Disguised(Disguise { prefix, .. }) => {
                let name = format!("{prefix}{:012x}", Time::now().0 & 0xffff_ffff_ffff);
                CString::new(name).expect("a prefix has no NUL")
            }
            Method::FinishTrash => entry.name.into(),
            _ => Trash::Whole.name(self.seen.id),
        };
        let mut renamed = Renamed {
            name,
            changed: self.seen.changed,
            is_adopted: false,
        };
        if self.method == Method::FinishTrash {
            return Ok(Some(renamed));
        }
        // Linux has no rename that depends on a mode. So nothing else may come between these two
        // calls: a generator that opens the tree in between finds it missing for a moment.
        self.check_unchanged(entry)?;
        match entry.dir.rename(entry.name, &renamed.name) {
            Ok(()) => {}
            Err(error) if is_full(&error) && !self.seen.is_dir() => return Ok(None),
            Err(error) => return Err(KeepReason::Fault(self.rename_error(&error))),
        }
        // That generator must not wait for the rest of the batch.
        let reason = match entry.dir.stat(&renamed.name) {
            Ok(now) if (now.id, now.mode) == (self.seen.id, self.seen.mode) => {
                renamed.changed = now.changed;
                return Ok(Some(renamed));
            }
            Ok(_) => KeepReason::Recent,
            Err(error) => fault("look at it")(error),
        };
        renamed.put_back(entry)?;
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
        holders: &Result<ProcessScan>,
    ) -> Result<(), KeepReason> {
        let (pass, mut renamed) = (removing.pass, removing.renamed.get_mut(&self.path));
        let checked = check::at(pass, &self.path, |entry| match (holders, &mut renamed) {
            (Err(error), _) => Err(KeepReason::Fault(error.clone())),
            (Ok(holders), Some(renamed)) => self.check_renamed(pass, entry, renamed, holders),
            (Ok(holders), None) => self.check_in_place(pass, entry, holders),
        });
        if checked.is_err()
            && let Some(renamed) = removing.renamed.remove(&self.path)
        {
            check::at(pass, &self.path, |entry| renamed.put_back(entry))?;
        }
        checked
    }

    fn check_in_place(
        &self,
        pass: &Pass,
        entry: Entry,
        holders: &ProcessScan,
    ) -> Result<(), KeepReason> {
        if self.method == Method::EmptyDir {
            check::directory(pass, entry, holders)?;
        } else {
            check::tree(pass, entry, &self.idle, Depth::Leases(holders))?;
        }
        self.check_unchanged(entry)
    }

    /// A sealed tree is out of its generator's reach by now, so it is opened and looked into.
    fn check_renamed(
        &self,
        pass: &Pass,
        entry: Entry,
        renamed: &mut Renamed,
        holders: &ProcessScan,
    ) -> Result<(), KeepReason> {
        let node = entry.dir.pin(&renamed.name, &self.seen);
        let node = node.map_err(fault("open it"))?;
        self.check_not_adopted(&node, renamed)?;
        let is_sealed = self.idle.sealed_is_idle && self.seen.is_sealed();
        let mut idle = self.idle;
        if is_sealed {
            let mode = self.seen.mode | 0o700;
            node.chmod(mode).map_err(fault("open it"))?;
            renamed.changed = node.restat().map_or(renamed.changed, |it| it.changed);
            idle = IdleCriteria::ANY_AGE;
        }
        (idle.is_renamed, idle.sealed_is_idle) = (true, false);
        let checked = check::tree(pass, renamed.entry(entry), &idle, Depth::Leases(holders));
        let ready = self.check_not_adopted(&node, renamed).and(checked);
        let ready = ready.and_then(|_| self.drop_disguise(&node, entry.dir, renamed));
        if ready.is_err() && is_sealed && !renamed.is_adopted {
            pass.root.note_put_back(self.seen.id);
            node.chmod(self.seen.mode).map_err(fault("seal it again"))?;
        }
        ready
    }

    /// A disguised tree that someone else has changed was adopted.
    fn check_not_adopted(&self, node: &PathFd, renamed: &mut Renamed) -> Result<(), KeepReason> {
        if matches!(self.method, Method::Disguised(_))
            && node.restat().map_err(fault("look at it"))?.changed != renamed.changed
        {
            renamed.is_adopted = true;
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
            if let Err(error) = dir.rename(name, &CString::new(away).expect("a name has no NUL"))
                && error.kind() != io::ErrorKind::NotFound
            {
                return Err(fault("remove it")(error));
            }
        }
        // If this fails, it is deleted under the name that it has.
        let name = Trash::Gutted.name(self.seen.id);
        if parent.rename(&renamed.name, &name).is_ok() {
            renamed.name = name;
        }
        Ok(())
    }
}

/// The mode counts too: before Linux 6.13, two changes within a few milliseconds get one time.
fn is_unchanged(seen: &Stat, now: &Stat) -> bool {
    (now.id, now.mode) == (seen.id, seen.mode)
        && (now.changed == seen.changed || seen.may_share_times())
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::Type;

    #[test]
    fn a_tree_that_is_opened_in_the_tick_of_its_seal_has_changed() {
        let mut sealed = Stat::example(Type::Dir);
        sealed.mode = 0;
        let mut opened = sealed;
        opened.mode = 0o700;
        assert!(is_unchanged(&sealed, &sealed) && !is_unchanged(&sealed, &opened));
    }
}
