//! The steps around git, helm and kustomize in Argo CD's repo-server.

use super::steps::{Call, Steps};
use crate::config::Settings;

pub fn steps<'a>(_: &'a Settings, _: &Call) -> Option<Box<dyn Steps + 'a>> {
    None
}
