//! Adds tailbound to Kubernetes manifests, and takes it out again.
