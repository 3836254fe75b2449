//! The real Argo CD repo-server, alone, beside the sidecar, and with the shims.

mod churn;
mod differential;
pub mod harness;
mod healing;
mod huge_error;
mod killed_git;
mod rebuilds;
mod sidecar;
