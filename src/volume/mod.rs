//! The system calls, and all `unsafe`. Nothing here decides what should happen.
//!
//! Below a root, a name is only ever resolved against its directory's descriptor, one step at a
//! time, and what was opened is compared with what was seen. So a symlink or a mount that appears
//! in between leads nowhere.

mod child;
mod dir;
mod file;
mod holes;
mod inode_lock;
mod marker;
mod path_fd;
mod pipe;
mod procs;
mod remove;
mod rewrite;
mod runtime;
mod stat;
mod walk;

pub use child::{Running, detach, end_as, spawn, tied_to_us};
pub use dir::Dir;
pub use file::{File, OpenState};
pub use holes::Abilities;
pub use inode_lock::InodeLock;
pub use marker::Interrupted;
pub use path_fd::PathFd;
pub use pipe::{enlarge_pipe, pipe_backlog};
pub use procs::{Access, Process, Users};
pub use remove::{Trash, delete};
pub use rewrite::{Leased, journal_of};
pub use runtime::{
    exit_on_sigterm, ignore_lease_breaks, release_memory, stop_on_sigterm, tune_memory,
};
pub use stat::{Id, Stat, Time, Type, own_uid};
pub use walk::{Entry, Step, Walk};

/// Every name that tailbound makes on a volume starts so.
pub const OWN_PREFIX: &str = ".tailbound-";

/// The inode number in a name of tailbound's own, such as `.tailbound-trash-12`.
fn own_number(name: &[u8], purpose: &str) -> Option<u64> {
    let rest = name
        .strip_prefix(OWN_PREFIX.as_bytes())?
        .strip_prefix(purpose.as_bytes())?;
    std::str::from_utf8(rest.strip_prefix(b"-")?)
        .ok()?
        .parse()
        .ok()
}

fn own_name(purpose: &str, id: Id) -> std::ffi::CString {
    std::ffi::CString::new(format!("{OWN_PREFIX}{purpose}-{}", id.ino)).expect("no NUL")
}
