//! Real git, kustomize and helm, driven by a stand-in for Argo CD's repo-server.

mod churn;
mod helm_indexes;
mod killed_git;
mod repo_server;
mod stuck_cwd;
