//! What the shims do around helm and kustomize.

mod cwd;

pub use cwd::Mover;
