//! The sidecar's duties for clones and cached charts.

use crate::config::Settings;
use crate::reconcile::Reconciler;

/// A reconciler that knows Argo CD's ways. The last `max_actions` actions are remembered.
pub fn reconciler(settings: Settings, max_actions: usize) -> Reconciler {
    Reconciler::new(settings, max_actions)
}
