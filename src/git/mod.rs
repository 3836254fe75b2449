//! What the sidecar and the `git` shim both know of git's files.
//!
//! Nothing here decides what should happen, and nothing runs git: the sidecar's image has none.

mod basics;
mod checkout;
mod debris;
mod index;
mod origin;
mod small_file;
mod tracked;

pub use basics::{Lack, lack_in};
pub use checkout::checked_out;
pub use debris::{Debris, debris, may_be_debris};
#[cfg(any(test, fuzzing))]
pub use index::find as find_in_index;
pub use origin::{origin, origin_in, without_credentials};
pub use small_file::{is_object_id, read_small};
pub use tracked::{Claim, claim, is_in_git_dir};
