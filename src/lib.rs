//! tailbound bounds a manifest generator's output and repairs its volume.
//!
//! Data flows one way: `config` gives each path a policy, `daemon` turns events and sweeps into
//! work, `reconcile` plans and acts through `sys` and `bound`, and `report` turns each outcome
//! into a log line, a metric and an entry of `/status`.
//!
//! The interface is the command line; this library offers nothing else.

mod archive;
mod argocd;
mod bound;
mod cli;
mod config;
mod daemon;
mod display;
mod error;
mod git;
mod inject;
#[cfg(any(test, fuzzing))]
pub mod invariants;
mod reconcile;
mod refusal;
mod report;
mod shim;
mod supervisor;
#[allow(unsafe_code)]
mod sys;

pub use cli::main;

trait Locked<T> {
    /// Locks, also after a panic elsewhere: one bad file must not end the work on the others.
    fn locked(&self) -> std::sync::MutexGuard<'_, T>;
}

impl<T> Locked<T> for std::sync::Mutex<T> {
    fn locked(&self) -> std::sync::MutexGuard<'_, T> {
        self.lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
