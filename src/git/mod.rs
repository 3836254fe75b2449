//! What is known of git, for the shims and the sidecar alike.
