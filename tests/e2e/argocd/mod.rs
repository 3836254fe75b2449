//! The real Argo CD repo-server, alone, beside the sidecar, and with the shims.

mod harness;
mod sidecar;
mod sources;
