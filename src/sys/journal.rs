//! The file beside a rewritten one that holds its whole new content.

use std::ffi::CString;
use std::io;

use super::{Dir, Id, own_name, own_number};

const JOURNAL: &str = "redo";

pub(super) fn journal_name(file: Id) -> CString {
    own_name(JOURNAL, file)
}

/// The inode number of the file that a journal of this name belongs to.
pub fn journal_of(name: &[u8]) -> Option<u64> {
    own_number(name, JOURNAL)
}

/// Up to `most` bytes of a file's journal, or none.
pub(super) fn read_journal(dir: &Dir, file: Id, most: u64) -> io::Result<Vec<u8>> {
    let name = journal_name(file);
    match dir.stat(&name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        stat => dir.pin(&name, &stat?)?.open_to_read()?.read(0..most),
    }
}
