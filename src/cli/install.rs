//! `tailbound install`: this binary and its shims, in a directory that another container mounts.
//!
//! The binary is copied, because a pod's containers do not see each other's images. That costs its
//! size on the volume once; each shim is only a link to it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::ExitCode;

use super::print::say;
use crate::config::Settings;
use crate::display;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::shim::find::{OWN_NAME as NAME, is_own_name};
use crate::sys::{OWN_PREFIX, Time};

pub fn run(settings: &Settings, dir: &Path, shims: &[OsString]) -> Result<ExitCode> {
    for name in shims {
        check_shim(dir, name)?;
    }
    if settings.dry_run {
        say(format!(
            "{NAME}: dry run: nothing was installed in {}",
            display::name(dir)
        ));
        return Ok(ExitCode::SUCCESS);
    }
    fs::create_dir_all(dir).context(format!("create {}", display::name(dir)))?;
    // A shim that is running keeps its old binary, because the new one is renamed into place.
    // The name has the time in it, since the process id may be 1 in every container.
    let temporary = dir.join(format!(
        "{OWN_PREFIX}install-{}-{}",
        std::process::id(),
        Time::now().0
    ));
    let copied = copy_self(&temporary).and_then(|()| fs::rename(&temporary, dir.join(NAME)));
    if copied.is_err() {
        let _ = fs::remove_file(&temporary);
    }
    copied.context(format!("install into {}", display::name(dir)))?;
    for name in shims {
        match symlink(NAME, dir.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            linked => linked.context(format!("install the shim {}", display::name(name)))?,
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Refuses a name that cannot be a shim, or that another file already has.
fn check_shim(dir: &Path, name: &OsStr) -> Result<()> {
    if Path::new(name).file_name() != Some(name) || is_own_name(name) {
        let why = format!(
            "--shim=\"{}\": expected the bare name of another program, such as kapp",
            display::name(name)
        );
        return Err(Error::new(Reason::InvalidSettings, why));
    }
    let path = dir.join(name);
    let is_shim = fs::read_link(&path).is_ok_and(|target| target == Path::new(NAME));
    if path.symlink_metadata().is_ok() && !is_shim {
        let why = format!(
            "{} exists and is not a shim: install into a directory of its own",
            display::name(&path)
        );
        return Err(Error::new(Reason::AlreadyExists, why));
    }
    Ok(())
}

fn copy_self(to: &Path) -> io::Result<()> {
    let mut copy = fs::File::create_new(to)?;
    io::copy(&mut fs::File::open("/proc/self/exe")?, &mut copy)?;
    copy.set_permissions(Permissions::from_mode(0o755))
}
