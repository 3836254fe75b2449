//! Real kustomize and helm, in faults that no Argo CD which can be installed still has or shows.

mod helm_indexes;
mod repo_server;
mod stuck_cwd;
