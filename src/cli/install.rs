//! `tailbound install`: this binary and its shims, in a directory that another container mounts.
//!
//! The binary is copied, because a pod's containers do not see each other's images. That costs its
//! size on the volume once; each shim is only a link to it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::print::warn;
use crate::config::Settings;
use crate::display;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::shim::find::{OWN_NAME as NAME, is_own_name};
use crate::sys::{OWN_PREFIX, Time};

/// The shims of `--if-present` are below this directory, each in a directory of its own name. So
/// `launch` can put any choice of them on `PATH`, although the volume is read-only and shared.
pub const IF_PRESENT_DIR: &str = "if-present";

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Created if missing
    dir: PathBuf,
    /// Called as NAME, it is `exec -- NAME`
    #[arg(long = "shim", value_name = "NAME")]
    shims: Vec<OsString>,
    /// Let `launch` put each of these shims on PATH only if it finds the real program
    #[arg(long)]
    if_present: bool,
}

impl Options {
    /// The directory of a shim, and the target of its link.
    fn link_of(&self, name: &OsStr) -> (PathBuf, PathBuf) {
        if self.if_present {
            let own_dir = self.dir.join(IF_PRESENT_DIR).join(name);
            return (own_dir, Path::new("../..").join(NAME));
        }
        (self.dir.clone(), NAME.into())
    }
}

pub fn run(settings: &Settings, options: &Options) -> Result<ExitCode> {
    let Options { dir, shims, .. } = options;
    for name in shims {
        check_shim(options, name)?;
    }
    if settings.dry_run {
        let dir = display::name(dir);
        warn(format!("dry run: nothing was installed in {dir}"));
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
        let (dir, target) = options.link_of(name);
        fs::create_dir_all(&dir).context(format!("create {}", display::name(&dir)))?;
        match symlink(target, dir.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            linked => linked.context(format!("install the shim {}", display::name(name)))?,
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Refuses a name that cannot be a shim, or that another file already has.
fn check_shim(options: &Options, name: &OsStr) -> Result<()> {
    if Path::new(name).file_name() != Some(name) || is_own_name(name) {
        let why = format!(
            "--shim=\"{}\": expected the bare name of another program, such as kapp",
            display::name(name)
        );
        return Err(Error::new(Reason::InvalidSettings, why));
    }
    let (dir, target) = options.link_of(name);
    let path = dir.join(name);
    let is_shim = fs::read_link(&path).is_ok_and(|found| found == target);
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
