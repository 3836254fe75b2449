//! The system calls, and all `unsafe`. Nothing here decides what should happen.
//!
//! Below a root, a name is only ever resolved against its directory's descriptor, one step at a
//! time, and what was opened is compared with what was seen. So a symlink or a mount that appears
//! in between leads nowhere.

pub mod child;
mod dir;
mod file;
mod flock;
pub mod foreground;
mod holes;
mod inode_lock;
mod journal;
mod marker;
mod names;
mod path_fd;
pub mod pipe;
mod procs;
mod remove;
mod rewrite;
mod runtime;
mod sealed;
mod space;
mod stat;
mod walk;

pub use child::*;
pub use dir::*;
pub use file::*;
pub use flock::is_flocked;
pub use holes::*;
pub use inode_lock::*;
pub use journal::{Journal, journal_of};
pub use marker::*;
pub use path_fd::*;
pub use pipe::*;
pub use procs::*;
pub use remove::*;
pub use rewrite::*;
pub use runtime::*;
pub use sealed::*;
pub use space::*;
pub use stat::*;
pub use walk::*;

/// Every name that tailbound makes on a volume starts so.
pub const OWN_PREFIX: &str = ".tailbound-";

pub fn is_own(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(OWN_PREFIX.as_bytes())
}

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
