//! Makes a JSON document fit a budget, by shortening the logs in its strings.
//!
//! `lexer` cuts the input into tokens, and `fit` passes each token to four observers:
//!
//! | Module | Keeps track of |
//! |---|---|
//! | `outline` | Where in the document the token is. |
//! | `survey` | The size as Go encodes it, and the Kubernetes objects. |
//! | `parts` | The strings that may be shortened (each a `field`), and the rest. |
//! | `largest` | What to name in the error if the document cannot fit. |
//!
//! The lexer is our own, although serde_json is at hand. serde_json holds each string whole, and it
//! refuses the invalid UTF-8 and lone surrogates that Go accepts and real output contains.
//!
//! The *cost* of a text is its size once the API server, a Go program, has encoded it as JSON.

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
