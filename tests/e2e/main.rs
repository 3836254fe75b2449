//! tailbound beside real components. `tests/e2e/run` installs them and runs this as root.

#[path = "../support/mod.rs"]
mod support;

mod api_server;
mod argocd;
mod cargo_install;
mod cluster;
mod compaction;
mod corpus;
mod faults;
mod generators;
mod image;
mod images;
mod inject;
mod kapp_controller;
mod lifecycle;
mod manifests;
mod monitoring;
mod node;
mod plugin;
mod pod;
mod render;
mod shippers;
mod space;
