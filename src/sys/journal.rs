//! The journal of a rewrite: a file beside the rewritten one, which holds its whole new content.
//!
//! Its name has the file's inode number, so it survives a rename of the file. If the file moves to
//! another directory, the journal must be searched for.

use std::ffi::CString;
use std::io;
use std::os::fd::AsFd;

use super::{Dir, Id, own_name, own_number};

const JOURNAL: &str = "redo";

pub(super) fn journal_name(file: Id) -> CString {
    own_name(JOURNAL, file)
}

/// The inode number of the file that a journal of this name belongs to.
pub fn journal_of(name: &[u8]) -> Option<u64> {
    own_number(name, JOURNAL)
}

impl Dir {
    /// Another handle on a directory that holds a journal. It must not be listed, because the two
    /// share one position.
    pub fn duplicate(&self) -> io::Result<Dir> {
        Ok(Dir::new(self.as_fd().try_clone_to_owned()?, self.id))
    }
}

pub fn has_journal(dir: &Dir, file: Id) -> bool {
    dir.stat(&journal_name(file)).is_ok()
}

/// Up to `most` bytes of a file's journal. Empty if `dir` does not hold it.
pub(super) fn read_journal(dir: &Dir, file: Id, most: u64) -> io::Result<Vec<u8>> {
    let name = journal_name(file);
    match dir.stat(&name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        stat => dir.pin(&name, &stat?)?.open_to_read()?.read(0..most),
    }
}
