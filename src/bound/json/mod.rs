//! JSON documents, read in one pass.
//!
//! serde_json cannot serve here: it holds each string whole, and it refuses the invalid UTF-8 and
//! lone surrogates that Go accepts and that real command output contains.

mod field;
mod fit;
mod largest;
mod lexer;
mod outline;
mod parts;
mod survey;

pub use fit::{Fitter, MAX_DOCUMENT, Verdict};
pub(super) use lexer::{Fault, Lexer};
pub use outline::FieldPath;
pub use parts::{Fitted, Limits};
