//! Which bytes to keep. Nothing here knows of files: every reader is fed in pieces.

mod compact;
mod json;
mod kind;
mod measure;
mod object;
mod stream;
mod tail_buffer;
mod text;
mod yaml;

pub use json::{Fitted, Fitter, Limits, MAX_DOCUMENT, Verdict};
pub use kind::{HEAD, Kind, Name};
pub use measure::Measure;
pub use object::{ANNOTATION_LIMIT, Object};
pub use stream::Stream;
pub use tail_buffer::TailBuffer;
pub use text::{Budget, Notice};
pub use yaml::YamlSizes;
