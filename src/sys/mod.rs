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
mod own_names;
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
pub use own_names::*;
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
