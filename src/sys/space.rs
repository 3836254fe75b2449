//! How much room a filesystem has.

use std::io;

use nix::sys::statvfs::fstatvfs;

use super::Dir;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    /// What a user other than root may still take.
    pub free: u64,
    /// Zero for a filesystem without a size, such as ramfs.
    pub size: u64,
    pub is_out_of_inodes: bool,
}

impl Space {
    pub fn of(dir: &Dir) -> io::Result<Space> {
        let volume = fstatvfs(dir)?;
        Ok(Space {
            free: volume.blocks_available() * volume.fragment_size(),
            size: volume.blocks() * volume.fragment_size(),
            is_out_of_inodes: volume.files() > 0 && volume.files_available() == 0,
        })
    }

    /// ext4 and xfs refuse writes while they still show a few blocks.
    pub fn is_out_of_blocks(&self) -> bool {
        self.free < (self.size / 100).min(1 << 20)
    }
}
