//! What differs between two commits, of the things that a checkout does not bring up to date.
//!
//! It costs one more git for each new commit, which reads only the directories that differ.

use super::runner::{Abort, Git};
use super::tree::ALL_SUBMODULES;

const GITLINK_MODE: &str = "160000";

#[derive(Default)]
pub struct Changes {
    /// The paths of the submodules that are new or have changed.
    pub submodules: Vec<String>,
    pub has_attributes: bool,
}

impl Changes {
    /// Without both commits there is nothing to compare.
    pub fn between(git: &Git, from: Option<&str>, to: Option<&str>) -> Result<Changes, Abort> {
        let mut changes = Changes::default();
        let (Some(from), Some(to)) = (from, to) else {
            return Ok(changes);
        };
        let diff = git.ask(&["diff-tree", "-r", "-z", "--no-renames", from, to])?;
        if !diff.succeeded {
            return Ok(Changes {
                submodules: vec![ALL_SUBMODULES.into()],
                has_attributes: true,
            });
        }
        let mut fields = diff.stdout.split(|&byte| byte == 0);
        // Each change is ":OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS", and then its path.
        while let (Some(change), Some(path)) = (fields.next(), fields.next()) {
            let new_mode = change.split(|&byte| byte == b' ').nth(1);
            if path == b".gitmodules" {
                changes.submodules.push(ALL_SUBMODULES.into());
            } else if new_mode == Some(GITLINK_MODE.as_bytes()) {
                let path = str::from_utf8(path).unwrap_or(ALL_SUBMODULES);
                changes.submodules.push(path.into());
            }
            let name = path.rsplit(|&byte| byte == b'/').next();
            changes.has_attributes |= name == Some(b".gitattributes");
        }
        Ok(changes)
    }
}
