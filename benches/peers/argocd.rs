//! What the shims cost the real repo-server.

pub fn request() {}
