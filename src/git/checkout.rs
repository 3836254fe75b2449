//! The space that a working tree takes, worked out from its git directory alone.

use std::collections::HashMap;
use std::ffi::{CString, OsStr};
use std::io::{self, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::index;
use crate::sys::{Dir, Stat};

const FILE: u32 = 0o100000;
const SUBMODULE: u32 = 0o160000;
const MAX_NESTING: usize = 4;

/// For each name at the top of the working tree, the blocks of what git has checked out there.
pub fn checked_out(git_dir: &Dir) -> io::Result<HashMap<CString, u64>> {
    sizes(git_dir, MAX_NESTING)
}

fn sizes(git_dir: &Dir, nesting: usize) -> io::Result<HashMap<CString, u64>> {
    // `.git` is a small directory, so it shows what one costs on this filesystem.
    let small = Stat::of(git_dir)?;
    let file = git_dir
        .pin(c"index", &git_dir.stat(c"index")?)?
        .open_to_read()?;
    let (mut sizes, mut last) = (HashMap::new(), Vec::new());
    index::each(&mut BufReader::new(file.reader()), |path, mode, size| {
        // Paths are sorted, so a directory is new if the last path was not in it.
        let shared = path.iter().zip(&last).take_while(|(a, b)| a == b).count();
        let new_dirs = memchr::memchr_iter(b'/', &path[shared..]).count() as u64;
        let own = match mode & 0o170000 {
            FILE => u64::from(size).next_multiple_of(small.block),
            SUBMODULE => small.allocated + submodule(git_dir, path, nesting).unwrap_or(0),
            _ => 0,
        };
        let top = &path[..memchr::memchr(b'/', path).unwrap_or(path.len())];
        let top = CString::new(top).unwrap_or_default();
        *sizes.entry(top).or_default() += own + new_dirs * small.allocated;
        path.clone_into(&mut last);
    })?;
    Ok(sizes)
}

/// A submodule is named after its path, unless it was moved.
fn submodule(git_dir: &Dir, path: &[u8], nesting: usize) -> Option<u64> {
    let module = Path::new("modules").join(OsStr::from_bytes(path));
    let module = git_dir.reach(&module, |entry| entry.dir.child(entry.name));
    let module = module.ok()?.ok()?;
    let files: u64 = sizes(&module, nesting.checked_sub(1)?).ok()?.values().sum();
    // Its `.git` is a file of one line.
    Some(files + Stat::of(&module).ok()?.block)
}
