//! Finds the real program on `PATH`, and never a shim in its place.
//!
//! A shim is known by being this binary, or a link to one of our name. A copy of another release
//! under a program's name is not recognised.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nix::unistd::{AccessFlags, access, getppid};

use crate::display;
use crate::report::shims::Bypass;
use crate::sys::{Id, Stat, Type};

/// The binary's own name. Called by any other, it is a shim for the program of that name.
pub const OWN_NAME: &str = "tailbound";

pub fn is_own_name(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(OWN_NAME.as_bytes())
}

/// The program that `exec` was given: a path as it stands, or the first of that name on `PATH`.
pub fn program(program: &OsStr) -> Option<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return Some(program.into());
    }
    // A file that may not be run is the last resort, so that starting it fails as in a shell.
    let is_forbidden = |path: &PathBuf| is_file(path) && !is_executable(path);
    let found = on_path(program).find(|path| !is_shim(path, program));
    found.or_else(|| candidates(program).into_iter().find(is_forbidden))
}

/// The first real program behind this shim on `PATH`. One before it may be what called us.
pub fn behind_shim(name: &OsStr) -> Option<PathBuf> {
    let mut candidates = on_path(name);
    let mut before = Vec::new();
    while let Some(path) = candidates.next() {
        if is_this_binary(&path) {
            return candidates.find(|path| !is_shim(path, name));
        }
        before.push(path);
    }
    before.into_iter().find(|path| !is_shim(path, name))
}

/// Whether running `program`, a path or a name on `PATH`, starts a shim.
pub fn leads_to_shim(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default();
    if program.as_os_str() != name {
        return is_shim(program, name);
    }
    on_path(name).next().is_some_and(|it| is_shim(&it, name))
}

/// Those of `names` for which `PATH` gives the plain program: the shim is missing or behind it.
pub fn bypassed(names: &[String]) -> Vec<Bypass> {
    let bypass = |name: &String| {
        let found = on_path(name.as_ref()).next()?;
        if is_shim(&found, name.as_ref()) {
            return None;
        }
        Some(Bypass {
            program: name.clone(),
            found: display::name(found),
        })
    };
    names.iter().filter_map(bypass).collect()
}

fn on_path(name: &OsStr) -> impl Iterator<Item = PathBuf> {
    let paths = candidates(name).into_iter();
    paths.filter(|path| is_executable(path) && is_file(path))
}

fn candidates(name: &OsStr) -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").or_else(callers_path);
    let path = path.unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let inside = |dir: PathBuf| {
        // An empty entry of `PATH` means the working directory.
        if dir.as_os_str().is_empty() {
            return Path::new(".").join(name);
        }
        dir.join(name)
    };
    std::env::split_paths(&path).map(inside).collect()
}

/// A caller may find us on its `PATH` and not hand that on, as vendir before 0.28 does to helm.
fn callers_path() -> Option<OsString> {
    let environment = std::fs::read(format!("/proc/{}/environ", getppid())).ok()?;
    let mut variables = environment.split(|&byte| byte == 0);
    let path = variables.find_map(|variable| variable.strip_prefix(b"PATH="))?;
    Some(OsStr::from_bytes(path).into())
}

fn is_executable(path: &Path) -> bool {
    access(path, AccessFlags::X_OK).is_ok()
}

fn is_file(path: &Path) -> bool {
    Stat::of_path(path).is_ok_and(|stat| stat.kind == Type::File)
}

fn is_this_binary(path: &Path) -> bool {
    static OWN_ID: LazyLock<Option<Id>> = LazyLock::new(|| id_of(Path::new("/proc/self/exe")));
    OWN_ID.is_some() && id_of(path) == *OWN_ID
}

fn id_of(path: &Path) -> Option<Id> {
    Stat::of_path(path).ok().map(|stat| stat.id)
}

/// Whether `path` is a shim: of this installation, of another, or of a newer one in its place.
fn is_shim(path: &Path, name: &OsStr) -> bool {
    let links_to_us =
        || std::fs::read_link(path).is_ok_and(|target| target.file_name().is_some_and(is_own_name));
    !is_own_name(name) && (is_this_binary(path) || links_to_us())
}
