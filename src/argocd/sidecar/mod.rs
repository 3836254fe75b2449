//! The sidecar's duties for clones and cached charts.
