//! tailbound beside real components. `tests/e2e/run` installs them and runs this as root.

#[path = "../support/mod.rs"]
mod support;

mod api_server;
mod cluster;
mod compaction;
