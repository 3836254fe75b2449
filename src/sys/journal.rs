//! The journal of a rewrite: a file beside the rewritten one, which holds its whole new content.
//!
//! Its name has the file's inode number, so it survives a rename of the file. If the file moves to
//! another directory, or the volume is copied, the journal must be searched for.

use std::ffi::{CStr, CString};
use std::io;

use super::marker::{Head, LENGTH, Marker};
use super::{Dir, File, Id, Interrupted, PathFd, Stat, Type, own_name, own_number};

const JOURNAL: &str = "redo";

pub(super) fn journal_name(file: Id) -> CString {
    own_name(JOURNAL, file)
}

/// The inode number of the file that a journal of this name was written for.
pub fn journal_of(name: &[u8]) -> Option<u64> {
    own_number(name, JOURNAL)
}

pub struct Journal {
    node: PathFd,
    /// The number in its name.
    inode: u64,
}

impl Journal {
    /// `None` if this entry is no journal.
    pub fn at(dir: &Dir, name: &CStr, stat: &Stat) -> io::Result<Option<Journal>> {
        match journal_of(name.to_bytes()) {
            Some(inode) if stat.kind == Type::File => {
                let node = dir.pin(name, stat)?;
                Ok(Some(Journal { node, inode }))
            }
            _ => Ok(None),
        }
    }

    /// The journal in `dir` that is named after `file`, if any.
    pub fn beside(dir: &Dir, file: Id) -> io::Result<Option<Journal>> {
        let name = journal_name(file);
        match dir.stat(&name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            stat => Journal::at(dir, &name, &stat?),
        }
    }

    /// Whether `file` has the marker of this journal's rewrite. A copy of the file has another
    /// inode number, so it is known by the marker's checksum.
    pub fn is_needed_by(&self, file: &File) -> io::Result<bool> {
        let marker = Marker::decode(&file.read(0..LENGTH as u64)?);
        let Some(marker) = marker.filter(|marker| marker.head == Head::Journal) else {
            return Ok(false);
        };
        if file.stat()?.id.ino == self.inode {
            return Ok(true);
        }
        if self.node.stat.size != marker.end() {
            return Ok(false);
        }
        let content = self.read(marker.end())?;
        Ok(marker.is_of(content.get(LENGTH..).unwrap_or_default()))
    }

    /// Up to `most` bytes of it.
    fn read(&self, most: u64) -> io::Result<Vec<u8>> {
        self.node.open_to_read()?.read(0..most)
    }
}

impl Interrupted {
    /// `None` unless the file has a marker whose checksum matches. `dir` holds its journal.
    pub fn read(file: &File, dir: Option<&Dir>) -> io::Result<Option<Interrupted>> {
        Interrupted::read_with(file, || match dir {
            Some(dir) => Journal::beside(dir, file.stat()?.id),
            None => Ok(None),
        })
    }

    /// As [`Interrupted::read`]. `find_journal` is called only if the rewrite has a journal.
    pub fn read_with(
        file: &File,
        find_journal: impl FnOnce() -> io::Result<Option<Journal>>,
    ) -> io::Result<Option<Interrupted>> {
        Interrupted::assemble(file, |most| match find_journal()? {
            Some(journal) => journal.read(most),
            None => Ok(Vec::new()),
        })
    }
}
