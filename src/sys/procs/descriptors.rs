//! What one process has open.
//!
//! Each answer is a moment's view: a descriptor can be closed, or its number reused, right after.

use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;

use nix::libc;

use super::process::{Process, field, if_visible, numbers_in};

/// How a process has a file open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Append,
}

impl Process {
    /// Their numbers. Empty if it is out of sight.
    pub fn descriptors(self) -> io::Result<Vec<u32>> {
        Ok(if_visible(numbers_in(&self.path("fd")))?.unwrap_or_default())
    }

    /// A link that leads to the open file, even if that was deleted.
    pub fn descriptor_path(self, fd: u32) -> PathBuf {
        self.path(&format!("fd/{fd}"))
    }

    /// How it is open, and its offset. `None` if it is closed, or can neither read nor write.
    pub fn descriptor_info(self, fd: u32) -> Option<(Access, u64)> {
        let info = std::fs::read_to_string(self.path(&format!("fdinfo/{fd}"))).ok()?;
        let flags = i32::from_str_radix(field(&info, "flags")?, 8).ok()?;
        let access = if flags & libc::O_PATH != 0 {
            return None;
        } else if flags & libc::O_ACCMODE == libc::O_RDONLY {
            Access::Read
        } else if flags & libc::O_APPEND != 0 {
            Access::Append
        } else {
            Access::Write
        };
        Some((access, field(&info, "pos")?.parse().ok()?))
    }

    /// The links to all that it holds: descriptors, working directory and program.
    pub(super) fn holdings(self) -> io::Result<Vec<PathBuf>> {
        let descriptors = self.descriptors()?.into_iter();
        let links = descriptors.map(|fd| self.descriptor_path(fd));
        Ok(links.chain([self.path("cwd"), self.path("exe")]).collect())
    }

    /// Whether it holds anything below a directory called `name`. This works for a directory that
    /// cannot be entered.
    pub fn holds_below(self, name: &OsStr) -> io::Result<bool> {
        for link in self.holdings()? {
            let path = if_visible(std::fs::read_link(link))?.unwrap_or_default();
            if path.iter().any(|part| part == name) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
