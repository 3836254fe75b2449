//! Makes room for a budget or for `MIN_FREE`, and says when that cannot be done.
//!
//! The cheapest losses come first: what dead runs left, then cache entries, then logs. Nothing that
//! is in use goes, so a limit can stay exceeded.

mod budget;
mod by_name;
pub mod emptied;
mod inventory;
mod live_runs;
mod space;

pub use budget::SpaceBudget;
pub use by_name::{evict_by_name, has_named};
pub use inventory::{LargestEntries, Page, Usage};
pub use live_runs::longest_run;
pub use space::{Credits, Pressure, Volumes};
