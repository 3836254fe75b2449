//! The one record of which directories are watched.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::path::Path;

use nix::sys::inotify::WatchDescriptor;

use crate::daemon::queue::Item;
use crate::sys::Id;

/// Beside notify's watch on its names, a directory can have one on its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Channel {
    Writes,
    Reads,
}

pub type Descriptor = (Channel, WatchDescriptor);

pub struct Watch {
    /// `None` while it is in doubt which directory the watch is on, if any.
    pub id: Option<Id>,
    /// By the current sweep.
    pub seen: bool,
    /// `None` also while it is muted.
    descriptor: Option<Descriptor>,
}

#[derive(Default)]
pub struct Table {
    pub dirs: BTreeMap<Item, Watch>,
    /// The index of `dirs` by descriptor.
    by_descriptor: HashMap<Descriptor, Item>,
}

impl Table {
    pub fn set(&mut self, dir: &Item, id: Option<Id>, seen: bool) {
        let descriptor = self.dirs.get(dir).and_then(|watch| watch.descriptor);
        let watch = Watch {
            id,
            seen,
            descriptor,
        };
        self.dirs.insert(dir.clone(), watch);
    }

    pub fn dir_of(&self, descriptor: Descriptor) -> Option<&Item> {
        self.by_descriptor.get(&descriptor)
    }

    /// Gives a directory this descriptor, and returns a former one that nothing has any more.
    pub fn attach(&mut self, dir: &Item, new: Option<Descriptor>) -> Option<Descriptor> {
        // A directory that was renamed brings its descriptor along.
        let former_name = new.and_then(|new| self.by_descriptor.remove(&new));
        if let Some(watch) = former_name.and_then(|name| self.dirs.get_mut(&name)) {
            watch.descriptor = None;
        }
        let Some(watch) = self.dirs.get_mut(dir) else {
            return new;
        };
        let old = std::mem::replace(&mut watch.descriptor, new);
        self.by_descriptor.extend(new.zip(Some(dir.clone())));
        old.inspect(|old| _ = self.by_descriptor.remove(old))
    }

    /// What is at `path` now, or below it, may be another directory, even with the same inode.
    pub fn doubt(&mut self, root: usize, path: &Path) {
        let from_here = (Bound::Included((root, path.into())), Bound::Unbounded);
        let is_below = |(index, below): &Item| *index == root && below.starts_with(path);
        for (_, watch) in (self.dirs.range_mut(from_here)).take_while(|(dir, _)| is_below(dir)) {
            watch.id = None;
        }
    }
}
