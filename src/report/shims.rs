//! What a shim tells the daemon.
