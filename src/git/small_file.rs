//! Reads git's small files, such as `HEAD` and `config`.
//!
//! Each is read whole, so a size limit keeps a stranger's file of that name from taking our memory.

use std::ffi::CStr;
use std::io;

use crate::sys::Dir;

/// git's own files are far smaller. A larger one is not read.
const MAX_SMALL_FILE: u64 = 1 << 20;

/// The content of a file such as `HEAD` or `config`. A symlink is not followed.
pub fn read_small(dir: &Dir, name: &CStr) -> io::Result<Vec<u8>> {
    let stat = dir.stat(name)?;
    if stat.size > MAX_SMALL_FILE {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    dir.pin(name, &stat)?.open_to_read()?.read(0..stat.size)
}

/// Whether this is a whole SHA-1 or SHA-256 in hexadecimal.
pub fn is_object_id(text: &[u8]) -> bool {
    matches!(text.len(), 40 | 64) && text.iter().all(u8::is_ascii_hexdigit)
}
