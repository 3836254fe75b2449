//! The other processes, as far as `/proc` shows them.
//!
//! A process that has ended, or that this user may not inspect, is simply out of sight. Any other
//! failure is an error, so that no caller can take it for "this process holds nothing".

mod descriptors;
mod process;
mod users;

pub use descriptors::Access;
pub use process::{Process, if_visible};
pub use users::Users;
