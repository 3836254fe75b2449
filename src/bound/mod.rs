//! Which bytes to keep. Nothing here knows of files: every reader is fed in pieces.

mod compact;
mod json;
mod kind;
mod measure;
mod name;
mod object;
mod signs;
mod stream;
mod tail_buffer;
mod text;
mod yaml;

pub use json::{FieldPath, Fitted, Fitter, Limits, MAX_DOCUMENT, Verdict};
pub use kind::{Classifier, Kind, opens_document};
pub use measure::Measure;
pub use name::{HEAD, Name, is_temporary};
pub use object::{ANNOTATION_LIMIT, Object};
pub use signs::Format;
pub use stream::Stream;
pub use tail_buffer::TailBuffer;
pub use text::{Budget, Notice};
pub use yaml::YamlSizes;
