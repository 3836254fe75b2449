//! Finds out what a filesystem can do, by trying it on a nameless file.
//!
//! That costs a few writes each minute, but an error number alone is not enough: NFS refuses every
//! lease as if the file were open, and some filesystems accept a call and do nothing.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::libc;
use nix::sys::stat::Mode;
use nix::sys::statfs::fstatfs;
use serde::Serialize;

use crate::Locked;
use crate::sys::{Dir, File, Id, PathFd, own_name};

/// A device's number may pass to another filesystem, so an answer does not last for good.
const MAX_ANSWER_AGE: Duration = Duration::from_secs(60);

/// What this user can do on a filesystem.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Abilities {
    pub leases: bool,
    pub holes: bool,
    pub collapse: bool,
}

impl Abilities {
    pub fn probe(dir: &Path) -> io::Result<Abilities> {
        Abilities::probe_in(&PathFd::at(dir)?.into_unlisted_dir())
    }

    /// The abilities of the filesystem that holds `dir`. Answers are cached.
    pub fn of(dir: &Dir) -> Abilities {
        static KNOWN: Mutex<BTreeMap<u64, (Instant, Abilities)>> = Mutex::new(BTreeMap::new());
        let mut known = KNOWN.locked();
        let last = known.get(&dir.id.dev).copied();
        if let Some((_, abilities)) = last.filter(|(when, _)| when.elapsed() < MAX_ANSWER_AGE) {
            return abilities;
        }
        match Abilities::probe_in(dir) {
            Ok(abilities) => {
                known.insert(dir.id.dev, (Instant::now(), abilities));
                abilities
            }
            // We cannot probe a full volume or a read-only directory, but must still bound its
            // logs. So we assume the usual, and report a call that fails.
            Err(_) => match last {
                Some((_, abilities)) => abilities,
                None => Abilities {
                    leases: !is_remote(dir),
                    holes: true,
                    collapse: false,
                },
            },
        }
    }

    fn probe_in(dir: &Dir) -> io::Result<Abilities> {
        let file = nameless_file(dir)?;
        let block = file.stat()?.block;
        let size = 3 * block;
        file.0.write_all_at(&vec![b'x'; size as usize], 0)?;
        let is_freed = |at: u64| file.read(at..at + 1).is_ok_and(|byte| byte == [0]);
        let has_lease = match file.lease(libc::F_WRLCK) {
            Ok(()) => true,
            Err(
                Errno::EAGAIN | Errno::EINVAL | Errno::EACCES | Errno::ENOSYS | Errno::EOPNOTSUPP,
            ) => false,
            // Any other failure is no proof that leases are missing.
            Err(errno) => return Err(errno.into()),
        };
        Ok(Abilities {
            leases: has_lease && !is_remote(dir),
            holes: file.punch(0..block).is_ok() && is_freed(0),
            collapse: file.collapse(block).is_ok() && file.stat()?.size == size - block,
        })
    }
}

/// NFS and SMB grant a lease only while the server has delegated the file. It may well do so for a
/// new one, so there a probe that succeeds says nothing of the next file.
fn is_remote(dir: &Dir) -> bool {
    const NFS_CIFS_SMB2: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];
    fstatfs(dir).is_ok_and(|it| NFS_CIFS_SMB2.contains(&(it.filesystem_type().0 as u32)))
}

/// It leaves no trace in `dir`. NFS cannot make one, so there it has a name for a moment.
fn nameless_file(dir: &Dir) -> io::Result<File> {
    let flags = OFlag::O_RDWR | OFlag::O_CLOEXEC;
    let mode = Mode::S_IRUSR | Mode::S_IWUSR;
    if let Ok(fd) = openat(dir, c".", flags | OFlag::O_TMPFILE, mode) {
        return Ok(fd.into());
    }
    let name = own_name("probe", Id { ino: 0, ..dir.id });
    // A kill may have left one.
    let _ = dir.unlink(&name);
    let fd = openat(dir, &*name, flags | OFlag::O_CREAT | OFlag::O_EXCL, mode)?;
    let _ = dir.unlink(&name);
    Ok(fd.into())
}
