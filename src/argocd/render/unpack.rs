//! Lets several kustomize builds unpack the same chart into a clone at once.
//!
//! kustomize takes a chart for complete as soon as its directory exists, and helm refuses to unpack
//! over one. So helm unpacks into a private directory, and one rename publishes the result. Builds
//! that race each download the chart, but none waits, and a killed one leaves no half chart.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::clone_above;
use crate::config::Settings;
use crate::display;
use crate::error::{ErrorContext, Result};
use crate::shim::steps::Call;
use crate::shim::temp_dir::TempDir;

/// kustomize's command begins so, and the destination follows.
const PULL: [&str; 3] = ["pull", "--untar", "--untardir"];
/// helm ignores a hidden directory among a chart's dependencies. If the whole container dies, Argo
/// CD's `git clean` removes it.
const PRIVATE_PREFIX: &str = ".tailbound-chart-";

pub struct Unpack {
    destination: PathBuf,
    private: TempDir,
}

impl Unpack {
    /// `None` unless the command unpacks a chart into a clone. Also `None` if there is no room for
    /// the private directory: helm then says so in its own words.
    pub fn begin(settings: &Settings, call: &Call) -> Option<Unpack> {
        let destination = Path::new(call.arguments.get(PULL.len())?);
        if call.arguments[..PULL.len()] != PULL || !destination.is_absolute() {
            return None;
        }
        clone_above(settings, destination)?;
        fs::create_dir_all(destination).ok()?;
        Some(Unpack {
            private: TempDir::new(destination, PRIVATE_PREFIX).ok()?,
            destination: destination.into(),
        })
    }

    /// The arguments of `call`, with the private directory as the destination.
    pub fn arguments(&self, call: &Call) -> Vec<OsString> {
        let mut arguments = call.arguments.clone();
        arguments[PULL.len()] = self.private.path().into();
        arguments
    }

    /// Moves what helm unpacked to the destination. If another build was first, its copy stays.
    pub fn publish(self) -> Result<()> {
        let verb = format!("move a chart to {}", display::name(&self.destination));
        for entry in fs::read_dir(self.private.path()).context(&verb)? {
            let entry = entry.context(&verb)?;
            let Err(error) = fs::rename(entry.path(), self.destination.join(entry.file_name()))
            else {
                continue;
            };
            if !matches!(
                error.kind(),
                ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists
            ) {
                return Err(error).context(&verb);
            }
        }
        Ok(())
    }
}
