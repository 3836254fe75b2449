//! Simple changes to one name below a directory: remove, add permission bits, rename, exchange.
//!
//! They need nothing but that directory, so a short-lived shim can make them too. Each checks only
//! that the name still leads to what was seen: the caller must know that no one else is using it.

use std::io;
use std::path::{Path, PathBuf};

use super::apply::Change;
use super::denial::explain;
use super::permissions::AddMode;
use crate::error::{ErrorContext, Result};
use crate::sys::{Dir, Entry, Stat, delete};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    /// Plain names, relative to the directory that it is applied to. No symlink is followed.
    pub path: PathBuf,
    pub seen: Stat,
    pub operation: Operation,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    /// A file or a whole tree, unless its change time has moved since it was seen.
    Remove,
    AddMode(u32),
    /// To this path, which must be free.
    Rename(PathBuf),
    /// Swaps it with this path, atomically.
    Exchange(PathBuf),
}

impl FileChange {
    pub fn new(path: &Path, seen: &Stat, operation: Operation) -> FileChange {
        FileChange {
            path: path.into(),
            seen: *seen,
            operation,
        }
    }

    fn perform_at(&self, dir: &Dir, entry: Entry) -> Result<Option<u64>> {
        match &self.operation {
            Operation::Remove => delete(entry, || false).context("remove it").map(Some),
            Operation::AddMode(bits) => {
                let node = entry.dir.pin(entry.name, &self.seen).context("open it")?;
                if !AddMode(*bits).recheck(&mut &node)? {
                    return Ok(None);
                }
                AddMode(*bits).perform(&mut &node)
            }
            Operation::Rename(to) => {
                let renamed = dir.reach(to, |to| entry.rename_to(to)).flatten();
                renamed.context("rename it").map(|()| Some(0))
            }
            Operation::Exchange(with) => {
                let exchanged = dir.reach(with, |with| entry.exchange(with)).flatten();
                exchanged.context("exchange it").map(|()| Some(0))
            }
        }
    }
}

impl Change<&Dir> for FileChange {
    fn recheck(&self, dir: &mut &Dir) -> Result<bool> {
        let now = match dir.stat_below(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            now => now.context("look at it")?,
        };
        if self.operation == Operation::Remove && now.changed != self.seen.changed {
            return Ok(false);
        }
        Ok(now.id == self.seen.id)
    }

    fn perform(&self, dir: &mut &Dir) -> Result<Option<u64>> {
        let performed = dir.reach(&self.path, |entry| self.perform_at(dir, entry));
        let performed = performed.context("reach it").flatten();
        performed.map_err(|error| explain(error, &self.seen))
    }
}
