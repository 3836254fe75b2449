//! The built binary on real files, unprivileged.

#[path = "../support/mod.rs"]
mod support;

mod archive;
mod caches;
mod classification;
mod clones;
mod closed_files;
mod commands;
mod compaction;
mod crowds;
mod daemon;
mod docs;
mod documents;
mod exec;
mod git_debris;
mod git_shim;
mod hostile_paths;
mod inject;
mod interface;
mod manifests;
mod open_files;
mod permissions;
mod presets;
mod random_kills;
mod removal;
mod rules;
mod runs;
mod settings;
mod shims;
mod soak;
mod space;
mod stale;
mod stored_format;
mod submit;
