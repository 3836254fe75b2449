//! Where dropped bytes go.
