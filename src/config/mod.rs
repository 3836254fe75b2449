//! Settings, rules and presets, and the policy that they give for a path or a program.
//!
//! This module never reads the disk or the environment: the caller passes them in as [`Input`].
//! So it cannot tell whether a directory exists, and every result can be tested without one.

mod keys;
mod matcher;
mod policy;
mod presets;
mod program_policy;
mod roots;
mod rule_file;
mod rules;
mod settings;
mod source;
mod table;
pub mod units;
mod warnings;

pub use policy::{Policy, Unit};
pub use program_policy::ProgramPolicy;
pub use roots::RootSpec;
pub use rules::{Role, Treatment};
pub use settings::{ArchiveSettings, LogFormat, Settings};
pub use source::{Effective, Input, Origin};
pub use table::{PREFIX, SPECS, Shape, Spec, Topic};
