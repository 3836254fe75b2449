//! What belongs to one root, and which policy and ages apply there.
//!
//! A scope can only be asked: it changes nothing and reports nothing.

use std::path::Path;
use std::time::Duration;

use super::clock::Clock;
use super::root::Root;
use crate::config::{Policy, Role, RootSpec, Settings};
use crate::sys::{Entry, Id, Stat, Time, Type};

/// Paths are relative to the root.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub settings: &'a Settings,
    pub spec: &'a RootSpec,
    index: usize,
    roots: &'a [Root],
    clock: &'a Clock,
}

impl<'a> Scope<'a> {
    pub(super) fn new(
        settings: &'a Settings,
        roots: &'a [Root],
        index: usize,
        clock: &'a Clock,
    ) -> Scope<'a> {
        Scope {
            settings,
            spec: &roots[index].spec,
            index,
            roots,
            clock,
        }
    }

    pub(super) fn root(&self) -> &'a Root {
        &self.roots[self.index]
    }

    /// All roots, with this one.
    pub(super) fn roots(&self) -> &'a [Root] {
        self.roots
    }

    pub fn is_output(&self) -> bool {
        self.spec.role == Role::Output
    }

    pub fn is_excluded(&self, path: &Path) -> bool {
        self.settings.is_excluded(self.spec, path)
    }

    pub fn policy(&self, path: &Path, is_dir: bool) -> Policy {
        self.settings.policy(self.spec, path, is_dir)
    }

    /// Nothing that changed after this time is `age` old.
    pub fn cutoff(&self, age: Duration) -> Time {
        self.clock.cutoff(age)
    }

    /// What [`Scope::skip_reason`] can tell from a path alone, for a directory that no walk came
    /// through.
    pub fn is_skipped(&self, path: &Path) -> bool {
        let archive = self.settings.archive.as_ref();
        self.is_excluded(path)
            || self.is_other_root(path, None)
            || archive.is_some_and(|archive| archive.dir == self.spec.absolute(path))
    }

    /// Why this entry does not belong to this root, if it does not. It completes "it …".
    pub fn skip_reason(&self, entry: Entry, stat: &Stat) -> Option<&'static str> {
        if self.is_excluded(entry.path) {
            Some("is excluded")
        } else if entry.dir.is_mount(entry.name, stat) {
            Some("is a mount")
        } else if stat.kind == Type::File {
            None
        } else if self.is_other_root(entry.path, Some(stat.id)) {
            Some("is a root of its own")
        } else if self.is_archive(entry.path, stat.id) {
            Some("is the archive")
        } else {
            None
        }
    }

    fn is_archive(&self, path: &Path, id: Id) -> bool {
        let archive = self.settings.archive.as_ref();
        archive.is_some_and(|archive| match Stat::of_path(&archive.dir) {
            Ok(stat) => stat.id == id,
            Err(_) => archive.dir == self.spec.absolute(path),
        })
    }

    /// Where roots nest, the inner one governs. It is known by its path and by its inode, because
    /// it may have been replaced just now, or be named through a symlink.
    fn is_other_root(&self, path: &Path, id: Option<Id>) -> bool {
        let mut others = self.roots.iter().filter(|other| other.index != self.index);
        others.any(|other| {
            (id.is_some() && other.id() == id)
                || other.spec.path.strip_prefix(&self.spec.path) == Ok(path)
        })
    }
}
