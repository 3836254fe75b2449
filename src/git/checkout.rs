//! The space that a working tree takes, worked out from its git directory alone.
//!
//! It is an estimate: files that git does not track are missing from it.

use std::ffi::{CStr, CString, OsStr};
use std::io::{self, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::index;
use crate::sys::{Dir, Stat};

const FILE: u32 = 0o100000;
const SUBMODULE: u32 = 0o160000;
const MAX_NESTING: usize = 4;

/// The blocks of what git has checked out below those top-level names for which `counts` is true.
pub fn checked_out(git_dir: &Dir, counts: &dyn Fn(&CStr) -> bool) -> io::Result<u64> {
    size(git_dir, counts, MAX_NESTING)
}

fn size(git_dir: &Dir, counts: &dyn Fn(&CStr) -> bool, nesting: usize) -> io::Result<u64> {
    // `.git` is a small directory, so it shows what one costs on this filesystem.
    let small = Stat::of(git_dir)?;
    let node = git_dir.pin(c"index", &git_dir.stat(c"index")?)?;
    let file = node.open_to_read()?;
    let (mut total, mut last, mut is_counted) = (0, Vec::new(), false);
    index::each(&mut BufReader::new(file.reader()), |path, mode, size| {
        // Paths are sorted, so a directory is new if the last path was not in it.
        let shared = path.iter().zip(&last).take_while(|(a, b)| a == b).count();
        let top = &path[..memchr::memchr(b'/', path).unwrap_or(path.len())];
        if shared <= top.len() {
            is_counted = CString::new(top).is_ok_and(|top| counts(&top));
        }
        path.clone_into(&mut last);
        if !is_counted {
            return;
        }
        total += memchr::memchr_iter(b'/', &path[shared..]).count() as u64 * small.allocated;
        total += match mode & 0o170000 {
            FILE => u64::from(size).next_multiple_of(small.block),
            SUBMODULE => small.allocated + submodule(git_dir, path, nesting).unwrap_or(0),
            _ => 0,
        };
    })?;
    Ok(total)
}

/// A submodule is named after its path, unless it was moved.
fn submodule(git_dir: &Dir, path: &[u8], nesting: usize) -> Option<u64> {
    let module = Path::new("modules").join(OsStr::from_bytes(path));
    let module = git_dir.reach(&module, |entry| entry.dir.child(entry.name));
    let module = module.flatten().ok()?;
    let files = size(&module, &|_| true, nesting.checked_sub(1)?).ok()?;
    // Its `.git` is a file of one line.
    Some(files + Stat::of(&module).ok()?.block)
}
