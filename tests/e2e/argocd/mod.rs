//! The real Argo CD.
