//! Which bytes to keep. Nothing here knows of files: every reader is fed in pieces.

mod keeper;
mod measure;
mod text;

pub use keeper::Keeper;
pub use measure::Measure;
pub use text::{Budget, Notice};
