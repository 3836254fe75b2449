//! Finds what is wrong below the roots, and repairs it.
//!
//! A duty observes a path, and a function without I/O turns the facts into a [`Decision`]. One
//! function, [`apply`], checks an act again, makes the change and reports it. The daemon, `once`
//! and `doctor` all come through [`Reconciler`]. Nothing here knows of threads, of HTTP or of any
//! one generator: those are behind [`Scheduler`] and [`Generator`].

mod agenda;
mod apply;
mod clock;
mod decision;
mod denial;
mod describe;
mod event;
mod file_change;
mod generator;
pub mod git;
mod in_use;
mod output;
mod pass;
pub mod permissions;
mod processes;
mod reads;
mod reconciler;
pub mod removal;
mod reporter;
mod repositories;
mod room;
mod root;
mod scheduler;
mod scope;
mod setup;
mod stale;
mod sweep;
mod tree;
mod units;

pub use agenda::Agenda;
pub use apply::{Act, Applied, Sink, apply};
pub use clock::TICK;
pub use decision::{Decision, Skip};
pub use file_change::{FileChange, Operation};
pub use generator::{Eviction, Generator};
pub use output::LOST_LOGS;
pub use pass::Pass;
pub use processes::ProcVisibility;
pub use reconciler::Reconciler;
pub use reporter::Reporter;
pub use room::{Pressure, Usage};
pub use root::Root;
pub use scheduler::{Cost, Scheduler, Trigger, WRITE_DELAY};
pub use scope::Scope;
pub use tree::reach;
