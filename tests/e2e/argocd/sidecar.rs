//! What the sidecar does for the real repo-server, with no shims.
