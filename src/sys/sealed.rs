//! A small file of tailbound's own with mode 000, which a generator's builds cannot read.
//!
//! Reading it takes a read bit for a moment, which a kill can leave set.

use std::ffi::{CStr, CString};
use std::io::{self, Write};

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::stat::Mode;

use super::{Dir, Type};

/// Its first `limit` bytes. Its read bit is set for the length of an `open`.
pub fn read_sealed(dir: &Dir, name: &CStr, limit: u64) -> io::Result<Vec<u8>> {
    let node = dir.pin(name, &dir.stat(name)?)?;
    if node.stat.kind != Type::File || node.stat.links != 1 {
        return Err(Errno::EINVAL.into());
    }
    node.chmod(0o400)?;
    let file = node.open_to_read();
    node.chmod(0)?;
    file?.read(0..node.stat.size.min(limit))
}

/// Replaces it whole, or not at all.
pub fn write_sealed(dir: &Dir, name: &CStr, content: &[u8]) -> io::Result<()> {
    let new = CString::new([name.to_bytes(), b"-new"].concat())?;
    // A kill may have left one.
    let _ = dir.unlink(&new);
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    let mut file = std::fs::File::from(openat(dir, &*new, flags, Mode::empty())?);
    let written = file.write_all(content);
    let written = written.and_then(|()| Ok(renameat(dir, &*new, dir, name)?));
    written.inspect_err(|_| _ = dir.unlink(&new))
}
