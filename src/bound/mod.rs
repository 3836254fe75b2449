//! Decides what an input is, and which of its bytes to keep.
//!
//! Nothing here opens a file. Callers feed the bytes in pieces, which makes each reader a state
//! machine, but keeps its memory independent of the input's size.

mod compact;
mod file;
mod json;
mod kind;
mod lines;
mod manifests;
mod measure;
mod name;
mod object;
mod signs;
mod stream;
mod tail_buffer;
mod text;
mod yaml;

pub use file::FileJudge;
pub use json::{FieldPath, Fitted, Fitter, Limits, MAX_DOCUMENT, Verdict};
pub use kind::{Classifier, Kind, opens_document};
pub use manifests::TrailingManifests;
pub use measure::Measure;
pub use name::{HEAD, Name, is_stream_name, is_temporary};
pub use object::{ANNOTATION_LIMIT, Object};
pub use signs::Format;
pub use stream::Stream;
pub use tail_buffer::TailBuffer;
pub use text::{Budget, Notice};
pub use yaml::YamlSizes;
