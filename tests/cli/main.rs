//! The built binary on real files, unprivileged.

#[path = "../support/mod.rs"]
mod support;

mod caches;
mod closed_files;
mod compaction;
mod daemon;
mod docs;
mod documents;
mod exec;
mod manifests;
mod open_files;
mod permissions;
mod presets;
mod settings;
mod stale;
mod submit;
