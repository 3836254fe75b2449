use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::Uid;

use super::{Run, USER, act_as, command, privileged};

/// A directory of the unprivileged user, removed when the test ends.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new() -> Scratch {
        let scratch = privileged(|| {
            let path = tempfile::Builder::new()
                .prefix("tailbound-test-")
                .tempdir()
                .unwrap()
                .keep();
            let scratch = Scratch(path.canonicalize().unwrap());
            scratch.chmod("", 0o755);
            // The checkout may be closed to the unprivileged user. A copy is made by `cp`,
            // because a descriptor of ours that leaked into a fork would make it "busy".
            let built = env!("CARGO_BIN_EXE_tailbound");
            if fs::hard_link(built, scratch.binary()).is_err() {
                Command::new("cp").arg(built).arg(scratch.binary()).ok();
            }
            scratch
        });
        if Uid::effective().is_root() {
            privileged(|| std::os::unix::fs::chown(&scratch.0, Some(USER), Some(USER)).unwrap());
            act_as(USER);
        }
        scratch
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.join(relative)
    }

    pub fn binary(&self) -> PathBuf {
        self.path("tailbound")
    }

    /// An unprivileged command whose working and home directory is this one.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = command(program);
        command.current_dir(&self.0).env("HOME", &self.0);
        command
    }

    /// The built binary. `arguments` is split at spaces, and its paths are relative to here.
    pub fn tailbound(&self, arguments: &str) -> Command {
        let mut command = self.command(self.binary());
        command.args(arguments.split_whitespace());
        command
    }

    pub fn sh(&self, script: &str) -> Command {
        let mut command = self.command("/bin/sh");
        command.args(["-ec", script]);
        command
    }

    pub fn mkdir(&self, relative: impl AsRef<Path>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(&path).unwrap();
        path
    }

    /// Writes a file, and makes its directories.
    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        super::text(&fs::read(self.path(relative)).unwrap())
    }

    #[track_caller]
    pub fn stat(&self, relative: impl AsRef<Path>) -> fs::Metadata {
        fs::symlink_metadata(self.path(relative)).unwrap()
    }

    pub fn exists(&self, relative: impl AsRef<Path>) -> bool {
        fs::symlink_metadata(self.path(relative)).is_ok()
    }

    #[track_caller]
    pub fn mode(&self, relative: impl AsRef<Path>) -> u32 {
        self.stat(relative).mode() & 0o7777
    }

    #[track_caller]
    pub fn chmod(&self, relative: impl AsRef<Path>, mode: u32) {
        fs::set_permissions(self.path(relative), fs::Permissions::from_mode(mode)).unwrap();
    }

    /// The names in a directory, sorted.
    #[track_caller]
    pub fn list(&self, relative: impl AsRef<Path>) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(self.path(relative))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned())
            .collect();
        names.sort();
        names
    }

    /// Name, mode, size, times and checksum of everything below a directory.
    pub fn snapshot(&self, relative: &str) -> String {
        let list = "-printf '%p %m %s %T@ %C@\\n' -type f -readable -exec cksum {} ';'";
        self.sh(&format!("find {relative} {list} 2>&1 | sort")).ok()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let script = r#"find "$0" -type d ! -perm -700 -exec chmod u+rwx {} ';'; rm -rf "$0""#;
        let _ = privileged(|| {
            Command::new("/bin/sh")
                .args(["-c", script])
                .arg(&self.0)
                .feed("")
        });
    }
}
