//! The built binary on real files, unprivileged.

#[path = "../support/mod.rs"]
mod support;

mod caches;
mod closed_files;
mod compaction;
mod crowds;
mod daemon;
mod docs;
mod documents;
mod exec;
mod hostile_paths;
mod manifests;
mod open_files;
mod permissions;
mod presets;
mod random_kills;
mod settings;
mod soak;
mod stale;
mod stored_format;
mod submit;
