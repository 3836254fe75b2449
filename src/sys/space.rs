//! How much room a filesystem has.
//!
//! It is what `df` shows. A quota, or the `sizeLimit` of an emptyDir on disk, does not show in it.

use std::io;

use nix::sys::statfs::fstatfs;
use nix::sys::statvfs::fstatvfs;

use super::Dir;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    /// What a user other than root may still take.
    pub free: u64,
    /// Zero for a filesystem without a size, such as ramfs.
    pub size: u64,
    pub is_out_of_inodes: bool,
    /// Freed space shows only after the filesystem's next commit.
    pub frees_late: bool,
}

impl Space {
    pub fn of(dir: &Dir) -> io::Result<Space> {
        const BTRFS_AND_ZFS: [u32; 2] = [0x9123_683e, 0x2fc1_2fc1];
        let (volume, kind) = (fstatvfs(dir)?, fstatfs(dir)?.filesystem_type().0 as u32);
        Ok(Space {
            free: volume.blocks_available() * volume.fragment_size(),
            size: volume.blocks() * volume.fragment_size(),
            is_out_of_inodes: volume.files() > 0 && volume.files_available() == 0,
            frees_late: BTRFS_AND_ZFS.contains(&kind),
        })
    }

    pub fn is_full(&self) -> bool {
        self.is_out_of_inodes || self.is_out_of_blocks()
    }

    /// ext4 and xfs refuse writes while they still show a few blocks.
    pub fn is_out_of_blocks(&self) -> bool {
        self.free < (self.size / 100).min(1 << 20)
    }
}
